#include "backend/cpu/kernels/row_kernels.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "backend/cpu/kernels/dispatch.h"
#include "backend/host_backend.h"

#define HWY_TARGET_INCLUDE "backend/cpu/kernels/row_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

// The mean of `term(x)`. Two sums take turns, to halve the wait on each addition.
template <typename Function>
HWY_INLINE float mean_of(std::span<const float> x, const Function& term) {
  Floats sum = hn::Zero(kFloats), other = sum;
  for_vectors(x.size(), [&](int i, auto count) HWY_ATTR {
    const Floats next = hn::Add(sum, hn::IfThenElseZero(hn::FirstN(kFloats, count), term(load(&x[i], count))));
    sum = other;
    other = next;
  });
  return hn::ReduceSum(kFloats, hn::Add(sum, other)) / x.size();
}

void normalize(std::span<const float> x, const NormArguments& arguments, float* out) {
  const Floats mean = splat(arguments.centered ? mean_of(x, [](Floats value) HWY_ATTR { return value; }) : 0);
  const float variance =
      mean_of(x, [&](Floats value) HWY_ATTR { return hn::Mul(hn::Sub(value, mean), hn::Sub(value, mean)); });
  const Floats inverse = splat(1 / std::sqrt(variance + arguments.epsilon));
  for_vectors(x.size(), [=, gain = arguments.gain, bias = arguments.bias](int i, auto count) HWY_ATTR {
    Floats value = hn::Mul(hn::Sub(load(&x[i], count), mean), inverse);
    if (gain != nullptr) value = hn::Mul(value, load(gain + i, count));
    if (bias != nullptr) value = hn::Add(value, load(bias + i, count));
    store(value, out + i, count);
  });
}

void rotate(float* head, int columns, bool interleaved, const float* turns) {
  const auto turn = [=](int i, Floats own, Floats partner, int count) HWY_ATTR {
    store(hn::MulAdd(partner, load(turns + columns + i, count), hn::Mul(own, load(turns + i, count))), head + i, count);
  };
  for_vectors(interleaved ? columns : columns / 2, [=](int i, auto count) HWY_ATTR {
    const Floats x = load(head + i, count);
    if (interleaved) return turn(i, x, hn::Reverse2(kFloats, x), count);
    const Floats y = load(head + columns / 2 + i, count);
    turn(i, x, y, count);
    turn(columns / 2 + i, y, x, count);
  });
}

void narrow_to_f16(std::span<const float> x, uint16_t* out) {
  const hn::Rebind<hwy::float16_t, decltype(kFloats)> halves;
  const hn::Rebind<uint16_t, decltype(kFloats)> bits;
  for_vectors(x.size(), [=](int i, auto count) HWY_ATTR {
    hn::StoreN(hn::BitCast(bits, hn::DemoteTo(halves, load(&x[i], count))), bits, out + i, count);
  });
}

void scale(std::span<const float> x, float factor, float* out) {
  for_vectors(x.size(),
              [=](int i, auto count) HWY_ATTR { store(hn::Mul(load(&x[i], count), splat(factor)), out + i, count); });
}

void multiply(std::span<float> x, const float* factors) {
  for_vectors(x.size(), [=](int i, auto count)
                            HWY_ATTR { store(hn::Mul(load(&x[i], count), load(factors + i, count)), &x[i], count); });
}

void blend(std::span<const float> a, float a_factor, const float* b, float b_factor, float* out) {
  for_vectors(a.size(), [=](int i, auto count) HWY_ATTR {
    store(hn::MulAdd(load(&a[i], count), splat(a_factor), hn::Mul(load(b + i, count), splat(b_factor))), out + i,
          count);
  });
}

void copy(const float* source, int64_t source_stride, int rows, int columns, float* out, int64_t out_stride) {
  for (; rows > 0; --rows, source += source_stride, out += out_stride) {
    for_vectors(columns, [=](int i, auto count) HWY_ATTR { store(load(source + i, count), out + i, count); });
  }
}

template <typename Function, typename... Operands>
HWY_INLINE void map(std::span<float> out, const Function& function, const Operands*... operands) {
  for (size_t i = 0; i < out.size(); i += kLanes)
    hn::Store(function(hn::Load(kFloats, operands + i)...), kFloats, &out[i]);
}

