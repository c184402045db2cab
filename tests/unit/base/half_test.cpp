#include "base/half.h"

#include <gtest/gtest.h>

namespace ingot {
namespace {

TEST(Half, EveryF16WidensAsTheCompilersDoes) {
  for (int bits = 0; bits < 1 << 16; ++bits) {
    const auto expected = static_cast<float>(std::bit_cast<_Float16>(static_cast<uint16_t>(bits)));
    const float actual = float_from_f16(bits);
    ASSERT_TRUE(std::isnan(expected) ? std::isnan(actual) : actual == expected) << bits;
  }
}

TEST(Half, FloatsNarrowToF16AsTheCompilersDo) {
  // The stride lands on every tie, and the sum just past it.
  for (uint32_t bits = 0; bits < 0x7F800000; bits += 0x1000) {
    for (const float value : {std::bit_cast<float>(bits), -std::bit_cast<float>(bits + 1)}) {
      ASSERT_EQ(f16_from_float(value), std::bit_cast<uint16_t>(static_cast<_Float16>(value))) << value;
    }
  }
}

TEST(Half, Bf16TiesRoundToEven) {
  EXPECT_EQ(bf16_from_float(1.0F + 0x1p-8F), 0x3F80);
  EXPECT_EQ(bf16_from_float(1.0F + 0x3p-8F), 0x3F82);
}

}  // namespace
}  // namespace ingot
