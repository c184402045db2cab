// What the kernels of the gated delta rule share. The state is [value heads][value width][key width, padded to 32].
#pragma once

#include "common.cuh"

constexpr int kPaddedKey = round_up(kKeyWidth, 32), kGroupHeads = kValueHeads / kKeyHeads;
constexpr int kKeysAt = kKeyHeads * kKeyWidth, kValuesAt = 2 * kKeysAt;  // in a row of input, after the queries
constexpr int kOutputWidth = kValueHeads * kValueWidth, kInputWidth = kValuesAt + kOutputWidth;

inline int key_head_of(int head) { return kTiled ? head % kKeyHeads : head / kGroupHeads; }

inline float* state_of(const RecurrenceArguments& arguments, const RunData& run, int head, int column) {
  return run.states + arguments.state_offset + i64{head * kValueWidth + column} * kPaddedKey;
}

// A row's gates, for one value head.
struct Gates {
  float a, b;

  void load(const RecurrenceArguments& arguments, i64 row, int head) {
    a = arguments.inputs[1][row * kValueHeads + head];
    b = arguments.inputs[2][row * kValueHeads + head];
  }

  float decay(float rate, float bias) const { return expf(rate * softplus(a + bias)); }
  float strength() const { return sigmoid(b); }
};

// A row's query and key, in a warp. Lane l takes the columns l, l + 32 and so on.
struct QueryAndKey {
  static constexpr int kOwn = kPaddedKey / 32;
  float query[kOwn], key[kOwn];

  void load(const float* queries, const float* keys) {
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const int at = i * 32 + lane_index();
      query[i] = at < kKeyWidth ? queries[at] : 0;
      key[i] = at < kKeyWidth ? keys[at] : 0;
    }
  }

  void load(const RecurrenceArguments& arguments, i64 row, int key_head) {
    const float* queries = arguments.inputs[0] + row * kInputWidth + key_head * kKeyWidth;
    load(queries, queries + kKeysAt);
  }

  // What normalises the query, and the key.
  float2 factors() const {
    float2 squares = {0, 0};
#pragma unroll
    for (int i = 0; i < kOwn; ++i) squares = {fmaf(query[i], query[i], squares.x), fmaf(key[i], key[i], squares.y)};
    squares = warp_reduce(squares, [](float2 p, float2 q) { return float2{p.x + q.x, p.y + q.y}; });
    return {rsqrtf((squares.x + 1e-6F) * kKeyWidth), rsqrtf(squares.y + 1e-6F)};
  }

  void store_normalized(float* queries, float* keys) const {
    const float2 both = factors();
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      queries[i * 32 + lane_index()] = query[i] * both.x;
      keys[i * 32 + lane_index()] = key[i] * both.y;
    }
  }
};

// One column of a head's state, which learns on its own, in the registers of kLanes neighbouring lanes.
template <int kLanes>
class StateColumn {
 public:
  void load(const float* state) {
#pragma unroll
    for (int i = 0; i < kQuads; ++i) quads_[i] = quad(state, i);
  }

  void store(float* state) const {
#pragma unroll
    for (int i = 0; i < kQuads; ++i) reinterpret_cast<float4*>(state)[i * kLanes + threadIdx.x % kLanes] = quads_[i];
  }

  float dot(const float* vector) const {
    float4 sums = {};
#pragma unroll
    for (int i = 0; i < kQuads; ++i) {
      const float4 a = quads_[i], b = quad(vector, i);
      sums = {fmaf(a.x, b.x, sums.x), fmaf(a.y, b.y, sums.y), fmaf(a.z, b.z, sums.z), fmaf(a.w, b.w, sums.w)};
    }
    return warp_reduce<kLanes>((sums.x + sums.y) + (sums.z + sums.w), Sum{});
  }

  // The key is `key` times `factor`.
  void learn(const float* key, float factor, float value, float decay, float strength) {
    const float correction = strength * factor * (value - decay * factor * dot(key));
    if (kQuads > 4) __syncwarp();  // so that the key is read again, and not kept in registers
    const auto update = [&](float old, float along) { return fmaf(along, correction, old * decay); };
#pragma unroll
    for (int i = 0; i < kQuads; ++i) {
      const float4 a = quads_[i], b = quad(key, i);
      quads_[i] = {update(a.x, b.x), update(a.y, b.y), update(a.z, b.z), update(a.w, b.w)};
    }
  }

 private:
  static constexpr int kQuads = kPaddedKey / 4 / kLanes;

  static float4 quad(const float* vector, int i) {
    return reinterpret_cast<const float4*>(vector)[i * kLanes + threadIdx.x % kLanes];
  }

  float4 quads_[kQuads] = {};
};