// Each lane sums the same keys in the same order wherever `scores` starts and ends, since hidden keys add zero.
SoftmaxTotals exponentiate(std::span<float> scores, int begin, int end, float soft_cap) {
  if (soft_cap > 0) {
    const Floats cap = splat(soft_cap), inverse = splat(1 / soft_cap);
    map(scores, [=](Floats x) HWY_ATTR { return hn::Mul(cap, tanh(hn::Mul(x, inverse))); }, scores.data());
  }
  const Floats hidden = splat(-std::numeric_limits<float>::infinity());
  Floats highest = splat(std::numeric_limits<float>::lowest());
  for (int i = 0; i < scores.size(); i += kLanes) {
    Floats x = hn::Load(kFloats, &scores[i]);
    if (HWY_UNLIKELY(i < begin || i + kLanes > end)) {
      const Ints index = hn::Iota(kInts, i);
      const auto visible = hn::AndNot(hn::Lt(index, hn::Set(kInts, begin)), hn::Lt(index, hn::Set(kInts, end)));
      x = hn::IfThenElse(hn::RebindMask(kFloats, visible), x, hidden);
      hn::Store(x, kFloats, &scores[i]);
    }
    highest = hn::Max(highest, x);
  }
  highest = hn::MaxOfLanes(kFloats, highest);
  Floats sum = hn::Zero(kFloats);
  const auto weight_of = [&](Floats score) HWY_ATTR {
    const Floats weight = bounded_exp(hn::Sub(score, highest));
    sum = hn::Add(sum, weight);
    return weight;
  };
  map(scores, weight_of, scores.data());
  return {.highest = hn::GetLane(highest), .sum = hn::ReduceSum(kFloats, sum)};
}

HWY_INLINE Floats unless_nan(Floats x, Floats y, Floats result) {
  return hn::IfThenElse(hn::IsEitherNaN(x, y), hn::Add(x, y), result);
}

void apply(Term::Op op, const float* a, const float* b, const float* c, std::span<float> out) {
  using enum Term::Op;
  switch (op) {
    case kNegate: return map(out, [](Floats x) HWY_ATTR { return hn::Neg(x); }, a);
    case kAbs: return map(out, [](Floats x) HWY_ATTR { return hn::Abs(x); }, a);
    case kExp: return map(out, [](Floats x) HWY_ATTR { return exp(x); }, a);
    case kSqrt: return map(out, [](Floats x) HWY_ATTR { return hn::Sqrt(x); }, a);
    case kTanh: return map(out, [](Floats x) HWY_ATTR { return tanh(x); }, a);
    case kErf: return map(out, [](Floats x) HWY_ATTR { return erf(x); }, a);
    case kSigmoid: return map(out, [](Floats x) HWY_ATTR { return sigmoid(x); }, a);
    case kAdd: return map(out, [](Floats x, Floats y) HWY_ATTR { return hn::Add(x, y); }, a, b);
    case kSubtract: return map(out, [](Floats x, Floats y) HWY_ATTR { return hn::Sub(x, y); }, a, b);
    case kMultiply: return map(out, [](Floats x, Floats y) HWY_ATTR { return hn::Mul(x, y); }, a, b);
    case kDivide: return map(out, [](Floats x, Floats y) HWY_ATTR { return hn::Div(x, y); }, a, b);
    case kMax: return map(out, [](Floats x, Floats y) HWY_ATTR { return unless_nan(x, y, hn::Max(x, y)); }, a, b);
    case kMin: return map(out, [](Floats x, Floats y) HWY_ATTR { return unless_nan(x, y, hn::Min(x, y)); }, a, b);
    case kWhere:
      return map(
          out, [](Floats x, Floats y, Floats z) HWY_ATTR { return hn::IfThenElse(hn::Gt(x, splat(0)), y, z); }, a, b,
          c);
    case kRowSum: std::ranges::fill(out, std::accumulate(a, a + out.size(), 0.0)); return;
    case kRowMax: std::ranges::fill(out, row_maximum({a, out.size()})); return;
    default:
      // Logarithms and powers serve narrow gates, where scalar code costs nothing.
      for (size_t i = 0; i < out.size(); ++i) out[i] = evaluate(op, a[i], b == nullptr ? 0 : b[i]);
  }
}

RowKernels entry() { return {normalize, rotate, narrow_to_f16, scale, multiply, blend, exponentiate, apply, copy}; }

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
ingot::cpu::RowKernels ingot::cpu::row_kernels(Target target) { return INGOT_CPU_ENTRY(target)(); }
#endif
