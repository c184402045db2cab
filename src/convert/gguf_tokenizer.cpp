#include "convert/gguf_tokenizer.h"

#include <algorithm>

#include "base/error.h"
#include "text/chat/chat_template.h"
#include "text/tokenizer/byte_spellings.h"
#include "text/tokenizer/gguf_families.h"
#include "text/tokenizer/pipeline.h"
#include "text/tokenizer/sources.h"
#include "text/tokenizer/tokenizer.h"

namespace ingot {
namespace {

using namespace tokenizer;

// Whatever tells the known ways of splitting and normalising apart.
constexpr std::string_view kHardText =
    "It's Tom'S camelCase HTTPServer; they'LL pay $1234567.89 or 12 (a+b)<=c^2|d~e... !Bang #tag _under\n"
    "x=/\n/y;\r\n\r\n  z \n \n\t\tthree   spaces?!\n\nnai\u0308ve cafe\u0301 café ÉCOLE ǅ ﬁ ２３ ½ "
    "नमस्ते สวัสดี Привет مرحبا، 你好，世界。abc漢字かなカナ123한국어 🙂👍🏽 “end”";

void split_words(std::span<const PreTokenizer> steps, Fragment fragment, std::vector<std::string>& words) {
  if (steps.empty()) return void(words.emplace_back(fragment.text));
  steps[0](fragment, [&](Fragment word) { split_words(steps.subspan(1), word, words); });
}

std::vector<std::string> hard_words(std::span<const Normalizer> normalizers, std::span<const PreTokenizer> steps) {
  std::vector<std::string> words;
  split_words(steps, {normalized(normalizers, {kHardText, true}), true}, words);
  return words;
}

// The first family that splits alike, and of those the first that also takes whole words alike.
std::string_view family_of(const Description& description, const BpeOptions& options) {
  const std::vector<std::string> wanted = hard_words(description.normalizers, description.pre_tokenizers);
  std::string_view found;
  for (const GgufFamily& family : gguf_families()) {
    std::vector<Normalizer> normalizers;
    if (family.nfc) normalizers.push_back(normal_form(NormalForm::kNfc));
    std::vector<PreTokenizer> steps;
    steps.reserve(family.patterns.size() + 1);
    for (const std::string_view pattern : family.patterns) steps.push_back(split(Regex(pattern)));
    steps.push_back(byte_level());
    if (hard_words(normalizers, steps) != wanted) continue;
    if (family.whole_words == options.whole_words) return family.names[0];
    if (found.empty()) found = family.names[0];
  }
  if (found.empty()) fail("GGUF has no name for the way in which it splits text");
  return found;
}

class KeyWriter {
 public:
  KeyWriter(const Description& description, int size, Json& metadata)
      : description_(description), vocabulary_(description.vocabulary), size_(size), metadata_(metadata) {}

  void write() {
    const auto* bpe = std::get_if<BpeOptions>(&description_.model);
    if (const auto* pieces = std::get_if<WordPieceOptions>(&description_.model)) {
      write_word_piece(*pieces);
    } else if (bpe == nullptr) {
      fail("a Unigram tokenizer cannot be converted");
    } else if (description_.decoding.byte_level) {
      set("model", "gpt2");
      set("pre", family_of(description_, *bpe));
      write_merges(*bpe);
    } else {
      write_sentencepiece(*bpe);
    }
    write_special_tokens();
    write_tokens(bpe == nullptr);
  }

 private:
  void set(std::string_view name, Json value) { metadata_[formatted("tokenizer.ggml.{}", name)] = std::move(value); }

  void set_token(std::string_view role, std::optional<Token> token) {
    if (token && *token < size_) set(formatted("{}_token_id", role), static_cast<uint32_t>(*token));
  }

  TokenKind kind_of(Token token) const {
    const TokenKind kind = vocabulary_.kind(token);
    if (kind == TokenKind::kNormal && description_.added_tokens.contains(token)) return TokenKind::kUserDefined;
    if (description_.decoding.byte_tokens && from_byte_token(vocabulary_.spelling(token))) return TokenKind::kByte;
    return kind == TokenKind::kMarker ? TokenKind::kUserDefined : kind;
  }

  // A GGUF marks the pieces that begin a word, where WordPiece marks those that continue one.
  void write_tokens(bool is_word_piece) {
    Json::array_t tokens, kinds;
    for (Token token = 0; token < size_; ++token) {
      const bool is_there = vocabulary_.contains(token) && !vocabulary_.spelling(token).empty();
      std::string spelling = is_there ? std::string(vocabulary_.spelling(token)) : formatted("[PAD{}]", token);
      const TokenKind kind = is_there ? kind_of(token) : TokenKind::kUnused;
      if (is_word_piece && kind == TokenKind::kNormal) {
        spelling = spelling.starts_with("##") ? spelling.substr(2) : formatted("{}{}", kSpaceMark, spelling);
      }
      tokens.emplace_back(std::move(spelling));
      kinds.emplace_back(static_cast<int>(kind));
    }
    set("token_type", std::move(kinds));
    set("tokens", std::move(tokens));
  }

