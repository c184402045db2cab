#include "backend/cpu/kernels/recurrence_kernels.h"

#include <algorithm>

#include "backend/cpu/kernels/dispatch.h"

#define HWY_TARGET_INCLUDE "backend/cpu/kernels/recurrence_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

// Enough independent sums to hide the latency of a multiply-add.
constexpr int kVectors = 4, kTileColumns = kVectors * kLanes;

void convolve(std::span<const float* const> window, const float* weights, int64_t stride, std::span<float> out) {
  for_vectors(out.size(), [=](int i, auto count) HWY_ATTR {
    Floats sum = load(weights + i);
    for (size_t tap = 0; tap < window.size(); ++tap) {
      sum = hn::MulAdd(load(window[tap] + i, count), load(weights + (tap + 1) * stride + i), sum);
    }
    store(sum, &out[i]);
  });
}

// The state is kept divided by its decay so far, which saves a multiplication for each element. When that factor gets
// small it is folded back in.
constexpr float kSmallestFactor = 0x1p-40F;

using Columns = Floats[kVectors];

// One pass over the state, [key_width, kTileColumns], updates it for a row, reads that row's output from it, and
// recalls what it holds for the next row's key.
template <bool kFolds>
HWY_INLINE void delta_pass(float* state, int width, const float* query, const float* next_key, float factor,
                           const Columns& correction, Columns& output, Columns& recalled) {
  HWY_UNROLL(2)
  for (int i = 0; i < width; ++i) {
    const Floats q = splat(query[i]), k = splat(query[width + i]), next_k = splat(next_key[i]);
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v, state += kLanes) {
      const Floats memory = hn::MulAdd(k, correction[v], kFolds ? hn::Mul(splat(factor), load(state)) : load(state));
      store(memory, state);
      output[v] = hn::MulAdd(memory, q, output[v]);
      recalled[v] = hn::MulAdd(memory, next_k, recalled[v]);
    }
  }
}

HWY_INLINE void delta_tile(const DeltaStrip strip, int first) {
  float* const state = strip.state + first * strip.key_width;
  float& factor = strip.state[kStripColumns * strip.key_width + first / kTileColumns];
  const float* query = strip.queries_and_keys;
  const auto count = [&](int v) { return std::clamp(strip.columns - first - v * kLanes, 0, kLanes); };
  Columns recalled, correction, output;
  std::ranges::fill(recalled, hn::Zero(kFloats));
  for (int i = 0; i < strip.key_width; ++i) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      recalled[v] =
          hn::MulAdd(load(state + i * kTileColumns + v * kLanes), splat(query[strip.key_width + i]), recalled[v]);
    }
  }
  for (int row = 0; row < strip.rows; ++row, query += 2 * strip.key_width) {
    const float* next_key = query + (row + 1 < strip.rows ? 3 : 1) * strip.key_width;
    const float* values = strip.values + row * strip.value_stride + first;
    float* out = strip.out + row * strip.out_stride + first;
    prefetch_bytes(values + 2 * strip.value_stride, kTileColumns * sizeof(float));
    prefetch_bytes(out + strip.out_stride, kTileColumns * sizeof(float));
    prefetch_bytes(query + 4 * strip.key_width, 2 * strip.key_width * sizeof(float));
    const float decay = factor * strip.gates[row].decay;
    const bool folds = decay < kSmallestFactor;
    factor = folds ? 1 : decay;
    const Floats strength = splat(strip.gates[row].strength / factor);
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      correction[v] = hn::Mul(hn::NegMulAdd(splat(decay), recalled[v], load(values + v * kLanes, count(v))), strength);
      recalled[v] = output[v] = hn::Zero(kFloats);
    }
    folds ? delta_pass<true>(state, strip.key_width, query, next_key, decay, correction, output, recalled)
          : delta_pass<false>(state, strip.key_width, query, next_key, decay, correction, output, recalled);
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) store(hn::Mul(output[v], splat(factor)), out + v * kLanes, count(v));
  }
}

void delta_rule(const DeltaStrip& strip) {
  for (int first = 0; first < strip.columns; first += kTileColumns) delta_tile(strip, first);
}

template <bool kRateForEachState>
HWY_INLINE void scan_tile(const ScanStrip strip, int first) {
  const auto count = [&](int v) { return std::clamp(strip.columns - first - v * kLanes, 0, kLanes); };
  const auto decay_at = [&](int i, int v) HWY_ATTR {
    return exp(
        hn::Mul(load(strip.steps + first + v * kLanes), load(&strip.rates[i * kStripColumns + first + v * kLanes])));
  };
  Floats input[kVectors], decay[kVectors], output[kVectors];
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) {
    input[v] = hn::Mul(load(strip.steps + first + v * kLanes), load(strip.x + first + v * kLanes, count(v)));
    decay[v] = decay_at(0, v);
    output[v] = hn::Zero(kFloats);
  }
  for (int i = 0; i < strip.state_width; ++i) {
    const Floats b = splat(strip.b[i]), c = splat(strip.c[i]);
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      float* at = strip.state + i * kStripColumns + first + v * kLanes;
      const Floats memory = hn::MulAdd(input[v], b, hn::Mul(kRateForEachState ? decay_at(i, v) : decay[v], load(at)));
      store(memory, at);
      output[v] = hn::MulAdd(memory, c, output[v]);
    }
  }
  HWY_UNROLL(4)
  for (int v = 0; v < kVectors; ++v) store(output[v], strip.out + first + v * kLanes, count(v));
}

void scan(const ScanStrip& strip) {
  for (int first = 0; first < strip.columns; first += kTileColumns) {
    strip.rates.size() > kStripColumns ? scan_tile<true>(strip, first) : scan_tile<false>(strip, first);
  }
}

RecurrenceKernels entry() { return {convolve, delta_rule, scan}; }

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
ingot::cpu::RecurrenceKernels ingot::cpu::recurrence_kernels(Target target) { return INGOT_CPU_ENTRY(target)(); }
#endif
