#include "text/tokenizer/tokenizer.h"

#include <utility>

#include "text/tokenizer/pipeline.h"
#include "text/tokenizer/sources.h"
#include "text/utf8.h"

namespace ingot {
namespace {

using tokenizer::InputPart;

EncodedPair laid_out(std::span<const InputPart> layout, std::span<const Token> first, std::span<const Token> second) {
  EncodedPair input;
  for (const InputPart& part : layout) {
    std::span<const Token> tokens(&part.token, 1);
    if (part.source == InputPart::Source::kFirstText) tokens = first;
    if (part.source == InputPart::Source::kSecondText) tokens = second;
    input.tokens.insert(input.tokens.end(), tokens.begin(), tokens.end());
    input.type_ids.resize(input.tokens.size(), part.type_id);
  }
  return input;
}

std::vector<Token> with_state_tokens(const tokenizer::Description& description, std::vector<Token> tokens) {
  const auto [count, user, assistant, end] = description.state_tokens;
  if (count == 0) return tokens;
  std::vector<Token> all;
  bool asked = false, answered = false;
  for (const Token token : tokens) {
    all.push_back(token);
    for (int i = 0; token == end && answered && i < count; ++i) all.push_back(description.vocabulary.size() + i);
    asked = token == user || (asked && token != end);
    answered = asked && token != user && (answered || token == assistant);
  }
  return all;
}

}  // namespace

Tokenizer::Tokenizer(const Checkpoint& checkpoint)
    : pipeline_(std::make_shared<tokenizer::Pipeline>(tokenizer::read_description(checkpoint))) {}

std::vector<Token> Tokenizer::encode(std::string_view text, EncodeOptions options) const {
  const MarkedText::Range everything{.end = text.size()};
  std::vector<Token> tokens = pipeline_->encode(text, {&everything, options.parse_special ? 0U : 1U});
  if (!options.add_special) return tokens;
  const tokenizer::Description& description = pipeline_->description();
  return with_state_tokens(description, laid_out(description.layouts.single, tokens, {}).tokens);
}

std::vector<Token> Tokenizer::encode(const MarkedText& prompt) const {
  return with_state_tokens(pipeline_->description(), pipeline_->encode(prompt.text, prompt.untrusted));
}

EncodedPair Tokenizer::encode_pair(std::string_view first, std::string_view second) const {
  constexpr EncodeOptions kPlain{.add_special = false, .parse_special = false};
  return laid_out(pipeline_->description().layouts.pair, encode(first, kPlain), encode(second, kPlain));
}

std::string Tokenizer::decode(std::span<const Token> tokens, DecodeOptions options) const {
  TextDecoder decoder(*this, options);
  std::string text;
  for (const Token token : tokens) text += decoder.push(token);
  text += decoder.finish();
  return text;
}

int Tokenizer::size() const { return pipeline_->description().vocabulary.size(); }

std::string_view Tokenizer::token_bytes(Token token) const { return pipeline_->token_bytes(token); }

bool Tokenizer::is_control(Token token) const {
  const tokenizer::Vocabulary& vocabulary = pipeline_->description().vocabulary;
  return vocabulary.contains(token) && vocabulary.is_control(token);
}

std::optional<Token> Tokenizer::find(std::string_view spelling) const {
  return pipeline_->description().vocabulary.find(spelling);
}

std::optional<Token> Tokenizer::bos() const { return pipeline_->description().bos; }

std::optional<Token> Tokenizer::eos() const { return pipeline_->description().eos; }

std::span<const Token> Tokenizer::end_tokens() const { return pipeline_->description().end_tokens; }

TextDecoder::TextDecoder(Tokenizer tokenizer, DecodeOptions options)
    : tokenizer_(std::move(tokenizer)),
      keep_control_(options.keep_control),
      drop_space_(!options.continues_text && tokenizer_.pipeline_->description().decoding.drops_first_space) {}

std::string TextDecoder::push(Token token) {
  std::string_view bytes = tokenizer_.token_bytes(token);
  if (bytes.empty() || (!keep_control_ && tokenizer_.is_control(token))) return {};
  if (std::exchange(drop_space_, false) && bytes.starts_with(' ')) bytes.remove_prefix(1);
  pending_ += bytes;
  return take_utf8(pending_);
}

std::string TextDecoder::finish() {
  return std::string(std::exchange(pending_, {}).empty() ? "" : kReplacementCharacter);
}

}  // namespace ingot
