// Builds small graphs with seeded random weights.
#pragma once

#include <functional>
#include <random>

#include "graph/builder.h"

namespace ingot::testing {

constexpr int kSeededVocabulary = 301;

struct DecoderShape {
  const StorageType* type = &kF32;
  int width = 256;
  int layers = 2;
  int heads = 4;
  int key_heads = 2;
  int head_width = 64;
  int hidden = 512;
  int window = 0;          // of even layers
  bool convolves = false;  // its embeddings, and so has a recurrent state
};

class SeededGraph : public GraphBuilder {
 public:
  explicit SeededGraph(unsigned seed = 1) : random_(seed) {}

  // Valid blocks whose weights have about this deviation; by default, one that keeps a product's rows near 1.
  Tensor random_tensor(const StorageType& type, Shape shape, float deviation = 0);
  WeightId random_vector(int length, float mean = 0);

  ValueId embed(int width, const StorageType& type = kF32);
  ValueId linear(ValueId x, int width, const StorageType& type = kF32, bool bias = false);
  ValueId norm(ValueId x, int group = 0, bool centered = false);
  ValueId rope(ValueId x, int head_width, int pairs = 0, bool interleaved = false);
  ValueId compute(Term::Op op, std::vector<ValueId> inputs);
  ValueId with_vector(Term::Op op, ValueId x, int length);

  // Whose values are the end of its one key head.
  ValueId latent_attention(int heads, int rotated, int rank);
  // A Qwen3: normed and rotated heads, and a gated MLP. Returns its logits.
  ValueId decoder(const DecoderShape& shape);

 private:
  std::mt19937 random_;
  int tensors_ = 0;
};

using Recipe = std::function<ValueId(SeededGraph&)>;

Graph build(const Recipe& recipe);

// With `count` adapters, of different ranks, on every linear.
Graph with_seeded_adapters(Graph graph, int count);

// Every form of GeneralAttention, and a Recurrence with an independent index and one without. It is 48 wide.
Graph unusual_graph();

}  // namespace ingot::testing
