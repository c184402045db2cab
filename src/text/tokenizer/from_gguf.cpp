// Reads the tokenizer.ggml.* keys of a GGUF. Where a key is absent, the default is llama.cpp's.
#include <string>
#include <utility>

#include "text/tokenizer/character_map.h"
#include "text/tokenizer/config_value.h"
#include "text/tokenizer/gguf_families.h"
#include "text/tokenizer/sources.h"

namespace ingot::tokenizer {
namespace {

using std::string_view;

// A GGUF often names only one of the tokens that its generation_config.json listed.
constexpr string_view kEndsOfTurn[] = {"<|endoftext|>",
                                       "<|end_of_text|>",
                                       "<|eot_id|>",
                                       "<|eom_id|>",
                                       "<|im_end|>",
                                       "<|return|>",
                                       "<|call|>",
                                       "<|calls|>",
                                       "<|flush|>",
                                       "<end_of_turn>",
                                       "<end_of_utterance>",
                                       "<eos>",
                                       "<turn|>",
                                       "<|tool_response>",
                                       "<EOT>",
                                       "▁<EOT>",
                                       "[EOT]",
                                       "[EOS]",
                                       "<｜end▁of▁sentence｜>"};

class GgufReader {
 public:
  explicit GgufReader(const Json& metadata) : metadata_(metadata) {}

  Description read() && {
    const auto model = find<string_view>("model").value_or("");
    read_vocabulary(model == "bert");
    description_.add_tokens_by_kind(AddedToken::Stage::kRaw);
    description_.bos = find_token("bos");
    description_.eos = find_token("eos");
    if (model == "gpt2") {
      read_byte_level_bpe();
    } else if (model == "llama") {
      read_sentencepiece_bpe();
    } else if (model == "gemma4") {
      read_gemma4();
    } else if (model == "t5") {
      read_unigram();
    } else if (model == "bert") {
      read_word_piece();
    } else {
      fail("tokenizer.ggml.model \"{}\" is not supported", model);
    }
    read_end_tokens();
    read_state_tokens();
    return std::move(description_);
  }

 private:
  static std::string key(string_view name) { return formatted("tokenizer.ggml.{}", name); }

  template <typename Type>
  std::optional<Type> find(string_view name) const {
    return find_value<Type>(metadata_, key(name));
  }
  bool flag(string_view name, bool otherwise) const { return find<bool>(name).value_or(otherwise); }
  string_view architecture() const { return find_value<string_view>(metadata_, "general.architecture").value_or(""); }

  // Empty if it is absent.
  std::span<const Json> array(string_view name) const {
    const Json* member = find_member(metadata_, key(name));
    if (member == nullptr) return {};
    if (!member->is_array()) fail("{} is not an array", key(name));
    return member->get_ref<const Json::array_t&>();
  }

  std::optional<Token> find_token(string_view role) const {
    const std::string name = formatted("{}_token_id", role);
    const std::optional<int64_t> id = find<int64_t>(name);
    if (!id || *id == -1 || *id == UINT32_MAX) return std::nullopt;  // converters write "none" in both ways
    return within(key(name), [&] { return description_.vocabulary.checked(*id); });
  }

  Token token_or(string_view role, int64_t otherwise) const {
    const std::optional<Token> token = find_token(role);
    return token ? *token : description_.vocabulary.checked(otherwise);
  }

  // Converters mark the tokens that begin a word, where WordPiece marks those that continue one.
  static std::string word_piece_spelling(string_view spelling) {
    if (spelling.starts_with(kSpaceMark)) return std::string(spelling.substr(kSpaceMark.size()));
    const bool is_reserved = spelling.size() > 2 && spelling.starts_with('[') && spelling.ends_with(']');
    return std::string(is_reserved ? "" : "##").append(spelling);
  }

