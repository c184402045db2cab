#include "convert/calibration.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "convert/encoding/weighting.h"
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

double bits_of(const StorageType& type) { return 8.0 * type.block_bytes / type.block_values; }

// llama.cpp cannot read the trellis, so it serves only where GGML's types are all wider than the budget.
std::vector<const StorageType*> types_for(const Matrix& matrix, double bits) {
  if (matrix.type != nullptr) return {matrix.type};
  std::vector<const StorageType*> types;
  for (const StorageType* type : encoding::writable_types()) {
    if (matrix.columns % type->block_values == 0 && (type->codec || type == &kF16)) types.push_back(type);
  }
  const auto is_trellis = [](const StorageType* type) { return encoding::is_trellis(*type); };
  if (bits_of(**std::ranges::find_if_not(types, is_trellis)) < bits) std::erase_if(types, is_trellis);
  return types;
}

// What each type loses on some rows, beside what `unit` does.
std::vector<double> relative_losses(const Graph& graph, const Matrix& matrix, std::span<const StorageType* const> types,
                                    const StorageType& unit) {
  if (types.size() == 1) return {0};
  const Tensor& tensor = graph.weights[matrix.parts.back()];
  std::vector<int64_t> rows(std::min<int64_t>(16, tensor.rows()));
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = (2 * i + 1) * tensor.rows() / (2 * rows.size());
  const Tensor chosen = select_rows(tensor, rows),
               sample = tensor_from_floats(tensor.name, chosen.shape, chosen.floats());
  const auto loss = [&](const StorageType& type) {
    return encoding::encoding_loss(sample, type, matrix.weighting.get());
  };
  const double usual = loss(unit);
  std::vector<double> losses;
  for (const StorageType* type : types) losses.push_back(type->codec && usual > 0 ? loss(*type) / usual : 0);
  return losses;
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
  std::vector<std::function<bool()>> steps;
  for (std::vector<Token>& window : windows) {
    Request request{.prompt = window, .max_tokens = length - 1};
    request.sampling.draw = {.temperature = 1, .seed = steps.size()};
    request.on_token = [&window](Token token) { return window.push_back(token), true; };
    steps.push_back(start(*engine, std::move(request)));
  }
  for (const auto& step : steps) {
    while (step()) report("Writing a text to calibrate on", windows.back().size(), length + 1);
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
    for (const auto step = start(*engine, std::move(request)); step();) continue;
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

Budget::Budget(double bits, const std::vector<Matrix>& matrices) {
  int64_t weights = 0, narrowest = 0;
  for (const Matrix& matrix : matrices) {
    narrowest += matrix.bytes(*options_.emplace_back(types_for(matrix, bits)).front());
    weights += matrix.rows * matrix.columns;
  }
  spare_bytes_ = static_cast<int64_t>(bits * weights / 8) - narrowest;
  if (spare_bytes_ < 0) {
    fail("{} bits a weight are too few: the narrowest types for this model take {:.3f}", bits,
         8.0 * narrowest / weights);
  }
}

// Again and again, takes the widening that removes the most harm for each byte, and still fits.
void Budget::spend(const Calibration& calibration, std::vector<Matrix>& matrices) const {
  const std::vector<double> harm = calibration.measure_harm(matrices, kQ4_0);
  std::vector<std::vector<double>> losses(matrices.size());
  ThreadPool(calibration.threads()).run(matrices.size(), [&](int i, int /*thread*/) {
    losses[i] = relative_losses(calibration.graph(), matrices[i], options_[i], kQ4_0);
  });
  std::vector<size_t> chosen(matrices.size());
  for (int64_t spare = spare_bytes_;;) {
    std::tuple<double, size_t, size_t, int64_t> best{};
    for (size_t i = 0; i < matrices.size(); ++i) {
      for (size_t option = chosen[i] + 1; option < options_[i].size(); ++option) {
        const int64_t cost = matrices[i].bytes(*options_[i][option]) - matrices[i].bytes(*options_[i][chosen[i]]);
        const double gain = harm[i] * (losses[i][chosen[i]] - losses[i][option]) / (cost + 1);
        if (cost <= spare && gain > std::get<0>(best)) best = {gain, i, option, cost};
      }
    }
    const auto [gain, i, option, cost] = best;
    if (gain == 0) break;
    chosen[i] = option;
    spare -= cost;
  }
  for (size_t i = 0; i < matrices.size(); ++i) matrices[i].type = options_[i][chosen[i]];
}

}  // namespace ingot
