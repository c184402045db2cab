#include "convert/matrices.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>

#include <fnmatch.h>

#include "backend/devices.h"
#include "base/error.h"
#include "base/text.h"
#include "convert/budget.h"

namespace ingot {
namespace {

// The usual mixes have the types, and so the sizes, that GGUF's users know by these names.
struct Mix {
  std::string_view name;
  std::string_view body, head;
  std::optional<uint32_t> file_type;
};

constexpr Mix kMixes[] = {
    {"f32", "F32", "F32", 0},         {"f16", "F16", "F16", 1},         {"bf16", "BF16", "BF16", 32},
    {"q8_0", "Q8_0", "Q8_0", 7},      {"q6_k", "Q6_K", "Q6_K", 18},     {"q5_k_m", "Q5_K", "Q6_K", 17},
    {"q4_k_m", "Q4_K", "Q6_K", 15},   {"q4_0", "Q4_0", "Q6_K", 2},      {"iq4_xs", "IQ4_XS", "Q6_K", 30},
    {"q3_k_m", "Q3_K", "Q6_K", 12},   {"trellis4", "TRELLIS4", "Q6_K"}, {"trellis3", "TRELLIS3", "Q5_K"},
    {"trellis2", "TRELLIS2", "Q4_K"},
};

const Mix* find_mix(std::string_view name) {
  const auto* found = std::ranges::find(kMixes, lower_case(name), &Mix::name);
  return found == std::end(kMixes) ? nullptr : found;
}

// Of a type such as "4.0bpw".
double bits_of(std::string_view type) {
  double bits = 0;
  const char* unit = std::from_chars(type.begin(), type.end(), bits).ptr;
  if (unit == type.begin() || lower_case({unit, type.end()}) != "bpw") {
    fail("there is no type '{}': choose from {}, or give a budget such as 4.0bpw", type,
         joined(kMixes | std::views::transform(&Mix::name)));
  }
  require_between("a budget of bits for each weight", bits, 2, 16);
  return bits;
}

std::pair<std::string, const StorageType*> parse_override(const std::string& text) {
  const size_t sign = text.rfind('=');
  for (const StorageType* type : encoding::writable_types()) {
    if (sign != std::string::npos && lower_case(type->name) == lower_case(text.substr(sign + 1)))
      return {text.substr(0, sign), type};
  }
  fail("an override is PATTERN=TYPE, with a type among {}, and not '{}'",
       joined(encoding::writable_types() | std::views::transform(&StorageType::name)), text);
}

std::string_view mixed_type(const Mix& mix, const Matrix& matrix, int layers, bool has_few_values) {
  if (matrix.is_head) return mix.head;
  const auto is = [&](std::string_view part) { return matrix.role.find(part) != std::string::npos; };
  const bool is_value = is("attn_v") || is("attn_qkv") || is("attn_kv_b"), is_down = is("ffn_down") || is("down_proj");
  const int layer = matrix.layer, eighth = layers / 8;
  if (mix.name == "q4_k_m" || mix.name == "q5_k_m") {
    const bool is_favoured = layer < eighth || layer >= 7 * layers / 8 || (layer - eighth) % 3 == 2;
    return (is_value || is_down) && is_favoured ? "Q6_K" : mix.body;
  }
  if (mix.name == "q3_k_m") {
    if ((is_value && layer < 2) || (is_down && layer < layers / 16)) return "Q5_K";
    return is_value || is_down || is("attn_output") ? "Q4_K" : mix.body;
  }
  if (mix.name == "iq4_xs" && ((is_value && has_few_values) || (is_down && layer < eighth))) return "Q5_K";
  return mix.body;
}

// For rows that a type's blocks do not divide, one of 32 that is at least as good.
const StorageType& fitted(std::string_view name, int64_t columns) {
  const StorageType& type = *find_storage_type(name);
  if (columns % type.block_values == 0) return type;
  if (columns % 32 != 0) return kF16;
  static const std::map<std::string_view, std::string_view> kStandIns = {
      {"Q4_K", "Q5_0"}, {"Q5_K", "Q5_1"}, {"Q6_K", "Q8_0"}, {"Q3_K", "Q4_0"}};
  return *find_storage_type(kStandIns.contains(name) ? kStandIns.at(name) : "IQ4_NL");
}

// A document asks for these as f32: routers, and the gates of recurrences.
bool is_exact(const Sources& sources, const Tensor& tensor) {
  auto view = sources.views.find(tensor.name);
  while (view != sources.views.end() && !view->second.rows.empty()) view = sources.views.find(view->second.parent);
  return view != sources.views.end() && tensor.type == &kF32;
}

Matrix named_matrix(const Sources& sources, const std::string& stored_name, int64_t columns) {
  const auto bound = sources.bound.find(stored_name);
  Matrix matrix{stored_name, bound != sources.bound.end() ? bound->second.gguf_name : stored_name};
  matrix.columns = columns;
  const std::string& name = matrix.name;
  const size_t digit = std::min(name.find_first_of("0123456789"), name.size());
  const char* rest = std::from_chars(&name[digit], &name[name.size()], matrix.layer).ptr;
  matrix.role = *rest == '.' ? rest + 1 : name;
  return matrix;
}

std::vector<Matrix> find_matrices(const Blueprint& blueprint) {
  constexpr int kFewestRows = 8;  // a classifier or a gate has fewer, and is too small to matter
  std::vector<Matrix> matrices;
  std::map<std::pair<std::string, int64_t>, size_t> places;
  const auto add = [&](WeightId id, std::optional<ValueId> input, bool is_head = false) {
    const Tensor& tensor = blueprint.graph.weights[id];
    if (tensor.rows() < kFewestRows || is_exact(blueprint.sources, tensor)) return;
    const std::string stored_name = tensor.name.substr(0, tensor.name.find('#'));
    const auto [place, is_new] = places.try_emplace({stored_name, tensor.columns()}, matrices.size());
    if (is_new) matrices.push_back(named_matrix(blueprint.sources, stored_name, tensor.columns()));
    Matrix& matrix = matrices[place->second];
    if (input) matrix.input = input;
    matrix.is_head |= is_head;
    if (std::ranges::count(matrix.parts, id) > 0) return;
    matrix.parts.push_back(id);
    matrix.rows += tensor.rows();
  };
  for (const Node& node : blueprint.graph.nodes) {
    if (const auto* embed = std::get_if<Embed>(&node.op); embed && embed->index == Embed::Index::kToken)
      add(embed->table, {});
    if (const auto* linear = std::get_if<Linear>(&node.op))
      add(linear->segments[0].weight, node.inputs[0], linear->precise);
    if (const auto* linear = std::get_if<HeadLinear>(&node.op)) add(linear->weight, {});
    if (const auto* experts = std::get_if<Experts>(&node.op)) {
      for (const Linear::Segment& segment : experts->up) add(segment.weight, node.inputs[0]);
      add(experts->down.weight, {});
    }
  }
  return matrices;
}

void apply_overrides(const Recipe& recipe, std::vector<Matrix>& matrices) {
  for (const std::string& text : recipe.overrides) {
    const auto [pattern, type] = parse_override(text);
    bool matched = false;
    for (Matrix& matrix : matrices) {
      if (fnmatch(pattern.c_str(), matrix.name.c_str(), 0) != 0) continue;
      if (matrix.columns % type->block_values != 0) {
        fail("{} has rows of {}, which {}'s blocks of {} do not divide", matrix.name, matrix.columns, type->name,
             type->block_values);
      }
      matrix.type = type;
      matched = true;
    }
    if (!matched) fail("the override {} matches no matrix: `ingot inspect --tensors` lists a GGUF's names", text);
  }
}

void apply_mix(const Mix& mix, const Graph& graph, std::vector<Matrix>& matrices) {
  int layers = 0;
  for (const Matrix& matrix : matrices) layers = std::max(layers, matrix.layer + 1);
  const bool has_few_values = std::ranges::any_of(graph.nodes, [&](const Node& node) {
    const auto* attention = std::get_if<Attention>(&node.op);
    return attention != nullptr && attention->heads >= 4 * graph.caches[attention->cache].heads;
  });
  for (Matrix& matrix : matrices) {
    if (matrix.type != nullptr) continue;
    matrix.type = &fitted(mixed_type(mix, matrix, layers, has_few_values), matrix.columns);
    // Rounding again could only lose. MLX's types have no place in a GGUF, so they cannot stay.
    const StorageType& stored = *graph.weights[matrix.parts[0]].type;
    if (matrix.type->codec && find_storage_type(stored.name) && matrix.bytes(stored) <= matrix.bytes(*matrix.type))
      matrix.type = &stored;
  }
}

// With no text, a norm's gain and bias are the only hint of how large each column of its output is. They say nothing
// of the norm's input, so they count for only part.
void guess_weightings(const Graph& graph, std::vector<Matrix>& matrices) {
  std::map<ValueId, std::shared_ptr<encoding::Weighting>> guesses;
  for (const Node& node : graph.nodes) {
    const auto* norm = std::get_if<Norm>(&node.op);
    if (norm == nullptr || !norm->normalization.gain) continue;
    std::vector<float> costs(graph.values[node.outputs[0]].width);
    for (const std::optional<WeightId> id : {norm->normalization.gain, norm->normalization.bias}) {
      const std::vector<float> values = id ? graph.weights[*id].floats() : std::vector{0.0F};
      for (size_t i = 0; i < costs.size(); ++i) costs[i] += values[i % values.size()] * values[i % values.size()];
    }
    const float mean = std::accumulate(costs.begin(), costs.end(), 0.0F) / costs.size();
    for (float& cost : costs) cost = 1 + (std::isnormal(mean) ? cost / mean : 0);
    guesses[node.outputs[0]] = std::make_shared<encoding::Weighting>(costs);
  }
  for (Matrix& matrix : matrices) matrix.weighting = matrix.input ? guesses[*matrix.input] : nullptr;
}

}  // namespace

void validate(const Recipe& recipe) {
  const Mix* mix = find_mix(recipe.type);
  if (mix == nullptr) bits_of(recipe.type);
  for (const std::string& text : recipe.overrides) parse_override(text);
}

std::optional<uint32_t> gguf_file_type(const Recipe& recipe) {
  const Mix* mix = find_mix(recipe.type);
  return mix != nullptr ? mix->file_type : std::nullopt;
}

std::vector<Matrix> choose_types(const Blueprint& blueprint, const Checkpoint& checkpoint, const Recipe& recipe,
                                 const EngineOptions& options) {
  std::vector<Matrix> matrices = find_matrices(blueprint);
  apply_overrides(recipe, matrices);
  const Mix* mix = find_mix(recipe.type);
  if (mix != nullptr) apply_mix(*mix, blueprint.graph, matrices);
  if (mix != nullptr && !recipe.calibration_text) {
    guess_weightings(blueprint.graph, matrices);
    return matrices;
  }

  std::optional<Budget> budget;
  if (mix == nullptr) budget.emplace(bits_of(recipe.type), matrices);
  const Calibration calibration(blueprint, checkpoint, recipe.calibration_text, options);
  calibration.measure_inputs(matrices);
  if (budget) budget->spend(calibration, matrices);
  return matrices;
}

// A tuned backend reads each row once, as it packs it, so weights that are quick to encode need no copy of their own.
void quantize(Blueprint& blueprint, const Checkpoint& checkpoint, const Recipe& recipe, const EngineOptions& options) {
  const std::vector<Matrix> matrices = choose_types(blueprint, checkpoint, recipe, options);
  ThreadPool pool(options.threads);
  const bool reads_once = choose_device(options.device) != "reference" && !options.memory;
  Progress progress{.task = "Quantising", .total = std::ssize(matrices), .unit = Progress::Unit::kItems};
  for (const Matrix& matrix : matrices) {
    for (const WeightId id : matrix.parts) {
      Tensor& weight = blueprint.graph.weights[id];
      if (weight.type == matrix.type) continue;
      weight = matrix.encoded(weight);
      if (!reads_once || matrix.is_calibrated() || encoding::is_trellis(*matrix.type)) weight = held(weight, pool);
    }
    ++progress.done;
    if (options.on_progress) options.on_progress(progress);
  }
}

void read_in_parallel(const Tensor& tensor, int64_t first_row, std::span<std::byte> out, ThreadPool& pool) {
  constexpr int64_t kRows = 16;
  const int64_t task_bytes = std::max<int64_t>(1, kRows * tensor.row_bytes());
  pool.run_ranges((out.size() + task_bytes - 1) / task_bytes, [&](int begin, int end, int /*thread*/) {
    tensor.read_rows(first_row + begin * kRows,
                     out.first(std::min<int64_t>(out.size(), end * task_bytes)).subspan(begin * task_bytes));
  });
}

Tensor held(const Tensor& tensor, ThreadPool& pool) {
  std::vector<std::byte> bytes(tensor.bytes());
  read_in_parallel(tensor, 0, bytes, pool);
  return tensor_from_bytes(tensor.name, *tensor.type, tensor.shape, std::move(bytes));
}

}  // namespace ingot
