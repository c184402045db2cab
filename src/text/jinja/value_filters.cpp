// Jinja's filters of one string or number.
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/text.h"

namespace ingot::jinja {
namespace {

Value call_method(std::string_view name, const Value& subject, const Arguments& arguments) {
  return string_methods().at(name)(to_string(subject), arguments);
}

// The whole text as a number, with the white space, plus sign and underscores that Python allows.
template <typename Number, typename... Base>
std::optional<Number> parse_number(std::string_view text, Base... base) {
  spend_on_bytes(text.size());
  std::string digits(stripped(text, Ends::kBoth));
  if (digits.starts_with('_') || digits.ends_with('_')) return std::nullopt;
  std::erase(digits, '_');
  Number number{};
  const char* last = digits.data() + digits.size();
  const auto [end, error] = std::from_chars(digits.data() + (digits.starts_with('+') ? 1 : 0), last, number, base...);
  return error == std::errc() && end == last ? std::optional(number) : std::nullopt;
}

std::optional<double> as_float(const Value& subject) {
  if (subject.string() != nullptr) return parse_number<double>(subject.text());
  return subject.is_number() || subject.is_undefined() ? std::optional(subject.number()) : std::nullopt;
}

Value to_float(const Value& subject, const Arguments& arguments) {
  const auto [otherwise] = arguments.take("default");
  const auto number = as_float(subject);
  return number ? Value(*number) : otherwise.is_undefined() ? Value(0.0) : otherwise;
}

Value to_integer(const Value& subject, const Arguments& arguments) {
  const auto [otherwise, given_base] = arguments.take("default", "base");
  if (subject.is_integer()) return subject.integer();
  if (subject.string() != nullptr) {
    const int64_t base = given_base.is_given() ? given_base.index() : 10;
    if (base < 2 || base > 36) fail("the base {} is not from 2 to 36", base);
    const std::string_view prefix = base == 16 ? "0x" : base == 8 ? "0o" : base == 2 ? "0b" : "";
    const std::string_view digits = subject.text().substr(subject.text().starts_with(prefix) ? prefix.size() : 0);
    if (const auto number = parse_number<int64_t>(digits, static_cast<int>(base))) return *number;
  }
  const auto number = as_float(subject);
  return number && std::isfinite(*number) ? truncated(*number) : otherwise.is_undefined() ? Value(0) : otherwise;
}

Value rounded(const Value& subject, const Arguments& arguments) {
  const auto [precision, method] = arguments.take("precision", "method");
  const int64_t digits = precision.is_given() ? std::clamp<int64_t>(precision.index(), -300, 300) : 0;
  const double scale = std::pow(10.0, std::abs(digits));
  const double scaled = digits < 0 ? subject.number() / scale : subject.number() * scale;
  const auto unscaled = [&](double whole) { return digits < 0 ? whole * scale : whole / scale; };
  if (equal(method, "ceil")) return unscaled(std::ceil(scaled));
  if (equal(method, "floor")) return unscaled(std::floor(scaled));
  if (method.is_given() && !equal(method, "common")) fail("round's method must be common, ceil or floor");
  if (subject.is_integer()) return digits >= 0 ? subject : truncated(unscaled(std::nearbyint(scaled)));
  // Python rounds the exact decimal value, as printing does.
  if (digits >= 0) return *parse_number<double>(formatted("{:.{}f}", subject.number(), digits));
  return unscaled(std::nearbyint(scaled));
}

Value absolute(const Value& subject, const Arguments& /*arguments*/) {
  return operate(Operator::kMultiply, subject, std::signbit(subject.number()) ? -1 : 1);
}

Value with_default(const Value& subject, const Arguments& arguments) {
  const auto [otherwise, if_false] = arguments.take("default_value", "boolean");
  if (if_false.is_true() ? subject.is_true() : !subject.is_undefined()) return subject;
  return arguments.positional.empty() && otherwise.is_undefined() ? "" : otherwise;
}

Value indent(const Value& subject, const Arguments& arguments) {
  const auto [width, first, blank] = arguments.take("width", "first", "blank");
  const Value margin = indentation(width.is_given() ? width : 4);
  const Value lines = call_method("splitlines", joined_items({subject.marked(), "\n"}, ""), {});
  MarkedText out;
  for (const Value& line : lines.list()->items) {
    const bool is_first = &line == lines.list()->items.data();
    if (!is_first) append(out, "\n", !subject.marked().untrusted.empty());
    if (is_first ? first.is_true() : blank.is_true() || line.is_true()) append(out, margin.marked());
    append(out, line.marked());
  }
  return {std::move(out), subject.is_markup()};
}

Value shorten(const Value& subject, const Arguments& arguments) {
  const auto [given_length, kill_words, given_end, leeway] = arguments.take("length", "killwords", "end", "leeway");
  const int64_t length = given_length.is_given() ? given_length.index() : 255;
  const Value end = given_end.is_given() ? given_end : "...";
  const int64_t room = length - static_cast<int64_t>(end.length());
  if (room < 0) fail("truncate's length is shorter than its ending");
  if (static_cast<int64_t>(subject.length()) <= length + (leeway.is_given() ? leeway.index() : 5)) return subject;
  const Value kept = slice(subject, nullptr, room, nullptr);
  return operate(Operator::kAdd, kill_words.is_true() ? kept : item(call_method("rsplit", kept, {{" ", 1}}), 0), end);
}

Value replace(const Value& subject, const Arguments& arguments) {
  const auto [old, replacement, count] = arguments.take("old", "new", "count");
  return call_method("replace", to_string(subject).marked(), {{to_string(old), to_string(replacement), count}});
}

Value format(const Value& subject, const Arguments& arguments) {
  return percent_format(to_string(subject),
                        arguments.named.empty() ? Value(arguments.positional, List::Kind::kTuple) : arguments.named);
}

Value count_words(const Value& subject, const Arguments& /*arguments*/) {
  int64_t words = 0;
  bool in_word = false;
  MarkedText nothing;
  append_translated(nothing, to_string(subject).marked(), [&](Character character, std::string&) {
    const bool was_in_word =
        std::exchange(in_word, is_letter(character.code) || is_digit(character.code) || character.code == '_');
    if (in_word && !was_in_word) ++words;
  });
  return words;
}

Value escape(const Value& subject, const Arguments& /*arguments*/) { return escaped_html(subject); }

}  // namespace

const Builtins& value_filters() {
  using Subject = const Value&;
  using Given = const Arguments&;
  static const Builtins kFilters = {
      {"abs", absolute},
      {"capitalize", [](Subject text, Given given) { return call_method("capitalize", text, given); }},
      {"center",
       [](Subject text, Given given) {
         return call_method("center", text, {{with_default(given.take("width")[0], {{80}})}});
       }},
      {"d", with_default},
      {"default", with_default},
      {"e", escape},
      {"escape", escape},
      {"float", to_float},
      {"format", format},
      {"indent", indent},
      {"int", to_integer},
      {"lower", [](Subject text, Given given) { return call_method("lower", text, given); }},
      {"replace", replace},
      {"round", rounded},
      {"safe", [](Subject text, Given) { return Value(to_string(text).marked(), /*is_markup=*/true); }},
      {"string", [](Subject value, Given) { return to_string(value); }},
      {"title", [](Subject text, Given) { return Value(in_case(to_string(text).marked(), Case::kWords)); }},
      {"tojson", to_json},
      {"trim", [](Subject text, Given given) { return call_method("strip", text, given); }},
      {"truncate", shorten},
      {"upper", [](Subject text, Given given) { return call_method("upper", text, given); }},
      {"wordcount", count_words},
  };
  return kFilters;
}

}  // namespace ingot::jinja
