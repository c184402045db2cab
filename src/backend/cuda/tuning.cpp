#include "backend/cuda/tuning.h"

#include <algorithm>
#include <limits>

#include "base/format.h"

namespace ingot::cuda {
namespace {

constexpr double kDeadlineSeconds = 9;
constexpr double kLeastGain = 0.003;             // of a step; less is noise
constexpr int64_t kLeastTunedBytes = 128 << 20;  // smaller weights lie in L2, and launches bound their steps

// How many tokens the graph takes. A vision tower, or the second part of a split model, has a table of one.
int64_t count_tokens(const Graph& graph) {
  int64_t count = std::numeric_limits<int>::max();
  for (const Node& node : graph.nodes) {
    const auto* embed = std::get_if<Embed>(&node.op);
    if (embed != nullptr && embed->index == Embed::Index::kToken)
      count = std::min(count, graph.weights[embed->table].rows());
  }
  return count;
}

// It starts a sequence, so it leaves nothing that a later one reads.
Step trial_step(const Graph& graph, int rows) {
  Step step{.runs = {{.kind = Run::Kind::kGenerated, .count = rows, .outputs = rows}}};
  step.runs[0].pages.assign(graph.page_table_windows.size(), {0});
  for (int row = 0; row < rows; ++row)
    step.rows.push_back({.token = static_cast<Token>(row % count_tokens(graph)), .visible_end = row + 1});
  return step;
}

// All at once, so that they compile in parallel.
void load_candidates(Program& program, Launcher& launcher, int rows, const Candidates& candidates,
                     const OnProgress& on_progress) {
  const Choices kept = program.choices;
  std::vector<Launch> launches;
  for (size_t index = 0, most = 1; index < most; ++index) {
    for (const auto& [shape, names] : candidates) {
      most = std::max(most, names.size());
      program.choices[shape] = names[index % names.size()];
    }
    std::ranges::move(plan_pass(program, tuned_shape(rows), {}).launches, std::back_inserter(launches));
  }
  program.choices = kept;
  launcher.load(launches, on_progress);
}

void choose_fastest(std::string& choice, const std::vector<std::string>& names, const std::function<double()>& time) {
  std::string fastest = choice = names[0];
  double best = time() * (1 - kLeastGain);
  for (const std::string& name : std::span(names).subspan(1)) {
    choice = name;
    const double seconds = time();
    if (seconds < best) best = seconds, fastest = name;
  }
  choice = fastest;
}

}  // namespace

Choices tune(Program& program, Launcher& launcher, const StepTimer& time, const Stopwatch& clock,
             const OnProgress& on_progress) {
  if (program.weights.bytes() < kLeastTunedBytes || count_tokens(program.graph) == 1) return {};
  Choices found;
  for (const int rows : kTunedRows) {
    if (clock.seconds() > kDeadlineSeconds * 2 / 3) break;  // compiling the candidates cannot be stopped
    Candidates untimed = plan_pass(program, tuned_shape(rows), {}).candidates;
    std::erase_if(untimed, [&](const auto& entry) { return program.choices.contains(entry.first); });
    if (untimed.empty()) continue;
    load_candidates(program, launcher, rows, untimed, on_progress);

    const Step step = trial_step(program.graph, rows);
    const std::string task = formatted("Timing kernels for steps of {}", rows);
    const auto report = [&](int64_t done) {
      if (on_progress) on_progress({task, done, std::ssize(untimed), Progress::Unit::kItems});
    };
    for (const Stopwatch warming; warming.seconds() < 0.1;) time(step);  // an idle card's clocks are low
    for (int done = 0; const auto& [shape, names] : untimed) {
      if (clock.seconds() > kDeadlineSeconds) break;
      report(done++);
      choose_fastest(program.choices[shape], names, [&] { return time(step); });
      found[shape] = program.choices[shape];
    }
    report(std::ssize(untimed));
  }
  return found;
}

}  // namespace ingot::cuda
