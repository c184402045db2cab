#include "text/tokenizer/pipeline.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "text/utf8.h"

namespace ingot::tokenizer {
namespace {

// Publishers often leave the tokens that mark turns unflagged: DeepSeek's <｜User｜>, or Gemma's in a GGUF.
bool looks_like_control(std::string_view spelling) {
  if (!spelling.starts_with('<') || !spelling.ends_with('>')) return false;
  return spelling.starts_with("<|") || spelling.starts_with("<｜") || spelling.ends_with("|>") ||
         spelling.ends_with("_of_turn>");
}

// Appends the tokens that `finder` finds, and has `on_text(begin, end)` encode what lies around them.
template <typename OnText>
void encode_around(const AddedTokenFinder& finder, std::string_view text, const AddedTokenFinder::IsTrusted& is_trusted,
                   std::vector<Token>& out, const OnText& on_text) {
  size_t done = 0;
  while (const auto match = finder.find(text, done, is_trusted)) {
    if (done < match->text_ends) on_text(done, match->text_ends);
    out.push_back(match->token);
    done = match->text_resumes;
  }
  if (done < text.size()) on_text(done, text.size());
}

}  // namespace

Pipeline::Pipeline(Description description) : description_(std::move(description)) {
  const Vocabulary& vocabulary = description_.vocabulary;
  if (vocabulary.size() == 0) fail("the tokenizer's vocabulary is empty");
  for (const auto& [token, options] : description_.added_tokens) index_added_token(token, options);
  model_ = std::visit([&](auto& options) { return make_model(vocabulary, std::move(options)); }, description_.model);

  byte_offsets_.reserve(vocabulary.size() + 1);
  byte_offsets_.push_back(0);
  for (Token token = 0; token < vocabulary.size(); ++token) {
    bytes_ += description_.decoding.bytes_of(vocabulary, token);
    byte_offsets_.push_back(bytes_.size());
  }

  std::vector<Token>& ends = description_.end_tokens;
  if (description_.eos) ends.push_back(*description_.eos);
  std::ranges::sort(ends);
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
}

void Pipeline::index_added_token(Token token, AddedToken options) {
  Vocabulary& vocabulary = description_.vocabulary;
  const std::string_view spelling = vocabulary.spelling(token);
  if (valid_utf8_length(spelling) < spelling.size()) fail("the spelling of added token {} is not UTF-8", token);
  if (!vocabulary.is_control(token) && looks_like_control(spelling)) vocabulary.set_kind(token, TokenKind::kMarker);
  const bool needs_trust = vocabulary.needs_trust(token);
  if (options.stage == AddedToken::Stage::kRaw) return raw_tokens_.add(spelling, token, options, needs_trust);
  const bool is_normal = options.stage == AddedToken::Stage::kAlreadyNormal;
  const std::string sought = is_normal ? std::string(spelling) : normalized(description_.normalizers, {spelling});
  normalized_tokens_.add(sought, token, options, needs_trust);
  if (needs_trust) normalized_control_tokens_.add(spelling, token, {}, needs_trust);
}

std::vector<Token> Pipeline::encode(std::string_view text, std::span<const MarkedText::Range> untrusted) const {
  require_utf8(text);
  const auto is_trusted = [&](size_t begin, size_t end) { return is_trusted_between(untrusted, begin, end); };
  const Fragment input{.text = text, .starts_input = true};
  std::vector<Token> out;
  encode_around(raw_tokens_, text, is_trusted, out, [&](size_t start, size_t stop) {
    encode_raw(
        input.slice(start, stop), [&](size_t begin, size_t end) { return is_trusted(start + begin, start + end); },
        out);
  });
  return out;
}

void Pipeline::encode_raw(Fragment raw, const IsTrusted& is_trusted, std::vector<Token>& out) const {
  const std::string text = normalized(description_.normalizers, raw);
  const Fragment normal{.text = text, .starts_input = raw.starts_input};
  const bool all_trusted = is_trusted(0, raw.text.size());
  const std::vector<size_t> ends =
      all_trusted ? std::vector<size_t>() : normalized_ends_of_trusted_tokens(raw, is_trusted);
  const auto is_normal_trusted = [&](size_t, size_t end) {
    return all_trusted || std::ranges::binary_search(ends, end);
  };
  encode_around(normalized_tokens_, text, is_normal_trusted, out,
                [&](size_t begin, size_t end) { encode_words(normal.slice(begin, end), 0, out); });
}

// Normalising moves bytes, and can turn a user's look-alike characters into a control token's spelling. So the tokens
// that trusted bytes spell are found first, and each is placed by measuring from the one before.
std::vector<size_t> Pipeline::normalized_ends_of_trusted_tokens(Fragment raw, const IsTrusted& is_trusted) const {
  const auto normalized_size = [&](size_t begin, size_t end) {
    return normalized(description_.normalizers, raw.slice(begin, end)).size();
  };
  std::vector<size_t> ends;
  MarkedText::Range previous;
  while (const auto match = normalized_control_tokens_.find(raw.text, previous.end, is_trusted)) {
    const size_t advance = normalized_size(previous.begin, match->end) - normalized_size(previous.begin, previous.end);
    ends.push_back((ends.empty() ? 0 : ends.back()) + advance);
    previous = {.begin = match->begin, .end = match->end};
  }
  return ends;
}

void Pipeline::encode_words(Fragment fragment, size_t step, std::vector<Token>& out) const {
  if (step == description_.pre_tokenizers.size()) return model_->encode(fragment.text, out);
  const auto next = [&](Fragment word) { encode_words(word, step + 1, out); };
  description_.pre_tokenizers[step](fragment, std::cref(next));
}

std::string_view Pipeline::token_bytes(Token token) const {
  if (!description_.vocabulary.contains(token)) return {};
  return {&bytes_[byte_offsets_[token]], byte_offsets_[token + 1] - byte_offsets_[token]};
}

}  // namespace ingot::tokenizer
