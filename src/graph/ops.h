// The ops. Every value is an f32 matrix with a row for each row of the step; heads lie side by side in it.
//
// Fields under "Fused" are set only by graph/fusion.h. Each means exactly what the separate op would, and the reference
// backend, which is the definition of every op, never sees them.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "graph/expression.h"

namespace ingot {

using WeightId = int;  // into Graph::weights
using SlotId = int;    // into Graph::caches

// No inputs. Looks each row up in a [count, width] table. By token, a row that brings its own embedding gets that.
struct Embed {
  enum class Index { kToken, kPosition };

  WeightId table = 0;
  Index index = Index::kToken;
  float scale = 1;  // of the table's rows, and not of embeddings that rows bring
};

// Inputs: the operands.
struct Compute {
  Expression expression;
};

// Over each `group` columns: (x - mean) / sqrt(variance + epsilon) * gain + bias. Uncentred, the mean is taken as 0.
struct Normalization {
  int group = 0;
  bool centered = false;
  float epsilon = 0;
  std::optional<WeightId> gain;  // [group], or as wide as the row
  std::optional<WeightId> bias;  // likewise
};

// Inputs: x, then the epilogue's.
struct Norm {
  Normalization normalization;

  // Fused.
  std::optional<Expression> epilogue;
};

// Inputs: x, then the epilogue's. Each segment's result is x W^T + bias, and is an output; but with an epilogue the
// results are of one width, and the only output is the epilogue's.
struct Linear {
  struct Segment {
    WeightId weight = 0;  // [outputs, inputs], in any storage type
    std::optional<WeightId> bias;
  };

  std::vector<Segment> segments;  // more than one only when fused
  bool precise = false;           // x needs more than 8 bits, as the output head's does

  // Fused.
  std::optional<Normalization> norm;  // of x, over the whole row
  std::optional<Expression> epilogue;
};

// Turns pair j of each head by the f32 angle position * frequencies[j], and scales it. The pairs cover the head's
// first 2n columns, as (j, n + j) or, interleaved, as (2j, 2j + 1).
struct Rotation {
  int head_width = 0;
  std::vector<float> frequencies;  // n of them
  std::vector<uint8_t> axes;       // for each, which of a row's positions it reads; if empty, the first
  bool interleaved = false;
  float scale = 1;

  bool operator==(const Rotation&) const = default;
};

// Input: x.
struct Rope {
  Rotation rotation;
};

// Inputs: queries, keys, values; or queries alone, to read a cache that an earlier node fills.
//
// First stores the step's keys and values. Then a row at cache index i attends to the indices from i - window + 1 (or
// 0) up to its visible end, as the cache holds them. Query head h reads key head h / (heads / the cache's heads).
// Scores are scale * q.k, then soft_cap * tanh(score / soft_cap).
struct Attention {
  // What happens to queries or keys first: a norm of each head, then a rotation.
  struct Preparation {
    std::optional<Normalization> norm;
    std::optional<Rotation> rotation;
  };

  SlotId cache = 0;
  int heads = 0;
  float scale = 1;
  float soft_cap = 0;                   // 0 for none
  std::optional<WeightId> sink_logits;  // [heads]: one more score in the softmax, which has no value

  // Fused.
  Preparation query, key;
};

// Input: x. Keeps the rows whose output the step asks for, in order.
struct SelectRows {};

using Op = std::variant<Embed, Compute, Norm, Linear, Rope, Attention, SelectRows>;

}  // namespace ingot