  void read_vocabulary(bool is_word_piece) {
    const std::span<const Json> tokens = array("tokens");
    const std::span<const Json> types = array("token_type");
    const std::span<const Json> scores = array("scores");
    if (tokens.empty()) fail("{} is missing", key("tokens"));
    for (const string_view name : {"token_type", "scores"}) {
      const size_t size = array(name).size();
      if (size > 0 && size < tokens.size()) fail("{} has {} entries for {} tokens", key(name), size, tokens.size());
    }
    Vocabulary& vocabulary = description_.vocabulary = Vocabulary(tokens.size());
    for (size_t id = 0; id < tokens.size(); ++id) {
      const auto spelling = value_as<string_view>(tokens[id], "tokenizer.ggml.tokens");
      const TokenKind kind = token_kind(types.empty() ? 1 : value_as<int64_t>(types[id], "tokenizer.ggml.token_type"));
      const double score = scores.empty() ? 0 : value_as<double>(scores[id], "tokenizer.ggml.scores");
      const bool respell = is_word_piece && (kind == TokenKind::kNormal || spelling.starts_with(kSpaceMark));
      vocabulary.set(static_cast<int64_t>(id), respell ? word_piece_spelling(spelling) : spelling, kind, score);
    }
  }

  BpeOptions read_merges() const {
    if (find_member(metadata_, key("merges")) == nullptr) fail("{} is missing", key("merges"));
    BpeOptions options;
    options.merges.reserve(array("merges").size());
    // A converter respells added tokens, so a merge may name a token that is gone. It could never apply.
    for (const Json& merge : array("merges")) {
      add_merge(description_.vocabulary, value_as<string_view>(merge, "tokenizer.ggml.merges"), options);
    }
    return options;
  }

  void read_layouts(bool adds_bos, bool adds_eos) {
    const auto wanted = [&](string_view role, bool otherwise, std::optional<Token> token) {
      const std::optional<bool> asked = find<bool>(formatted("add_{}_token", role));
      if (asked == true && !token) fail("{} is set, but there is no {}", key(formatted("add_{}_token", role)), role);
      return asked.value_or(otherwise) ? token : std::nullopt;
    };
    description_.layouts =
        enclosing_layouts(wanted("bos", adds_bos, description_.bos), wanted("eos", adds_eos, description_.eos));
  }

  string_view family_name() const {
    const auto name = find<string_view>("pre").value_or("default");
    if (name != "default") return name;
    // Files from before the key existed. These architectures have had only one way to split.
    if (architecture() == "gpt2") return "gpt-2";
    if (architecture() == "gptneox") return "olmo";
    fail("{} is missing or \"default\", so the file does not say how to split text: convert the model again",
         key("pre"));
  }

  void read_byte_level_bpe() {
    const GgufFamily& family = gguf_family(family_name());
    if (flag("normalizer.nfc", family.nfc)) description_.normalizers.push_back(normal_form(NormalForm::kNfc));
    for (const string_view pattern : family.patterns) description_.pre_tokenizers.push_back(split(Regex(pattern)));
    description_.pre_tokenizers.push_back(byte_level());
    BpeOptions options = read_merges();
    options.whole_words = family.whole_words;
    description_.model = std::move(options);
    description_.decoding.byte_level = true;
    read_layouts(family.adds_bos, false);
    if (family.roberta_layout) description_.layouts = roberta_layouts(token_or("bos", 0), token_or("eos", 2));
  }

  void read_spaces(bool adds_prefix) {
    const SpaceOptions spaces{.collapse = flag("remove_extra_whitespaces", false),
                              .add_prefix = flag("add_space_prefix", adds_prefix)};
    description_.normalizers.push_back(mark_spaces(spaces));
    description_.decoding = sentencepiece_decoding(spaces.add_prefix);
  }

  void read_sentencepiece_bpe() {
    description_.bos = token_or("bos", 1);
    description_.eos = token_or("eos", 2);
    read_spaces(true);
    description_.model =
        BpeOptions{.by_score = true, .unknown = {.token = token_or("unknown", 0), .byte_fallback = true}};
    read_layouts(true, false);
    if (architecture() != "phi3") return;
    // GGUF has no key for this flag of Phi-3's tokenizer.json.
    for (auto& [token, options] : description_.added_tokens) {
      const string_view spelling = description_.vocabulary.spelling(token);
      options.rstrip = spelling != "<unk>" && spelling != "<s>" && spelling != "<|endoftext|>";
    }
  }

