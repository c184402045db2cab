// A tokenizer as data. Each file format is read into this, and one pipeline runs it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/decoding.h"
#include "text/tokenizer/model.h"
#include "text/tokenizer/normalizers.h"
#include "text/tokenizer/pre_tokenizers.h"
#include "text/tokenizer/vocabulary.h"

namespace ingot::tokenizer {

// One part of a model's input: a fixed token, or the tokens of a text.
struct InputPart {
  enum class Source { kFirstText, kSecondText, kToken };

  Source source = Source::kFirstText;
  Token token = 0;
  int32_t type_id = 0;
};

struct InputLayouts {
  std::vector<InputPart> single = {{}};
  std::vector<InputPart> pair = {{}, {.source = InputPart::Source::kSecondText, .type_id = 1}};
};

// Each text between `before` and `after`, where there are such.
InputLayouts enclosing_layouts(std::optional<Token> before, std::optional<Token> after);
// CLS first SEP second SEP, the last two of type 1.
InputLayouts bert_layouts(Token cls, Token sep);
// CLS first SEP SEP second SEP, all of type 0.
InputLayouts roberta_layouts(Token cls, Token sep);

// A keramos model's own tokens, which follow the vocabulary, and sum up each exchange of a chat after its end.
struct StateTokens {
  int count = 0;
  Token user = 0, assistant = 0, end = 0;
};

struct Description {
  Vocabulary vocabulary;
  std::map<Token, AddedToken> added_tokens;
  std::vector<Normalizer> normalizers;
  std::vector<PreTokenizer> pre_tokenizers;
  ModelOptions model;
  InputLayouts layouts;
  Decoding decoding;
  std::optional<Token> bos;
  std::optional<Token> eos;
  std::vector<Token> end_tokens;
  StateTokens state_tokens;

  // Makes `spelling` an added token. It takes `id` unless the vocabulary has it already.
  void add_token(std::string_view spelling, int64_t id, bool is_control, AddedToken options);
  // Makes added tokens of those whose kind calls for it, for formats that have no list of them.
  void add_tokens_by_kind(AddedToken::Stage user_defined_stage);
  // Makes a control token of one that is in the vocabulary.
  void make_control(Token token);
};

}  // namespace ingot::tokenizer
