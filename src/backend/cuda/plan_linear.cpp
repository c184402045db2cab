// Chooses a linear's kernel, and how its blocks share the work.
#include <algorithm>

#include "backend/cuda/packing.h"
#include "backend/cuda/plan.h"

namespace ingot::cuda {
namespace {

constexpr int kWarps = kLinearThreads / 32;
constexpr int kMostStreamedPromptRows = 96;
constexpr int kMostGroupRows = 32;
constexpr int kBatchRingBytes = 64 << 10;  // of a block; the rest is L1, through which its warps share the rows

class LinearPlanner {
 public:
  LinearPlanner(Planner& planner, const Linear& op)
      : planner_(planner), op_(op), target_(planner.program.target), inputs_(planner.width(planner.node().inputs[0])) {
    const Weights& weights = planner.program.weights;
    arguments_ = {.x = planner.input(0),
                  .norm = weights.norm(op.norm),
                  .rows = planner.rows(),
                  .operands = planner.operands(op.epilogue)};
    for (int i = 0; i < op.segments.size(); ++i) {
      const Tensor& tensor = planner.graph.weights[op.segments[i].weight];
      formats_.emplace_back(*tensor.type);
      outputs_.push_back(tensor.rows());
      parts_ = std::max(parts_, formats_[i].parts());
      chunk_bytes_ = std::max(chunk_bytes_, formats_[i].chunk_bytes());
      arguments_.segments[i] = {weights.matrix(op.segments[i].weight), weights.vector(op.segments[i].bias),
                                planner.output(op.epilogue ? 0 : i)};
    }
  }

  void plan() {
    const bool prompt = planner_.shape.kind == Run::Kind::kPrompt;
    const int rows = planner_.rows();
    const bool pairs_fit = results() == 1 || (results() == 2 && formats_[0] == formats_[1]);
    if (prompt && rows > kMostStreamedPromptRows && target_.is_hopper() && parts_ == 1 && pairs_fit) {
      plan_hopper();
    } else {
      plan_streaming(rows == 1 && row_fits() ? 1 : prompt || rows > 16 ? kMostGroupRows : rows > 8 ? 16 : 8);
    }
  }

 private:
  // How many segments make one output.
  int results() const { return op_.epilogue ? op_.segments.size() : 1; }
  int padded_inputs() const { return round_up(inputs_, kBlockColumns); }

  // How many pieces of `size` outputs there are, with each segment starting a new one.
  int pieces(int size) const {
    int count = 0;
    for (const int outputs : outputs_) count += ceil_div(outputs, size);
    return count / results();
  }

  Kernel with_input(const std::string& name, int rows) const {
    return Kernel(name)
        .constant("kInputs", inputs_)
        .constant("kParts", parts_)
        .constant("kRows", rows)
        .norm("InputNorm", planner_.graph, op_.norm);
  }

  // Segments of one format share a branch of with_format, and so their code.
  Kernel with_segments(const std::string& name, int rows) const {
    std::string outputs, branches;
    for (int i = formats_.size() - 1; i > 0; --i) {
      outputs += formatted("segment == {} ? {} : ", i, outputs_[i]);
      if (std::ranges::find(formats_, formats_[i]) - formats_.begin() != i) continue;
      unsigned mask = 0;
      for (int j = i; j < formats_.size(); ++j) mask |= formats_[j] == formats_[i] ? 1U << j : 0;
      branches +=
          formatted("if ({} >> segment & 1) return visit.template operator()<{}>();\n", mask, formats_[i].name());
    }
    return with_input(name, rows)
        .constant("kSegments", static_cast<int>(formats_.size()))
        .constant("kJoined", op_.epilogue.has_value())
        .define(formatted("constexpr int segment_outputs(int segment) {{ return {}{}; }}", outputs, outputs_[0]))
        .define(
            "#include \"tiles.cuh\"\ntemplate <typename Visit> __forceinline__ void with_format(int segment, Visit "
            "visit) {")
        .define(formatted("{}visit.template operator()<{}>();\n}}", branches, formats_[0].name()))
        .expression("Epilogue", planner_.graph, planner_.node(), op_.epilogue);
  }

  void narrow(int group_rows) {
    const int64_t rows = round_up(planner_.rows(), group_rows);
    arguments_.narrowed = planner_.scratch<uint16_t>(rows * parts_ * padded_inputs());
    arguments_.factors = planner_.scratch<float>(rows);
    planner_.launch(with_input("narrow", group_rows), {.grid = {planner_.rows(), 1, 1}, .threads = kLinearThreads},
                    arguments_);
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
  Division divide() const {
    const int least_ring = std::max(2 * chunk_bytes_, kMostGroupRows * kTileRows * 4);
    const int warps = std::min(kWarps, room(1) / least_ring);
    const int tiles = ceil_div(pieces(kTileRows), target_.processors) * results();
    if (tiles > warps) {
      // Blocks come in waves, two to a processor, so that one runs while another starts.
      return {.tiles = std::max(1, std::clamp(room(2) / least_ring, warps / 2, warps) / results()) * results(),
              .split = 1};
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

  void plan_streaming(int rows) {
    const auto [tiles, split] = divide();
    const int blocks = ceil_div(pieces(kTileRows), tiles / results());
    if (rows > 1) narrow(rows);
    const int ring =
        ring_bytes(split, rows, (rows == 1 ? room(2) : std::min(room(1), kBatchRingBytes)) / (tiles * split));
    Geometry geometry{.grid = {ceil_div(planner_.rows(), rows), blocks, 1},
                      .threads = kLinearThreads,
                      .shared_bytes = tiles * split * ring + (rows == 1 ? row_bytes() : 0),
                      .wants_cache = rows > 1};
    if (rows == 1 && blocks <= target_.processors) {
      // Past half, so that no processor gets two blocks while another has none.
      geometry.shared_bytes = std::max(geometry.shared_bytes, target_.shared_bytes / 2 + kStaticSharedBytes / 2);
    }
    planner_.launch(with_segments("linear_streaming", rows)
                        .constant("kTiles", tiles)
                        .constant("kSplit", split)
                        .constant("kRingBytes", ring),
                    geometry, arguments_);
  }

  void plan_hopper() {
    constexpr int kTiles = 16, kRowStages = 6, kBandTiles = 8;
    constexpr int kRowBytes = kRowStages * kPromptTileRows * kBlockColumns * 2;
    const int stages = std::min(4, (target_.shared_bytes - kStaticSharedBytes - kRowBytes) / kTiles / chunk_bytes_);
    const int row_tiles = ceil_div(planner_.rows(), kPromptTileRows), band = std::min(row_tiles, kBandTiles);
    narrow(kPromptTileRows);
    planner_.launch(with_segments("linear_hopper", kPromptTileRows)
                        .constant("kRowStages", kRowStages)
                        .constant("kRingBytes", stages * chunk_bytes_),
                    {.grid = {band, pieces(kTiles / results() * kTileRows), ceil_div(row_tiles, band)},
                     .threads = kTiles / 2 * 32,
                     .shared_bytes = 1024 + kRowBytes + kTiles * stages * chunk_bytes_},
                    arguments_);
  }

  Planner& planner_;
  const Linear& op_;
  const Target& target_;
  int inputs_;
  std::vector<TileFormat> formats_;
  std::vector<int> outputs_;
  int parts_ = 1;
  int chunk_bytes_ = 0;  // the largest
  LinearArguments arguments_{};
};

}  // namespace

void plan_op(Planner& planner, const Linear& op) { LinearPlanner(planner, op).plan(); }

}  // namespace ingot::cuda
