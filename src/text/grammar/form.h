// A language of byte strings, as a tree. Schemas, regular expressions and GBNF all become one.
#pragma once

#include <bitset>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace ingot::grammar {

struct Form;
using FormPointer = std::shared_ptr<const Form>;
using Bytes = std::bitset<256>;

constexpr int kUnbounded = std::numeric_limits<int>::max();
constexpr int kMaxFormDepth = 3000;

struct Form {
  enum class Kind : uint8_t {
    kByte,  // any one of `bytes`
    kText,
    kSequence,
    kChoice,  // of no parts, it matches nothing
    kRepeat,
    kBoth,
    kExcept,  // anything but its part
    kRule,    // `target`, which may contain it
    kOwner,   // its first part; the others are there to keep the targets of rules alive
  };

  Kind kind = Kind::kSequence;
  std::vector<FormPointer> parts;
  Bytes bytes;
  std::string text;  // of a rule, its name
  int least = 0, most = 0;
  bool any_plain_character = false;  // it matches each one: see is_plain
  std::weak_ptr<const Form> target;
  int depth = 0;
};

FormPointer nothing();
bool is_nothing(const FormPointer& form);
FormPointer text(std::string_view bytes);
FormPointer byte_range(int first, int last);
FormPointer sequence(std::vector<FormPointer> parts);
FormPointer choice(std::vector<FormPointer> parts);
FormPointer repeat(FormPointer part, int least, int most = kUnbounded);
FormPointer optional(FormPointer part);
FormPointer both(FormPointer first, FormPointer second);
FormPointer without(const FormPointer& whole, FormPointer excluded);
std::shared_ptr<Form> rule(std::string_view name);
FormPointer owner(FormPointer start, std::vector<FormPointer> targets);

// Control tokens are spelt with a byte that UTF-8 never uses, so no text can stand for one.
constexpr char kControlMark = '\xFF';
std::string control_spelling(Token token);

}  // namespace ingot::grammar
