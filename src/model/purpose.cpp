#include "model/purpose.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <vector>

#include "base/error.h"

namespace ingot {

void Purpose::require(Task wanted) const {
  constexpr auto kKinds = std::to_array<std::string_view>({"a text generator", "an embedding model", "a reranker"});
  if (task != wanted) fail("this model is {}, and cannot {}", kKinds[static_cast<int>(task)], task_name(wanted));
}

const std::string& Purpose::prompt_named(std::string_view name) const {
  if (const auto found = prompts.find(name); found != prompts.end()) return found->second;
  const auto keys = std::views::keys(prompts);
  const std::vector<std::string> names(keys.begin(), keys.end());
  fail("the model has no prompt called '{}' (it has {})", name, names.empty() ? "none" : joined(names));
}

std::string_view task_name(Purpose::Task task) {
  constexpr auto kNames = std::to_array<std::string_view>({"generate", "embed", "rerank"});
  return kNames[static_cast<int>(task)];
}

Purpose::Pooling pooling_named(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>({"first", "last", "mean", "max"});
  const auto found = std::ranges::find(kNames, name);
  if (found == kNames.end()) fail("pooling must be one of {}, not '{}'", joined(kNames), name);
  return static_cast<Purpose::Pooling>(found - kNames.begin());
}

}  // namespace ingot
