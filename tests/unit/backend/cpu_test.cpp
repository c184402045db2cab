// What the CPU backend promises beyond the others, on each target that this processor runs.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "backend/cpu/kernels/row_kernels.h"
#include "base/error.h"
#include "support/backend_test.h"

namespace ingot::testing {
namespace {

using enum Term::Op;

class Cpu : public ::testing::TestWithParam<cpu::Target> {
 protected:
  void SetUp() override { force(std::string(GetParam().name)); }
  void TearDown() override { force(previous_); }

  static void force(const std::string& target) { setenv(cpu::kTargetVariable, target.c_str(), 1); }

 private:
  std::string previous_ = std::getenv(cpu::kTargetVariable) ? std::getenv(cpu::kTargetVariable) : "";
};

INSTANTIATE_TEST_SUITE_P(, Cpu, ::testing::ValuesIn(cpu::supported_targets()), [](const auto& info) {
  std::string name(info.param.name);
  std::erase(name, '-');
  return name;
});

// The context spans three of attention's segments, and the window starts inside one.
TEST_P(Cpu, BitsDoNotDependOnChunksOrThreads) {
  for (const StorageType* type : {&kQ5_0, &kBF16}) {
    const DecoderShape shape{type, 96, 2, 3, 1, 32, 544, 300};
    const Graph graph = build([&](SeededGraph& g) { return g.decoder(shape); });
    const std::vector<float> whole = Driver("cpu", graph, {.threads = 1}).outputs(530, 530, 0);
    EXPECT_TRUE(whole == Driver("cpu", graph, {.threads = 2}).outputs(490, 7, 40)) << type->name;
    EXPECT_TRUE(whole == Driver("cpu", graph, {.threads = 5}).outputs(525, 111, 5)) << type->name;
  }
}

TEST_P(Cpu, BitsDoNotDependOnChunksOrThreadsWithANarrowCache) {
  const Graph graph = build([&](SeededGraph& g) { return g.decoder({&kQ5_0, 96, 2, 3, 1, 32, 64, 300}); });
  for (const CacheType type : {CacheType::kQ8, CacheType::kTiered}) {
    EXPECT_TRUE(Driver("cpu", graph, {.threads = 1, .cache_type = type}).outputs(570, 570, 0) ==
                Driver("cpu", graph, {.threads = 3, .cache_type = type}).outputs(550, 37, 20));
  }
}

// A type whose one block is its lowered form, with a byte for each code and an f32 for each scale.
template <Codec kCodec>
struct PlainType {
  static constexpr int kGroups = kCodec.scale_group / kCodec.group;

  struct Block {
    float scale, offset;
    std::array<uint8_t, kCodec.scale_group> codes;
    std::array<uint8_t, kGroups> sub_scales;
  };

  static void unpack(std::span<const std::byte> bytes, LoweredRows& out) {
    for (size_t i = 0; i < out.scales.size(); ++i) {
      Block block;
      std::memcpy(&block, &bytes[i * sizeof block], sizeof block);
      std::ranges::copy(block.codes, &out.codes[i * kCodec.scale_group]);
      out.scales[i] = block.scale;
      if (kCodec.has_offset) out.offsets[i] = block.offset;
      if (!out.sub_scales.empty()) std::ranges::copy(block.sub_scales, &out.sub_scales[i * kGroups]);
      if (!out.sub_offsets.empty()) std::ranges::reverse_copy(block.sub_scales, &out.sub_offsets[i * kGroups]);
    }
  }

  static constexpr StorageType kType{"plain", kCodec.scale_group, sizeof(Block), kCodec, unpack};

