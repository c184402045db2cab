// What can be checked with no GPU: that kernels compile, fit their cards, and are cached safely.
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include <gtest/gtest.h>

#include "backend/cuda/compiler.h"
#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/plan.h"
#include "base/error.h"
#include "base/file.h"
#include "support/seeded_graph.h"

namespace ingot::cuda {
namespace {

namespace fs = std::filesystem;
using testing::SeededGraph;

constexpr int kDriverVersion = 12090;
// An A100, an RTX 4090, an H100 and an RTX 5090.
const std::vector<Target> kTargets = {
    {80, 108, 163 << 10}, {89, 128, 99 << 10}, {90, 132, 227 << 10}, {120, 170, 99 << 10}};

class CudaCompiler : public ::testing::Test {
 protected:
  void SetUp() override { fs::remove_all(cache); }
  void TearDown() override { fs::remove_all(cache); }

  const fs::path cache = fs::path(::testing::TempDir()) / formatted("ingot-kernels-{}", getpid());
};

// The ops that a dense decoder lacks or fuses away, on odd sizes.
ValueId unfused_ops(SeededGraph& g) {
  const ValueId x = g.linear(g.norm(g.embed(203), 0, true), 120, kF32, true);
  ValueId y = g.rope(g.norm(x, 40), 60, 7, true);
  const ValueId gates = g.embed(2);
  y = g.add(Convolution{.taps = 4, .weight = g.random_vector(4 * 120)}, {y});
  y = g.add(DeltaRule{0, 1, 20, 2, 40, false, g.random_vector(2), g.random_vector(2)}, {y, gates, gates});
  y = g.norm(y, 40);
  y = g.add(SelectiveScan{.state_width = 16, .rate = g.random_vector(2)}, {y, g.embed(2), g.embed(16), g.embed(16)});
  const Linear::Segment stack{g.matrix(g.random_tensor(kF16, {6, 80, 80}))};
  const Experts experts{.up = {stack}, .activation = {{{.op = Term::Op::kResult, .index = 0}}}, .down = stack};
  y = g.add(experts,
            {y, g.add(Route{.count = 2, .groups = 3, .groups_kept = 2}, {g.add(Gather{{5, 4, 3, 2, 1, 0}}, {y})})});
  return g.compute(Term::Op::kDivide, {y, g.compute(Term::Op::kRowSum, {y})});
}

std::vector<Launch> launches_of(const Program& program) {
  std::vector<Launch> launches;
  for (const PassShape& shape : usual_shapes(512))
    std::ranges::move(plan_pass(program, shape, {}).launches, std::back_inserter(launches));
  return launches;
}

TEST_F(CudaCompiler, EveryKernelCompilesForEveryArchitecture) {
  const Graph decoder =
      testing::build([](SeededGraph& g) { return g.decoder({.type = &kQ4_K, .layers = 1, .window = 9}); });
  const Graph unfused = testing::build(unfused_ops);
  for (const Target& target : kTargets) {
    const Program tuned(decoder, target, CacheType::kF16), exact(decoder, target, CacheType::kF32),
        odd(unfused, target, CacheType::kF16);
    std::map<std::string, Kernel> by_name = {{"copy", Kernel("copy")}};
    for (const Program* program : {&tuned, &exact, &odd}) {
      for (const Launch& launch : launches_of(*program)) by_name.emplace(launch.kernel.name(), launch.kernel);
    }
    EXPECT_EQ(by_name.size(), target.is_hopper() ? 25 : 24);
    std::vector<Kernel> kernels;
    kernels.reserve(by_name.size());
    for (const auto& [name, kernel] : by_name) kernels.push_back(kernel);
    for (const std::string& cubin : Compiler(target.architecture, kDriverVersion, cache).compile(kernels)) {
      EXPECT_TRUE(cubin.starts_with("\177ELF")) << "sm_" << target.architecture;
    }
  }
}

TEST_F(CudaCompiler, LinearsOfEveryTypeCompile) {
  std::vector<Kernel> kernels;
  for (const StorageType* type : storage_types()) {
    const Graph graph = testing::build([&](SeededGraph& g) { return g.linear(g.embed(256), 40, *type); });
    const Program program(graph, kTargets[2], CacheType::kF16);
    kernels.push_back(plan_pass(program, {.rows = 8, .outputs = 8}, {}).launches.back().kernel);
  }
  EXPECT_EQ(Compiler(90, kDriverVersion, cache).compile(kernels).size(), storage_types().size());
}

TEST_F(CudaCompiler, StacksOfMatricesCompileForEveryCountOfRows) {
  const Graph graph = testing::build(
      [](SeededGraph& g) { return g.add(HeadLinear{g.matrix(g.random_tensor(kQ8_0, {2, 20, 64}))}, {g.embed(128)}); });
  const Program program(graph, kTargets[2], CacheType::kF16);
  std::vector<Kernel> kernels;
  for (const int rows : {1, 8, 512}) {
    kernels.push_back(
        plan_pass(program, {.kind = Run::Kind::kPrompt, .rows = rows, .outputs = rows}, {}).launches.back().kernel);
  }
  EXPECT_EQ(Compiler(90, kDriverVersion, cache).compile(kernels).size(), 3);
}

TEST_F(CudaCompiler, AttentionOverNarrowCachesCompiles) {
  for (const auto& [type, target] : {std::pair(CacheType::kQ8, kTargets[0]), {CacheType::kTiered, kTargets[2]}}) {
    Graph graph = testing::build([](SeededGraph& g) { return g.decoder({.layers = 1}); });
    add_recent_tiers(graph, type);
    const Program program(graph, target, type);
    std::map<std::string, Kernel> by_name;
    for (const Launch& launch : launches_of(program)) by_name.emplace(launch.kernel.name(), launch.kernel);
    std::vector<Kernel> kernels;
    for (const char* name : {"attention_mix", "attention_generated", "attention_prompt", "attention_unmix"})
      kernels.push_back(by_name.at(name));
    EXPECT_EQ(Compiler(target.architecture, kDriverVersion, cache).compile(kernels).size(), 4);
  }
}

TEST_F(CudaCompiler, AdaptersCompile) {
  const Graph graph = testing::build([](SeededGraph& g) { return g.linear(g.embed(64), 40, kQ8_0); });
  const Program program(testing::with_seeded_adapters(graph, 2), kTargets[2], CacheType::kF16);
  std::vector<Kernel> kernels;
  for (const Launch& launch : plan_pass(program, {.rows = 1, .outputs = 1}, {}).launches)
    kernels.push_back(launch.kernel);
  EXPECT_EQ(Compiler(90, kDriverVersion, cache).compile(kernels).size(), kernels.size());
}

TEST_F(CudaCompiler, TheKernelsOfUnusualModelsCompile) {
  const Program unusual(testing::unusual_graph(), kTargets[2], CacheType::kF32);
  const Program latent(testing::build([](SeededGraph& g) { return g.latent_attention(2, 64, 512); }), kTargets[2],
                       CacheType::kF16);
  std::set<std::string> sources;
  std::vector<Kernel> kernels;
  for (const Program* program : {&unusual, &latent}) {
    for (const Launch& launch : plan_pass(*program, {.rows = 1, .outputs = 1}, {}).launches) {
      const std::string& name = launch.kernel.name();
      const bool is_unusual = name.find("attention") != std::string::npos || name == "written_recurrence";
      if (is_unusual && sources.insert(launch.kernel.source()).second) kernels.push_back(launch.kernel);
    }
  }
  EXPECT_EQ(Compiler(90, kDriverVersion, cache).compile(kernels).size(), 14);
}

TEST_F(CudaCompiler, ADamagedCacheEntryIsAMiss) {
  const Compiler compiler(80, kDriverVersion, cache);
  const std::vector kernels = {Kernel("copy")};
  const auto compiles = [&](const std::string& expected) {
    bool compiled = false;
    EXPECT_EQ(compiler.compile(kernels, [&](const Progress&) { compiled = true; })[0], expected);
    return compiled;
  };
  const std::string cubin = compiler.compile(kernels)[0];
  EXPECT_FALSE(compiles(cubin));

  const fs::path path = fs::directory_iterator(cache)->path();
  std::string flipped = read_text_file(path);
  flipped[flipped.size() - 100] ^= 1;
  for (const std::string& damaged : {flipped, flipped.substr(0, 5)}) {
    std::ofstream(path, std::ios::binary) << damaged;
    EXPECT_TRUE(compiles(cubin));
    EXPECT_FALSE(compiles(cubin));
  }
}

TEST_F(CudaCompiler, WithoutAnNvrtcForTheCardTheErrorSaysWhatToInstall) {
  try {
    const Compiler compiler(999, kDriverVersion, cache);
    FAIL();
  } catch (const Error& error) {
    EXPECT_NE(std::string_view(error.what()).find("install the CUDA 12 toolkit"), std::string_view::npos);
  }
}

// The layers of a large model, whose weights are never read.
Graph large_decoder(const StorageType& type, int width, int head_width) {
  return testing::build([&](SeededGraph& g) {
    int count = 0;
    const auto matrix = [&](int rows, int columns) {
      return g.matrix({.name = std::to_string(count++), .type = &type, .shape = {rows, columns}});
    };
    const auto linear = [&](ValueId x, int rows) {
      return g.add(Linear{.segments = {{matrix(rows, g.width(x))}}}, {x});
    };
    ValueId x = g.add(Embed{.table = matrix(128256, width)}, {});
    const Attention attention{.cache = g.cache({2, head_width, head_width}), .heads = 32};
    x = linear(g.add(attention, {linear(x, 32 * head_width), linear(x, 2 * head_width), linear(x, 2 * head_width)}),
               width);
    x = linear(g.compute(Term::Op::kMultiply, {linear(x, width * 7 / 2), linear(x, width * 7 / 2)}), width);
    return linear(x, 128256);
  });
}

TEST(CudaPlan, LargeModelsFitEveryCardsSharedMemory) {
  for (const StorageType* type : storage_types()) {
    for (const auto& [width, head_width] : {std::pair(1024, 64), {4096, 128}, {8192, 256}}) {
      for (const Target& target : kTargets) {
        const Program program(large_decoder(*type, width, head_width), target, CacheType::kF16);
        for (const Launch& launch : launches_of(program)) {
          EXPECT_LE(launch.geometry.shared_bytes + 512, target.shared_bytes) << launch.kernel.source();
        }
      }
    }
  }
}

TEST(CudaPlan, EveryTuningChoiceFitsItsCard) {
  for (const StorageType* type : {&kQ4_K, &kQ6_K, &kF32}) {
    for (const Target& target : kTargets) {
      Program program(large_decoder(*type, 8192, 128), target, CacheType::kF16);
      for (const PassShape shape : {PassShape{.rows = 1, .outputs = 1}, {.rows = 32, .outputs = 32}}) {
        for (const auto& [product, names] : plan_pass(program, shape, {}).candidates) {
          for (const std::string& name : names) {
            program.choices = {{product, name}};
            for (const Launch& launch : plan_pass(program, shape, {}).launches)
              EXPECT_LE(launch.geometry.shared_bytes + 512, target.shared_bytes) << product << ": " << name;
          }
        }
      }
    }
  }
}

TEST(CudaPlan, NoBatchWaitsForAKernelToCompile) {
  for (const Target& target : kTargets) {
    const Program program(large_decoder(kQ4_K, 4096, 128), target, CacheType::kF16);
    std::set<std::string> usual;
    for (const Launch& launch : launches_of(program)) usual.insert(launch.kernel.source());
    for (const int rows : {1, 3, 9, 17, 64}) {
      for (const PassShape shape : {PassShape{.rows = rows, .runs = rows, .outputs = rows, .draws = rows, .spans = 8},
                                    {.rows = rows, .outputs = rows},
                                    {.rows = rows, .outputs = rows, .spans = 2},
                                    {.kind = Run::Kind::kPrompt, .rows = 3 * rows, .outputs = rows}}) {
        for (const Launch& launch : plan_pass(program, shape, {}).launches)
          EXPECT_TRUE(usual.contains(launch.kernel.source())) << launch.kernel.name() << " for " << shape.rows;
      }
    }
  }
}

TEST(CudaPlan, WideModelsTakeShorterStepsToKeepTheirScratchSmall) {
  const Footprint narrow = footprint(large_decoder(kQ4_K, 1024, 64), {}),
                  wide = footprint(large_decoder(kQ4_K, 32768, 256), {});
  EXPECT_LT(wide.step_rows, narrow.step_rows);
  EXPECT_LT(wide.scratch, 1.7e9);  // which counts a reserve of 256 MiB
}

TEST(CudaPlan, PackedWeightsAreWithinThreePercentOfTheFilesOrOfTheirCodecs) {
  // A codec does not say how narrow a file's scales are, and tiles hold f16 scales and 8-bit sub-scales.
  // Codebook types are held as the codes that they expand to. These are the bytes of a block.
  const std::map<std::string_view, double> larger = {
      {"Q2_K", 100},  {"Q3_K", 114},    {"MXFP4", 18},    {"NVFP4", 40},    {"IQ1_S", 106},
      {"IQ1_M", 114}, {"IQ2_XXS", 106}, {"IQ2_XS", 114},  {"IQ2_S", 114},   {"IQ3_XXS", 138},
      {"IQ3_S", 138}, {"TQ1_0", 66},    {"TRELLIS2", 18}, {"TRELLIS3", 26}, {"TRELLIS4", 34}};
  for (const StorageType* type : storage_types()) {
    const Graph graph = large_decoder(*type, 2048, 64);
    int64_t stored = 0;
    for (const Tensor& weight : graph.weights) stored += weight.bytes();
    EXPECT_LT(Weights(graph).bytes(),
              stored * (larger.contains(type->name) ? larger.at(type->name) / type->block_bytes * 1.005 : 1.03))
        << type->name;
  }
}

}  // namespace
}  // namespace ingot::cuda
