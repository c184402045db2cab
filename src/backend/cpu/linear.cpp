// A linear node in two loops. The first normalises each row and encodes it. The second shares out panels, and finishes
// each tile of results, with its bias and epilogue, while that is still in the cache.
#include <algorithm>
#include <utility>

#include "backend/cpu/evaluator.h"
#include "backend/cpu/normalizer.h"

namespace ingot::cpu {
namespace {

// A chunk of this many rows of input, and a tile of results, share L2.
constexpr int kMaxTileRows = 256;
constexpr int kTileFloats = kMaxTileRows * 64;
constexpr int kMaxTileColumns = 512;

class LinearOperation final : public Operation {
 public:
  LinearOperation(const Linear& op, const Resources& resources)
      : machine_(resources.machine),
        norm_(load_optional<Normalizer>(op.norm, resources)),
        epilogue_(load_optional<Evaluator>(op.epilogue, resources)) {
    for (const Linear::Segment& segment : op.segments) {
      const PackedMatrix& matrix = resources.weights.matrix(segment.weight);
      const InputFormat& format = matrix.product->input();
      const size_t input =
          std::ranges::find_if(inputs_, [&](const EncodedRows& rows) { return *rows.format == format; }) -
          inputs_.begin();
      if (input == inputs_.size()) {
        inputs_.push_back({.format = &format, .columns = matrix.columns, .remainders = op.precise && format.rounds});
      }
      segments_.push_back({matrix, resources.weights.vector(segment.bias), input});
      copies_ = std::max(copies_, inputs_[input].copies());
    }
  }

  void run(const Call& call) override {
    encode_input(call);
    // With an epilogue, a task is the same panel of every segment.
    const size_t outputs = call.outputs.size();
    int panels = 0;
    for (size_t output = 0; output < outputs; ++output) panels += segments_[output].matrix.panels();
    const int bands = divide_up(call.rows * copies_, kMaxTileRows), band_rows = divide_up(call.rows, bands);
    const int tile_panels = std::min(kTileFloats / (band_rows * copies_), kMaxTileColumns) / panel_rows();
    machine_.share(divide_up(call.rows, band_rows) * panels, [&](int task, int end, Workspace& workspace) {
      while (task < end) {
        const int first_row = task / panels * band_rows;
        int panel = task % panels, output = 0;
        while (panel >= segments_[output].matrix.panels()) panel -= segments_[output++].matrix.panels();
        const int count = std::min({end - task, tile_panels, segments_[output].matrix.panels() - panel});
        run_tile(call, output, {first_row, std::min(first_row + band_rows, call.rows)}, {panel, panel + count},
                 workspace);
        task += count;
      }
    });
  }

  Cost cost(const Call& call) const override {
    Cost cost;
    for (const Segment& segment : segments_) {
      cost.bytes += segment.matrix.bytes();
      cost.operations += 2.0 * call.rows * segment.matrix.rows * segment.matrix.columns;
    }
    return cost;
  }

 private:
  struct Segment {
    PackedMatrix matrix;
    std::span<const float> bias;
    size_t input;  // into inputs_
  };

  int panel_rows() const { return segments_[0].matrix.product->panel_rows(); }

  void encode_input(const Call& call) {
    int64_t bytes = 0;
    for (EncodedRows& input : inputs_) {
      input.rows = call.rows;
      bytes += input.bytes();
    }
    std::byte* next = machine_.shared.reserve(bytes);
    for (EncodedRows& input : inputs_) input.data = std::exchange(next, next + input.bytes());

    machine_.for_each(call.rows, [&](int row, Workspace& workspace) {
      const std::span<const float> x(call.inputs[0][row], call.inputs[0].width);
      if (norm_) norm_->run(x, 0, workspace.row.reserve(x.size()));
      for (const EncodedRows& input : inputs_) input.encode(row, norm_ ? workspace.row.data() : x.data());
    });
  }

  void run_tile(const Call& call, int output, Range rows, Range panels, Workspace& workspace) const {
    const std::span<const Segment> segments = epilogue_ ? segments_ : std::span(segments_).subspan(output, 1);
    const Rows& out = call.outputs[output];
    const int stride = panels.size() * panel_rows();
    const Range columns{panels.begin * panel_rows(), std::min(panels.end * panel_rows(), out.width)};
    const int64_t result_size = round_up(rows.size() * copies_ * stride, kPadding);
    float* const results = workspace.results.reserve(segments.size() * result_size);
    for (float* result = results; const Segment& segment : segments) {
      segment.matrix.multiply(panels, inputs_[segment.input], rows, result);
      for (int row = 0; row < rows.size() && !segment.bias.empty(); ++row) {
        float* sums = result + row * stride;
        machine_.kernels.blend(segment.bias.subspan(columns.begin, columns.size()), 1, sums, 1, sums);
      }
      result += result_size;
    }
    if (epilogue_) return epilogue_->run(call, {rows, columns, results, result_size, stride}, workspace);
    machine_.kernels.copy(results, stride, rows.size(), columns.size(), out[rows.begin] + columns.begin, out.width);
  }

  Machine& machine_;
  std::optional<Normalizer> norm_;
  std::optional<Evaluator> epilogue_;
  std::vector<Segment> segments_;
  std::vector<EncodedRows> inputs_;  // one for each format that the segments read
  int copies_ = 1;                   // the most rows of results that a row of input has
};

}  // namespace

std::unique_ptr<Operation> make_operation(const Linear& op, const Resources& resources) {
  return std::make_unique<LinearOperation>(op, resources);
}

}  // namespace ingot::cpu
