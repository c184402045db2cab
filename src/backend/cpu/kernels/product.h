// How weights of one format are laid out and multiplied on one target.
//
// A matrix is cut into panels of two vectors' worth of rows, and vector lanes are those rows, so nothing is ever summed
// across lanes. A panel is cut into chunks of columns that fit L1. Each result adds its terms in column order, whatever
// the shape of the tile that computes it: that is why logits do not depend on the batch or on the threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "backend/cache_codec.h"
#include "backend/cpu/kernels/target.h"
#include "quant/storage_type.h"

namespace ingot::cpu {

// One chunk of some panels, times that chunk of some rows of input.
struct Block {
  const std::byte* weights = nullptr;
  int panels = 1;
  ptrdiff_t panel_stride = 0;
  ptrdiff_t lookahead = 0;  // from these weights to the ones that will be read next, which are prefetched
  int columns = 0;
  const std::byte* input = nullptr;  // [rows, InputFormat::chunk_bytes]
  int rows = 0;
  bool input_is_cold = false;  // may be beyond L2, so the first panel's tiles prefetch it for each other
  float* results = nullptr;    // [rows, panels * panel_rows], aligned
  ptrdiff_t result_stride = 0;
  bool accumulate = false;  // carries on from what `results` holds
};

// The form in which a product reads its input. Products of equal forms can share one.
struct InputFormat {
  // Encodes one chunk of one row. If `remainder` is not null, it gets what the encoding lost.
  void (*encode)(const InputFormat& format, std::span<const float> values, std::byte* out, float* remainder) = nullptr;
  int chunk_columns = 0;
  int chunk_bytes = 0;
  bool coarse = false;  // keeps only about 8 bits of a value
  int zero_point = 0;   // of the weights that it is prepared for

  bool operator==(const InputFormat&) const = default;
};

class Multiplier {
 public:
  Multiplier(int panel_rows, const InputFormat& input) : panel_rows_(panel_rows), input_(input) {}
  virtual ~Multiplier() = default;

  int panel_rows() const { return panel_rows_; }
  const InputFormat& input() const { return input_; }

  // Of this many columns of a panel.
  virtual int64_t panel_bytes(int columns) const = 0;
  virtual void multiply(const Block& block) const = 0;

 private:
  int panel_rows_;
  InputFormat input_;
};

// A multiplier for weights from a file.
class Product : public Multiplier {
 public:
  using Multiplier::Multiplier;

  // How many panels to read side by side when there are few rows of input.
  virtual int streams() const = 0;
  // Packs up to a panel of rows, as the file stores them, into zeroed memory. `lowered` is scratch.
  virtual void pack(std::span<const std::byte> rows, int columns, LoweredRows& lowered, std::byte* panel) const = 0;
};

// For a type with a codec: integer input in groups of 32.
std::unique_ptr<Product> integer_product(Target target, const StorageType& type);

// For F32, F16 and BF16. A panel of F32 or F16 is [columns, panel_rows], and its input is f32 in rows of kFloatStride.
std::unique_ptr<Product> float_product(Target target, const StorageType& type);

// For the keys or the values of a kQ8 or kQ4 cache. Its input is as F16's.
std::unique_ptr<Multiplier> cache_product(Target target, CacheType type, bool keys);

constexpr int kFloatChunk = 256;
constexpr int kFloatStride = kFloatChunk + 16;  // so that a tile's rows fall in different sets of the cache

}  // namespace ingot::cpu
