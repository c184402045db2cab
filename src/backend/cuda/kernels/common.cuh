// The instructions and reductions that kernels share. Kernels need no CUDA header: f16 pairs are plain words.
#pragma once

#include "arguments.cuh"

using namespace ingot::cuda;

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

constexpr u32 kAllLanes = 0xFFFFFFFF;
constexpr float kInfinity = __builtin_bit_cast(float, 0x7F800000);
constexpr float kNan = __builtin_bit_cast(float, 0x7FFFFFFF);

extern __shared__ __align__(128) u8 shared_bytes[];

constexpr int least(int a, int b) { return a < b ? a : b; }
constexpr int most(int a, int b) { return a > b ? a : b; }

inline int lane_index() { return threadIdx.x % 32; }
// Through a shuffle, so that the compiler knows that the whole warp agrees.
inline int warp_index() { return __shfl_sync(kAllLanes, threadIdx.x / 32, 0); }

// A kernel starts while the one before it still runs. Until this call it may read only what that kernel does not
// write, and may write nothing. A profile is the times between these calls.
inline void await_inputs(u64* stamp) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
  if (stamp != nullptr && (threadIdx.x | blockIdx.x | blockIdx.y | blockIdx.z) == 0) {
    u64 now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    *stamp = now;
  }
}

// Arithmetic.

inline u32 pack_halves(float low, float high) {
  u32 pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

inline u32 pack_bf16s(float low, float high) {
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

inline float widen(float value) { return value; }
inline float widen(u16 half) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
  return value;
}
inline float half_of(u32 pair, int which) { return widen(static_cast<u16>(pair >> 16 * which)); }

inline void assign(float& to, float value) { to = value; }
inline void assign(u16& to, float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(to) : "f"(value)); }

inline u32 multiply_halves(u32 a, u32 b) {
  asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

inline u32 subtract_halves(u32 a, u32 b) {
  asm("sub.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

inline u32 fma_halves(u32 a, u32 b, u32 c) {
  asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

// One half of a pair, twice. It costs nothing: the instruction that reads it selects the half.
inline u32 repeat_half(u32 pair, int which) {
  if (which == 0) asm("{.reg .f16 low, high; mov.b32 {low, high}, %0; mov.b32 %0, {low, low};}" : "+r"(pair));
  if (which == 1) asm("{.reg .f16 low, high; mov.b32 {low, high}, %0; mov.b32 %0, {high, high};}" : "+r"(pair));
  return pair;
}

inline float power_of_two(int exponent) { return __int_as_float((exponent + 127) << 23); }

inline float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// Unlike fmaxf and fminf, these keep a NaN.
inline float maximum(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

inline float minimum(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

inline float sigmoid(float x) { return __fdividef(1, 1 + __expf(-x)); }
inline float softplus(float x) { return maximum(x, 0) + log1pf(expf(-fabsf(x))); }

// Keys are in the order of their floats.
inline u32 key_of(float value) { return __float_as_uint(value) ^ (__float_as_int(value) >> 31 | 0x80000000); }
inline float value_of(u32 key) { return __uint_as_float(key ^ (~static_cast<int>(key) >> 31 | 0x80000000)); }

// An mma's 16 x 16 left operand. Lane 4g + t holds the pairs at columns 2t of rows g and g + 8, then at columns 2t + 8.
struct Fragment {
  u32 pairs[4];
};

// Adds a 16 x 8 product. Lane 4g + t gives rows 2t and 2t + 8 of the right operand's column g, and gets columns 2t and
// 2t + 1 of row g, then of row g + 8. No column's bits depend on another's.
#define MMA(type)                                                  \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type       \
      ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
      : "r"(a.pairs[0]), "r"(a.pairs[1]), "r"(a.pairs[2]), "r"(a.pairs[3]), "r"(b0), "r"(b1))
inline void mma(float (&sums)[4], const Fragment& a, u32 b0, u32 b1) { MMA("f16"); }
inline void bf16_mma(float (&sums)[4], const Fragment& a, u32 b0, u32 b1) { MMA("bf16"); }
#undef MMA

// Shared memory.

inline u32 shared_address(const void* pointer) { return static_cast<u32>(__cvta_generic_to_shared(pointer)); }

// Four 8 x 8 matrices, whose rows the lanes name in order.
template <bool kTransposed>
inline Fragment load_matrices(const void* row) {
  Fragment result;
  u32(&r)[4] = result.pairs;
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(shared_address(row))
                 : "memory");
  }
  return result;
}

// 16 bytes.
inline void copy_async(void* to, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from) : "memory");
}

// The same, or zeros if not `wanted`.
inline void copy_async(void* to, const void* from, bool wanted) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(wanted ? 16 : 0)
               : "memory");
}

inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int kStillPending>
inline void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kStillPending) : "memory");
}

// Reductions. Their order is fixed, and every thread gets the result.

struct Sum {
  float operator()(float a, float b) const { return a + b; }
};

struct Maximum {
  float operator()(float a, float b) const { return maximum(a, b); }
};

inline float exchange(float value, int lanes) { return __shfl_xor_sync(kAllLanes, value, lanes); }
inline float2 exchange(float2 value, int lanes) { return {exchange(value.x, lanes), exchange(value.y, lanes)}; }

// Over each kLanes neighbouring lanes.
template <int kLanes = 32, typename T, typename Join>
inline T warp_reduce(T value, Join join) {
#pragma unroll
  for (int lanes = kLanes / 2; lanes > 0; lanes /= 2) value = join(value, exchange(value, lanes));
  return value;
}

// kThreads is a power of two. `first` says that no earlier call can still be reading the shared cells.
template <int kThreads, typename T, typename Join>
inline T block_reduce(T value, Join join, bool first = false) {
  constexpr int kWarps = kThreads / 32;
  __shared__ __align__(8) u8 bytes[kWarps * sizeof(T)];
  T* cells = reinterpret_cast<T*>(bytes);
  value = warp_reduce(value, join);
  if (kWarps == 1) return value;
  if (!first) __syncthreads();
  if (lane_index() == 0) cells[threadIdx.x / 32] = value;
  __syncthreads();
  return warp_reduce<kWarps>(cells[lane_index() % kWarps], join);
}

// Adds up the warps' vectors, each times its `share`, in shared_bytes. A lane holds every 32nd column of its warp's.
template <int kBlockWarps, int kWidth, int kOwn, typename Write>
inline void add_warps(const float (&sums)[kOwn], float share, Write write) {
  auto& shares = *reinterpret_cast<float (*)[kBlockWarps][kOwn * 32]>(shared_bytes);
  float* own = shares[warp_index()] + lane_index();
#pragma unroll
  for (int i = 0; i < kOwn; ++i) own[i * 32] = sums[i] * share;
  __syncthreads();
  for (int column = threadIdx.x; column < kWidth; column += kBlockWarps * 32) {
    float sum = 0;
    for (int i = 0; i < kBlockWarps; ++i) sum += shares[i][column];
    write(column, sum);
  }
}
