#include "backend/cuda/product.h"

#include <algorithm>

#include "backend/cuda/packing.h"

namespace ingot::cuda {
namespace {

constexpr int kWarps = kLinearThreads / 32;
constexpr int kMostStreamedPromptRows = 96;
constexpr int kMostGroupRows = 32;
constexpr int kBatchRingBytes = 64 << 10;  // of a block; the rest is L1, through which its warps share the rows

// What follows from a product's shape alone.
class ProductShape {
 public:
  ProductShape(const Planner& planner, const Product& product) : product_(product), target_(planner.program.target) {
    for (const Linear::Segment& segment : product.segments) {
      const Tensor& tensor = planner.graph.weights[segment.weight];
      inputs_ = tensor.columns();
      outputs_.push_back(matrix_rows(tensor));
      formats_.emplace_back(*tensor.type, inputs_);
      segment_names_.push_back(formatted("{} {}", outputs_.back(), tensor.type->name));
      parts_ = std::max(parts_, formats_.back().parts());
      chunk_bytes_ = std::max(chunk_bytes_, formats_.back().chunk_bytes());
    }
  }

  int group_rows(Run::Kind kind, int rows) const {
    if (rows == 1 && row_fits()) return 1;
    if (kind == Run::Kind::kGenerated)
      return std::clamp<int>(std::bit_ceil<unsigned>(rows), kLeastGroupRows, kMostGroupRows);
    const bool pairs_fit = results() == 1 || (results() == 2 && formats_[0] == formats_[1]);
    return rows > kMostStreamedPromptRows && target_.is_hopper() && parts_ == 1 && pairs_fit ? kPromptTileRows
                                                                                             : kMostGroupRows;
  }

 protected:
  // How many segments make one output.
  int results() const { return product_.epilogue ? product_.segments.size() : 1; }
  int padded_inputs() const { return round_up(inputs_, kBlockColumns); }

  // How many pieces of `size` outputs there are, with each segment starting a new one.
  int pieces(int size) const {
    int count = 0;
    for (const int outputs : outputs_) count += ceil_div(outputs, size);
    return count / results();
  }

  struct Division {
    int tiles;  // of a block
    int split;  // warps of a tile
  };

  int row_bytes() const { return padded_inputs() * parts_ * 2; }
  bool row_fits() const { return row_bytes() <= target_.shared_bytes / 3; }
  // For rings, in a block that has one of `blocks` shares of a processor's shared memory.
  int room(int blocks) const {
    return target_.shared_bytes / blocks - kStaticSharedBytes - (row_fits() ? row_bytes() : 0);
  }

  // The split decides a row's bits, so nothing here may depend on how many rows there are.
  Division divide(int choices) const {
    const int least_ring = std::max(2 * chunk_bytes_, kMostGroupRows * kTileRows * 4);
    const int warps = std::min(kWarps, room(1) / least_ring);
    const auto tiles_of_one = [&](int blocks) {
      return ceil_div(pieces(kTileRows), std::max(1, blocks / choices)) * results();
    };
    const int tiles = tiles_of_one(target_.processors);
    if (tiles > warps) {
      // Blocks come in whole waves, two to a processor, so that one runs while another starts.
      const int most = std::max(1, std::clamp(room(2) / least_ring, warps / 2, warps) / results()) * results();
      return {.tiles = std::min(most, tiles_of_one(ceil_div(tiles, most) * target_.processors)), .split = 1};
    }
    int chunks = inputs_;
    for (const TileFormat& format : formats_) chunks = std::min(chunks, format.chunks(inputs_));
    return {.tiles = tiles, .split = ceil_div(chunks, ceil_div(chunks, warps / tiles))};
  }

  // At least two chunks and at most `wanted` bytes, but no more than a warp has to read. It holds the warp's sums too.
  int ring_bytes(int split, int rows, int wanted) const {
    int slice = 0;
    for (const TileFormat& format : formats_)
      slice = std::max(slice, ceil_div(format.chunks(inputs_), split) * format.chunk_bytes());
    return std::max(std::min(slice, std::clamp(wanted / chunk_bytes_, 2, 8) * chunk_bytes_), rows * kTileRows * 4);
  }

