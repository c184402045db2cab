// Each op, alone and fused, on odd sizes, against the reference backend.
#include "quant/mlx_types.h"
#include "support/backend_test.h"

namespace ingot::testing {
namespace {

using enum Term::Op;

INGOT_BACKEND_SUITE(Ops);

// A width that the type allows, and that is no multiple of a larger tile.
int odd_width(const StorageType& type) { return type.block_values == 1 ? 203 : type.block_values * 3; }

// With each of MLX's widths, groups and floats at least once.
std::vector<const StorageType*> every_type() {
  std::vector types = {
      affine_type(2, 32, kF16), affine_type(3, 64, kBF16), affine_type(4, 128, kF16), affine_type(4, 32, kF32),
      affine_type(5, 64, kF16), affine_type(6, 32, kBF16), affine_type(8, 64, kBF16), &kMlxNvfp4};
  types.insert(types.end(), storage_types().begin(), storage_types().end());
  return types;
}

TEST_P(Ops, EmbeddingsOfEveryTypeAreExact) {
  for (const StorageType* type : every_type()) {
    EXPECT_LT(error([&](SeededGraph& g) { return g.embed(odd_width(*type), *type); }), 1e-6) << type->name;
  }
}

TEST_P(Ops, PositionsHaveEmbeddingsToo) {
  const Recipe recipe = [](SeededGraph& g) {
    const Embed positions{g.matrix(g.random_tensor(kF16, {160, 50}, 1)), Embed::Index::kPosition, 1.5F};
    return g.compute(kAdd, {g.embed(50), g.add(positions, {})});
  };
  EXPECT_LT(error(recipe), 1e-6);
}

TEST_P(Ops, LinearsOfEveryTypeMatch) {
  for (const StorageType* type : every_type()) {
    const Recipe recipe = [&](SeededGraph& g) { return g.norm(g.linear(g.embed(odd_width(*type)), 77, *type, true)); };
    const double bound = type == &kF32 ? kExact : kOneRounding;
    EXPECT_LT(error(recipe, CacheType::kF32, 110), bound) << type->name;
  }
}

TEST_P(Ops, TheHeadKeepsMoreThanEightBitsOfItsInput) {
  for (const StorageType* type : {&kQ8_0, &kQ4_K, &kQ6_K}) {
    const Recipe recipe = [&](SeededGraph& g) { return g.linear(g.norm(g.embed(512)), 301, *type); };
    EXPECT_LT(error(recipe, CacheType::kF32, 20), 0.004) << type->name;
  }
}

TEST_P(Ops, MergedLinearsMayMixTypes) {
  const Recipe recipe = [](SeededGraph& g) {
    const ValueId x = g.embed(256), h = g.norm(x, 0, true);
    const ValueId gated = g.compute(kMultiply, {g.linear(h, 96, kQ4_K, true), g.linear(h, 96, kQ6_K)});
    const ValueId a = g.norm(g.linear(h, 96, kBF16)), b = g.norm(g.linear(h, 48, kQ5_0));
    return g.norm(g.compute(kAdd, {g.compute(kAdd, {a, b}), gated}));
  };
  EXPECT_LT(error(recipe), 2 * kOneRounding);
}

TEST_P(Ops, LatentAttentionReadsItsValuesFromItsKeys) {
  const Recipe recipe = [](SeededGraph& g) { return g.latent_attention(5, 6, 75); };
  EXPECT_TRUE(build(recipe).caches[0].values_in_keys);
  EXPECT_LT(error(recipe), kExact);
  EXPECT_LT(error(recipe, CacheType::kF16), kOneRounding);
}

TEST_P(Ops, NormsMatchOverRowsAndGroups) {
  for (const bool centered : {false, true}) {
    EXPECT_LT(error([&](SeededGraph& g) { return g.norm(g.norm(g.embed(1050), 35, centered), 0, centered); }), kExact);
  }
}

TEST_P(Ops, RotationsMatchWholeOrPartialAndInterleavedOrNot) {
  for (const bool interleaved : {false, true}) {
    EXPECT_LT(error([&](SeededGraph& g) { return g.rope(g.rope(g.embed(120), 40, 0, interleaved), 60, 7); }), kExact);
  }
}

TEST_P(Ops, EveryTermMatches) {
  for (const TermInfo& info : term_infos()) {
    if (info.operands == 0) continue;
    const Recipe recipe = [&](SeededGraph& g) {
      const bool needs_positive = info.op == kLog || info.op == kSqrt || info.op == kPower || info.op == kDivide;
      std::vector<ValueId> inputs;
      inputs.reserve(info.operands);
      for (int i = 0; i < info.operands; ++i) {
        inputs.push_back(needs_positive ? g.compute(kSigmoid, {g.embed(75)}) : g.embed(75));
      }
      return g.compute(info.op, inputs);
    };
    EXPECT_LT(error(recipe, CacheType::kF32, 5), kExact) << info.name;
  }
}

TEST_P(Ops, MaximaAndMinimaKeepANanWhereverItIs) {
  for (const Term::Op op : {kMax, kMin, kRowMax}) {
    const Graph graph = build([&](SeededGraph& g) {
      const ValueId x = g.embed(5), finite = g.add(Gather{{0, 0, 0, 0, 0}}, {x});
      return op == kRowMax ? g.compute(op, {x}) : g.compute(op, {finite, x});
    });
    for (const std::string& device : {GetParam(), std::string("reference")}) {
      Driver driver(device, graph);
      Step step = driver.next_step({{0, 1}});
      step.rows[0].token = Row::kEmbedded;
      step.embeddings = {1, 2, std::nanf(""), 4, 5};
      EXPECT_TRUE(std::isnan(driver.run(step).values[2])) << term_info(op).name << " on " << device;
    }
  }
}

TEST_P(Ops, NarrowInputsSpreadAndNarrowVectorsRepeat) {
  const auto broadcast = [](SeededGraph& g, ValueId x) {
    return g.with_vector(kAdd, g.compute(kMultiply, {g.compute(kMultiply, {x, g.embed(6)}), g.embed(1)}), 15);
  };
  EXPECT_LT(error([&](SeededGraph& g) { return broadcast(g, g.embed(90)); }), kExact);
  EXPECT_LT(error([&](SeededGraph& g) { return broadcast(g, g.linear(g.embed(40), 90)); }), kExact);
  EXPECT_LT(error([&](SeededGraph& g) { return broadcast(g, g.norm(g.embed(90), 30)); }), kExact);
}

struct AttentionCase {
  int heads;
  CacheSlot slot;
  float soft_cap = 0;
  bool sinks = false;
};

// Two nodes, of which the second reads the first's cache.
ValueId attend_twice(SeededGraph& g, const AttentionCase& c, bool turns_keys = true) {
  const int width = c.slot.key_width;
  Attention op{.cache = g.cache(c.slot), .heads = c.heads, .scale = 2 / std::sqrt(static_cast<float>(width))};
  op.soft_cap = c.soft_cap;
  if (c.sinks) op.sink_logits = g.random_vector(c.heads, 3);
  const ValueId q = g.rope(g.norm(g.embed(c.heads * width), width, c.sinks), width, width / 4, c.sinks);
  ValueId k = g.embed(c.slot.heads * width);
  if (turns_keys) k = g.rope(k, width, width / 4, c.sinks);
  const ValueId first = g.add(op, {q, k, g.embed(c.slot.heads * c.slot.value_width)});
  return g.compute(kAdd, {first, g.add(op, {g.embed(c.heads * width)})});
}

TEST_P(Ops, AttentionMatchesInEveryForm) {
  const std::vector<AttentionCase> cases = {
      {9, {3, 64, 64}}, {2, {2, 128, 128, 70}}, {7, {1, 20, 20, 5}, 3}, {4, {2, 96, 48}, 0, true}, {2, {1, 256, 256}},
  };
  for (const AttentionCase& c : cases) {
    const Recipe recipe = [&](SeededGraph& g) { return attend_twice(g, c); };
    EXPECT_LT(error(recipe, CacheType::kF32), kExact) << c.heads << " heads of " << c.slot.key_width;
    EXPECT_LT(error(recipe, CacheType::kF16), 2 * kOneRounding) << c.heads << " heads of " << c.slot.key_width;
  }
}

// The last bits of a rotation may move a code to the next level, which at 4 bits is far. So those keys are not turned.
TEST_P(Ops, AttentionMatchesOverNarrowCaches) {
  const std::vector<AttentionCase> cases = {
      {9, {3, 64, 64}}, {7, {1, 20, 22, 300}, 3}, {4, {2, 96, 48, 70}, 0, true}, {1, {1, 272, 16}}};
  for (const AttentionCase& c : cases) {
    for (const CacheType type : {CacheType::kQ8, CacheType::kQ4, CacheType::kTiered}) {
      EXPECT_LT(error([&](SeededGraph& g) { return attend_twice(g, c, type == CacheType::kQ8); }, type, 350),
                2 * kOneRounding)
          << c.slot.key_width << " at " << kCacheTypeNames[static_cast<int>(type)];
    }
  }
}

TEST_P(Ops, AttentionMatchesOverALongContext) {
  EXPECT_LT(error([](SeededGraph& g) { return attend_twice(g, {2, {1, 32, 32}}); }, CacheType::kF32, 1500), kExact);
}

TEST_P(Ops, DecodersMatch) {
  EXPECT_LT(error([](SeededGraph& g) { return g.decoder({.window = 40}); }), kExact);
  for (const StorageType* type : {&kBF16, &kQ4_K}) {
    EXPECT_LT(error([&](SeededGraph& g) { return g.decoder({.type = type}); }, CacheType::kF16), kManyRoundings);
  }
}

}  // namespace
}  // namespace ingot::testing