  // The first row has the lowest code throughout, and the second the highest.
  static Tensor random(int rows, int columns) {
    std::mt19937 random(kCodec.bits);
    std::vector<Block> blocks(rows * columns / kCodec.scale_group);
    for (size_t i = 0; i < blocks.size(); ++i) {
      const size_t row = i * kCodec.scale_group / columns;
      blocks[i].scale = (1 + random() % 100) / 64.0F;
      blocks[i].offset = (1 + random() % 100) / 8.0F;
      for (uint8_t& code : blocks[i].codes) code = (row < 2 ? -row : random()) % (1 << kCodec.bits);
      for (uint8_t& sub_scale : blocks[i].sub_scales) sub_scale = random();
    }
    const auto bytes = std::as_bytes(std::span(blocks));
    return tensor_from_bytes("plain", kType, {rows, columns}, {bytes.begin(), bytes.end()});
  }
};

constexpr std::array<int8_t, 16> kTable = {-128, -90, -70, -50, -30, -20, -9, 0, 3, 11, 25, 38, 53, 69, 89, 127};

// Whole numbers with 127 in every group survive rounding, so only the order of f32 sums differs from the reference.
// Rows of 127 or -127 throughout, against the extreme codes, would overflow any int16 sum that was too long.
TEST_P(Cpu, EveryKindOfCodecMultipliesExactly) {
  constexpr int kColumns = 768;
  std::vector<float> table(kSeededVocabulary * kColumns);
  for (int i = 0; i < table.size(); ++i) {
    const int kind = i / kColumns % 3;
    table[i] = kind == 1 ? -127 : kind == 0 || i % 32 == 5 ? 127 : i * 37 % 255 - 127;
  }
  const auto check = [&]<Codec... kCodecs>() {
    for (const Tensor& weight : {PlainType<kCodecs>::random(37, kColumns)...}) {
      const Graph graph = build([&](SeededGraph& g) {
        const ValueId x = g.add(Embed{g.matrix(tensor_from_floats("x", {kSeededVocabulary, kColumns}, table))}, {});
        return g.add(Linear{.segments = {{g.matrix(weight)}}}, {x});
      });
      const auto outputs = [&](const char* device) { return Driver(device, graph).outputs(14, 11, 3); };
      const Codec& codec = *weight.type->codec;
      EXPECT_LT(relative_error(outputs("cpu"), outputs("reference"), 37), 1e-5)
          << codec.bits << " bits, groups of " << codec.group << (codec.has_offset ? ", offsets" : "");
    }
  };
  using enum ScaleFormat;
  check.operator()<Codec{2, 0, 16, 256, kF16, true}, Codec{3, 4, 16, 256}, Codec{4, 8},
                   Codec{4, 0, 32, 256, kF16, true}, Codec{4, 0, 32, 256, kF16, false, &kTable}, Codec{5, 16},
                   Codec{5, 0, 32, 32, kF16, true}, Codec{6, 32, 16, 256}, Codec{6, 0, 64, 64, kBF16, true},
                   Codec{8, 128}, Codec{8, 128, 16, 32}, Codec{8, 0, 128, 128, ScaleFormat::kF32, true}>();
}

TEST_P(Cpu, FunctionsMatchTheStandardLibrarysAtTheirExtremes) {
  alignas(64) std::array<float, 4096> x{NAN, INFINITY, -INFINITY, 0, 1e30F, -1e30F, 1e-20F, 88.7F, 88.8F}, y{};
  for (int i = 16; i < x.size(); ++i) x[i] = std::pow((i - 2048) / 400.0F, 3);
  for (const Term::Op op : {kExp, kTanh, kErf, kSigmoid}) {
    cpu::row_kernels(GetParam()).apply(op, x.data(), nullptr, nullptr, y);
    for (int i = 0; i < x.size(); ++i) {
      const float expected = evaluate(op, x[i]), bound = op == kErf ? 1e-6F : 5e-7F * std::fabs(expected) + 1e-37F;
      const bool is_close = std::isfinite(expected) && std::fabs(y[i] - expected) <= bound;
      ASSERT_TRUE(is_close || y[i] == expected || (std::isnan(expected) && std::isnan(y[i])))
          << term_info(op).name << "(" << x[i] << ") is " << y[i] << ", not " << expected;
    }
  }
}

TEST_P(Cpu, InfinityInTheInputOrNanInAScaleReachesEveryResultThatItTouches) {
  const auto result_of = [](float input, float scale) {
    using Type = PlainType<Codec{4, 8}>;
    const Type::Block block{.scale = scale};
    const auto bytes = std::as_bytes(std::span(&block, 1));
    const Graph graph = build([&](SeededGraph& g) {
      const WeightId weight = g.matrix(tensor_from_bytes("w", Type::kType, {1, 32}, {bytes.begin(), bytes.end()}));
      return g.add(Linear{.segments = {{weight}}}, {g.embed(32)});
    });
    Driver driver("cpu", graph);
    Step step = driver.next_step({{0, 1}});
    step.rows[0].token = Row::kEmbedded;
    step.embeddings.assign(32, 0);
    step.embeddings[9] = input;
    return driver.run(step).values[0];
  };
  EXPECT_NEAR(result_of(3, 2), -48, 1e-4);
  EXPECT_EQ(result_of(0, 2), 0);
  EXPECT_TRUE(std::isnan(result_of(-INFINITY, 2)));
  EXPECT_TRUE(std::isnan(result_of(0, NAN)));
}

TEST_P(Cpu, AForcedTargetIsUsedOrRefused) {
  EXPECT_EQ(cpu::chosen_target().name, GetParam().name);
  force("mmx");
  EXPECT_THROW(choose_device("cpu"), Error);
}

}  // namespace
}  // namespace ingot::testing