  const Product& product_;
  const Target& target_;
  int inputs_ = 0;
  std::vector<int> outputs_;
  std::vector<TileFormat> formats_;
  std::vector<std::string> segment_names_;
  int parts_ = 1;
  int chunk_bytes_ = 0;  // the largest
};

class ProductPlanner : ProductShape {
 public:
  ProductPlanner(Planner& planner, const Product& product, const Grouping& grouping)
      : ProductShape(planner, product), planner_(planner), grouping_(grouping) {
    const Weights& weights = planner.program.weights;
    arguments_ = {.x = product.x,
                  .norm = weights.norm(product.norm),
                  .rows = grouping.experts == 0 ? planner.rows() : grouping.groups * grouping.rows,
                  .routing = grouping.routing,
                  .operands = planner.operands(product.epilogue)};
    for (size_t i = 0; i < product.segments.size(); ++i) {
      const Linear::Segment& segment = product.segments[i];
      arguments_.segments[i] = {weights.matrix(segment.weight), weights.vector(segment.bias), product.outputs[i]};
    }
  }

  void plan() {
    if (grouping_.rows > 1) narrow();
    if (grouping_.rows == kPromptTileRows) {
      plan_hopper();
    } else {
      plan_streaming();
    }
  }

 private:
  Kernel with_input(const std::string& name) const {
    return grouping_.kernel(name)
        .constant("kInputs", inputs_)
        .constant("kParts", parts_)
        .norm("InputNorm", planner_.graph, product_.norm);
  }

  // Segments of one format share a branch of with_format, and so their code.
  Kernel with_segments(const std::string& name) const {
    std::string outputs, branches;
    for (int i = formats_.size() - 1; i > 0; --i) {
      outputs += formatted("segment == {} ? {} : ", i, outputs_[i]);
      if (std::ranges::find(formats_, formats_[i]) - formats_.begin() != i) continue;
      unsigned mask = 0;
      for (int j = i; j < formats_.size(); ++j) mask |= formats_[j] == formats_[i] ? 1U << j : 0;
      branches +=
          formatted("if ({} >> segment & 1) return visit.template operator()<{}>();\n", mask, formats_[i].name());
    }
    return with_input(name)
        .constant("kSegments", static_cast<int>(formats_.size()))
        .constant("kJoined", product_.epilogue.has_value())
        .define(formatted("constexpr int segment_outputs(int segment) {{ return {}{}; }}", outputs, outputs_[0]))
        .define(
            "#include \"tiles.cuh\"\ntemplate <typename Visit> __forceinline__ void with_format(int segment, Visit "
            "visit) {")
        .define(formatted("{}visit.template operator()<{}>();\n}}", branches, formats_[0].name()))
        .expression("Epilogue", planner_.graph, planner_.node(), product_.epilogue);
  }

  void narrow() {
    const int64_t positions = int64_t{grouping_.groups} * grouping_.rows;
    arguments_.narrowed = planner_.scratch<uint16_t>(positions * parts_ * padded_inputs());
    arguments_.factors = planner_.scratch<float>(positions);
    planner_.launch(with_input("narrow"),
                    {.grid = {planner_.rows() * grouping_.choices, 1, 1}, .threads = kLinearThreads}, arguments_);
  }

  // What a streaming kernel may vary without changing a bit.
  struct Tiling {
    int tiles, ring;
    bool alone;  // whether a block takes over half of a processor's shared memory, even if it needs less

    bool operator==(const Tiling&) const = default;
    std::string name() const { return formatted("{} tiles, rings of {} bytes{}", tiles, ring, alone ? ", alone" : ""); }
  };

  bool single() const { return grouping_.rows == 1; }
  int blocks(int tiles) const { return ceil_div(pieces(kTileRows), tiles / results()); }
  int needed_bytes(int warps, int ring) const { return warps * ring + (single() ? row_bytes() : 0); }
  int past_half() const { return target_.shared_bytes / 2 + kStaticSharedBytes / 2; }

