#include "backend/cuda/weights.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <utility>

#include "backend/cuda/driver.h"
#include "backend/cuda/packing.h"
#include "base/overloaded.h"
#include "base/thread_pool.h"

namespace ingot::cuda {
namespace {

constexpr int64_t kPieceBytes = 2 << 20;  // what a thread reads, packs and sends at a time

int64_t tile_bytes(const Tensor& tensor) {
  const TileFormat format(*tensor.type, tensor.columns());
  return int64_t{format.chunk_bytes()} * format.chunks(tensor.columns());
}

int matrix_tiles(const Tensor& tensor) { return ceil_div(matrix_rows(tensor), kTileRows); }

// Of one matrix.
struct Piece {
  WeightId id;
  int first_row, rows;
  int first_tile;
};

struct PiecePacker {
  TilePacker packer;
  std::vector<std::byte> stored, packed;

  void pack(const Tensor& tensor, const Piece& piece, int8_t* exponents) {
    const int64_t row_bytes = tensor.row_bytes(), bytes = tile_bytes(tensor);
    stored.resize(piece.rows * row_bytes);
    packed.resize(ceil_div(piece.rows, kTileRows) * bytes);
    tensor.read_rows(piece.first_row, stored);
    for (int row = 0; row < piece.rows; row += kTileRows) {
      packer.pack(*tensor.type, tensor.columns(),
                  std::span(stored).subspan(row * row_bytes, std::min(kTileRows, piece.rows - row) * row_bytes),
                  std::span(packed).subspan(row / kTileRows * bytes, bytes), exponents + piece.first_row + row);
    }
  }
};

void send(uintptr_t to, std::span<const std::byte> bytes) {
  check(driver().cuMemcpyHtoD(to, bytes.data(), bytes.size()), "take the weights");
}

}  // namespace

Weights::Weights(const Graph& graph) : graph_(graph), places_(graph.weights.size()) {
  for (const Node& node : graph.nodes) add(node.op);
  for (WeightId id = 0; id < places_.size(); ++id) {
    const Tensor& tensor = graph.weights[id];
    // What is neither a matrix nor a vector was for a node that the output does not need.
    places_[id].small = take(places_[id].is_matrix ? tensor.rows()
                             : tensor.rows() == 1  ? tensor.columns() * sizeof(float)
                                                   : 0);
  }
  small_bytes_ = bytes_;
  for (WeightId id = 0; id < places_.size(); ++id) {
    const Tensor& tensor = graph.weights[id];
    if (places_[id].is_matrix)
      places_[id].tiles = take(tensor.rows() / matrix_rows(tensor) * matrix_tiles(tensor) * tile_bytes(tensor));
  }
}

int64_t Weights::take(int64_t bytes) { return std::exchange(bytes_, bytes_ + aligned(bytes)); }

void Weights::add(const Op& op) {
  for (const WeightId id : matrices_of(op)) places_[id].is_matrix = true;
  std::visit(Overloaded{[&](const Embed& embed) { places_[embed.table].is_matrix = true; },
                        [&](const Gather& gather) { gathers_[&gather] = take(std::span(gather.columns).size_bytes()); },
                        [&](const Rope& rope) { add_rotation(rope.rotation); },
                        [&](const Attention& attention) {
                          add_rotation(attention.query.rotation);
                          add_rotation(attention.key.rotation);
                        },
                        [](const auto& /*op*/) {}},
             op);
}

void Weights::add_rotation(const std::optional<Rotation>& rotation) {
  if (!rotation || std::ranges::count(rotations_, *rotation, &std::pair<Rotation, int64_t>::first) > 0) return;
  rotations_.emplace_back(*rotation, take(rotation->frequencies.size() * sizeof(Turn)));
}

void Weights::upload(std::byte* memory, const BackendOptions& options) {
  base_ = device_address(memory);
  std::vector<std::byte> small(small_bytes_);
  for (const auto& [gather, offset] : gathers_)
    std::ranges::copy(std::as_bytes(std::span(gather->columns)), &small[offset]);
  for (const auto& [rotation, offset] : rotations_) {
    auto* turns = reinterpret_cast<Turn*>(small.data() + offset);
    const auto& stretched =
        rotation.stretched_frequencies.empty() ? rotation.frequencies : rotation.stretched_frequencies;
    for (size_t pair = 0; pair < stretched.size(); ++pair) {
      turns[pair] = {rotation.frequencies[pair], stretched[pair], rotation.axes.empty() ? 0 : rotation.axes[pair]};
    }
  }
  for (WeightId id = 0; id < places_.size(); ++id) {
    const Tensor& tensor = graph_.weights[id];
    if (places_[id].is_matrix || tensor.rows() != 1) continue;
    tensor.read_floats(0, std::span(reinterpret_cast<float*>(small.data() + places_[id].small), tensor.columns()));
  }
  upload_tiles(small, options);
  send(base_, small);
  check(driver().cuCtxSynchronize(), "take the weights");
}

void Weights::upload_tiles(std::vector<std::byte>& small, const BackendOptions& options) const {
  std::vector<Piece> pieces;
  int64_t total = 0;
  for (WeightId id = 0; id < places_.size(); ++id) {
    if (!places_[id].is_matrix) continue;
    const Tensor& tensor = graph_.weights[id];
    const int rows = matrix_rows(tensor), most = std::max<int>(1, kPieceBytes / tile_bytes(tensor)) * kTileRows;
    for (int matrix = 0; matrix < tensor.rows() / rows; ++matrix) {
      for (int first = 0; first < rows; first += most) {
        pieces.push_back({id, matrix * rows + first, std::min(most, rows - first),
                          matrix * matrix_tiles(tensor) + first / kTileRows});
      }
    }
    total += tensor.bytes();
  }

  const auto report = [&](int64_t done) {
    if (options.on_progress) options.on_progress({.task = "Loading weights", .done = done, .total = total});
  };
  ThreadPool pool(options.threads);
  std::vector<PiecePacker> packers(pool.size());
  std::atomic<int64_t> done = 0;
  pool.run(pieces.size(), [&](int task, int thread) {
    if (thread == 0) report(done);
    const Piece& piece = pieces[task];
    const Tensor& tensor = graph_.weights[piece.id];
    const Place& place = places_[piece.id];
    packers[thread].pack(tensor, piece, reinterpret_cast<int8_t*>(small.data() + place.small));
    enter_context();
    send(base_ + place.tiles + piece.first_tile * tile_bytes(tensor), packers[thread].packed);
    done += piece.rows * tensor.row_bytes();
  });
  report(total);
}

template <typename T>
const T* Weights::at(int64_t offset) const {
  return std::bit_cast<const T*>(base_ + offset);
}

Matrix Weights::matrix(WeightId id) const {
  return {at<unsigned char>(places_[id].tiles), at<signed char>(places_[id].small)};
}

const float* Weights::vector(std::optional<WeightId> id) const { return id ? at<float>(places_[*id].small) : nullptr; }

NormVectors Weights::norm(const std::optional<Normalization>& norm) const {
  return norm ? NormVectors{vector(norm->gain), vector(norm->bias)} : NormVectors{};
}

const int* Weights::columns(const Gather& gather) const { return at<int>(gathers_.at(&gather)); }

const Turn* Weights::turns(const std::optional<Rotation>& rotation) const {
  if (!rotation) return nullptr;
  return at<Turn>(std::ranges::find(rotations_, *rotation, &std::pair<Rotation, int64_t>::first)->second);
}

}  // namespace ingot::cuda
