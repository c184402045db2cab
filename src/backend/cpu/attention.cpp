// An attention node. One loop stores the step's keys and values, and the next attends, in blocks whose rows are the
// query heads that share a key head, for a few tokens: so a block reads its part of the cache once. When there are too
// few blocks for the threads, as in decoding, those share each block's segments, and a third loop merges them.
#include <algorithm>
#include <limits>
#include <utility>

#include "backend/cpu/attention_segment.h"
#include "backend/cpu/normalizer.h"
#include "backend/cpu/rotations.h"

namespace ingot::cpu {
namespace {

// A whole number of tiles on every target. More would waste work above the causal diagonal.
constexpr int kBlockRows = 48;
constexpr int kEnoughBlocksAThread = 4;

class Preparation {
 public:
  Preparation(const Attention::Preparation& preparation, const Resources& resources)
      : norm_(load_optional<Normalizer>(preparation.norm, resources)),
        rotator_(preparation.rotation ? &resources.rotations.find(*preparation.rotation) : nullptr),
        mixes_(resources.cache.mixes_heads()) {}

  // One head of one row, normalised, turned and mixed, in the workspace's `row`.
  std::span<float> run(const Rows& input, int row, int head, int width, Workspace& workspace) const {
    const std::span<const float> x(input[row] + head * width, width);
    const std::span<float> out(workspace.row.reserve(width), width);
    if (norm_) {
      norm_->run(x, head * width, out.data());
    } else {
      std::ranges::copy(x, out.begin());
    }
    if (rotator_ != nullptr) rotator_->run(row, out.data());
    if (mixes_) mix_head(out);
    return out;
  }

 private:
  std::optional<Normalizer> norm_;
  const Rotator* rotator_;
  bool mixes_;
};

// A slot, and the cache indices that each row of the step reads from it. A tiered cache has two.
struct Tier {
  SlotId slot;
  std::vector<Range> visible;
};

// Some of a run's rows, for one key head.
struct QueryBlock {
  const Run* run;
  int head;
  Range rows;  // of the step
  int32_t first_index;
  std::array<Range, 2> keys;  // that any of the rows reads, in each tier

  Range segments(int tier) const {
    if (keys[tier].size() <= 0) return {};
    return {keys[tier].begin / kSegmentTokens, divide_up(keys[tier].end, kSegmentTokens)};
  }
  // Its parts are the segments of one tier and then of the other.
  int parts() const { return segments(0).size() + segments(1).size(); }
};

class AttentionOperation final : public Operation {
 public:
  AttentionOperation(const Attention& op, const Resources& resources)
      : op_(op),
        slot_(resources.graph.caches[op.cache]),
        machine_(resources.machine),
        cache_(resources.cache),
        query_(op.query, resources),
        key_(op.key, resources),
        sinks_(resources.weights.vector(op.sink_logits)),
        tiers_{{op.cache}} {
    if (slot_.recent_tier) tiers_.push_back({*slot_.recent_tier});
  }

  void run(const Call& call) override {
    find_visible(call.step);
    const std::vector<QueryBlock> blocks = plan_blocks(call.step);
    const auto is_long = [](const QueryBlock& block) { return block.parts() > 1; };
    const bool by_segment =
        blocks.size() < kEnoughBlocksAThread * machine_.pool.size() && std::ranges::any_of(blocks, is_long);
    // A block that is alone in reading its keys can store them itself, which saves a barrier.
    const bool stores = call.inputs.size() > 1;
    const bool stores_first = by_segment || blocks.size() > slot_.heads * call.step.runs.size();
    if (stores && stores_first) {
      machine_.for_each(blocks.size(), [&](int block, Workspace& workspace) { store(call, blocks[block], workspace); });
    }
    if (by_segment) return attend_by_segment(call, blocks);
    machine_.for_each(blocks.size(), [&](int index, Workspace& workspace) {
      const QueryBlock& block = blocks[index];
      if (stores && !stores_first) store(call, block, workspace);
      const EncodedRows queries = prepare_queries(call, block, workspace);
      const PartialRows partial{workspace.partial.reserve(partial_size(block)), value_columns_};
      finish(call, block, workspace, [&](int part) {
        attend(block, queries, part, partial, workspace);
        return partial;
      });
    });
  }

