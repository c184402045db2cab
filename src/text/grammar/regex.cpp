#include "text/grammar/regex.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "text/grammar/scanner.h"

namespace ingot::grammar {
namespace {

const CharacterSet kDigits = {{'0', '9'}};
const CharacterSet kWord = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
const CharacterSet kLineEnds = {{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}};
const CharacterSet kSpaces = {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
                              {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};

// Anchors and look-ahead say something about the text around them, so a pattern is first read as a tree.
struct Piece {
  enum class Kind { kForm, kStart, kEnd, kAhead, kNotAhead, kSequence, kChoice, kRepeat };

  Kind kind = Kind::kForm;
  FormPointer form;
  std::vector<Piece> parts;
  std::pair<int, int> counts;
  bool looks_around = false;
};

class Reader {
 public:
  Reader(std::string_view pattern, Spelling spelling) : in_(pattern, "pattern"), spelling_(spelling) {}

  Piece read() {
    Piece whole = alternatives();
    if (!in_.at_end()) in_.refuse("this ')' closes nothing");
    return whole;
  }

 private:
  static void add(Piece& parent, Piece part) {
    parent.looks_around |= part.looks_around;
    parent.parts.push_back(std::move(part));
  }

  Piece alternatives() {
    Piece options{Piece::Kind::kChoice};
    do {
      Piece row{Piece::Kind::kSequence};
      while (!in_.at_end() && !in_.next_is_one_of("|)")) add(row, quantified());
      add(options, std::move(row));
    } while (in_.accept("|"));
    return options;
  }

  Piece quantified() {
    Piece piece = atom();
    const std::optional<std::pair<int, int>> counts = in_.quantifier();
    if (!counts) return piece;
    in_.accept("?");  // lazy or greedy, the same texts match
    Piece repeated{.kind = Piece::Kind::kRepeat, .counts = *counts};
    add(repeated, std::move(piece));
    return repeated;
  }

  Piece atom() {
    if (in_.accept("^")) return {.kind = Piece::Kind::kStart, .looks_around = true};
    if (in_.accept("$")) return {.kind = Piece::Kind::kEnd, .looks_around = true};
    if (in_.accept("(")) return group();
    if (in_.next_is_one_of("*+?")) in_.refuse("there is nothing to repeat");
    CharacterSet set;
    if (in_.accept("[")) {
      set = bracket();
    } else if (in_.accept(".")) {
      set = kLineEnds.complement();
    } else if (const std::optional<char32_t> single = member(set)) {
      set.add(*single, *single);
    }
    return {.form = set.form(spelling_)};
  }

  Piece group() {
    in_.enter_group();
    Piece outer{Piece::Kind::kSequence};
    if (in_.accept("?=")) {
      outer = {.kind = Piece::Kind::kAhead, .looks_around = true};
    } else if (in_.accept("?!")) {
      outer = {.kind = Piece::Kind::kNotAhead, .looks_around = true};
    } else if (in_.accept("?<") || in_.accept("?P<")) {
      if (in_.next_is_one_of("=!")) in_.refuse("look-behind cannot be enforced");
      while (in_.character() != '>') continue;
    } else if (!in_.accept("?:") && in_.next_is_one_of("?")) {
      in_.refuse("flags are not supported");
    }
    add(outer, alternatives());
    in_.leave_group();
    return outer;
  }

  CharacterSet bracket() {
    const bool negated = in_.accept("^");
    CharacterSet set;
    while (!in_.accept("]")) {
      const std::optional<char32_t> first = member(set);
      if (!first) continue;
      const bool is_range = !in_.rest().starts_with("-]") && in_.accept("-");
      const std::optional<char32_t> last = is_range ? member(set) : first;
      if (last && *last < *first) in_.refuse("this range is out of order");
      set.add(*first, last.value_or(*first));
      if (!last) set.add('-', '-');
    }
    return negated ? set.complement() : set;
  }

  // One character; or nothing, after adding a class such as \d to `set`.
  std::optional<char32_t> member(CharacterSet& set) {
    if (!in_.accept("\\")) return in_.character();
    const char32_t letter = in_.character();
    if (letter > 0x7F || std::isalnum(static_cast<int>(letter)) == 0) return letter;
    for (const auto& [name, members] : {std::pair(U'd', &kDigits), {U'w', &kWord}, {U's', &kSpaces}}) {
      if (std::tolower(static_cast<int>(letter)) != name) continue;
      set.add(letter == name ? *members : members->complement());
      return std::nullopt;
    }
    if (const size_t index = std::string_view("tnvfr").find(static_cast<char>(letter));
        index != std::string_view::npos) {
      return '\t' + index;
    }
    if (letter == '0') return 0;
    if (letter == 'x') return in_.hexadecimal(2);
    if (letter == 'u') return in_.hexadecimal(4);
    in_.refuse(formatted("\\{} cannot be enforced", static_cast<char>(letter)));
  }

  Scanner in_;
  Spelling spelling_;
};

// Builds from right to left, so that each piece knows all that follows it.
class Builder {
 public:
  explicit Builder(Spelling spelling) : anything_(repeat(CharacterSet::all().form(spelling), 0)) {}

  FormPointer whole(const Piece& piece, Extent extent) const {
    if (extent == Extent::kWhole) return build(piece, text(""), true);
    FormPointer later = sequence({anything_, build(piece, anything_, false)});
    if (!piece.looks_around) return later;
    return choice({build(piece, anything_, true), sequence({anything_->parts[0], later})});
  }

 private:
  // `piece` and then `after`. A ^ matches only where nothing can have come before it.
  FormPointer build(const Piece& piece, const FormPointer& after, bool at_start) const {
    std::vector<FormPointer> forms;
    switch (piece.kind) {
      case Piece::Kind::kForm: return sequence({piece.form, after});
      case Piece::Kind::kStart: return at_start ? after : nothing();
      case Piece::Kind::kEnd: return after == anything_ ? text("") : both(text(""), after);
      case Piece::Kind::kAhead: return both(after, build(piece.parts[0], anything_, at_start));
      case Piece::Kind::kNotAhead: return without(after, build(piece.parts[0], anything_, at_start));
      case Piece::Kind::kChoice:
        for (const Piece& part : piece.parts)
          forms.push_back(build(part, piece.looks_around ? after : text(""), at_start));
        return piece.looks_around ? choice(std::move(forms)) : sequence({choice(std::move(forms)), after});
      case Piece::Kind::kRepeat:
        if (!piece.looks_around) {
          return sequence(
              {repeat(build(piece.parts[0], text(""), false), piece.counts.first, piece.counts.second), after});
        }
        if (piece.counts != std::pair(0, 1))
          fail("the pattern repeats an anchor or a look-ahead, which cannot be enforced");
        return choice({build(piece.parts[0], after, at_start), after});
      case Piece::Kind::kSequence: return build_row(piece, after, at_start);
    }
    return nothing();
  }

  FormPointer build_row(const Piece& row, FormPointer after, bool at_start) const {
    const auto takes_text = [](const Piece& part) {
      return part.kind == Piece::Kind::kForm || part.kind >= Piece::Kind::kSequence;
    };
    const size_t first_text = std::ranges::find_if(row.parts, takes_text) - row.parts.begin();
    std::vector<FormPointer> plain;  // a run of pieces that do not look around, which stays flat however long it is
    const auto join = [&] {
      if (plain.empty()) return;
      std::ranges::reverse(plain);
      plain.push_back(after);
      after = sequence(std::exchange(plain, {}));
    };
    for (size_t index = row.parts.size(); index-- > 0;) {
      const Piece& part = row.parts[index];
      if (!part.looks_around) {
        plain.push_back(build(part, text(""), false));
        continue;
      }
      if (index > first_text && has_start(part)) fail("the pattern has a ^ after other text, which cannot be enforced");
      join();
      after = build(part, after, at_start);
    }
    join();
    return after;
  }

  static bool has_start(const Piece& piece) {
    return piece.kind == Piece::Kind::kStart || std::ranges::any_of(piece.parts, has_start);
  }

  FormPointer anything_;
};

}  // namespace

FormPointer regex_form(std::string_view pattern, Spelling spelling, Extent extent) {
  return Builder(spelling).whole(Reader(pattern, spelling).read(), extent);
}

}  // namespace ingot::grammar
