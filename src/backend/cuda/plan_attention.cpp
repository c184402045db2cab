// Chooses attention's kernels.
#include <algorithm>

#include "backend/cuda/packing.h"
#include "backend/cuda/plan.h"

namespace ingot::cuda {
namespace {

constexpr int kWarps = 8;
constexpr int kWidestTensorHead = 256;  // a warp holds its queries and their sums in registers
constexpr int kMostSplits = 32;

class AttentionPlanner {
 public:
  AttentionPlanner(Planner& planner, const Attention& op)
      : planner_(planner),
        op_(op),
        slot_(planner.graph.caches[op.cache]),
        type_(type_of_slot(slot_, planner.program.page_layout.type)),
        mixes_(mixes_heads(planner.program.page_layout.type)),
        query_(op.query),
        stores_(planner.node().inputs.size() > 1),
        padded_key_(round_up(slot_.key_width, planner.program.page_layout.head_padding())),
        padded_value_(round_up(slot_.value_width, planner.program.page_layout.head_padding())) {
    const Weights& weights = planner.program.weights;
    arguments_ = {.rows = planner.described(),
                  .queries = planner.input(0),
                  .keys = stores_ ? planner.input(1) : nullptr,
                  .values = stores_ ? planner.input(2) : nullptr,
                  .output = planner.output(),
                  .page_offset = planner.program.page_layout.offsets[op.cache],
                  .recent_offset = planner.program.page_layout.offsets[slot_.recent_tier.value_or(op.cache)],
                  .query = {weights.norm(op.query.norm), weights.turns(op.query.rotation)},
                  .key = {weights.norm(op.key.norm), weights.turns(op.key.rotation)},
                  .sink_logits = weights.vector(op.sink_logits),
                  .tiles = planner.described<QueryTile>(planner.shape.query_tiles_at())};
  }

  void plan() {
    if (is_f32() || only_keys() || std::max(padded_key_, padded_value_) > kWidestTensorHead) {
      plan_plain();
    } else if (planner_.shape.kind == Run::Kind::kPrompt) {
      plan_prompt();
    } else {
      return plan_generated();
    }
    if (mixes_) launch_by_head(kernel("attention_unmix"), op_.heads);
  }

 private:
  bool is_f32() const { return type_ == CacheType::kF32; }
  bool only_keys() const { return holds_only_keys(slot_, planner_.program.page_layout.type); }
  int64_t queries() const { return int64_t{planner_.rows()} * op_.heads; }
  // Of a KeyTile, in kernels/flash.cuh.
  int tile_bytes(int keys) const { return keys * (padded_key_ + padded_value_ + 16) * 2; }

  int code_bits() const { return type_ == CacheType::kQ8 ? 8 : type_ == CacheType::kQ4 ? 4 : 0; }
  int key_parts() const { return code_bits() > 0 ? padded_key_ / kKeyGroup : 1; }
  // Of a CodedTile, in kernels/flash_coded.cuh.
  int coded_tile_bytes() const {
    return 16 * ((padded_key_ + padded_value_) * code_bits() / 8 + 32 + 2 * (key_parts() + 1));
  }

  Kernel kernel(const std::string& name) const {
    Kernel kernel(name);
    kernel.define(formatted("#define CODE_BITS {}\n#define TIERED {:d}", code_bits(), slot_.recent_tier.has_value()));
    if (code_bits() > 0) {
      kernel.define("#define CACHE_LEVELS " + levels_name(kCacheLevels));
      kernel.constant("kKeyGroup", kKeyGroup)
          .constant("kRecentTokens", kRecentTokens)
          .constant("kRecentTable", planner_.graph.caches[slot_.recent_tier.value_or(op_.cache)].page_table);
    }
    return kernel.define(is_f32() ? "using Element = float;" : "using Element = u16;")
        .constant("kHeads", op_.heads)
        .constant("kKeyHeads", slot_.heads)
        .constant("kKeyWidth", slot_.key_width)
        .constant("kValueWidth", slot_.value_width)
        .constant("kHeadPadding", planner_.program.page_layout.head_padding())
        .constant("kOnlyKeys", only_keys())
        .constant("kWindow", slot_.window)
        .constant("kPageTable", slot_.page_table)
        .constant("kPageTokens", kPageTokens)
        .constant("kScale", op_.scale)
        .constant("kSoftCap", op_.soft_cap)
        .constant("kSinks", op_.sink_logits.has_value())
        .norm("QueryNorm", planner_.graph, query_.norm)
        .norm("KeyNorm", planner_.graph, op_.key.norm)
        .rotation("QueryRotation", query_.rotation)
        .rotation("KeyRotation", op_.key.rotation);
  }

  // A warp for each of `heads` in each row.
  void launch_by_head(Kernel kernel, int heads) {
    planner_.launch(kernel.constant("kWarps", kWarps),
                    {.grid = {planner_.rows(), ceil_div(heads, kWarps), 1},
                     .threads = kWarps * 32,
                     .shared_bytes = kWarps * std::max(slot_.key_width, slot_.value_width) * 4},
                    arguments_);
  }

  void mix(std::string_view query_type, int query_stride) {
    launch_by_head(kernel("attention_mix")
                       .define(formatted("using Query = {};", query_type))
                       .constant("kQueryStride", query_stride)
                       .constant("kKeyParts", key_parts())
                       .constant("kStores", stores_),
                   op_.heads + (stores_ ? (key_parts() + 1) * slot_.heads : 0));
  }