  void read_gemma4() {
    read_spaces(false);
    BpeOptions options = read_merges();
    options.unknown = {.token = find_token("unknown"), .byte_fallback = true};
    description_.model = std::move(options);
    description_.layouts = enclosing_layouts(description_.bos, std::nullopt);  // early files wrongly say to add none
  }

  void read_unigram() {
    std::string table;
    for (const Json& byte : array("precompiled_charsmap")) {
      table += static_cast<char>(value_as<int64_t>(byte, "tokenizer.ggml.precompiled_charsmap"));
    }
    if (!table.empty()) description_.normalizers.push_back(map_longest_matches(table, description_.vocabulary));
    if (flag("normalizer.nfc", false)) description_.normalizers.push_back(normal_form(NormalForm::kNfc));
    description_.eos = token_or("eos", 1);
    read_spaces(false);
    description_.model =
        UnigramOptions{.single_precision = true, .unknown = {.token = token_or("unknown", 2), .byte_fallback = true}};
    read_layouts(false, true);
    // XLM-RoBERTa, the base of most multilingual embedders and rerankers, is stored as a BERT with this tokenizer.
    if (architecture().find("bert") != string_view::npos)
      description_.layouts = roberta_layouts(token_or("bos", 0), *description_.eos);
  }

  void read_word_piece() {
    const bool lowercase = flag("normalizer.lowercase", true);
    description_.normalizers.push_back(
        bert_normalizer({.strip_accents = flag("normalizer.strip_accents", lowercase), .lowercase = lowercase}));
    description_.pre_tokenizers.push_back(bert_words());
    description_.model = WordPieceOptions{.unknown = token_or("unknown", 100)};
    const Token cls = token_or("cls", description_.bos.value_or(101));
    description_.layouts = bert_layouts(cls, token_or("seperator", 102));  // the key is spelled so
    description_.decoding = word_piece_decoding("##", true);
  }

  void read_end_tokens() {
    const Vocabulary& vocabulary = description_.vocabulary;
    const auto add = [&](std::optional<Token> token) {
      if (!token) return;
      description_.end_tokens.push_back(*token);
      description_.make_control(*token);
    };
    for (const string_view spelling : kEndsOfTurn) add(vocabulary.find(spelling));
    // This ends Phi's turns, but only one message of several in gpt-oss and Solar.
    if (!vocabulary.find("<|return|>") && !vocabulary.find("<|calls|>")) add(vocabulary.find("<|end|>"));
    for (const string_view role : {"eot", "eom"}) add(find_token(role));
  }

  void read_state_tokens() {
    constexpr int kMaxStateTokens = 4096;
    const int64_t count = find_value<int64_t>(metadata_, "paperkiln.state_tokens.k").value_or(0);
    require_between("paperkiln.state_tokens.k", count, 0, kMaxStateTokens);
    if (count == 0) return;
    const auto marker = [&](string_view spelling) {
      const std::optional<Token> token = description_.vocabulary.find(spelling);
      if (!token) fail("state tokens need {} in the vocabulary", spelling);
      return *token;
    };
    description_.state_tokens = {static_cast<int>(count), marker("<|user|>"), marker("<|assistant|>"),
                                 marker("<|endoftext|>")};
  }

  const Json& metadata_;
  Description description_;
};

}  // namespace

bool has_gguf_tokenizer(const Json& metadata) {
  const auto model = find_value<string_view>(metadata, "tokenizer.ggml.model").value_or("none");
  return model != "none" && model != "no_vocab";
}

Description read_gguf_tokenizer(const Json& metadata) { return GgufReader(metadata).read(); }

}  // namespace ingot::tokenizer
