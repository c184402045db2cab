// The transcendental functions, to about the last bit or two. Unlike Highway's, they pass NaN and infinity through.
#if defined(INGOT_CPU_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef INGOT_CPU_MATH_INL_H
#undef INGOT_CPU_MATH_INL_H
#else
#define INGOT_CPU_MATH_INL_H
#endif

#include <numbers>

#include "backend/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {

// The highest power's coefficient comes first.
template <typename... Rest>
HWY_INLINE Floats polynomial(Floats x, float highest, Rest... rest) {
  Floats sum = splat(highest);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

// For x up to 89. It is exactly 1 at 0, and flushes to 0 rather than give a subnormal.
HWY_INLINE Floats bounded_exp(Floats x) {
  // Adding this rounds to an integer n, and leaves the exponent field of 2^(n - 1) in the low bits.
  const Floats rounder = splat(0x1.8p23F + 126);
  const Floats rounded = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), rounder);
  const Floats n = hn::Sub(rounded, rounder);
  // ln 2 is in two parts, of which the first multiplies exactly.
  const Floats rest = hn::MulAdd(n, splat(2.12194440e-4F), hn::MulAdd(n, splat(-0.693359375F), x));
  const Floats twice = polynomial(rest, 2.0F / 720, 2.0F / 120, 2.0F / 24, 2.0F / 6, 1.0F, 2.0F, 2.0F);
  const Floats power = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kWords, rounded)));
  return hn::IfThenZeroElse(hn::Lt(x, splat(-86.5F)), hn::Mul(twice, power));
}

HWY_INLINE Floats exp(Floats x) { return bounded_exp(hn::IfThenElse(hn::Gt(x, splat(89)), splat(89), x)); }

HWY_INLINE Floats sigmoid(Floats x) { return hn::Div(splat(1), hn::Add(splat(1), exp(hn::Neg(x)))); }

HWY_INLINE Floats tanh(Floats x) {
  const Floats near_zero =
      hn::Mul(x, polynomial(hn::Mul(x, x), 62.0F / 2835, -17.0F / 315, 2.0F / 15, -1.0F / 3, 1.0F));
  const Floats decay = bounded_exp(hn::Mul(hn::Abs(x), splat(-2)));
  const Floats elsewhere = hn::CopySign(hn::Div(hn::Sub(splat(1), decay), hn::Add(splat(1), decay)), x);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.25F)), near_zero, elsewhere);
}

// Abramowitz and Stegun's 7.1.26, whose absolute error is 1.5e-7.
HWY_INLINE Floats erf(Floats x) {
  const Floats t = hn::Div(splat(1), hn::MulAdd(hn::Abs(x), splat(0.3275911F), splat(1)));
  const Floats tail = polynomial(t, 1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F, 0.0F);
  return hn::CopySign(hn::NegMulAdd(tail, bounded_exp(hn::Neg(hn::Mul(x, x))), splat(1)), x);
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