  void write_merges(const BpeOptions& options) {
    Json::array_t merges;
    for (const BpeOptions::Merge& merge : options.merges) {
      merges.emplace_back(formatted("{} {}", vocabulary_.spelling(merge.left), vocabulary_.spelling(merge.right)));
    }
    set("merges", std::move(merges));
  }

  // A list of merges becomes scores: a token's is the lower, the later the first merge that makes it.
  void write_sentencepiece(const BpeOptions& options) {
    set_token("unknown", options.unknown.token);
    set("add_space_prefix", description_.decoding.drops_first_space);
    if (metadata_["general.architecture"] == "gemma4") {
      set("model", "gemma4");
      return write_merges(options);
    }
    std::vector<float> scores(std::max(size_, vocabulary_.size()), -1e9);
    for (Token token = 0; options.by_score && token < vocabulary_.size(); ++token)
      scores[token] = vocabulary_.score(token);
    for (int64_t rank = std::ssize(options.merges) - 1; rank >= 0; --rank) scores[options.merges[rank].result] = -rank;
    scores.resize(size_);
    set("model", "llama");
    set("scores", scores);
  }

  void write_word_piece(const WordPieceOptions& options) {
    const std::vector<InputPart>& layout = description_.layouts.single;
    set("model", "bert");
    set("token_type_count", 2U);
    const std::string sample = normalized(description_.normalizers, {"AÉ"});
    set("normalizer.lowercase", sample.starts_with('a'));
    set("normalizer.strip_accents", sample.size() == 2);
    set_token("unknown", options.unknown);
    set_token("bos", layout.front().token);
    set_token("seperator", layout.back().token);  // the key is spelled so
  }

  // Readers know the usual ends of a turn by their spellings, and there are keys for two more.
  void write_special_tokens() {
    const std::vector<InputPart>& layout = description_.layouts.single;
    set_token("eos", description_.eos);
    if (!metadata_.contains("tokenizer.ggml.bos_token_id")) set_token("bos", description_.bos);
    set("add_bos_token", layout.front().source == InputPart::Source::kToken);
    set("add_eos_token", layout.back().source == InputPart::Source::kToken && layout.back().token == description_.eos);
    std::vector<Token> others;
    for (const Token token : description_.end_tokens) {
      if (token != description_.eos && std::ranges::count(others, token) == 0) others.push_back(token);
    }
    if (!others.empty()) set_token("eot", others.back());
    if (others.size() > 1) set_token("eom", others.end()[-2]);
  }

  const Description& description_;
  const Vocabulary& vocabulary_;
  int size_;
  Json& metadata_;
};

void require_same_tokens(Description source, const Json& metadata) {
  const Pipeline original(std::move(source)), converted(read_gguf_tokenizer(metadata));
  std::vector<Token> before = original.encode(kHardText, {}), after = converted.encode(kHardText, {});
  for (const InputPart& part : original.description().layouts.single) before.push_back(part.token);
  for (const InputPart& part : converted.description().layouts.single) after.push_back(part.token);
  if (before != after) {
    const auto differs = std::ranges::mismatch(before, after).in1;
    fail("a GGUF cannot describe it: a test text would get other tokens, from '{}' on",
         differs == before.end() ? "its end" : original.token_bytes(*differs));
  }
  for (const Token token : original.description().end_tokens) {
    if (original.description().vocabulary.contains(token) &&
        std::ranges::count(converted.description().end_tokens, token) == 0)
      fail("a GGUF has no key to say that token {} ends an answer too", token);
  }
}

}  // namespace

void add_tokenizer_keys(const Checkpoint& source, int vocabulary, Json& metadata) {
  if (!has_tokenizer(source)) {
    metadata["tokenizer.ggml.model"] = "no_vocab";
    return;
  }
  // An object that grows copies its members, of which the vocabulary is one.
  metadata.get_ref<Json::object_t&>().reserve(metadata.size() + 32);
  Description description = read_description(source);
  within("the tokenizer of " + source.path.string(), [&] {
    KeyWriter(description, vocabulary, metadata).write();
    require_same_tokens(std::move(description), metadata);
  });
  for (const auto& [name, text] : chat_template_sources(source)) {
    metadata["tokenizer.chat_template" + (name == "default" ? "" : "." + name)] = text;
  }
}

}  // namespace ingot
