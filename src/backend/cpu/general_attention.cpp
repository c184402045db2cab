// Attention with anchors, tags and terms by distance. A task is one head of one row, which lists the keys that it sees
// and so needs no mask. In its slot, a head's part of a page is [token][key, value], in f32.
#include <algorithm>
#include <array>

#include "backend/cpu/operation.h"
#include "backend/cpu/paged_cache.h"
#include "backend/cpu/weights.h"

namespace ingot::cpu {
namespace {

// The partial sums let the compiler use vectors.
float dot(const float* a, const float* b, int count) {
  std::array<float, 8> sums{};
  int i = 0;
  for (; i + sums.size() <= count; i += sums.size()) {
#pragma GCC unroll 8
    for (size_t lane = 0; lane < sums.size(); ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  float total = 0;
  for (; i < count; ++i) total += a[i] * b[i];
  for (const float sum : sums) total += sum;
  return total;
}

class DistanceTable {
 public:
  DistanceTable(const std::optional<GeneralAttention::Table>& table, const Resources& resources, int head_width)
      : table_(table.value_or(GeneralAttention::Table{})),
        values_(table ? resources.weights.vector(table->weight).data() : nullptr),
        head_stride_(table_.width == head_width ? 0 : head_width) {}

  explicit operator bool() const { return values_ != nullptr; }
  const float* at(int distance, int head) const {
    return values_ + std::min(distance, table_.rows - 1) * table_.width + head * head_stride_;
  }

 private:
  GeneralAttention::Table table_;
  const float* values_;
  int head_stride_;
};

struct Place {
  const Run* run;
  int32_t index;
};

class GeneralAttentionOperation final : public Operation {
 public:
  GeneralAttentionOperation(const GeneralAttention& op, const Resources& resources)
      : op_(op),
        slot_(resources.graph.caches[op.cache]),
        machine_(resources.machine),
        cache_(resources.cache),
        key_width_(resources.input_width(0) / op.heads),
        bias_(op.bias, resources, 1),
        keys_(op.keys, resources, key_width_),
        values_(op.values, resources, slot_.value_width) {}

  void run(const Call& call) override {
    std::vector<Place> places;
    for (const Run& run : call.step.runs) {
      for (int32_t index = run.start; index < run.start + run.count; ++index) places.push_back({&run, index});
    }
    machine_.for_each(call.rows, [&](int row, Workspace& /*workspace*/) { store(call, row, places[row]); });
    machine_.for_each(call.rows * op_.heads, [&](int task, Workspace& workspace) {
      attend(call, task % call.rows, places[task % call.rows], task / call.rows, workspace);
    });
  }

 private:
  bool tagged() const { return slot_.key_width > key_width_; }

  float* entry(const Run& run, int32_t index, int head) const {
    return reinterpret_cast<float*>(cache_.head(op_.cache, run, index, head)) +
           index % kPageTokens * (slot_.key_width + slot_.value_width);
  }

  void store(const Call& call, int row, Place place) const {
    for (int head = 0; head < slot_.heads; ++head) {
      float* next =
          std::copy_n(call.inputs[1][row] + head * key_width_, key_width_, entry(*place.run, place.index, head));
      if (tagged()) *next++ = call.inputs[3][row][1];
      std::copy_n(call.inputs[2][row] + head * slot_.value_width, slot_.value_width, next);
    }
  }

  // Calls `visit(entry, distance)` for each key that the row sees, the earliest first.
  template <typename Visit>
  void for_each_key(const Call& call, int row, Place place, int head, const Visit& visit) const {
    const int key_head = head / (op_.heads / slot_.heads);
    for (int32_t j = slot_.window > 0 ? std::max(0, place.index - slot_.window + 1) : 0; j <= place.index; ++j) {
      if (op_.window > 0 && j >= op_.anchors) j = std::max(j, place.index - op_.window + 1);
      const float* key = entry(*place.run, j, key_head);
      if (!tagged() || call.inputs[3][row][0] <= key[key_width_]) visit(key, place.index - j);
    }
  }

  void attend(const Call& call, int row, Place place, int head, Workspace& workspace) const {
    const RowKernels& kernels = machine_.kernels;
    const float* query = call.inputs[0][row] + head * key_width_;
    float* scores = workspace.results.reserve(round_up(place.index + 1, kPadding));
    int count = 0;
    for_each_key(call, row, place, head, [&](const float* key, int distance) {
      const float relative = keys_ ? dot(query, keys_.at(distance, head), key_width_) : 0;
      float score = op_.scale * (dot(query, key, key_width_) + relative);
      if (op_.soft_cap > 0) score = op_.soft_cap * evaluate(Term::Op::kTanh, score / op_.soft_cap);
      scores[count++] = bias_ ? score + *bias_.at(distance, head) : score;
    });
    const std::span<float> out(call.outputs[0][row] + head * slot_.value_width, slot_.value_width);
    std::ranges::fill(out, 0.0F);
    if (count == 0) return;
    const float total = kernels.exponentiate(std::span(scores, round_up(count, kPadding)), 0, count, 0).sum;
    for_each_key(call, row, place, head, [&](const float* key, int distance) {
      const float weight = *scores++;
      kernels.blend(out, 1, key + slot_.key_width, weight, out.data());
      if (values_) kernels.blend(out, 1, values_.at(distance, head), weight, out.data());
    });
    kernels.scale(out, 1 / total, out.data());
  }

  const GeneralAttention& op_;
  const CacheSlot& slot_;
  Machine& machine_;
  const PagedCache& cache_;
  int key_width_;  // without a tag
  DistanceTable bias_, keys_, values_;
};

}  // namespace

std::unique_ptr<Operation> make_operation(const GeneralAttention& op, const Resources& resources) {
  return std::make_unique<GeneralAttentionOperation>(op, resources);
}

}  // namespace ingot::cpu
