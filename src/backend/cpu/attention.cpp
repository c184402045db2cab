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
        rotator_(preparation.rotation ? &resources.rotations.find(*preparation.rotation) : nullptr) {}

  // One head of one row, normalised and turned, in the workspace's `row`.
  std::span<float> run(const Rows& input, int row, int head, int width, Workspace& workspace) const {
    const std::span<const float> x(input[row] + head * width, width);
    const std::span<float> out(workspace.row.reserve(width), width);
    if (norm_) {
      norm_->run(x, head * width, out.data());
    } else {
      std::ranges::copy(x, out.begin());
    }
    if (rotator_ != nullptr) rotator_->run(row, out.data());
    return out;
  }

 private:
  std::optional<Normalizer> norm_;
  const Rotator* rotator_;
};

// Some of a run's rows, for one key head.
struct QueryBlock {
  const Run* run;
  int head;
  Range rows;  // of the step
  int32_t first_index;
  Range keys;

  Range segments() const { return {keys.begin / kSegmentTokens, divide_up(keys.end, kSegmentTokens)}; }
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
        sinks_(resources.weights.vector(op.sink_logits)) {}

  void run(const Call& call) override {
    const std::vector<Range> visible = visible_ranges(call.step);
    const std::vector<QueryBlock> blocks = plan_blocks(call.step, visible);
    const auto is_long = [](const QueryBlock& block) { return block.segments().size() > 1; };
    const bool by_segment =
        blocks.size() < kEnoughBlocksAThread * machine_.pool.size() && std::ranges::any_of(blocks, is_long);
    // A block that is alone in reading its keys can store them itself, which saves a barrier.
    const bool stores = call.inputs.size() > 1;
    const bool stores_first = by_segment || blocks.size() > slot_.heads * call.step.runs.size();
    if (stores && stores_first) {
      machine_.for_each(blocks.size(), [&](int block, Workspace& workspace) { store(call, blocks[block], workspace); });
    }
    if (by_segment) return attend_by_segment(call, blocks, visible);
    machine_.for_each(blocks.size(), [&](int index, Workspace& workspace) {
      const QueryBlock& block = blocks[index];
      if (stores && !stores_first) store(call, block, workspace);
      const EncodedRows queries = prepare_queries(call, block, workspace);
      const PartialRows partial{workspace.partial.reserve(partial_size(block)), value_columns_};
      finish(call, block, workspace, [&](int segment) {
        task_of(block, queries, visible).attend(segment, partial, workspace);
        return partial;
      });
    });
  }

  Cost cost(const Call& call) const override {
    const std::vector<Range> visible = visible_ranges(call.step);
    Cost cost;
    for (const Range& keys : visible)
      cost.operations += 2.0 * op_.heads * keys.size() * (slot_.key_width + slot_.value_width);
    for (int first = 0; const Run& run : call.step.runs) {
      const double tokens = run.start + run.count - visible[std::exchange(first, first + run.count)].begin;
      cost.bytes += tokens / kPageTokens * slot_.heads * cache_.layout(op_.cache).size;
    }
    return cost;
  }

 private:
  std::vector<Range> visible_ranges(const Step& step) const {
    std::vector<Range> visible;
    for (const Run& run : step.runs) {
      for (int32_t index = run.start; index < run.start + run.count; ++index) {
        const int32_t begin = slot_.window > 0 ? std::max(0, index - slot_.window + 1) : 0;
        visible.push_back({begin, step.rows[visible.size()].visible_end});
      }
    }
    return visible;
  }

