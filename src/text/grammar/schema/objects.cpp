// The keywords about objects.
#include <algorithm>
#include <ranges>
#include <set>

#include "base/format.h"
#include "text/grammar/automaton.h"
#include "text/grammar/schema/compiler.h"

namespace ingot::grammar {
namespace {

constexpr size_t kMaxNamePatterns = 6;

bool matches(const FormPointer& form, const std::string& name) {
  Automaton automaton(*form);
  State state = automaton.start();
  for (const std::string bytes = spelt(name)->text; const char byte : bytes) state = automaton.next(state, byte);
  return automaton.can_end(state);
}

FormPointer restricted(const FormPointer& form, const FormPointer& rule) { return rule ? both(form, rule) : form; }

}  // namespace

// The schemas for a property that has this name, if that is known, and that `fits` these patterns.
Schemas Compiler::property_schemas(const Schemas& schemas, const std::string* name,
                                   const std::function<bool(const FormPointer&)>& fits) {
  Schemas applying;
  for (const Schema schema : schemas) {
    const size_t before = applying.size();
    const Json *properties = keyword(schema, "properties"), *patterns = keyword(schema, "patternProperties");
    if (name != nullptr && properties != nullptr && properties->contains(*name))
      applying.push_back(&(*properties)[*name]);
    if (patterns != nullptr) {
      for (const auto& [pattern, part] : patterns->items()) {
        if (fits(scalars_.matching(schema, pattern))) applying.push_back(&part);
      }
    }
    const Json* others = keyword(schema, "additionalProperties");
    if (applying.size() == before && others != nullptr) applying.push_back(others);
  }
  return applying;
}

// Any property whose name is not among `named`. Each set of patterns that a name can fit has its own schemas.
FormPointer Compiler::other_member(const Schemas& schemas, const std::vector<FormPointer>& named,
                                   const FormPointer& name_rule) {
  std::vector<FormPointer> patterns, options;
  for (const Schema schema : schemas) {
    if (keyword(schema, "patternProperties") == nullptr) continue;
    for (const auto& [pattern, part] : keyword(schema, "patternProperties")->items()) {
      if (std::ranges::count(patterns, scalars_.matching(schema, pattern)) == 0)
        patterns.push_back(scalars_.matching(schema, pattern));
    }
    if (patterns.size() > kMaxNamePatterns)
      document_.refuse(schema, formatted("more than {} patternProperties apply", kMaxNamePatterns));
  }
  for (size_t subset = 0; subset < size_t{1} << patterns.size(); ++subset) {
    const auto fits = [&](const FormPointer& pattern) {
      return (subset >> (std::ranges::find(patterns, pattern) - patterns.begin()) & 1) != 0;
    };
    FormPointer name = without(scalars_.characters({}), choice(named));
    for (const FormPointer& pattern : patterns) name = fits(pattern) ? both(name, pattern) : without(name, pattern);
    options.push_back(
        sequence({restricted(quoted(name), name_rule), colon_, value(property_schemas(schemas, nullptr, fits))}));
  }
  return choice(std::move(options));
}

FormPointer Compiler::object(const Schemas& schemas) {
  std::vector<std::string> names;
  Schemas name_schemas;
  for (const Schema schema : schemas) {
    if (const Json* rule = keyword(schema, "propertyNames")) name_schemas.push_back(rule);
    if (keyword(schema, "properties") == nullptr) continue;
    for (const auto& [name, property] : keyword(schema, "properties")->items()) names.push_back(name);
  }
  const std::vector<std::string> required_list = required_names(document_, schemas);
  const std::set<std::string> required(required_list.begin(), required_list.end());
  names.insert(names.end(), required_list.begin(), required_list.end());
  charge(names.size());

  const FormPointer name_rule = name_schemas.empty() ? nullptr : value(name_schemas);
  std::set<std::string> seen;
  std::vector<FormPointer> named;
  std::vector<Member> members;
  for (const std::string& name : names) {
    if (!seen.insert(name).second) continue;
    const FormPointer content =
        value(property_schemas(schemas, &name, [&](const FormPointer& form) { return matches(form, name); }));
    if (is_nothing(content) && required.contains(name)) return content;
    named.push_back(spelt(name));
    members.push_back(
        {sequence({restricted(quoted(named.back()), name_rule), colon_, content}), required.contains(name)});
  }
  return arranged(schemas, members, other_member(schemas, named, name_rule));
}

// The named members in their order, and then others. Only the first of those counts toward a minimum, since a name
// could be written twice.
FormPointer Compiler::arranged(const Schemas& schemas, const std::vector<Member>& members, const FormPointer& other) {
  const int least = highest_count(document_, schemas, "minProperties"),
            most = lowest_count(document_, schemas, "maxProperties");
  const int required = std::ranges::count(members, true, &Member::required), count = members.size();
  if (least > required + 1 && !is_nothing(other))
    document_.refuse(schemas[0], formatted("minProperties {} cannot be enforced", least));
  if (least > most || least > count + 1) return nothing();
  // By how many members are written, up to the count past which it makes no difference: the rest of the object.
  const int top = most == kUnbounded ? std::max(1, least) : std::clamp(most, 1, count + 1);
  charge(top * count / 8);
  std::vector<FormPointer> rest(top + 1);
  for (int written = 0; written <= top; ++written) {
    const FormPointer more = repeat(sequence({comma_, other}), 0, most == kUnbounded ? most : most - written - 1);
    const FormPointer some = written + 1 < least ? nothing() : sequence({written > 0 ? comma_ : text(""), other, more});
    rest[written] = choice({some, written > 0 && written >= least && written <= most ? text("") : nothing()});
  }
  for (const Member& next : members | std::views::reverse) {
    for (int written = 0; written <= top; ++written) {
      const FormPointer with =
          written >= most ? nothing()
                          : sequence({written > 0 ? comma_ : text(""), next.form, rest[std::min(written + 1, top)]});
      rest[written] = choice({with, next.required ? nothing() : rest[written]});
    }
  }
  return enclosed("{}", rest[0], required == 0 && least == 0);
}

}  // namespace ingot::grammar
