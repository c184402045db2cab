#include "text/jinja/printing.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "text/jinja/operators.h"
#include "text/jinja/text.h"

namespace ingot::jinja {
namespace {

// The shortest digits that read back the same, with an exponent only outside 1e-4 to 1e16.
std::string float_text(double number) {
  if (!std::isfinite(number)) return std::isnan(number) ? "nan" : number < 0 ? "-inf" : "inf";
  std::array<char, 40> buffer{};
  const bool plain = number == 0 || (std::abs(number) >= 1e-4 && std::abs(number) < 1e16);
  const auto format = plain ? std::chars_format::fixed : std::chars_format::scientific;
  const std::string text(buffer.data(),
                         std::to_chars(buffer.data(), buffer.data() + buffer.size(), number, format).ptr);
  return plain && text.find('.') == kNowhere ? text + ".0" : text;
}

std::string integer_text(Integer number) {
  std::string digits;
  for (Integer rest = number; rest != 0 || digits.empty(); rest /= 10) {
    digits += static_cast<char>('0' + std::abs(static_cast<int>(rest % 10)));
  }
  return (number < 0 ? "-" : "") + std::string(digits.rbegin(), digits.rend());
}

// Writes the backslash form of `code`, if it is one of `codes`.
bool escape_by_letter(char32_t code, std::u32string_view codes, std::string_view letters, std::string& out) {
  const size_t place = codes.find(code);
  if (place != kNowhere) out += {'\\', letters[place]};
  return place != kNowhere;
}

void append_quoted(MarkedText& out, const MarkedText& text) {
  const bool doubled = text.text.find('\'') != kNowhere && text.text.find('"') == kNowhere;
  append(out, doubled ? "\"" : "'");
  append_translated(out, text, [&](Character character, std::string& written) {
    const uint32_t code = character.code;
    if (escape_by_letter(code, doubled ? U"\\\n\r\t" : U"\\\n\r\t'", "\\nrt'", written)) return;
    if (is_printable(code)) {
      written += character.bytes;
    } else {
      written += code < 0x100     ? formatted("\\x{:02x}", code)
                 : code < 0x10000 ? formatted("\\u{:04x}", code)
                                  : formatted("\\U{:08x}", code);
    }
  });
  append(out, doubled ? "\"" : "'");
}

void append_list(MarkedText& out, const List& list) {
  const bool is_tuple = list.kind == List::Kind::kTuple;
  append(out, is_tuple ? "(" : "[");
  for (const Value& item : list.items) {
    if (&item != list.items.data()) append(out, ", ");
    append_repr(out, item);
  }
  append(out, !is_tuple ? "]" : list.items.size() == 1 ? ",)" : ")");
}

void append_dict(MarkedText& out, const Members& members) {
  append(out, "{");
  for (const auto& member : members) {
    if (&member != members.data()) append(out, ", ");
    append_repr(out, member.first);
    append(out, ": ");
    append_repr(out, member.second);
  }
  append(out, "}");
}

struct JsonWriter {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Value> indent;
  Value item_separator = ", ";
  Value key_separator = ": ";
  MarkedText out;

  void write_string(const MarkedText& text) {
    append(out, "\"");
    append_translated(out, text, [&](Character character, std::string& written) {
      const uint32_t code = character.code;
      if (escape_by_letter(code, U"\"\\\n\r\t\b\f", "\"\\nrtbf", written)) return;
      if (code >= ' ' && (code < 0x7F || !ensure_ascii)) {
        written += character.bytes;
      } else if (code < 0x10000) {
        written += formatted("\\u{:04x}", code);
      } else {
        written += formatted("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
      }
    });
    append(out, "\"");
  }

  static std::string scalar_text(const Value& value) {
    if (value.is_none()) return "null";
    if (value.is_bool()) return value.is_true() ? "true" : "false";
    if (value.is_integer()) return integer_text(value.integer());
    if (!value.is_float()) value.refuse("something that JSON can hold");
    if (std::isnan(value.number())) return "NaN";
    return std::isfinite(value.number()) ? float_text(value.number()) : value.number() < 0 ? "-Infinity" : "Infinity";
  }

  void start_line(int depth) {
    if (!indent) return;
    append(out, "\n");
    for (int i = 0; i < depth; ++i) append(out, indent->marked());
  }

  void write_item(const Value& item, int depth) { write(item, depth); }

  void write_item(const std::pair<Value, Value>& member, int depth) {
    write_string(member.first.string() != nullptr ? member.first.marked() : MarkedText{scalar_text(member.first)});
    append(out, key_separator.marked());
    write(member.second, depth);
  }

  template <typename Item>
  void write_items(std::string_view brackets, const std::vector<Item>& items, int depth) {
    append(out, brackets.substr(0, 1));
    for (const Item& item : items) {
      if (&item != items.data()) append(out, item_separator.marked());
      start_line(depth + 1);
      write_item(item, depth + 1);
    }
    if (!items.empty()) start_line(depth);
    append(out, brackets.substr(1));
  }

  void write(const Value& value, int depth) {
    const Nesting nesting;
    if (value.string() != nullptr) return write_string(value.marked());
    if (value.is_list(List::Kind::kList) || value.is_list(List::Kind::kTuple)) {
      return write_items("[]", value.list()->items, depth);
    }
    if (value.dict() == nullptr) return append(out, scalar_text(value));
    Members members = value.members();
    if (sort_keys) std::ranges::stable_sort(members, less, &Members::value_type::first);
    write_items("{}", members, depth);
  }
};

}  // namespace

void append_str(MarkedText& out, const Value& value) {
  if (value.string() != nullptr) return append(out, value.marked());
  if (!value.is_undefined()) append_repr(out, value);
}

void append_repr(MarkedText& out, const Value& value) {
  const Nesting nesting;
  if (!value.is_given()) return append(out, value.is_none() ? "None" : "Undefined");
  if (value.is_bool()) return append(out, value.is_true() ? "True" : "False");
  if (value.is_number())
    return append(out, value.is_float() ? float_text(value.number()) : integer_text(value.integer()));
  if (value.string() != nullptr) return append_quoted(out, value.marked());
  if (value.dict() != nullptr) return append_dict(out, value.members());
  // Python would write the others with an address in memory, or in a form that no prompt means to hold.
  if (!value.is_list(List::Kind::kList) && !value.is_list(List::Kind::kTuple)) value.refuse("something to print");
  append_list(out, *value.list());
}

Value to_string(const Value& value) {
  if (value.string() != nullptr) return value;
  MarkedText out;
  append_str(out, value);
  return out;
}

Value escaped_html(const Value& value) {
  if (value.is_markup()) return value;
  MarkedText out;
  append_translated(out, to_string(value).marked(), [](Character character, std::string& written) {
    constexpr std::string_view kEscapes[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
    const size_t place = std::u32string_view(U"&<>'\"").find(character.code);
    written += place == kNowhere ? character.bytes : kEscapes[place];
  });
  return {std::move(out), /*is_markup=*/true};
}

Value to_json(const Value& value, const Arguments& arguments) {
  const auto [ensure_ascii, indent, separators, sort_keys] =
      arguments.take("ensure_ascii", "indent", "separators", "sort_keys");
  JsonWriter writer{.ensure_ascii = ensure_ascii.is_true(), .sort_keys = sort_keys.is_true()};
  if (indent.is_given()) {
    writer.indent = indentation(indent);
    writer.item_separator = ",";
  }
  if (separators.is_given()) {
    writer.item_separator = item(separators, 0);
    writer.key_separator = item(separators, 1);
  }
  writer.write(value, 0);
  return std::move(writer.out);
}

}  // namespace ingot::jinja
