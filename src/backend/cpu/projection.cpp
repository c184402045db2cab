#include "backend/cpu/projection.h"

#include <cstring>
#include <utility>

#include "backend/cpu/weights.h"

namespace ingot::cpu {
namespace {

// A chunk of this many rows of input, and a tile of results, share L2.
constexpr int kMaxBandRows = 256;
constexpr int kTileFloats = kMaxBandRows * 128;
constexpr int kMaxTileColumns = 512;
constexpr int kUnloadedTileColumns = 64;  // whose weights are packed into L2 as they are needed

}  // namespace

Projection::Projection(std::span<const Linear::Segment> segments, bool joint, bool precise, const Resources& resources)
    : machine_(resources.machine), weights_(resources.weights), joint_(joint) {
  for (const Linear::Segment& segment : segments) {
    const PackedMatrix& matrix = resources.weights.matrix(segment.weight);
    const InputFormat& format = matrix.product->input();
    const auto suits = [&](const EncodedRows& input) { return *input.format == format; };
    const size_t input = std::ranges::find_if(inputs_, suits) - inputs_.begin();
    if (input == inputs_.size()) {
      inputs_.push_back({.format = &format, .columns = matrix.columns, .remainders = precise && format.coarse});
    }
    if (!joint || segments_.empty()) all_panels_ += matrix.panels();
    segments_.push_back({matrix, resources.weights.vector(segment.bias), input, segment.weight});
    resident_ &= matrix.data != nullptr;
    copies_ = std::max(copies_, inputs_[input].copies());
  }
}

void Projection::reserve_input(int rows, Buffer<std::byte>& storage) {
  int64_t bytes = 0;
  for (EncodedRows& input : inputs_) {
    input.rows = rows;
    bytes += input.bytes();
  }
  std::byte* next = storage.reserve(bytes);
  for (EncodedRows& input : inputs_) input.data = std::exchange(next, next + input.bytes());
}

void Projection::set_input(int row, const float* values) const {
  for (const EncodedRows& input : inputs_) input.encode(row, values);
}

void Projection::copy_input(int from_row, int to_row) const {
  for (const EncodedRows& input : inputs_) {
    for (int chunk = 0; chunk < input.chunks(); ++chunk) {
      std::memcpy(input.at(chunk, to_row), input.at(chunk, from_row), input.copies() * input.format->chunk_bytes);
    }
  }
}

void Projection::add_bands(int matrix, Range rows, std::vector<Band>& bands) const {
  for (int left = divide_up(rows.size() * copies_, kMaxBandRows); left > 0; --left) {
    const int end = rows.begin + divide_up(rows.size(), left);
    bands.push_back({matrix, {std::exchange(rows.begin, end), end}});
  }
}

void Projection::load(std::span<const Band> bands) const {
  if (resident_) return;
  std::vector<int> indices;
  for (const Band& band : bands) {
    if (indices.empty() || indices.back() != band.matrix) indices.push_back(band.matrix);
  }
  for (const Segment& segment : segments_) weights_.load(segment.weight, indices);
}

int Projection::tile_panels(int rows) const {
  const int columns = std::min(kTileFloats / std::min(rows * copies_, kMaxBandRows),
                               resident_ ? kMaxTileColumns : kUnloadedTileColumns);
  return columns / segments_[0].matrix.product->panel_rows();
}

Region Projection::multiply(const Band& band, int output, Range panel_range, Workspace& workspace,
                            const Band* next) const {
  const std::span<const Segment> segments = joint_ ? segments_ : std::span(segments_).subspan(output, 1);
  const int panel_rows = segments[0].matrix.product->panel_rows(), width = segments[0].matrix.rows;
  Region region{.rows = band.rows,
                .columns = {panel_range.begin * panel_rows, std::min(panel_range.end * panel_rows, width)},
                .stride = panel_range.size() * panel_rows};
  region.result_size = round_up(band.rows.size() * copies_ * region.stride, kPadding);
  float* results = workspace.results.reserve(segments.size() * region.result_size);
  region.results = results;
  for (const Segment& segment : segments) {
    if (segment.matrix.data == nullptr) {
      const PackedMatrix tile = weights_.tile(segment.weight, band.matrix, panel_range, workspace);
      tile.multiply(0, {0, panel_range.size()}, inputs_[segment.input], band.rows, results, tile.data);
    } else {
      const std::byte* upcoming = !resident_ ? segment.matrix.data
                                  : &segment != &segments.back()
                                      ? (&segment)[1].matrix.panel(band.matrix, panel_range.begin)
                                  : next != nullptr ? segments[0].matrix.panel(next->matrix, panel_range.begin)
                                                    : segments[0].matrix.panel(band.matrix, panel_range.end);
      segment.matrix.multiply(band.matrix, panel_range, inputs_[segment.input], band.rows, results, upcoming);
    }
    for (int row = 0; row < band.rows.size() && !segment.bias.empty(); ++row) {
      float* sums = results + row * region.stride;
      const auto bias = segment.bias.subspan(band.matrix * width + region.columns.begin, region.columns.size());
      machine_.kernels.blend(bias, 1, sums, 1, sums);
    }
    results += region.result_size;
  }
  return region;
}

Cost Projection::cost(std::span<const Band> bands) const {
  Cost cost;
  for (int previous = -1; const Band& band : bands) {
    for (const Segment& segment : segments_) {
      if (band.matrix != previous) cost.bytes += segment.matrix.panels() * segment.matrix.panel_bytes;
      cost.operations += 2.0 * band.rows.size() * segment.matrix.rows * segment.matrix.columns;
    }
    previous = band.matrix;
  }
  return cost;
}

}  // namespace ingot::cpu
