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
#include "graph/recurrence.h"

namespace ingot {

using WeightId = int;  // into Graph::weights
using SlotId = int;    // into Graph::caches
using StateId = int;   // into Graph::states

// No inputs. Looks each row up in a [count, width] table. By token, a row that brings its own embedding gets that.
struct Embed {
  enum class Index { kToken, kPosition };

  WeightId table = 0;
  Index index = Index::kToken;
  float scale = 1;  // of the table's rows, and not of embeddings that rows bring
  int axis = 0;     // which of a row's positions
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
  std::vector<float> stretched_frequencies;  // if there are any, what the rows of a stretched run use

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

// Causal attention with what the tuned kernels lack. Inputs: queries, keys, values, and perhaps tags. It needs an f32
// cache, and lays out its own slot's pages.
//
// A row at cache index i sees the indices up to i that are within the slot's window, and also within `window` or below
// `anchors`. Tags are two columns: a row's turn, and the last turn that sees its key; the slot's keys are then one
// column wider, to hold that. A row that sees nothing gives zeros.
//
// Each table has a row for each distance i - j, and the last serves all greater ones. A score is scale * (q.k + q.key
// row), then capped as in Attention, plus the bias; and the value row is added to v.
struct GeneralAttention {
  struct Table {
    WeightId weight = 0;  // a vector: [rows, width]
    int rows = 0;
    int width = 0;  // of one head, and shared by all; or of all heads side by side
  };

  SlotId cache = 0;
  int heads = 0;
  float scale = 1;
  float soft_cap = 0;
  int window = 0;  // 0 for none
  int anchors = 0;
  std::optional<Table> bias, keys, values;
};

// Input: x. Keeps the rows whose output the step asks for, in order.
struct SelectRows {};

// Inputs: any, taken side by side as one row. The output's column i is that row's columns[i].
struct Gather {
  std::vector<int32_t> columns;
};

// Input: x, in heads. Each head has a matrix of its own.
struct HeadLinear {
  WeightId weight = 0;  // [heads, outputs, inputs]
};

// Input: a logit for each expert. The output is the numbers of the `count` chosen experts, the best first and the
// lowest of equals, and then their weights. If a logit is NaN, the numbers are still in range and the weights are NaN.
//
// Logits become scores, and an expert's rank is its score plus its selection bias. With groups, only the experts of the
// best `groups_kept` may be chosen, where a group's rank is the sum of its best two.
struct Route {
  enum class Scoring { kSoftmax, kSigmoid };

  int count = 0;
  Scoring scoring = Scoring::kSoftmax;
  std::optional<WeightId> selection_bias;
  int groups = 1;
  int groups_kept = 1;
  bool normalized = true;  // a weight is the score, divided by (the chosen scores' sum + `epsilon`) if so,
  float epsilon = 0;
  std::optional<WeightId> gains;  // and then multiplied by its expert's gain
};

// Inputs: x, a Route's output, then the epilogue's. Sums, in the route's order, weight * down(activation(up(x))) for
// each chosen expert. Weights are [experts, outputs, inputs], and biases [experts * outputs].
struct Experts {
  std::vector<Linear::Segment> up;  // one or two, of one width: the activation's results
  Expression activation;            // reads only results and constants
  Linear::Segment down;

  // Fused.
  std::optional<Expression> epilogue;
};

constexpr int kMaxStackedAdapters = 4;

// No inputs. A Route's output, for the adapters that each row's run has chosen. Choices past its own have weight 0.
struct ChooseAdapters {
  int count = 0;
};

// The next three keep a state for each sequence, which is zero at cache index 0, and take a run's rows in order.

// Inputs: x, then the epilogue's. Each column is convolved with its own taps, of which the last meets the present row.
struct Convolution {
  StateId state = 0;  // the taps - 1 rows before
  int taps = 0;
  WeightId weight = 0;  // [columns * taps]
  std::optional<WeightId> bias;

  // Fused.
  std::optional<Expression> epilogue;
};

// The gated delta rule. Inputs: queries, keys and values side by side; then a and b, with a column for each value head.
// With q and k divided by sqrt(their sum of squares + 1e-6), a value head's state S [key_width, value_width] does
//   S *= exp(rate * softplus(a + bias));  S += k (sigmoid(b) * (v - S^T k))^T;  output S^T q / sqrt(key_width).
struct DeltaRule {
  StateId state = 0;
  int key_heads = 0;  // queries have as many
  int key_width = 0;
  int value_heads = 0;
  int value_width = 0;
  bool tiled = false;  // value head h reads key head h % key_heads, and not h / (value_heads / key_heads)
  WeightId rate = 0;   // [value_heads]
  WeightId bias = 0;   // likewise

  int key_head(int head) const { return tiled ? head % key_heads : head / (value_heads / key_heads); }
};

// Mamba's scan. Inputs: x; a step for each head of x; then B and C, each [groups * state_width]. Columns are shared
// evenly, and in order, among the heads and among the groups. A column's state s [state_width] does
//   s = s * exp(step * rate) + step * x * B;  output s . C.
struct SelectiveScan {
  StateId state = 0;
  int state_width = 0;
  WeightId rate = 0;  // [heads], or [heads * state_width]
};

template <typename OpType>
concept Recurrent = requires(OpType op) { op.state; };

using Op = std::variant<Embed, Compute, Norm, Linear, Rope, Attention, SelectRows, Gather, HeadLinear, Route, Experts,
                        ChooseAdapters, Convolution, DeltaRule, SelectiveScan, Recurrence, GeneralAttention>;

}  // namespace ingot
