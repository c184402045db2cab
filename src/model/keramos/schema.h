// What each keramos op and slot is made of.
#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace ingot::keramos {

struct Field {
  enum class Type {
    // These may differ by application.
    kCount,    // an integer from 1
    kNatural,  // an integer from 0
    kNumber,
    kPositive,
    kFlag,
    kChoice,
    // These are structural.
    kText,
    kTensor,  // a tensor's name
    kStructure,
  };

  std::string_view name;  // with "?" after it, if it is optional
  Type type = Type::kStructure;
  int rule = 1;                           // that a wrong value breaks
  std::vector<std::string_view> choices;  // of a kChoice; a kText may have them too

  bool optional() const { return name.ends_with('?'); }
  std::string_view key() const { return name.substr(0, name.find('?')); }
};

struct OpSchema {
  enum class Slot { kNone, kCache, kRecurrent };

  std::string_view name;
  int least_inputs = 1, most_inputs = 1;
  std::vector<Field> fields;  // besides op, in, out, state and apply
  Slot slot = Slot::kNone;
};

// Null for an unknown op.
const OpSchema* find_op_schema(std::string_view name);
std::span<const Field> cache_slot_fields();

}  // namespace ingot::keramos