  // Prepares the queries too, if there is a place for them.
  void store(std::string_view query_type) {
    if (mixes_) return mix(query_type, padded_key_);
    planner_.launch(kernel("attention_store")
                        .define(formatted("using Query = {};", query_type))
                        .constant("kStores", stores_)
                        .constant("kPreparesQueries", prepares_queries_),
                    {.grid = {planner_.rows(), 1, 1}, .threads = kWarps * 32}, arguments_);
  }

  void plan_plain() {
    arguments_.prepared_queries = planner_.scratch<float>(queries() * padded_key_);
    store("float");
    planner_.launch(kernel("attention_plain").constant("kWarps", kWarps),
                    {.grid = {planner_.rows(), op_.heads, 1},
                     .threads = kWarps * 32,
                     .shared_bytes = kWarps * round_up(slot_.value_width, 32) * 4},
                    arguments_);
  }

  void plan_prompt() {
    arguments_.prepared_queries = planner_.scratch<uint16_t>(queries() * padded_key_);
    store("u16");
    const bool hopper = planner_.program.target.is_hopper() && padded_key_ % 64 == 0 && padded_value_ % 64 == 0;
    const int keys = hopper || padded_key_ + padded_value_ <= 256 ? 64 : 32;
    // Hopper's tiles have no padding, which leaves room to align them.
    const int query_bytes = hopper ? kPromptTileRows * padded_key_ * 2 : 0;
    planner_.launch(
        kernel("attention_prompt").define(formatted("#define HOPPER {:d}", hopper)).constant("kTileKeys", keys),
        {.grid = {op_.heads, planner_.shape.query_tiles, 1},
         .threads = kPromptTileRows / 16 * 32,
         .shared_bytes = 2 * tile_bytes(keys) + query_bytes},
        arguments_);
  }

  void plan_generated() {
    // A row of a longer run sees rows that other blocks prepare, so those are stored first.
    const bool stores_first = mixes_ || (stores_ && planner_.shape.rows > planner_.shape.runs);
    prepares_queries_ = false;
    if (mixes_) {
      auto* mixed = planner_.scratch<float>(queries() * slot_.key_width);
      arguments_.prepared_queries = mixed;
      mix("float", slot_.key_width);
      arguments_.queries = mixed;
      query_ = {};
    } else if (stores_first) {
      store("u16");
    }

    const Target& target = planner_.program.target;
    const int group = op_.heads / slot_.heads, blocks = slot_.heads * ceil_div(group, 16);
    const int most_splits = std::clamp(target.processors / blocks, 1, kMostSplits);
    const int splits = std::min(most_splits, planner_.shape.spans);
    // More stages change no bits. They pay if they cost little room, or each block has a processor and many keys.
    const int all_blocks = planner_.rows() * blocks * splits;
    const int room = target.shared_bytes / (all_blocks > blocks && all_blocks <= target.processors ? 1 : 2);
    const int partial_bytes = round_up(std::min(group, 16) * (slot_.value_width + 2) * 4, 16);
    const int other_bytes = 16 * (padded_key_ + 8) * 2 + tile_bytes(1) + (mixes_ ? partial_bytes : 16);
    const auto warp_bytes = [&](int stages) {
      return std::max({stages * (code_bits() > 0 ? coded_tile_bytes() : tile_bytes(16)),
                       slot_.recent_tier ? tile_bytes(16) : 0, partial_bytes});
    };
    const int warps = std::min<int>(
        kWarps, std::bit_floor<unsigned>((target.shared_bytes - kStaticSharedBytes - other_bytes) / warp_bytes(1)));
    int stages = code_bits() > 0 ? 32 / code_bits() : 2;
    while (stages > 1 && warps * warp_bytes(stages) + other_bytes + kStaticSharedBytes > room) --stages;
    const int shared_bytes = warps * warp_bytes(stages) + other_bytes;
    arguments_.partials = planner_.scratch<float>(queries() * splits * (slot_.value_width + 2));
    arguments_.arrivals = planner_.arrivals(int64_t{planner_.rows()} * blocks);
    planner_.launch(kernel("attention_generated")
                        .constant("kStores", stores_ && !stores_first)
                        .constant("kMixes", mixes_)
                        .constant("kWarps", warps)
                        .constant("kStages", stages)
                        .constant("kLongestUnsplit", kLongestUnsplit)
                        .constant("kLeastSpan", kLeastSpan)
                        .constant("kMostSplits", most_splits)
                        .constant("kSharedBytes", shared_bytes),
                    {.grid = {blocks, splits, planner_.rows()}, .threads = warps * 32, .shared_bytes = shared_bytes},
                    arguments_);
  }

  Planner& planner_;
  const Attention& op_;
  const CacheSlot& slot_;
  CacheType type_;  // of the slot
  bool mixes_;
  Attention::Preparation query_;  // what the queries still need
  bool stores_;
  bool prepares_queries_ = true;
  int padded_key_, padded_value_;
  AttentionArguments arguments_{};
};

}  // namespace

void plan_op(Planner& planner, const Attention& op) { AttentionPlanner(planner, op).plan(); }

}  // namespace ingot::cuda
