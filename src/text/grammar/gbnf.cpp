// GBNF, llama.cpp's notation for grammars.
#include <algorithm>
#include <cctype>
#include <map>

#include "base/error.h"
#include "text/grammar/characters.h"
#include "text/grammar/grammar.h"
#include "text/grammar/scanner.h"
#include "text/utf8.h"

namespace ingot {
namespace grammar {
namespace {

class GbnfReader {
 public:
  explicit GbnfReader(std::string_view source) : in_(source, "grammar") {}

  FormPointer read() {
    std::vector<FormPointer> bodies;
    for (skip_space(); !in_.at_end();) {
      const std::shared_ptr<Form> defined = named_rule();
      if (!defined->target.expired()) in_.refuse(formatted("the rule '{}' is defined twice", defined->text));
      in_.expect("::=");
      defined->target = bodies.emplace_back(alternatives());
    }
    const FormPointer root = find_rule("root");
    for (const auto& [name, used] : rules_) {
      if (used->target.expired()) fail("the grammar has no rule '{}'", name);
    }
    return owner(root, std::move(bodies));
  }

 private:
  void skip_space() {
    while (in_.next_is_one_of(" \t\r\n#")) {
      if (in_.character() != '#') continue;
      while (!in_.at_end() && in_.character() != '\n') continue;
    }
  }

  std::string_view next_name() const {
    const auto is_part = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_'; };
    return {in_.rest().begin(), std::ranges::find_if_not(in_.rest(), is_part)};
  }

  bool at_definition() const {
    const std::string_view after = in_.rest().substr(next_name().size());
    return after.substr(std::min(after.size(), after.find_first_not_of(" \t"))).starts_with("::=");
  }

  std::shared_ptr<Form> find_rule(const std::string& name) {
    return rules_.try_emplace(name, rule(name)).first->second;
  }

  std::shared_ptr<Form> named_rule() {
    const std::string name(next_name());
    if (name.empty()) in_.refuse("expected a rule's name, a string, a class or a group");
    in_.accept(name);
    skip_space();
    return find_rule(name);
  }

  FormPointer alternatives() {
    std::vector<FormPointer> options;
    do {
      std::vector<FormPointer> row;
      for (skip_space(); !in_.at_end() && !in_.next_is_one_of("|)") && !at_definition();) {
        row.push_back(atom());
        for (skip_space(); const auto counts = in_.quantifier(); skip_space()) {
          row.back() = repeat(row.back(), counts->first, counts->second);
        }
      }
      options.push_back(sequence(std::move(row)));
    } while (in_.accept("|"));
    return choice(std::move(options));
  }

  FormPointer atom() {
    if (in_.accept(".")) return CharacterSet::all().form(Spelling::kUtf8);
    if (in_.accept("[")) return bracket().form(Spelling::kUtf8);
    if (in_.accept("\"")) {
      std::string bytes;
      while (!in_.accept("\"")) append_utf8(bytes, character());
      return text(bytes);
    }
    if (!in_.accept("(")) return named_rule();
    in_.enter_group();
    FormPointer inner = alternatives();
    in_.leave_group();
    return inner;
  }

  CharacterSet bracket() {
    const bool negated = in_.accept("^");
    CharacterSet set;
    while (!in_.accept("]")) {
      const char32_t first = character();
      const char32_t last = !in_.rest().starts_with("-]") && in_.accept("-") ? character() : first;
      if (last < first) in_.refuse("this range is out of order");
      set.add(first, last);
    }
    return negated ? set.complement() : set;
  }

  char32_t character() {
    if (!in_.accept("\\")) return in_.character();
    if (in_.next_is_one_of("\\\"[]-^")) return in_.character();
    switch (in_.character()) {
      case 'n': return '\n';
      case 'r': return '\r';
      case 't': return '\t';
      case 'x': return in_.hexadecimal(2);
      case 'u': return in_.hexadecimal(4);
      case 'U': return in_.hexadecimal(8);
      default: in_.refuse("unknown escape");
    }
  }

  Scanner in_;
  std::map<std::string, std::shared_ptr<Form>> rules_;
};

}  // namespace
}  // namespace grammar

Grammar Grammar::from_gbnf(std::string_view text) { return Grammar(grammar::GbnfReader(text).read()); }

}  // namespace ingot
