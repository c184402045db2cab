#include "convert/calibration.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "convert/encoding/weighting.h"
#include "engine/pending_request.h"
#include "graph/fusion.h"

namespace ingot {
namespace {

using encoding::kObservedRows;
using encoding::Weighting;

constexpr int kWindow = 512, kProbeTokens = 256, kOwnTexts = 16;

// The same graph, but its output is these values side by side.
Graph tapped(Graph graph, std::vector<ValueId> taps) {
  std::vector<ValueId> whole(graph.values.size());
  std::iota(whole.begin(), whole.end(), 0);
  const auto unselect = [&](ValueId& value) { value = whole[value]; };
  for (Node& node : graph.nodes) {
    std::ranges::for_each(node.inputs, unselect);
    if (std::holds_alternative<SelectRows>(node.op)) whole[node.outputs[0]] = node.inputs[0];
  }
  std::ranges::for_each(taps, unselect);
  std::erase_if(graph.nodes, [](const Node& node) { return std::holds_alternative<SelectRows>(node.op); });
  while (std::ranges::count(taps, graph.nodes.back().outputs[0]) == 0) graph.nodes.pop_back();
  for (Value& value : graph.values) value.selected = false;
  graph.hidden.reset();

  Gather gather;
  for (const ValueId tap : taps) gather.columns.resize(gather.columns.size() + graph.values[tap].width);
  std::iota(gather.columns.begin(), gather.columns.end(), 0);
  graph.output = graph.values.size();
  graph.values.push_back({.width = static_cast<int>(gather.columns.size())});
  graph.nodes.push_back({std::move(gather), taps, {graph.output}});
  select_output_rows(graph);
  return graph;
}

// Wider blocks carry errors further, as long as all of them fit in a gigabyte.
int block_span(int64_t all_columns) { return all_columns <= 1 << 18 ? 1024 : all_columns <= 1 << 19 ? 512 : 256; }

// The first and last layers are unlike the others, which fall in four bands.
int depth_band(int layer, int layers) {
  return layer <= 0 ? layer : layer == layers - 1 ? 5 : 1 + (layer - 1) * 4 / (layers - 2);
}

}  // namespace

Calibration::Calibration(const Blueprint& blueprint, const Checkpoint& checkpoint,
                         const std::optional<std::filesystem::path>& text, const EngineOptions& options)
    : blueprint_(blueprint),
      options_{.device = "cpu", .threads = options.threads, .context = std::min(kWindow, blueprint.max_context)},
      on_progress_(options.on_progress) {
  within("calibrating", [&] { blueprint.purpose.require(Purpose::Task::kGenerate); });
  options_.step_rows = 2 * kObservedRows;
  options_.idle_histories = 0;
  options_.speculate = false;
  windows_ = text ? read_windows(Tokenizer(checkpoint), *text, *options_.context) : own_text(checkpoint);
  // A long text is sampled evenly.
  const size_t count = windows_.size(), most = kMaxCalibrationTokens / *options_.context;
  for (size_t i = 1; count > most && i < most; ++i) windows_[i] = Windows::value_type(windows_[i * count / most]);
  windows_.resize(std::min(count, most));
}

void Calibration::report(std::string_view task, int64_t done, int64_t total) const {
  if (on_progress_) on_progress_({task, done, total, Progress::Unit::kItems});
}

Windows Calibration::own_text(const Checkpoint& checkpoint) const {
  const std::unique_ptr<Engine> engine = open_engine(blueprint_, options_);
  const Token first = has_tokenizer(checkpoint) ? Tokenizer(checkpoint).bos().value_or(0) : 0;
  const int length = std::min(kProbeTokens, *options_.context);
  Windows windows(kOwnTexts, {first});
  std::vector<PendingRequest> requests;
  for (std::vector<Token>& window : windows) {
    Request request{.prompt = window, .max_tokens = length - 1};
    request.sampling.draw = {.temperature = 1, .seed = requests.size()};
    request.on_token = [&window](Token token) { return window.push_back(token), true; };
    requests.emplace_back(*engine, std::move(request));
  }
  for (const PendingRequest& request : requests) {
    while (request.step()) report("Writing a text to calibrate on", windows.back().size(), length + 1);
  }
  report("Writing a text to calibrate on", 1, 1);
  return windows;
}

void Calibration::run(Graph graph, std::span<const std::vector<Token>> windows, const OnOutput& on_output) const {
  Blueprint changed = blueprint_;
  changed.graph = std::move(graph);
  const std::unique_ptr<Engine> engine = open_engine(changed, options_);
  for (const std::vector<Token>& window : windows) {
    Request request{.prompt = window, .max_tokens = 0};
    request.on_output = on_output;
    request.first_output = 0;
    PendingRequest(*engine, std::move(request)).finish();
  }
}

void Calibration::measure_inputs(std::vector<Matrix>& matrices) const {
  std::map<ValueId, std::shared_ptr<Weighting>> weightings;
  int64_t width = 0, tokens = 0, seen = 0;
  for (const Matrix& matrix : matrices) {
    if (matrix.input && matrix.columns % 32 == 0 && weightings.try_emplace(*matrix.input).second)
      width += matrix.columns;
  }
  if (weightings.empty()) return;
  for (const std::vector<Token>& window : windows_) tokens += window.size();

  std::vector<ValueId> taps;
  std::vector<std::tuple<Weighting*, int, int64_t>> blocks;  // with where the input starts in a row
  for (int64_t start = 0; auto& [value, weighting] : weightings) {
    weighting = std::make_shared<Weighting>(graph().values[value].width, block_span(width));
    for (int block = 0; block < weighting->blocks(); ++block) blocks.emplace_back(weighting.get(), block, start);
    taps.push_back(value);
    start += graph().values[value].width;
  }

  ThreadPool pool(threads());
  std::vector<float> batch;
  run(tapped(graph(), taps), windows_, [&](int /*position*/, std::span<const float> inputs) {
    batch.insert(batch.end(), inputs.begin(), inputs.end());
    ++seen;
    if (seen % kObservedRows != 0 && seen < tokens) return;
    pool.run(blocks.size(), [&](int task, int /*thread*/) {
      const auto [weighting, block, start] = blocks[task];
      weighting->observe(block, &batch[start], batch.size() / width, width);
      if (seen == tokens) weighting->factor(block, tokens);
    });
    batch.clear();
    report("Calibrating", seen, tokens);
  });
  for (Matrix& matrix : matrices) {
    if (matrix.input && weightings.contains(*matrix.input)) matrix.weighting = weightings[*matrix.input];
  }
}

// A run for each matrix would take hours on a large model. So there is one for each role and one for each band of
// layers, and a role's harm is shared among its matrices as the bands' harm is.
std::vector<double> Calibration::measure_harm(const std::vector<Matrix>& matrices, const StorageType& type) const {
  int layers = 0;
  for (const Matrix& matrix : matrices) layers = std::max(layers, matrix.layer + 1);
  ThreadPool pool(threads());
  std::vector<Tensor> rounded = graph().weights;
  std::map<std::string, std::vector<size_t>> roles;
  std::map<int, std::vector<size_t>> bands;
  for (size_t i = 0; i < matrices.size(); ++i) {
    const Matrix& matrix = matrices[i];
    if (matrix.type != nullptr || matrix.columns % type.block_values != 0) continue;
    for (const WeightId id : matrix.parts)
      rounded[id] = held(encoding::encoded(rounded[id], type, matrix.weighting), pool);
    roles[matrix.role].push_back(i);
    if (matrix.layer >= 0) bands[depth_band(matrix.layer, layers)].push_back(i);
  }

  Windows text = {windows_[(windows_.size() - 1) / 2]};
  text[0].resize(std::min<size_t>(text[0].size(), kProbeTokens));
  std::vector<std::vector<float>> expected;
  run(graph(), text, [&](int, std::span<const float> logits) { expected.emplace_back(logits.begin(), logits.end()); });
  int probes = 0;
  const auto probe = [&](const std::vector<size_t>& members) {
    Graph changed = graph();
    for (const size_t i : members) {
      for (const WeightId id : matrices[i].parts) changed.weights[id] = rounded[id];
    }
    double sum = 1e-12;
    run(std::move(changed), text, [&](int position, auto logits) { sum += kl_divergence(expected[position], logits); });
    report("Measuring sensitivity", ++probes, roles.size() + bands.size());
    return sum / expected.size();
  };

  std::vector<double> harm(matrices.size(), 1);
  for (const auto& [band, members] : bands) {
    const double each = probe(members) / members.size();
    for (const size_t i : members) harm[i] = each;
  }
  for (const auto& [role, members] : roles) {
    double shares = 0;
    for (const size_t i : members) shares += harm[i];
    const double factor = probe(members) / shares;
    for (const size_t i : members) harm[i] *= factor;
  }
  return harm;
}

}  // namespace ingot