  // It holds all that the candidates depend on.
  std::string shape_name() const {
    const std::string stack =
        grouping_.experts == 0 ? "" : formatted("{} of {} x ", grouping_.choices, grouping_.experts);
    return formatted("{} {}, {}{}{} > {}", grouping_.rows, single() ? "row" : "rows", stack, inputs_,
                     grouping_.shared_input ? " shared" : "", joined(segment_names_, results() > 1 ? " & " : " | "));
  }

  std::vector<Tiling> candidates(Division division) const {
    std::vector<Tiling> all;
    const auto add = [&](int tiles, int bytes, bool alone) {
      const int warps = tiles * division.split;
      const int ring = ring_bytes(division.split, grouping_.rows, std::min(bytes, room(1)) / warps);
      const Tiling tiling{tiles, ring, single() && (alone || needed_bytes(warps, ring) >= past_half())};
      if (std::ranges::count(all, tiling) == 0) all.push_back(tiling);
    };
    // Alone, so that no processor gets two blocks while another has none. But experts' second products are small, and
    // gain more by loading beside their first.
    const bool one_wave = blocks(division.tiles) * grouping_.choices <= target_.processors;
    const bool alone = one_wave && (grouping_.experts == 0 || grouping_.shared_input);
    const int bytes = single() ? room(2) : kBatchRingBytes;
    for (const int other : {bytes, bytes / 2, bytes * 2}) add(division.tiles, other, alone);
    add(division.tiles, bytes, !alone);
    if (!one_wave) add(ceil_div(division.tiles / results(), 2) * results(), bytes, false);
    return all;
  }

  void plan_streaming() {
    const Division division = divide(grouping_.choices);
    const std::vector<Tiling> tilings = candidates(division);
    std::vector<std::string> names;
    std::ranges::transform(tilings, std::back_inserter(names), &Tiling::name);
    const auto [tiles, ring, alone] = tilings[planner_.choose(shape_name(), names)];
    planner_.launch(with_segments("linear_streaming")
                        .constant("kTiles", tiles)
                        .constant("kSplit", division.split)
                        .constant("kRingBytes", ring),
                    {.grid = {grouping_.groups, blocks(tiles), 1},
                     .threads = kLinearThreads,
                     .shared_bytes = std::max(needed_bytes(tiles * division.split, ring), alone ? past_half() : 0),
                     .wants_cache = !single()},
                    arguments_);
  }

  void plan_hopper() {
    constexpr int kTiles = 16, kRowStages = 6, kBandTiles = 8;
    constexpr int kRowBytes = kRowStages * kPromptTileRows * kBlockColumns * 2;
    const int stages = std::min(4, (target_.shared_bytes - kStaticSharedBytes - kRowBytes) / kTiles / chunk_bytes_);
    const int band = std::min(grouping_.groups, kBandTiles);
    planner_.launch(
        with_segments("linear_hopper").constant("kRowStages", kRowStages).constant("kRingBytes", stages * chunk_bytes_),
        {.grid = {band, pieces(kTiles / results() * kTileRows), ceil_div(grouping_.groups, band)},
         .threads = kTiles / 2 * 32,
         .shared_bytes = 1024 + kRowBytes + kTiles * stages * chunk_bytes_},
        arguments_);
  }

  Planner& planner_;
  const Grouping& grouping_;
  LinearArguments arguments_{};
};

}  // namespace

Kernel Grouping::kernel(std::string name) const {
  return Kernel(std::move(name))
      .constant("kRows", rows)
      .constant("kExperts", experts)
      .constant("kChoices", choices)
      .constant("kSharedInput", shared_input);
}

int group_rows(const Planner& planner, const Product& product, int rows) {
  return ProductShape(planner, product).group_rows(planner.shape.kind, rows);
}

void plan_product(Planner& planner, const Product& product, const Grouping& grouping) {
  planner.with_own_scratch([&] { ProductPlanner(planner, product, grouping).plan(); });
}

}  // namespace ingot::cuda
