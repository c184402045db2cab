// Python's two ways of filling in a pattern. Both are put in the terms of std::format, which follows str.format.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/text.h"

namespace ingot::jinja {
namespace {

constexpr std::string_view kDigits = "0123456789";

template <typename Type>
std::string with_specification(const std::string& specification, const Type& value) {
  try {
    return formatted_from("{:" + specification + "}", std::make_format_args(value));
  } catch (const std::format_error&) {
    fail("the format \"{:.40}\" is not supported for this value", specification);
  }
}

void append_field(MarkedText& out, const Value& value, const std::string& specification) {
  if (specification.empty()) return append_str(out, value);
  if (specification.size() > 12 || std::ranges::count_if(specification, isdigit) > 5) {
    fail("the format \"{:.40}\" is too wide", specification);
  }
  // A fill character may come from the request.
  const bool has_fill = specification.find_first_of("<>^", 1) != kNowhere;
  if (value.string() != nullptr) {
    const bool untrusted = has_fill || !value.marked().untrusted.empty();
    return append(out, with_specification(specification, value.text()), untrusted);
  }
  const bool is_float =
      value.is_float() || find_text("eEfFgG", specification.substr(specification.size() - 1)) != kNowhere;
  append(
      out,
      is_float ? with_specification(specification, value.number()) : with_specification(specification, value.index()),
      has_fill || specification.back() == 'c');
}

Value repr(const Value& value) {
  MarkedText out;
  append_repr(out, value);
  return out;
}

// `conversion` is what follows the percent sign and any key: "-5s", "03d", ".2f".
void append_conversion(MarkedText& out, const Value& value, std::string_view conversion) {
  const char type = conversion.back();
  const std::string_view flags = conversion.substr(0, conversion.find_first_not_of("-+ #0"));
  const std::string size(conversion.substr(flags.size(), conversion.size() - flags.size() - 1));
  const auto flag = [&](char letter) { return flags.find(letter) != kNowhere ? std::string(1, letter) : ""; };
  if (type == 's' || type == 'r') {
    const std::string alignment = size.empty() ? "" : flag('-').empty() ? ">" : "<";
    return append_field(out, type == 's' ? to_string(value) : repr(value), alignment + size);
  }
  const std::string specification = (flag('-').empty() ? "" : "<") + (flag('+').empty() ? flag(' ') : "+") + flag('#') +
                                    flag('0') + size + (type == 'i' ? 'd' : type);
  if (!value.is_number()) value.refuse("a number");
  append_field(out, specification.back() == 'd' ? truncated(value) : value, specification);
}

}  // namespace

Value percent_format(const Value& pattern, const Value& values) {
  const Items items = values.is_list(List::Kind::kTuple) ? values.list()->items : Items{values};
  MarkedText out;
  size_t used = 0;
  std::string_view rest = pattern.text();
  for (size_t percent = 0; (percent = rest.find('%')) != kNowhere;) {
    append_part(out, pattern.marked(), rest.substr(0, percent));
    rest.remove_prefix(percent + 1);
    const size_t start = rest.starts_with('(') ? rest.find(')') + 1 : 0;
    const size_t end = rest.find_first_not_of("-+ #.0123456789", start);
    if (end == kNowhere) fail("a format ends within a % field");
    if (rest.starts_with('%')) {
      append_part(out, pattern.marked(), rest.substr(0, 1));
    } else {
      if (start == 0 && used == items.size()) fail("a format has more % fields than values");
      const Value value = start == 0 ? items[used++] : item(values, std::string(rest.substr(1, start - 2)));
      if (start > 0 && value.is_undefined()) value.refuse("a value");
      append_conversion(out, value, rest.substr(start, end + 1 - start));
    }
    rest.remove_prefix(end + 1);
  }
  if (used < items.size() && values.dict() == nullptr) fail("a format has fewer % fields than values");
  append_part(out, pattern.marked(), rest);
  return out;
}

Value brace_format(const Value& pattern, const Arguments& arguments) {
  const Value positional = arguments.positional;
  const Value named = arguments.named;
  MarkedText out;
  int next = 0;
  std::string_view rest = pattern.text();
  for (size_t brace = 0; (brace = rest.find_first_of("{}")) != kNowhere;) {
    const bool doubled = rest.substr(brace + 1).starts_with(rest[brace]);
    append_part(out, pattern.marked(), rest.substr(0, brace + (doubled ? 1 : 0)));
    const size_t close = doubled ? brace + 1 : rest.find('}', brace);
    if (close == kNowhere || close == brace) fail("a format has a single brace");
    const std::string_view field = rest.substr(brace + 1, close - brace - 1);
    rest.remove_prefix(close + 1);
    if (doubled) continue;
    const std::string_view head = field.substr(0, field.find(':'));
    const std::string name(head.substr(0, head.find('!')));
    const bool by_place = name.size() < 4 && name.find_first_not_of(kDigits) == kNowhere;
    Value value = by_place ? item(positional, name.empty() ? next++ : std::stoi(name)) : item(named, name);
    if (value.is_undefined() && !by_place) value.refuse("a value");
    if (by_place && (name.empty() ? next - 1 : std::stoi(name)) >= positional.length()) fail("a format lacks a value");
    if (head != name) value = head.ends_with("!r") ? repr(value) : to_string(value);
    append_field(out, value, std::string(field.substr(std::min(head.size() + 1, field.size()))));
  }
  append_part(out, pattern.marked(), rest);
  return out;
}

}  // namespace ingot::jinja