  // A head's blocks are together, since they read the same pages, and its longest is first.
  std::vector<QueryBlock> plan_blocks(const Step& step, std::span<const Range> visible) const {
    const int tokens = std::max(1, kBlockRows / group_);
    std::vector<QueryBlock> blocks;
    for (int head = 0; head < slot_.heads; ++head) {
      for (int first_row = 0; const Run& run : step.runs) {
        for (int first = (run.count - 1) / tokens * tokens; first >= 0; first -= tokens) {
          const Range rows{first_row + first, first_row + std::min(first + tokens, run.count)};
          const int32_t end = std::ranges::max(visible.subspan(rows.begin, rows.size()), {}, &Range::end).end;
          blocks.push_back({&run, head, rows, run.start + first, {visible[rows.begin].begin, end}});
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
      cache_.store(op_.cache, *block.run, block.first_index + row - block.rows.begin, block.head,
                   key_.run(call.inputs[1], row, block.head, slot_.key_width, workspace),
                   std::span(call.inputs[2][row] + block.head * slot_.value_width, slot_.value_width), workspace);
    }
  }

  EncodedRows prepare_queries(const Call& call, const QueryBlock& block, Workspace& workspace) const {
    call.inputs[0].prefetch(block.rows, columns_of(block, group_ * slot_.key_width));
    EncodedRows queries{.format = &cache_.product().input(), .rows = rows_of(block), .columns = slot_.key_width};
    queries.data = workspace.queries.reserve(queries.bytes());
    for (int i = 0; i < queries.rows; ++i) {
      const std::span<float> query =
          query_.run(call.inputs[0], block.rows.begin + i / group_, head_of(block, i), slot_.key_width, workspace);
      machine_.kernels.scale(query, op_.scale, query.data());
      queries.encode(i, query.data());
    }
    return queries;
  }

  // Merges `partial_of(segment)` for each of the block's segments, and writes the output.
  template <typename PartialOf>
  void finish(const Call& call, const QueryBlock& block, Workspace& workspace, const PartialOf& partial_of) const {
    call.outputs[0].prefetch(block.rows, columns_of(block, group_ * slot_.value_width));
    const PartialRows total{workspace.total.reserve(partial_size(block)), value_columns_};
    std::fill_n(total.data, partial_size(block), 0.0F);
    for (int i = 0; i < rows_of(block); ++i) {
      total.totals(i) = sinks_.empty() ? SoftmaxTotals{std::numeric_limits<float>::lowest(), 0}
                                       : SoftmaxTotals{sinks_[head_of(block, i)], 1};
    }
    for (int segment = block.segments().begin; segment < block.segments().end; ++segment) {
      merge_partial(machine_.kernels, partial_of(segment), rows_of(block), total);
    }
    for (int i = 0; i < rows_of(block); ++i) {
      float* out = call.outputs[0][block.rows.begin + i / group_] + head_of(block, i) * slot_.value_width;
      machine_.kernels.scale(std::span(total.values(i), slot_.value_width), 1 / total.totals(i).sum, out);
    }
  }

  void attend_by_segment(const Call& call, std::span<const QueryBlock> blocks, std::span<const Range> visible) {
    // Where each block's tasks, and its partial results, start.
    std::vector<int> first_tasks = {0};
    std::vector<int64_t> offsets = {0};
    for (const QueryBlock& block : blocks) {
      first_tasks.push_back(first_tasks.back() + block.segments().size());
      offsets.push_back(offsets.back() + block.segments().size() * partial_size(block));
    }
    auto* partials = reinterpret_cast<float*>(machine_.shared.reserve(offsets.back() * sizeof(float)));
    const auto partial_of = [&](int index, int segment) {
      const QueryBlock& block = blocks[index];
      return PartialRows{partials + offsets[index] + (segment - block.segments().begin) * partial_size(block),
                         value_columns_};
    };
    machine_.share(first_tasks.back(), [&](int task, int end, Workspace& workspace) {
      for (int index = std::ranges::upper_bound(first_tasks, task) - first_tasks.begin() - 1; task < end; ++index) {
        const EncodedRows queries = prepare_queries(call, blocks[index], workspace);
        for (; task < std::min(end, first_tasks[index + 1]); ++task) {
          const int segment = blocks[index].segments().begin + task - first_tasks[index];
          task_of(blocks[index], queries, visible).attend(segment, partial_of(index, segment), workspace);
        }
      }
    });
    machine_.for_each(blocks.size(), [&](int index, Workspace& workspace) {
      finish(call, blocks[index], workspace, [&](int segment) { return partial_of(index, segment); });
    });
  }

  SegmentTask task_of(const QueryBlock& block, const EncodedRows& queries, std::span<const Range> visible) const {
    return {.cache = cache_,
            .kernels = machine_.kernels,
            .slot = op_.cache,
            .run = *block.run,
            .head = block.head,
            .soft_cap = op_.soft_cap,
            .queries = queries,
            .visible = visible.subspan(block.rows.begin, block.rows.size()),
            .keys = block.keys};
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
  int group_ = op_.heads / slot_.heads;  // query heads of a key head
  int value_columns_ = round_up(slot_.value_width, std::max(kPadding, cache_.product().panel_rows()));
};

}  // namespace

std::unique_ptr<Operation> make_operation(const Attention& op, const Resources& resources) {
  return std::make_unique<AttentionOperation>(op, resources);
}

}  // namespace ingot::cpu
