#include "model/gguf_plan.h"

#include <algorithm>

#include "base/error.h"
#include "model/blueprint.h"
#include "model/functions/functions.h"
#include "model/tower.h"

namespace ingot {
namespace {

using namespace language;

// A document's numbers are all doubles, but llama.cpp insists on each key's type.
Json gguf_value(const std::string& key, const Object& value, bool in_list = false) {
  if (const auto* truth = value.get<bool>()) return *truth;
  if (const auto* text = value.get<std::string>()) return *text;
  if (const auto* list = value.get<List>()) {
    Json items = Json::array();
    for (const Object& item : *list) items.push_back(gguf_value(key, item, true));
    if (std::ranges::any_of(items, [&](const Json& item) { return item.type() != items[0].type(); }))
      fail("the key {} would be a list of mixed types", key);
    return items;
  }
  for (const char* word :
       {"epsilon", "freq_base", "scale", "factor", "softcapping", "beta", "multiplier", "image_mean", "image_std"}) {
    if (key.find(word) != std::string::npos) return static_cast<float>(value.as<double>());
  }
  return in_list || value.integer() < 0 ? Json(value.integer()) : Json(static_cast<uint32_t>(value.integer()));
}

Object entry_at(Object object, const std::string& path) {
  for (const auto key : std::views::split(path, '.')) {
    const auto* dictionary = object.get<Dictionary>();
    const std::string_view name(key.begin(), key.end());
    if (dictionary == nullptr || !dictionary->entries.contains(name)) return {};
    object = Object(dictionary->entries.find(name)->second);
  }
  return object;
}

// In a GGUF a bare parameter is a ".weight" too, but for these.
std::string with_suffix(const std::string& name) {
  for (const char* ending : {".weight", ".bias", ".scale", ".ssm_a", ".ssm_d"}) {
    if (name.ends_with(ending)) return name;
  }
  return name + ".weight";
}

// "layers.3.experts.7.up" is "layers.3.experts..up".
std::string without_expert_number(std::string name) {
  constexpr std::string_view kExperts = ".experts.";
  if (const size_t at = name.find(kExperts); at != std::string::npos) {
    const size_t first = at + kExperts.size();
    name.erase(first, name.find_first_not_of("0123456789", first) - first);
  }
  return name;
}

class Planner {
 public:
  void before(Interpreter& interpreter) {
    interpreter.define_function("gguf_keys", [this](Arguments& arguments) {
      const Object names = arguments.take("names");
      for (const auto& [path, key] : names.as<Dictionary>().entries) {
        std::erase_if(keys_, [&](const auto& declared) { return declared.first == path; });
        keys_.emplace_back(path, key.as<std::string>());
      }
      return Object();
    });
  }

  void after(Interpreter& interpreter, Binding& binding, const Blueprint& blueprint) {
    const std::vector<std::string>& matched = blueprint.sources.gguf_architectures;
    if (!interpreter.global("gguf_architecture").exists())
      interpreter.define("gguf_architecture", matched.empty() ? Object() : Object(matched[0]));
    interpreter.define("task", std::string(task_name(blueprint.purpose.task)));
    interpreter.define_function("gguf_keys", [](Arguments& arguments) { return arguments.take("names"); });
    interpreter.define_function("gguf_tensor", [this](Arguments& arguments) {
      const std::string name = arguments.take("name").as<std::string>();
      const Weights weights = arguments.take("weights").weights();
      derived_.emplace_back(name, weights.weight);
      if (!weights.bias) return Object();
      const Shape& shape = weights.weight.shape;  // a stack has a row of biases for each matrix
      derived_.emplace_back(name + ".bias",
                            shape.size() == 3 ? reshaped(*weights.bias, {shape[0], shape[1]}) : *weights.bias);
      return Object();
    });
    const Document finishing = parse_document("use to_gguf\n", "converting");
    interpreter.run(finishing);
    add_keys(interpreter, blueprint.vocabulary);
    add_tensors(binding, blueprint.sources);
  }

  GgufPlan plan;

