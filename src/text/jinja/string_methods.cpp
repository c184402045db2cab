// The methods of Python's strings.
#include <algorithm>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/text.h"

namespace ingot::jinja {
namespace {

Value part(const Value& self, std::string_view view) { return {part_of(self.marked(), view), self.is_markup()}; }

int64_t limit_of(const Value& count) { return count.is_given() && count.index() >= 0 ? count.index() : INT64_MAX; }

template <Ends kEnds>
Value strip(const Value& self, const Arguments& arguments) {
  const auto [characters] = arguments.take("chars");
  return part(self,
              stripped(self.text(), kEnds, characters.is_given() ? std::optional(characters.text()) : std::nullopt));
}

template <Case kCase>
Value change_case(const Value& self, const Arguments& arguments) {
  arguments.take();
  return {in_case(self.marked(), kCase), self.is_markup()};
}

// Where the nearest separator to that end lies in `text`. Without one, any white space separates.
template <Ends kFrom>
std::optional<std::string_view> find_separator(std::string_view text, const Value& separator) {
  if (separator.is_given()) {
    if (separator.text().empty()) fail("a separator cannot be empty");
    const size_t at = kFrom == Ends::kLeft ? find_text(text, separator.text()) : find_last_text(text, separator.text());
    return at == kNowhere ? std::nullopt : std::optional(text.substr(at, separator.text().size()));
  }
  while (!text.empty()) {
    spend_steps(1);
    const Character next = kFrom == Ends::kLeft ? first_character(text) : last_character(text);
    if (is_space(next.code)) return next.bytes;
    text = text.substr(kFrom == Ends::kLeft ? next.bytes.size() : 0, text.size() - next.bytes.size());
  }
  return std::nullopt;
}

template <Ends kFrom>
Value split(const Value& self, const Arguments& arguments) {
  const auto [separator, most] = arguments.take("sep", "maxsplit");
  Items pieces;
  std::string_view rest = self.text();
  while (true) {
    if (!separator.is_given()) rest = stripped(rest, kFrom);
    const auto found = pieces.size() < limit_of(most) ? find_separator<kFrom>(rest, separator) : std::nullopt;
    if (!found) break;
    const std::string_view before(rest.begin(), found->begin());
    const std::string_view after(found->end(), rest.end());
    pieces.push_back(part(self, kFrom == Ends::kLeft ? before : after));
    rest = kFrom == Ends::kLeft ? after : before;
  }
  if (separator.is_given() || !rest.empty()) pieces.push_back(part(self, rest));
  if (kFrom == Ends::kRight) std::ranges::reverse(pieces);
  return pieces;
}

template <Ends kFrom>
Value partition(const Value& self, const Arguments& arguments) {
  const auto [separator] = arguments.take("sep");
  if (!separator.is_given()) separator.refuse("a string");
  const std::string_view text = self.text();
  const auto found =
      find_separator<kFrom>(text, separator).value_or(text.substr(kFrom == Ends::kLeft ? text.size() : 0, 0));
  return {Items{part(self, {text.begin(), found.begin()}), part(self, found), part(self, {found.end(), text.end()})},
          List::Kind::kTuple};
}

Value split_lines(const Value& self, const Arguments& arguments) {
  const auto [keep_ends] = arguments.take("keepends");
  const std::string_view text = self.text();
  spend_steps(text.size() / 4);
  Items lines;
  size_t start = 0;
  for (size_t at = 0; at < text.size();) {
    const Character character = first_character(text.substr(at));
    const size_t end = at;
    at += text.substr(at).starts_with("\r\n") ? 2 : character.bytes.size();
    if (std::u32string_view(U"\n\r\v\f\x1C\x1D\x1E\x85\u2028\u2029").find(character.code) == kNowhere) continue;
    lines.push_back(part(self, text.substr(start, (keep_ends.is_true() ? at : end) - start)));
    start = at;
  }
  if (start < text.size()) lines.push_back(part(self, text.substr(start)));
  return lines;
}

Value replace(const Value& self, const Arguments& arguments) {
  const auto [old, replacement, count] = arguments.take("old", "new", "count");
  const std::string_view text = self.text();
  const MarkedText& inserted = replacement.marked();
  MarkedText out;
  size_t copied = 0;
  size_t at = find_text(text, old.text());
  for (int64_t left = limit_of(count); left > 0 && at != kNowhere; --left) {
    append_part(out, self.marked(), text.substr(copied, at - copied));
    append(out, inserted);
    copied = at + old.text().size();
    const size_t skipped = old.text().empty() ? std::max<size_t>(1, first_character(text.substr(at)).bytes.size()) : 0;
    at = find_text(text, old.text(), copied + skipped);
  }
  append_part(out, self.marked(), text.substr(copied));
  return {std::move(out), self.is_markup()};
}

// The characters from `start` to `end`, where those are given.
std::string_view window(const Value& self, const Value& start, const Value& end) {
  const auto offset = [&](const Value& index, size_t otherwise) {
    return index.is_given() ? slice(self, nullptr, index, nullptr).text().size() : otherwise;
  };
  const size_t first = offset(start, 0);
  return self.text().substr(first, std::max(first, offset(end, self.text().size())) - first);
}

template <Ends kEnd>
bool has_at_end(std::string_view text, const Value& affix) {
  spend_on_bytes(affix.text().size());
  return kEnd == Ends::kLeft ? text.starts_with(affix.text()) : text.ends_with(affix.text());
}

template <Ends kEnd>
Value has_affix(const Value& self, const Arguments& arguments) {
  const auto [affix, start, end] = arguments.take("affix", "start", "end");
  const std::string_view text = window(self, start, end);
  if (!affix.is_list(List::Kind::kTuple)) return has_at_end<kEnd>(text, affix);
  return std::ranges::any_of(affix.list()->items, [&](const Value& one) { return has_at_end<kEnd>(text, one); });
}

template <Ends kEnd>
Value remove_affix(const Value& self, const Arguments& arguments) {
  const auto [affix] = arguments.take("affix");
  if (!has_at_end<kEnd>(self.text(), affix)) return self;
  const size_t size = affix.text().size();
  return part(self, self.text().substr(kEnd == Ends::kLeft ? size : 0, self.text().size() - size));
}

template <Ends kFrom, bool kMustFind>
Value find(const Value& self, const Arguments& arguments) {
  const auto [wanted, start, end] = arguments.take("sub", "start", "end");
  const std::string_view text = window(self, start, end);
  const size_t at = kFrom == Ends::kLeft ? find_text(text, wanted.text()) : find_last_text(text, wanted.text());
  if (at != kNowhere) return count_characters({self.text().begin(), text.begin() + at});
  if (kMustFind) fail("the substring was not found");
  return -1;
}

Value count(const Value& self, const Arguments& arguments) {
  const auto [wanted, start, end] = arguments.take("sub", "start", "end");
  const std::string_view text = window(self, start, end);
  if (wanted.text().empty()) return count_characters(text) + 1;
  int64_t found = 0;
  for (size_t at = 0; (at = find_text(text, wanted.text(), at)) != kNowhere; at += wanted.text().size()) ++found;
  return found;
}

// Whether some character is `kWanted`, and none is `kUnwanted`.
template <bool (*kWanted)(char32_t), bool (*kUnwanted)(char32_t) = nullptr>
Value consists_of(const Value& self, const Arguments& arguments) {
  arguments.take();
  bool any = false;
  for (std::string_view rest = self.text(); !rest.empty(); spend_steps(1)) {
    const Character character = first_character(rest);
    if constexpr (kUnwanted == nullptr) {
      if (!kWanted(character.code)) return false;
    } else if (kUnwanted(character.code)) {
      return false;
    }
    any = any || kWanted(character.code);
    rest.remove_prefix(character.bytes.size());
  }
  return any;
}

bool is_letter_or_digit(char32_t code) { return is_letter(code) || is_digit(code); }

// kEnds is where the filling goes.
template <Ends kEnds>
Value pad(const Value& self, const Arguments& arguments) {
  const auto [width, fill] = arguments.take("width", "fillchar");
  const int64_t missing = std::max<int64_t>(0, width.index() - static_cast<int64_t>(self.length()));
  const int64_t left = kEnds == Ends::kLeft    ? missing
                       : kEnds == Ends::kRight ? 0
                                               : missing / 2 + (missing & width.index() & 1);
  const Value filler = fill.is_given() ? fill : " ";
  return joined_items(
      {operate(Operator::kMultiply, filler, left), self, operate(Operator::kMultiply, filler, missing - left)}, "");
}

Value zero_fill(const Value& self, const Arguments& arguments) {
  const auto [width] = arguments.take("width");
  const int sign = self.text().starts_with('-') || self.text().starts_with('+') ? 1 : 0;
  const Value digits = pad<Ends::kLeft>(part(self, self.text().substr(sign)), {{width.index() - sign, "0"}});
  return joined_items({part(self, self.text().substr(0, sign)), digits}, "");
}

Value join(const Value& self, const Arguments& arguments) {
  const Value items = arguments.take("iterable")[0].iterated();
  for (const Value& item : items.list()->items) item.marked();
  return joined_items(items.list()->items, self);
}

}  // namespace

const Builtins& string_methods() {
  static const Builtins kMethods = {
      {"capitalize", change_case<Case::kCapitalized>},
      {"center", pad<Ends::kBoth>},
      {"count", count},
      {"endswith", has_affix<Ends::kRight>},
      {"find", find<Ends::kLeft, false>},
      {"format", brace_format},
      {"index", find<Ends::kLeft, true>},
      {"isalnum", consists_of<is_letter_or_digit>},
      {"isalpha", consists_of<is_letter>},
      {"isdecimal", consists_of<is_digit>},
      {"isdigit", consists_of<is_digit>},
      {"islower", consists_of<is_lower, is_upper>},
      {"isspace", consists_of<is_space>},
      {"isupper", consists_of<is_upper, is_lower>},
      {"join", join},
      {"ljust", pad<Ends::kRight>},
      {"lower", change_case<Case::kLower>},
      {"lstrip", strip<Ends::kLeft>},
      {"partition", partition<Ends::kLeft>},
      {"removeprefix", remove_affix<Ends::kLeft>},
      {"removesuffix", remove_affix<Ends::kRight>},
      {"replace", replace},
      {"rfind", find<Ends::kRight, false>},
      {"rindex", find<Ends::kRight, true>},
      {"rjust", pad<Ends::kLeft>},
      {"rpartition", partition<Ends::kRight>},
      {"rsplit", split<Ends::kRight>},
      {"rstrip", strip<Ends::kRight>},
      {"split", split<Ends::kLeft>},
      {"splitlines", split_lines},
      {"startswith", has_affix<Ends::kLeft>},
      {"strip", strip<Ends::kBoth>},
      {"title", change_case<Case::kTitle>},
      {"upper", change_case<Case::kUpper>},
      {"zfill", zero_fill},
  };
  return kMethods;
}

}  // namespace ingot::jinja
