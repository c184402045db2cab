#include "text/grammar/form.h"

#include <algorithm>

#include "base/error.h"

namespace ingot::grammar {
namespace {

using Kind = Form::Kind;

FormPointer make(Form form) {
  for (const FormPointer& part : form.parts) form.depth = std::max(form.depth, part->depth + 1);
  if (form.depth > kMaxFormDepth) fail("the grammar is nested more than {} deep", kMaxFormDepth);
  return std::make_shared<const Form>(std::move(form));
}

}  // namespace

FormPointer nothing() { return make({.kind = Kind::kChoice}); }

bool is_nothing(const FormPointer& form) { return form->kind == Kind::kChoice && form->parts.empty(); }

FormPointer text(std::string_view bytes) { return make({.kind = Kind::kText, .text = std::string(bytes)}); }

FormPointer byte_range(int first, int last) {
  Form form{.kind = Kind::kByte};
  for (int byte = first; byte <= last; ++byte) form.bytes.set(byte);
  return first > last ? nothing() : make(std::move(form));
}

FormPointer sequence(std::vector<FormPointer> parts) {
  if (std::ranges::any_of(parts, is_nothing)) return nothing();
  return parts.size() == 1 ? parts[0] : make({Kind::kSequence, std::move(parts)});
}

FormPointer choice(std::vector<FormPointer> parts) {
  std::erase_if(parts, is_nothing);
  return parts.size() == 1 ? parts[0] : make({Kind::kChoice, std::move(parts)});
}

FormPointer repeat(FormPointer part, int least, int most) {
  if (least > most) return nothing();
  if (is_nothing(part)) return least == 0 ? text("") : part;
  return make({.kind = Kind::kRepeat, .parts = {std::move(part)}, .least = least, .most = most});
}

FormPointer optional(FormPointer part) { return repeat(std::move(part), 0, 1); }

FormPointer both(FormPointer first, FormPointer second) {
  if (is_nothing(first) || is_nothing(second)) return nothing();
  return make({Kind::kBoth, {std::move(first), std::move(second)}});
}

FormPointer without(const FormPointer& whole, FormPointer excluded) {
  return is_nothing(excluded) ? whole : both(whole, make({Kind::kExcept, {std::move(excluded)}}));
}

std::shared_ptr<Form> rule(std::string_view name) {
  return std::make_shared<Form>(Form{.kind = Kind::kRule, .text = std::string(name)});
}

FormPointer owner(FormPointer start, std::vector<FormPointer> targets) {
  if (targets.empty() || is_nothing(start)) return start;
  targets.insert(targets.begin(), std::move(start));
  return make({Kind::kOwner, std::move(targets)});
}

std::string control_spelling(Token token) {
  return {kControlMark, static_cast<char>(token >> 16), static_cast<char>(token >> 8), static_cast<char>(token)};
}

}  // namespace ingot::grammar