  Cost cost(const Call& call) const override {
    Cost cost;
    for (const auto& [slot, visible] : tiers_) {
      for (const Range& keys : visible)
        cost.operations += 2.0 * op_.heads * keys.size() * (slot_.key_width + slot_.value_width);
      for (int first = 0; const Run& run : call.step.runs) {
        const double tokens = visible[first + run.count - 1].end - visible[first].begin;
        cost.bytes += tokens / kPageTokens * slot_.heads * cache_.layout(slot).size;
        first += run.count;
      }
    }
    return cost;
  }

 private:
  void find_visible(const Step& step) {
    for (Tier& tier : tiers_) tier.visible.clear();
    for (int row = 0; const Run& run : step.runs) {
      for (int32_t index = run.start; index < run.start + run.count; ++index) {
        const int32_t begin = slot_.window > 0 ? std::max(0, index - slot_.window + 1) : 0;
        const int32_t end = step.rows[row++].visible_end;
        const int32_t split = slot_.recent_tier ? std::max(0, index - kRecentTokens + 1) : end;
        tiers_[0].visible.push_back({begin, split});
        if (slot_.recent_tier) tiers_[1].visible.push_back({split, end});
      }
    }
  }

  // A head's blocks are together, since they read the same pages, and its longest is first.
  std::vector<QueryBlock> plan_blocks(const Step& step) const {
    const int tokens = std::max(1, kBlockRows / group_);
    std::vector<QueryBlock> blocks;
    for (int head = 0; head < slot_.heads; ++head) {
      for (int first_row = 0; const Run& run : step.runs) {
        for (int first = (run.count - 1) / tokens * tokens; first >= 0; first -= tokens) {
          const Range rows{first_row + first, first_row + std::min(first + tokens, run.count)};
          QueryBlock& block = blocks.emplace_back(&run, head, rows, run.start + first);
          for (size_t tier = 0; tier < tiers_.size(); ++tier) {
            const auto visible = std::span(tiers_[tier].visible).subspan(rows.begin, rows.size());
            block.keys[tier] = {visible.front().begin, std::ranges::max(visible, {}, &Range::end).end};
          }
        }
        first_row += run.count;
      }
    }
    return blocks;
  }

  void store(const Call& call, const QueryBlock& block, Workspace& workspace) const {
    cache_.prefetch(op_.cache, *block.run, block.first_index, block.head);
    call.inputs[1].prefetch(block.rows, columns_of(block, slot_.key_width));
    call.inputs[2].prefetch(block.rows, columns_of(block, slot_.value_width));
    for (int row = block.rows.begin; row < block.rows.end; ++row) {
      const std::span<const float> key = key_.run(call.inputs[1], row, block.head, slot_.key_width, workspace);
      std::span<float> value(call.inputs[2][row] + block.head * slot_.value_width, slot_.value_width);
      if (cache_.mixes_heads()) {
        std::ranges::copy(value, workspace.value.reserve(value.size()));
        mix_head(value = {workspace.value.data(), value.size()});
      }
      for (const Tier& tier : tiers_) {
        cache_.store(tier.slot, *block.run, block.first_index + row - block.rows.begin, block.head, key, value,
                     workspace);
      }
    }
  }

  EncodedRows prepare_queries(const Call& call, const QueryBlock& block, Workspace& workspace) const {
    call.inputs[0].prefetch(block.rows, columns_of(block, group_ * slot_.key_width));
    EncodedRows queries{.format = &cache_.query_format(), .rows = rows_of(block), .columns = slot_.key_width};
    queries.data = workspace.queries.reserve(queries.bytes());
    for (int i = 0; i < queries.rows; ++i) {
      const std::span<float> query =
          query_.run(call.inputs[0], block.rows.begin + i / group_, head_of(block, i), slot_.key_width, workspace);
      machine_.kernels.scale(query, op_.scale, query.data());
      queries.encode(i, query.data());
    }
    return queries;
  }

