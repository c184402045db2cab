#include "backend/host_backend.h"

#include <cmath>
#include <numeric>

#include "graph/ops.h"

namespace ingot {

void HostBackend::submit(const Step& step) {
  std::span<const float> output = run(step);
  result_ = {.hidden = hidden(step)};
  size_t value_rows = 0;
  for (const Run& run : step.runs) value_rows += run.draw ? 0 : run.outputs;
  result_.values.reserve(value_rows * output_width_);
  for (const Run& run : step.runs) {
    for (int32_t index = run.start + run.count - run.outputs; index < run.start + run.count; ++index) {
      const std::span<const float> row = output.first(output_width_);
      output = output.subspan(output_width_);
      if (run.draw) {
        result_.tokens.push_back(draw_token(row, *run.draw, index));
      } else {
        result_.values.insert(result_.values.end(), row.begin(), row.end());
      }
    }
  }
}

std::vector<int> output_rows(const Step& step) {
  std::vector<int> rows;
  int end = 0;
  for (const Run& run : step.runs) {
    end += run.count;
    for (int row = end - run.outputs; row < end; ++row) rows.push_back(row);
  }
  return rows;
}

std::pair<float, float> turn_of(const Rotation& rotation, int pair, const Row& row, bool stretched) {
  const std::vector<float>& frequencies =
      stretched && !rotation.stretched_frequencies.empty() ? rotation.stretched_frequencies : rotation.frequencies;
  const int32_t position = row.positions[rotation.axes.empty() ? 0 : rotation.axes[pair]];
  const float angle = static_cast<float>(position) * frequencies[pair];
  return {std::cos(angle) * rotation.scale, std::sin(angle) * rotation.scale};
}

float row_maximum(std::span<const float> row) {
  return std::accumulate(row.begin(), row.end(), row[0],
                         [](float x, float y) { return evaluate(Term::Op::kMax, x, y); });
}

void write_adapter_routes(const Step& step, int count, float* routes, int stride) {
  for (const Run& run : step.runs) {
    for (int row = 0; row < run.count; ++row, routes += stride) {
      for (int index = 0; index < count; ++index) {
        const AdapterChoice choice = index < run.adapters.size() ? run.adapters[index] : AdapterChoice{.scale = 0};
        routes[index] = choice.adapter;
        routes[count + index] = choice.scale;
      }
    }
  }
}

}  // namespace ingot