 private:
  void add_keys(const Interpreter& interpreter, int vocabulary) {
    const std::string architecture = interpreter.global("gguf_architecture").as<std::string>();
    plan.metadata = {{"general.architecture", architecture}};
    const auto set = [&](const std::string& key, const Object& value) {
      if (value.exists()) plan.metadata[architecture + "." + key] = within(key, [&] { return gguf_value(key, value); });
    };
    for (const auto& [path, key] : keys_) set(key, entry_at(interpreter.global("config"), path));
    const Object others = interpreter.global("keys");
    for (const auto& [key, value] : others.as<Dictionary>().entries) set(key, value);
    set("vocab_size", vocabulary);
  }

  // A tensor that to_gguf derives stands in for the one that it is named after; a stack, for all of its experts'.
  void add_tensors(Binding& binding, const Sources& sources) {
    std::map<std::string, std::vector<std::string>> stacks;
    for (const auto& [stored, bound] : sources.bound) stacks[without_expert_number(bound.name)].push_back(stored);
    std::set<std::string> replaced;
    for (const auto& [name, tensor] : derived_) {
      const auto origin = sources.bound.find(tensor.name.substr(0, tensor.name.find('#')));
      PlannedTensor planned{tensor};
      if (origin != sources.bound.end()) planned.sources = stacks[without_expert_number(origin->second.name)];
      replaced.insert(planned.sources.begin(), planned.sources.end());
      if (planned.sources.size() != 1) {
        planned.transforms = {planned.sources.empty() ? "computed from the config" : "stacked"};
      } else if (tensor.name != origin->first) {
        planned.transforms = {formatted("rearranged from [{}]", joined(origin->second.shape))};
      }
      add(binding, name, std::move(planned));
    }
    for (const auto& [stored, bound] : sources.bound) {
      if (!replaced.contains(stored)) add(binding, bound.name, {binding.bind(bound.name), {stored}});
    }
    std::ranges::sort(plan.tensors, {}, [](const PlannedTensor& planned) { return planned.tensor.name; });
  }

  void add(const Binding& binding, const std::string& name, PlannedTensor planned) {
    planned.tensor = binding.laid_out_for_gguf(name, planned.tensor, planned.transforms);
    planned.tensor.name = with_suffix(binding.gguf_name(name));
    plan.tensors.push_back(std::move(planned));
  }

  std::vector<std::pair<std::string, std::string>> keys_;  // a path in the config, and its key
  std::vector<std::pair<std::string, Tensor>> derived_;
};

}  // namespace

GgufPlan plan_gguf(const Checkpoint& checkpoint, const std::optional<std::filesystem::path>& architecture) {
  Planner planner;
  run_family_document(checkpoint, architecture, Role::kAlone,
                      {std::bind_front(&Planner::before, &planner), std::bind_front(&Planner::after, &planner)});
  return std::move(planner.plan);
}

GgufPlan plan_projector(const Checkpoint& checkpoint) {
  GgufPlan plan{.metadata = {{"general.architecture", "clip"}, {"general.type", "mmproj"}}};
  const Document finishing = parse_document("keys, replacements = mmproj()\n", "converting");
  run_tower_document(checkpoint, checkpoint, [&](Interpreter& interpreter, Binding& binding) {
    interpreter.run(finishing);
    const Object keys = interpreter.global("keys"), replacements = interpreter.global("replacements");
    for (const auto& [key, value] : keys.as<Dictionary>().entries) {
      plan.metadata["clip." + key] = key.ends_with("scale_factor") ? gguf_value("", value) : gguf_value(key, value);
    }
    std::map<std::string, Tensor> tensors;
    for (const auto& [name, weights] : replacements.as<Dictionary>().entries) tensors[name] = weights.weights().weight;
    std::vector<std::string> transforms;
    for (const auto& [stored, bound] : Sources(binding.sources()).bound) {
      tensors.emplace(bound.gguf_name, binding.laid_out_for_gguf(bound.name, binding.bind(bound.name), transforms));
    }
    for (auto& [name, tensor] : tensors) {
      tensor.name = name;
      plan.tensors.push_back({tensor});
    }
  });
  return plan;
}

}  // namespace ingot
