// Plans both kinds of attention.
#include <algorithm>
#include <bit>
#include <cmath>

#include "backend/webgpu/plan.h"
#include "backend/webgpu/wgsl.h"
#include "base/error.h"

namespace ingot::webgpu {
namespace {

constexpr int kMostSpans = 64;
constexpr int kHeadThreads = 64;  // that store or join one head
constexpr int kQuadBytes = 16;

// What shaders/mixing.wgsl multiplies by.
float mixing_factor(int width) { return 1 / std::sqrt(static_cast<float>(width & -width)); }

class AttentionPlanner {
 public:
  // A general op's common fields are in `op` too.
  AttentionPlanner(Planner& planner, Attention op, const GeneralAttention* general)
      : planner_(planner), op_(std::move(op)), general_(general) {
    // The threads never depend on the pass, since they fix the order of a row's sums.
    while (threads_ >= 2 * std::max(value_quads_, kHeadThreads) && !fits(threads_)) threads_ /= 2;
    if (value_quads_ > threads_ || !fits(threads_)) {
      fail("attention heads with keys {} wide and values {} wide are too wide for this GPU: use --device cpu",
           slot_.key_width, slot_.value_width);
    }
  }

  void plan() && {
    std::vector<SlotId> tiers = {op_.cache};
    if (slot_.recent_tier) tiers.push_back(*slot_.recent_tier);
    int parts = 0;
    for (const SlotId tier : tiers) parts += banks(tier) * spans(tier);
    const bool partial = parts > 1 || mixes_;
    const int arena = 1 - planner_.input().arena;
    const Place result =
        partial ? planner_.scratch(arena, int64_t{planner_.rows()} * op_.heads * parts, slot_.value_width + 2)
                : planner_.output(0, arena);
    // If a token is the only one of its run, each workgroup that reads it stores it first, and all store the same bits.
    const bool has_keys = planner_.node().inputs.size() > 1;
    const bool stores = has_keys && generates_ && planner_.shape.runs == planner_.rows() && !mixes_;
    for (const SlotId tier : tiers) {
      if (!has_keys || stores) break;
      // A norm must add in the same order as when attention stores.
      Kernel kernel = cache_kernel("attention_store", op_.key.norm ? threads_ : kHeadThreads, arena, tier);
      add_storing(kernel).constant("STAGED", stored_columns());
      for (int bank = 0; bank < banks(tier); ++bank)
        planner_.launch(on_bank(kernel, tier, bank), slot_.heads, planner_.rows());
    }
    for (int part = 0; const SlotId tier : tiers) {
      Kernel kernel = attention_kernel(tier, stores, result);
      kernel.flag("PARTIAL", partial).argument("parts", parts);
      const int64_t chunks = divided_up((generates_ ? 1 : kTileRows) * group_, 4);
      for (int bank = 0; bank < banks(tier); ++bank, part += spans(tier))
        planner_.launch(on_bank(kernel, tier, bank).argument("first_part", part), planner_.shape.tiles,
                        slot_.heads * chunks, spans(tier));
    }
    if (partial) plan_join(result, parts);
  }

 private:
  int banks(SlotId tier) const { return planner_.program.pages[tier].banks(); }
  int stored_columns() const { return std::max<int>(format_.padded_key, padded(slot_.value_width, 8)); }
  int chances_at() const { return std::max(format_.padded_key, 4 * value_quads_); }
  int staged(int threads) const { return std::max(stored_columns(), chances_at() + threads); }

  bool fits(int threads) const {
    const int reduction = planner_.device.subgroups ? threads / 4 : threads;
    return (staged(threads) + reduction + threads / 4) * kQuadBytes <= planner_.device.workgroup_bytes;
  }

  int spans(SlotId tier) const {
    const int window = planner_.graph.caches[tier].window;
    const int blocks = std::min(planner_.shape.longest / threads_, window > 0 ? window / threads_ + 2 : kMostSpans);
    return generates_ ? std::min(blocks, kMostSpans) : 1;
  }

  Kernel head_kernel(std::string name, int threads, int arena) const {
    return planner_.kernel(std::move(name), threads, arena)
        .constant("VALUE_WIDTH", slot_.value_width)
        .flag("MIXES", mixes_)
        .real("VALUE_MIXING", mixing_factor(slot_.value_width));
  }

  Kernel cache_kernel(std::string name, int threads, int arena, SlotId tier) const {
    const CacheSlot& slot = planner_.graph.caches[tier];
    const TokenFormat format(slot, planner_.program.cache_type);
    Kernel kernel = head_kernel(std::move(name), threads, arena);
    if (tagged_) kernel.reads("tags", planner_.input(3));
    return kernel.constant("KEY_HEADS", slot.heads)
        .constant("QUERY_WIDTH", query_width_)
        .constant("PADDED_KEY", format.padded_key)
        .constant("BITS", format.bits)
        .constant("CODE_WORDS", format.code_words)
        .constant("TOKEN_WORDS", format.words)
        .constant("PAGE_TABLE", slot.page_table)
        .flag("QUANTIZED", format.bits <= 8)
        .flag("TAGGED", tagged_)
        .real("KEY_MIXING", mixing_factor(query_width_))
        .add(formatted("const LEVELS = {};", table_code(kCacheLevels)));
  }

