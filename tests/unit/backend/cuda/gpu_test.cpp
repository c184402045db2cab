// The paths that only a GPU has, and that the shared tests' sizes do not reach.
#include <algorithm>
#include <cmath>
#include <fstream>
#include <set>

#include "backend/cuda/plan.h"
#include "base/error.h"
#include "support/backend_test.h"

namespace ingot::testing {
namespace {

using enum Term::Op;
constexpr Run::Kind kGenerated = Run::Kind::kGenerated, kPrompt = Run::Kind::kPrompt;

// Both sides of a product keep 11 bits, which costs 0.03%. The worst row has a few times that.
constexpr double kHalfRounding = 0.002;

using Gpu = BackendTest;
INSTANTIATE_TEST_SUITE_P(, Gpu, ::testing::Values("cuda"), [](const auto& info) { return info.param; });

using Script = std::function<std::vector<float>(Driver&)>;

double error_of(const Graph& graph, const Script& script, const BackendOptions& options = {}) {
  Driver actual("cuda", graph, options), expected("reference", graph, options);
  return relative_error(script(actual), script(expected), graph.output_width());
}

void append(std::vector<float>& to, const std::vector<float>& values) {
  to.insert(to.end(), values.begin(), values.end());
}

// A type whose blocks are seeds, from which every field of its codec is drawn.
template <const Codec& kCodec>
const StorageType kSeededType = {.name = "seeded",
                                 .block_values = kCodec.scale_group,
                                 .block_bytes = 4,
                                 .codec = kCodec,
                                 .unpack = [](std::span<const std::byte> blocks, LoweredRows& out) {
                                   constexpr int kGroups = kCodec.scale_group / kCodec.group;
                                   for (size_t block = 0; block < blocks.size() / 4; ++block) {
                                     uint64_t state = reinterpret_cast<const uint32_t*>(blocks.data())[block];
                                     const auto next = [&](int count) {
                                       return static_cast<int>((state = mix_bits(state + 1)) % count);
                                     };
                                     for (int i = 0; i < kCodec.scale_group; ++i)
                                       out.codes[block * kCodec.scale_group + i] = next(1 << kCodec.bits);
                                     out.scales[block] = (next(2000) - 1000) * 0x1p-40F;  // far below f16's range
                                     if (kCodec.has_offset)
                                       out.offsets[block] = out.scales[block] * (1 << kCodec.bits) / 2;
                                     for (int i = 0; kCodec.has_sub_scales() && i < kGroups; ++i) {
                                       out.sub_scales[block * kGroups + i] = next(64) - 32;
                                       if (kCodec.has_offset) out.sub_offsets[block * kGroups + i] = next(16);
                                     }
                                   }
                                 }};

constexpr ScaleFormat kWide = ScaleFormat::kF32;
constexpr Codec kTwoBits{.bits = 2, .group = 16, .scale_group = 256, .scale_format = kWide, .has_offset = true};
constexpr Codec kThreeBits{.bits = 3, .zero_point = 4, .group = 16, .scale_group = 256, .scale_format = kWide};
constexpr Codec kTable{.bits = 4, .group = 16, .scale_group = 16, .scale_format = kWide, .table = &kIq4Levels};
constexpr std::array<int8_t, 16> kUnsorted = {5, -128, 3, 90, -7, 0, 127, 1, -2, 60, -33, 8, 9, -100, 17, 4};
constexpr Codec kUnsortedTable{.bits = 4, .scale_format = kWide, .table = &kUnsorted};
constexpr Codec kAffine{.bits = 6, .group = 128, .scale_group = 128, .scale_format = kWide, .has_offset = true};
constexpr Codec kUntiled{.bits = 7, .zero_point = 64, .group = 64, .scale_group = 64, .scale_format = kWide};

TEST_P(Gpu, UnusualCodecsMatch) {
  for (const StorageType* type : {&kSeededType<kUnsortedTable>, &kSeededType<kTwoBits>, &kSeededType<kThreeBits>,
                                  &kSeededType<kTable>, &kSeededType<kAffine>, &kSeededType<kUntiled>}) {
    const Recipe recipe = [&](SeededGraph& g) {
      std::vector<std::byte> seeds(type->bytes(50 * 768));
      for (size_t i = 0; i < seeds.size(); ++i) seeds[i] = static_cast<std::byte>(mix_bits(i));
      const ValueId y =
          g.add(Linear{.segments = {{g.matrix(tensor_from_bytes("codes", *type, {50, 768}, seeds))}}}, {g.embed(768)});
      return g.rope(y, 50);
    };
    EXPECT_LT(error(recipe), kHalfRounding) << type->codec->bits << " bits";
  }
}

TEST_P(Gpu, TrellisesMatchInChunksOfSeveralBlocks) {
  for (const auto& [name, width] : {std::pair("TRELLIS2", 384), {"TRELLIS3", 768}, {"TRELLIS4", 512}}) {
    const StorageType& type = *find_storage_type(name);
    const Recipe recipe = [&](SeededGraph& g) { return g.rope(g.linear(g.embed(width, type), 50, type), 50); };
    EXPECT_LT(error(recipe), kHalfRounding) << name;
  }
}

Graph wide_linears() {
  return build([](SeededGraph& g) {
    const ValueId x = g.embed(576), h = g.norm(x);
    const ValueId gated = g.compute(kMultiply, {g.linear(h, 2304, kQ5_0, true), g.linear(h, 2304, kQ5_0)});
    return g.linear(g.rope(g.compute(kAdd, {x, g.linear(gated, 576, kQ6_K)}), 64), 50257, kQ8_0);
  });
}

TEST_P(Gpu, WideLinearsMatchForEveryCountOfRows) {
  const Graph graph = wide_linears();
  const Script script = [](Driver& driver) {
    std::vector<float> outputs = driver.feed({{0, 1100, kPrompt, 3}});
    for (const int rows : {1, 5, 13, 37}) append(outputs, driver.feed({{0, rows, kGenerated}}));
    return outputs;
  };
  EXPECT_LT(error_of(graph, script), kHalfRounding);
}

Graph experts() {
  return build([](SeededGraph& g) {
    const auto stack = [&](const StorageType& type, int outputs, int inputs) {
      return Linear::Segment{g.matrix(g.random_tensor(type, {20, outputs, inputs})), g.random_vector(20 * outputs)};
    };
    const Expression product{
        {{.op = kResult, .index = 0}, {.op = kResult, .index = 1}, {.op = kMultiply, .a = 0, .b = 1}}};
    const Experts op{
        .up = {stack(kQ4_K, 160, 512), stack(kQ4_K, 160, 512)}, .activation = product, .down = stack(kQ8_0, 300, 160)};
    return g.add(op, {g.norm(g.embed(512)), g.add(Route{.count = 4}, {g.embed(20)})});
  });
}

TEST_P(Gpu, ExpertsMatchForEveryCountOfRows) {
  const Graph graph = experts();
  const Script script = [](Driver& driver) {
    std::vector<float> outputs = driver.feed({{0, 700}});
    for (const int rows : {1, 5, 33, 70}) append(outputs, driver.feed({{0, rows, kGenerated}}));
    return outputs;
  };
  EXPECT_LT(error_of(graph, script), kHalfRounding);
}

// Pins candidate `index` of each product that has so many, and says if any has.
bool pin_choices(const Graph& graph, size_t index, const std::string& path) {
  const cuda::Gpu& gpu = cuda::first_gpu();
  const cuda::Program program(graph, gpu.target, CacheType::kF16);
  std::set<std::string> entries;
  for (const int rows : {1, 8, 16, 32}) {
    for (const auto& [shape, names] : plan_pass(program, {.rows = rows, .outputs = rows}, {}).candidates) {
      if (index < names.size()) entries.insert(formatted(R"("{}": "{}")", shape, names[index]));
    }
  }
  std::ofstream(path) << formatted(R"({{"version": 1, "devices": {{"{}, {} processors": {{{}}}}}}})", gpu.name,
                                   gpu.target.processors, joined(entries));
  return !entries.empty();
}

TEST_P(Gpu, NoTuningChoiceChangesABit) {
  const std::string path = ::testing::TempDir() + formatted("ingot-tuning-{}.json", getpid());
  const Graph deep = build([](SeededGraph& g) { return g.linear(g.norm(g.embed(8192)), 2200, kQ4_K); });
  for (const Graph& graph : {wide_linears(), experts(), deep}) {
    const auto outputs = [&] {
      Driver driver("cuda", graph);
      std::vector<float> values;
      for (const int rows : {1, 5, 13, 37}) append(values, driver.feed({{0, rows, kGenerated}}));
      append(values, driver.feed({{0, 40}}));
      return values;
    };
    const std::vector<float> usual = outputs();
    setenv("INGOT_CUDA_TUNING", path.c_str(), 1);
    size_t index = 1;
    for (; pin_choices(graph, index, path); ++index) EXPECT_TRUE(outputs() == usual) << "choice " << index;
    unsetenv("INGOT_CUDA_TUNING");
    EXPECT_GT(index, 1);
  }
  std::remove(path.c_str());
}

TEST_P(Gpu, ActivationsPastTheRangeOfF16Match) {
  const Recipe recipe = [](SeededGraph& g) {
    return g.rope(g.linear(g.add(Embed{.table = g.matrix(g.random_tensor(kF32, {kSeededVocabulary, 960}, 1e12F))}, {}),
                           34, kBF16),
                  34);
  };
  EXPECT_LT(error(recipe), kHalfRounding);
}

// Keys are not turned, since the last bits of a rotation may move a code to the next level.
TEST_P(Gpu, LongNarrowCachesMatchAndKeepTheirBitsInAnyBatch) {
  const Script alone = [](Driver& driver) {
    std::vector<float> outputs = driver.feed({{0, 1278, kPrompt, 30}});
    append(outputs, driver.outputs(0, 1, 4));
    return outputs;
  };
  for (const auto& [heads, slot] : {std::pair<int, CacheSlot>(2, {1, 128, 128}), {20, {1, 24, 80, 700}}}) {
    const Graph graph = build([&](SeededGraph& g) {
      const int width = slot.key_width;
      const Attention op{.cache = g.cache(slot), .heads = heads, .scale = 2 / std::sqrt(static_cast<float>(width))};
      const ValueId queries = g.rope(g.embed(heads * width), width), keys = g.embed(width);
      return g.add(op, {queries, keys, g.embed(slot.value_width)});
    });
    for (const CacheType type : {CacheType::kQ8, CacheType::kQ4, CacheType::kTiered}) {
      SCOPED_TRACE(formatted("{} heads at {}", heads, kCacheTypeNames[static_cast<int>(type)]));
      EXPECT_LT(error_of(graph, alone, {.cache_type = type}), 2 * kHalfRounding);

      Driver single("cuda", graph, {.cache_type = type}), crowded("cuda", graph, {.cache_type = type});
      std::vector<float> outputs = crowded.feed({{1, 70, kPrompt, 0}, {0, 1278, kPrompt, 30}});
      append(outputs, crowded.feed({{1, 40, kGenerated, 0}, {0, 4, kGenerated}}));
      EXPECT_TRUE(outputs == alone(single));
    }
  }
}

TEST_P(Gpu, WeightsThatDoNotFitSayWhatToDo) {
  const Graph graph = build([](SeededGraph& g) {
    return g.add(Embed{.table = g.matrix({.name = "vast", .type = &kF32, .shape = {1 << 22, 1 << 18}})}, {});
  });
  try {
    open_backend("cuda", graph, {});
    FAIL();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), Error::Kind::kOutOfMemory);
    EXPECT_NE(std::string_view(error.what()).find("smaller quantisation"), std::string_view::npos);
  }
}

}  // namespace
}  // namespace ingot::testing
