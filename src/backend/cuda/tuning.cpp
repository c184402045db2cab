#include "backend/cuda/tuning.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "base/file.h"
#include "base/json.h"
#include "base/output_file.h"

namespace ingot::cuda {
namespace {

namespace fs = std::filesystem;

constexpr int kVersion = 1;                        // of the file, and of what its choices mean
constexpr std::array kTunedRows = {1, 8, 32, 16};  // the most used first
constexpr double kDeadlineSeconds = 9;
constexpr double kLeastGain = 0.003;             // of a step; less is noise
constexpr int64_t kLeastTunedBytes = 128 << 20;  // smaller weights lie in L2, and launches bound their steps

PassShape shape_of(int rows) { return {.rows = rows, .outputs = rows}; }

// {"version": 1, "devices": {device: {shape: choice}}}
Json read_devices(const fs::path& path) {
  const Json file = read_json_file(path);
  const Json *version = find_member(file, "version"), *devices = find_member(file, "devices");
  if (version == nullptr || *version != kVersion) fail("{} is no tuning file of version {}", path.string(), kVersion);
  const auto holds = [](const Json& object, auto is_right) {
    return object.is_object() && std::ranges::all_of(object, is_right);
  };
  const auto is_device = [&](const Json& device) { return holds(device, std::mem_fn(&Json::is_string)); };
  if (devices == nullptr || !holds(*devices, is_device))
    fail("{}: 'devices' must give each device an object of strings", path.string());
  return *devices;
}

Json read_cached_devices(const fs::path& path) try { return read_devices(path); } catch (const Error&) {
  return Json::object();
}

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
    std::ranges::move(plan_pass(program, shape_of(rows), {}).launches, std::back_inserter(launches));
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

TuningFile::TuningFile(const Gpu& gpu, const Program& program)
    : device_(formatted("{}, {} processors", gpu.name, gpu.target.processors)) {
  for (const int rows : kTunedRows) candidates_.merge(plan_pass(program, shape_of(rows), {}).candidates);
  const char* pinned = std::getenv("INGOT_CUDA_TUNING");
  is_cache_ = pinned == nullptr || *pinned == 0;
  if (!is_cache_ && std::string_view(pinned) == "off") return;
  path_ = is_cache_ ? cache_folder() / "cuda" / "tuning.json" : pinned;
  const Json devices =
      is_cache_ ? read_cached_devices(path_) : within("INGOT_CUDA_TUNING", [&] { return read_devices(path_); });
  const Json* own = find_member(devices, device_);
  if (own == nullptr && !is_cache_) fail("INGOT_CUDA_TUNING: {} has no choices for '{}'", path_.string(), device_);
  for (const auto& [shape, names] : candidates_) {
    const Json* found = own == nullptr ? nullptr : find_member(*own, shape);
    if (found == nullptr) continue;
    if (const auto choice = found->get<std::string>(); std::ranges::count(names, choice) > 0) {
      choices_[shape] = choice;
    } else if (!is_cache_) {
      fail("INGOT_CUDA_TUNING: {} gives '{}' the choice '{}': choose from '{}'", path_.string(), shape, choice,
           joined(names, "', '"));
    }
  }
}

void TuningFile::add(const Choices& choices) const try {
  if (choices.empty()) return;
  Json devices = read_cached_devices(path_);
  for (const auto& [shape, choice] : choices) devices[device_][shape] = choice;
  const Json all = {{"version", kVersion}, {"devices", devices}};
  const std::string text = all.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
  std::error_code ignored;
  fs::create_directories(path_.parent_path(), ignored);
  OutputFile file(path_);
  file.write(std::as_bytes(std::span(text)));
  file.commit();
} catch (const Error&) {  // NOLINT(bugprone-empty-catch)
}

std::vector<std::string> TuningFile::describe() const {
  std::vector<std::string> lines;
  for (const auto& [shape, names] : candidates_) {
    const auto found = choices_.find(shape);
    lines.push_back(found == choices_.end()
                        ? formatted("{}: {} (default)", shape, names[0])
                        : formatted("{}: {} ({})", shape, found->second, is_cache_ ? "timed" : "pinned"));
  }
  return lines;
}

Choices tune(Program& program, Launcher& launcher, const StepTimer& time, const Stopwatch& clock,
             const OnProgress& on_progress) {
  if (program.weights.bytes() < kLeastTunedBytes || count_tokens(program.graph) == 1) return {};
  Choices found;
  for (const int rows : kTunedRows) {
    if (clock.seconds() > kDeadlineSeconds) break;
    Candidates untimed = plan_pass(program, shape_of(rows), {}).candidates;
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
