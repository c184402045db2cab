// Eight rows of a matrix, side by side in a vector. A search then reads like scalar code, sums nothing across lanes,
// and gives a row the same bits whatever its neighbours, threads or processor.
#pragma once

#include <cstdint>
#include <vector>

// For the outermost function of a hot loop.
#if defined(__x86_64__) && !defined(__clang__)
#define INGOT_VECTORIZED [[gnu::target_clones("avx2", "default"), gnu::flatten]]
#else
#define INGOT_VECTORIZED
#endif

namespace ingot::encoding {

constexpr int kLanes = 8;
using Lanes = float __attribute__((vector_size(4 * kLanes)));
using IntLanes = int32_t __attribute__((vector_size(4 * kLanes)));

inline Lanes all(float value) { return value - Lanes{}; }
inline Lanes least(Lanes a, Lanes b) { return a < b ? a : b; }
inline Lanes most(Lanes a, Lanes b) { return a > b ? a : b; }
inline Lanes magnitude(Lanes x) { return most(x, -x); }
inline Lanes quotient_or_zero(Lanes a, Lanes b) { return magnitude(b) > 1e-30F ? a / b : Lanes{}; }

// Beside 1.5 * 2^23, a float's last place is 1.
inline Lanes nearest_between(Lanes x, float low, float high) {
  return least(most(x, all(low)), all(high)) + 0x1.8p23F - 0x1.8p23F;
}

inline Lanes load_lanes(const float* values) {
  Lanes result;
  __builtin_memcpy(&result, values, sizeof result);
  return result;
}

inline void store_lanes(Lanes values, float* out) { __builtin_memcpy(out, &values, sizeof values); }

// Outside a function that has AVX, a vector's own alignment is too small for one that has.
class LaneBuffer {
 public:
  explicit LaneBuffer(size_t size) : items_(size) {}
  Lanes* data() { return &items_.data()->lanes; }

 private:
  struct alignas(sizeof(Lanes)) Item {
    Lanes lanes;
  };

  std::vector<Item> items_;
};

}  // namespace ingot::encoding