  Kernel& on_bank(Kernel& kernel, SlotId tier, int bank) const {
    const int pages = planner_.program.pages[tier].bank_items;
    kernel.resources = {{Resource::Kind::kCache, tier, bank, Access::kWrite}};
    return kernel.argument("first_page", int64_t{bank} * pages).argument("pages", pages);
  }

  Kernel& add_storing(Kernel& kernel) const {
    planner_.prepare(kernel, "key", planner_.input(1), query_width_, op_.key);
    return kernel.reads("value", planner_.input(2));
  }

  Kernel attention_kernel(SlotId tier, bool stores, const Place& result) const {
    Kernel kernel = cache_kernel("attention", threads_, result.arena, tier);
    planner_.prepare(kernel, "query", planner_.input(0), query_width_, op_.query);
    if (stores) add_storing(kernel);
    if (general_ != nullptr) add_general(kernel);
    const int step = planner_.device.software ? 1 : 4;  // how many loads a thread has in flight
    const int key_quads = format_.padded_key / 4;
    return kernel.writes("output", result)
        .vector("sink_logit", op_.sink_logits, kNoSink)
        .flag("STORES", stores)
        .flag("GENERAL", general_ != nullptr)
        .constant("GROUP", group_)
        .constant("STAGED", staged(threads_))
        .constant("CHANCES", chances_at())
        .constant("KEY_STEP", std::min(key_quads & -key_quads, step))
        .constant("VALUE_STEP", step)
        .constant("VALUE_COLUMN", format_.value_column)
        .constant("VALUE_QUADS", value_quads_)
        .constant("SLICES", std::min<int>(threads_ / 8, std::bit_floor<unsigned>(threads_ / value_quads_)))
        .constant("WINDOW", planner_.graph.caches[tier].window)
        .constant("RECENT", planner_.graph.caches[tier].recent_tier ? kRecentTokens : 0)
        .real("SCALE", op_.scale)
        .flag("CAPPED", op_.soft_cap > 0)
        .real("SOFT_CAP", op_.soft_cap)
        .argument("tiles_at", planner_.shape.tiles_at())
        .argument("most_spans", generates_ ? kMostSpans : 1);
  }

  void add_general(Kernel& kernel) const {
    for (const auto& [name, table] :
         {std::pair{"bias_table", general_->bias}, {"key_table", general_->keys}, {"value_table", general_->values}}) {
      kernel.vector(name, table ? std::optional(table->weight) : std::nullopt)
          .add(formatted("const {}_shape = vec2u({}, {});", name, table ? table->rows : 1, table ? table->width : 1));
    }
    kernel.flag("HAS_KEY_TABLE", general_->keys.has_value())
        .constant("NEAR", general_->window)
        .constant("ANCHORS", general_->anchors);
  }

  void plan_join(const Place& partials, int parts) {
    const Place output = planner_.output(0, 1 - partials.arena);
    planner_.launch(head_kernel("attention_join", slot_.value_width > kHeadThreads ? 128 : kHeadThreads, output.arena)
                        .reads("partials", partials)
                        .writes("output", output)
                        .vector("sink_logit", op_.sink_logits, kNoSink)
                        .constant("HEADS", op_.heads)
                        .constant("STAGED", slot_.value_width)
                        .constant("STEP", planner_.device.software ? 1 : 8)
                        .argument("parts", parts),
                    op_.heads, planner_.rows());
  }

  static constexpr float kNoSink = -2e30F;  // below any score

  Planner& planner_;
  Attention op_;
  const GeneralAttention* general_;
  const CacheSlot& slot_ = planner_.graph.caches[op_.cache];
  TokenFormat format_{slot_, planner_.program.cache_type};
  bool generates_ = planner_.shape.kind == Run::Kind::kGenerated;
  bool mixes_ = mixes_heads(planner_.program.cache_type);
  bool tagged_ = planner_.node().inputs.size() > 3;
  int query_width_ = planner_.input().width / op_.heads;
  int group_ = op_.heads / slot_.heads;
  int value_quads_ = divided_up(format_.value_column % 4 + slot_.value_width, 4);
  int threads_ = planner_.device.software && value_quads_ <= kHeadThreads ? kHeadThreads : kLeastSpan;
};

}  // namespace

void plan_op(Planner& planner, const Attention& op) { AttentionPlanner(planner, op, nullptr).plan(); }

void plan_op(Planner& planner, const GeneralAttention& op) {
  AttentionPlanner(planner, {.cache = op.cache, .heads = op.heads, .scale = op.scale, .soft_cap = op.soft_cap}, &op)
      .plan();
}

}  // namespace ingot::webgpu