  // Merges `partial_of(part)` for each of the block's parts, and writes the output.
  template <typename PartialOf>
  void finish(const Call& call, const QueryBlock& block, Workspace& workspace, const PartialOf& partial_of) const {
    call.outputs[0].prefetch(block.rows, columns_of(block, group_ * slot_.value_width));
    const PartialRows total{workspace.total.reserve(partial_size(block)), value_columns_};
    std::fill_n(total.data, partial_size(block), 0.0F);
    for (int i = 0; i < rows_of(block); ++i) {
      total.totals(i) = sinks_.empty() ? SoftmaxTotals{std::numeric_limits<float>::lowest(), 0}
                                       : SoftmaxTotals{sinks_[head_of(block, i)], 1};
    }
    for (int part = 0; part < block.parts(); ++part) {
      merge_partial(machine_.kernels, partial_of(part), rows_of(block), total);
    }
    for (int i = 0; i < rows_of(block); ++i) {
      float* out = call.outputs[0][block.rows.begin + i / group_] + head_of(block, i) * slot_.value_width;
      machine_.kernels.scale(std::span(total.values(i), slot_.value_width), 1 / total.totals(i).sum, out);
      if (cache_.mixes_heads()) mix_head(std::span(out, slot_.value_width));
    }
  }

  void attend_by_segment(const Call& call, std::span<const QueryBlock> blocks) {
    // Where each block's tasks, and its partial results, start.
    std::vector<int> first_tasks = {0};
    std::vector<int64_t> offsets = {0};
    for (const QueryBlock& block : blocks) {
      first_tasks.push_back(first_tasks.back() + block.parts());
      offsets.push_back(offsets.back() + block.parts() * partial_size(block));
    }
    auto* partials = reinterpret_cast<float*>(machine_.shared.reserve(offsets.back() * sizeof(float)));
    const auto partial_of = [&](int index, int part) {
      return PartialRows{partials + offsets[index] + part * partial_size(blocks[index]), value_columns_};
    };
    machine_.share(first_tasks.back(), [&](int task, int end, Workspace& workspace) {
      for (int index = std::ranges::upper_bound(first_tasks, task) - first_tasks.begin() - 1; task < end; ++index) {
        const EncodedRows queries = prepare_queries(call, blocks[index], workspace);
        for (; task < std::min(end, first_tasks[index + 1]); ++task) {
          const int part = task - first_tasks[index];
          attend(blocks[index], queries, part, partial_of(index, part), workspace);
        }
      }
    });
    machine_.for_each(blocks.size(), [&](int index, Workspace& workspace) {
      finish(call, blocks[index], workspace, [&](int part) { return partial_of(index, part); });
    });
  }

  void attend(const QueryBlock& block, const EncodedRows& queries, int part, const PartialRows& out,
              Workspace& workspace) const {
    const int tier = part < block.segments(0).size() ? 0 : 1;
    const SegmentTask task{.cache = cache_,
                           .kernels = machine_.kernels,
                           .slot = tiers_[tier].slot,
                           .run = *block.run,
                           .head = block.head,
                           .soft_cap = op_.soft_cap,
                           .queries = queries,
                           .visible = std::span(tiers_[tier].visible).subspan(block.rows.begin, block.rows.size()),
                           .keys = block.keys[tier]};
    task.attend(block.segments(tier).begin + part - tier * block.segments(0).size(), out, workspace);
  }

  static Range columns_of(const QueryBlock& block, int width) { return {block.head * width, (block.head + 1) * width}; }
  int rows_of(const QueryBlock& block) const { return block.rows.size() * group_; }
  int head_of(const QueryBlock& block, int row) const { return block.head * group_ + row % group_; }
  int64_t partial_size(const QueryBlock& block) const {
    return rows_of(block) * PartialRows{.value_columns = value_columns_}.stride();
  }

  const Attention& op_;
  const CacheSlot& slot_;
  Machine& machine_;
  const PagedCache& cache_;
  Preparation query_, key_;
  std::span<const float> sinks_;
  std::vector<Tier> tiers_;
  int group_ = op_.heads / slot_.heads;  // query heads of a key head
  int value_columns_ = round_up(slot_.value_width, std::max(kPadding, cache_.panel_rows()));
};

}  // namespace

std::unique_ptr<Operation> make_operation(const Attention& op, const Resources& resources) {
  return std::make_unique<AttentionOperation>(op, resources);
}

}  // namespace ingot::cpu
