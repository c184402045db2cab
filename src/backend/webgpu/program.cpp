#include "backend/webgpu/program.h"

#include <algorithm>

#include "backend/step.h"
#include "base/error.h"
#include "base/overloaded.h"
#include "graph/fusion.h"

namespace ingot::webgpu {
namespace {

BankLayout bank_layout(int64_t words, int64_t binding_bytes, std::string_view what) {
  const int64_t bytes = std::max<int64_t>(1, words) * kWordBytes;
  if (bytes > binding_bytes) {
    fail(Error::Kind::kOutOfMemory, "{} takes {}, and this GPU binds at most {}: use --device cpu", what,
         formatted_bytes(bytes), formatted_bytes(binding_bytes));
  }
  return {.item_bytes = bytes, .bank_items = static_cast<int>(binding_bytes / bytes)};
}

}  // namespace

TokenFormat::TokenFormat(const CacheSlot& slot, CacheType type)
    : bits(32 >> static_cast<int>(type_of_slot(slot, type))),
      padded_key(padded(slot.key_width, 8)),
      value_column(holds_only_keys(slot, type) ? slot.key_width - slot.value_width : padded_key),
      code_words(padded(value_column + slot.value_width, 8) * bits / 32),
      words(code_words + (bits <= 8 ? divided_up(slot.key_width, 2 * kKeyGroup) + 1 : 0)) {}

Program::Program(Graph unfused, Capabilities capabilities, CacheType cache_type)
    : graph(std::move(unfused)), device(std::move(capabilities)), cache_type(cache_type) {
  fuse(graph);
  buffers = plan_buffers(graph);
  const auto add_matrix = [&](WeightId id) { matrices.try_emplace(id, graph.weights[id], device.binding_bytes); };
  const auto add_rotation = [&](const std::optional<Rotation>& rotation) {
    if (rotation && std::ranges::count(rotations, *rotation) == 0) rotations.push_back(*rotation);
  };
  for (const Node& node : graph.nodes) {
    std::ranges::for_each(matrices_of(node.op), add_matrix);
    std::visit(
        Overloaded{[&](const Embed& op) { add_matrix(op.table); }, [&](const Rope& op) { add_rotation(op.rotation); },
                   [&](const Attention& op) { add_rotation(op.query.rotation), add_rotation(op.key.rotation); },
                   [&](const ChooseAdapters& op) { adapter_choices = op.count; }, [](const auto& /*op*/) {}},
        node.op);
  }
  for (const CacheSlot& slot : graph.caches) {
    const int64_t words = int64_t{kPageTokens} * slot.heads * TokenFormat(slot, cache_type).words;
    pages.push_back(bank_layout(words, device.binding_bytes, "a page of keys and values"));
  }
  for (const int64_t floats : graph.states)
    states.push_back(bank_layout(floats, device.binding_bytes, "a layer's state"));
}

int64_t Program::weight_bytes() const {
  int64_t total = 0;
  for (WeightId id = 0; id < graph.weights.size(); ++id) {
    const Tensor& tensor = graph.weights[id];
    total += matrices.contains(id) ? matrices.at(id).bytes() : tensor.rows() == 1 ? tensor.columns() * kWordBytes : 0;
  }
  return total;
}

}  // namespace ingot::webgpu
