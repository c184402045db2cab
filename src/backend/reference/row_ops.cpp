#include "backend/reference/row_ops.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/host_backend.h"

namespace ingot::reference {
namespace {

Matrix evaluate_term(const Term& term, const std::vector<Matrix>& earlier, const Call& call) {
  const int width = call.output.width();
  Matrix result(call.output.rows(), width);
  const std::vector<float> vector = term.op == Term::Op::kVector ? call.vector(term.index) : std::vector<float>{};
  for (int row = 0; row < result.rows(); ++row) {
    const std::span<float> out = result[row];
    const auto operand = [&](int index) { return index >= 0 ? earlier[index][row] : out; };
    const std::span<const float> a = operand(term.a), b = operand(term.b), c = operand(term.c);
    switch (term.op) {
      case Term::Op::kConstant: std::ranges::fill(out, term.constant); break;
      case Term::Op::kRowSum: std::ranges::fill(out, std::accumulate(a.begin(), a.end(), 0.0)); break;
      case Term::Op::kRowMax: std::ranges::fill(out, row_maximum(a)); break;
      case Term::Op::kVector:
        for (int i = 0; i < width; ++i) out[i] = vector[i % vector.size()];
        break;
      case Term::Op::kResult:
      case Term::Op::kInput: {
        const std::span<const float> input = call.input(term.index)[row];
        const int spread = width / input.size();
        for (int i = 0; i < width; ++i) out[i] = input[i / spread];
        break;
      }
      default:
        for (int i = 0; i < width; ++i) out[i] = evaluate(term.op, a[i], b[i], c[i]);
    }
  }
  return result;
}

}  // namespace

void apply(const Embed& op, const Call& call) {
  std::span<const float> brought = call.step.embeddings;
  for (int index = 0; index < call.output.rows(); ++index) {
    const Row& row = call.step.rows[index];
    const std::span<float> out = call.output[index];
    if (op.index == Embed::Index::kToken && row.token == Row::kEmbedded) {
      std::ranges::copy(brought.first(out.size()), out.begin());
      brought = brought.subspan(out.size());
      continue;
    }
    call.graph.weights[op.table].read_floats(op.index == Embed::Index::kToken ? row.token : row.positions[op.axis],
                                             out);
    for (float& value : out) value *= op.scale;
  }
}

void apply(const Compute& op, const Call& call) {
  std::vector<Matrix> terms;
  terms.reserve(op.expression.terms.size());
  for (const Term& term : op.expression.terms) terms.push_back(evaluate_term(term, terms, call));
  call.output = std::move(terms.back());
}

void apply(const Norm& op, const Call& call) {
  const Normalization& norm = op.normalization;
  const std::vector<float> gain = call.vector(norm.gain, 1), bias = call.vector(norm.bias, 0);
  for (int row = 0; row < call.output.rows(); ++row) {
    for (int first = 0; first < call.output.width(); first += norm.group) {
      const std::span<const float> x = call.input(0)[row].subspan(first, norm.group);
      const double mean = norm.centered ? std::accumulate(x.begin(), x.end(), 0.0) / norm.group : 0;
      double squares = 0;
      for (const float value : x) squares += (value - mean) * (value - mean);
      const double deviation = std::sqrt(squares / norm.group + norm.epsilon);
      for (int i = 0, column = first; i < norm.group; ++i, ++column) {
        call.output[row][column] = (x[i] - mean) / deviation * gain[column % gain.size()] + bias[column % bias.size()];
      }
    }
  }
}

Matrix multiply(const Call& call, const Matrix& x, const Linear::Segment& segment, int layer) {
  constexpr int kPanelRows = 16;  // weights are decoded a panel at a time, which then serves every row from the cache
  const Tensor& weight = call.graph.weights[segment.weight];
  const std::vector<float> bias = call.vector(segment.bias);
  Matrix y(x.rows(), weight.shape[weight.shape.size() - 2]);
  std::vector<float> panel;
  for (int first = 0; first < y.width() && y.rows() > 0; first += kPanelRows) {
    const int count = std::min(kPanelRows, y.width() - first), first_row = layer * y.width() + first;
    panel.resize(count * x.width());
    weight.read_floats(first_row, panel);
    for (int row = 0; row < y.rows(); ++row) {
      for (int i = 0; i < count; ++i) {
        y[row][first + i] = dot(x[row], part(std::span(panel), i, x.width())) + bias[(first_row + i) % bias.size()];
      }
    }
  }
  return y;
}

void apply(const Linear& op, const Call& call) { call.output = multiply(call, call.input(0), op.segments[0]); }

void apply(const Rope& op, const Call& call) {
  const Rotation& rotation = op.rotation;
  const int pairs = rotation.frequencies.size();
  call.output = call.input(0);
  for_each_row(call.step, [&](const Run& run, int row, int32_t /*index*/) {
    for (int j = 0; j < pairs; ++j) {
      const auto [cosine, sine] = turn_of(rotation, j, call.step.rows[row], run.stretched);
      for (int head = 0; head < call.output.width(); head += rotation.head_width) {
        float& x = call.output[row][head + (rotation.interleaved ? 2 * j : j)];
        float& y = call.output[row][head + (rotation.interleaved ? 2 * j + 1 : pairs + j)];
        std::tie(x, y) = std::pair(x * cosine - y * sine, y * cosine + x * sine);
      }
    }
  });
}

void apply(const SelectRows& /*op*/, const Call& call) {
  int next = 0;
  for (const int row : output_rows(call.step)) std::ranges::copy(call.input(0)[row], call.output[next++].begin());
}

void apply(const Gather& op, const Call& call) {
  for (int row = 0; row < call.output.rows(); ++row) {
    std::vector<float> whole;
    for (const Matrix* input : call.inputs) std::ranges::copy((*input)[row], std::back_inserter(whole));
    for (size_t i = 0; i < op.columns.size(); ++i) call.output[row][i] = whole[op.columns[i]];
  }
}

void apply(const HeadLinear& op, const Call& call) {
  const Shape& shape = call.graph.weights[op.weight].shape;
  for (int head = 0; head < shape[0]; ++head) {
    Matrix x(call.output.rows(), shape[2]);
    for (int row = 0; row < x.rows(); ++row)
      std::ranges::copy(part(call.input(0)[row], head, shape[2]), x[row].begin());
    const Matrix y = multiply(call, x, {op.weight}, head);
    for (int row = 0; row < x.rows(); ++row) std::ranges::copy(y[row], part(call.output[row], head, shape[1]).begin());
  }
}

}  // namespace ingot::reference
