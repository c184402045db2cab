// The keywords about arrays.
#include <algorithm>
#include <bit>

#include "base/format.h"
#include "text/grammar/schema/compiler.h"

namespace ingot::grammar {
namespace {

constexpr size_t kMaxUniqueValues = 10;

}  // namespace

FormPointer Compiler::array(const Schemas& schemas) {
  const int least = highest_count(document_, schemas, "minItems"), most = lowest_count(document_, schemas, "maxItems");
  int fixed = 0;  // items that have schemas of their own
  std::vector<std::pair<const Json*, Schema>> layouts;
  for (const Schema schema : schemas) {
    const Json* items = keyword(schema, "items");
    const bool is_tuple = items != nullptr && items->is_array();
    layouts.emplace_back(is_tuple ? items : keyword(schema, "prefixItems"),
                         is_tuple ? keyword(schema, "additionalItems") : items);
    if (layouts.back().first != nullptr) fixed = std::max<int>(fixed, layouts.back().first->size());
  }
  const auto item_schemas = [&](size_t index) {
    Schemas applying;
    for (const auto& [first, rest] : layouts) {
      const Schema schema = first != nullptr && index < first->size() ? &(*first)[index] : rest;
      if (schema != nullptr) document_.flatten(schema, applying);
    }
    return applying;
  };
  if (least > most) return nothing();
  if (most == 0) return enclosed("[]", nothing(), true);
  for (const Schema schema : schemas) {
    if (most == 1 || keyword(schema, "uniqueItems") == nullptr || *keyword(schema, "uniqueItems") == false) continue;
    const auto values = common_values(document_, item_schemas(0));
    if (fixed > 0 || !values || values->size() > kMaxUniqueValues) {
      document_.refuse(schema,
                       formatted("uniqueItems can be enforced only on an enum of up to {} values", kMaxUniqueValues));
    }
    return enclosed("[]", distinct_items(*values, value(item_schemas(0)), least, most), least == 0);
  }
  fixed = std::clamp(fixed, 1, most);
  const FormPointer other = sequence({comma_, value(item_schemas(fixed))});
  FormPointer rest = repeat(other, std::max(0, least - fixed), most == kUnbounded ? most : most - fixed);
  for (int index = fixed - 1; index > 0; --index) {
    rest = repeat(sequence({comma_, value(item_schemas(index)), rest}), index < least ? 1 : 0, 1);
  }
  return enclosed("[]", sequence({value(item_schemas(0)), rest}), least == 0);
}

// What may follow depends on which values are used, so there is a form for each subset.
FormPointer Compiler::distinct_items(const std::vector<const Json*>& values, const FormPointer& item, int least,
                                     int most) {
  std::vector<FormPointer> items, after(size_t{1} << values.size());
  std::ranges::transform(values, std::back_inserter(items), [&](const Json* one) { return both(literal(*one), item); });
  charge(after.size());
  for (size_t used = after.size(); used-- > 0;) {
    const int count = std::popcount(used);
    std::vector<FormPointer> options;
    for (size_t i = 0; i < values.size() && count < most; ++i) {
      if ((used >> i & 1) == 0) options.push_back(sequence({items[i], after[used | size_t{1} << i]}));
    }
    after[used] = count == 0 ? choice(options) : repeat(sequence({comma_, choice(options)}), count < least ? 1 : 0, 1);
  }
  return after[0];
}

}  // namespace ingot::grammar
