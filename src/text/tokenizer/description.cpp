#include "text/tokenizer/description.h"

namespace ingot::tokenizer {
namespace {

using Source = InputPart::Source;

InputPart fixed(Token token, int32_t type_id = 0) {
  return {.source = Source::kToken, .token = token, .type_id = type_id};
}

std::vector<InputPart> enclosed(std::optional<Token> before, InputPart text, std::optional<Token> after) {
  std::vector<InputPart> parts;
  if (before) parts.push_back(fixed(*before, text.type_id));
  parts.push_back(text);
  if (after) parts.push_back(fixed(*after, text.type_id));
  return parts;
}

InputLayouts layouts_of(const std::vector<InputPart>& first, const std::vector<InputPart>& second) {
  InputLayouts layouts{.single = first, .pair = first};
  layouts.pair.insert(layouts.pair.end(), second.begin(), second.end());
  return layouts;
}

}  // namespace

InputLayouts enclosing_layouts(std::optional<Token> before, std::optional<Token> after) {
  return layouts_of(enclosed(before, {}, after),
                    enclosed(before, {.source = Source::kSecondText, .type_id = 1}, after));
}

InputLayouts bert_layouts(Token cls, Token sep) {
  return layouts_of(enclosed(cls, {}, sep), enclosed(std::nullopt, {.source = Source::kSecondText, .type_id = 1}, sep));
}

InputLayouts roberta_layouts(Token cls, Token sep) {
  return layouts_of(enclosed(cls, {}, sep), enclosed(sep, {.source = Source::kSecondText}, sep));
}

void Description::add_token(std::string_view spelling, int64_t id, bool is_control, AddedToken options) {
  if (!vocabulary.find(spelling)) vocabulary.set(id, spelling, TokenKind::kUserDefined);
  const Token token = vocabulary.at(spelling);
  if (vocabulary.kind(token) == TokenKind::kUnused) vocabulary.set_kind(token, TokenKind::kUserDefined);
  if (is_control) make_control(token);
  added_tokens[token] = options;
}

void Description::add_tokens_by_kind(AddedToken::Stage user_defined_stage) {
  for (Token token = 0; token < vocabulary.size(); ++token) {
    if (vocabulary.is_control(token)) added_tokens[token] = {};
    if (vocabulary.kind(token) == TokenKind::kUserDefined) added_tokens[token] = {.stage = user_defined_stage};
  }
}

void Description::make_control(Token token) {
  vocabulary.set_kind(token, TokenKind::kControl);
  added_tokens.try_emplace(token);
}

}  // namespace ingot::tokenizer
