#include "backend/cuda/tuning_file.h"

#include <algorithm>
#include <cstdlib>

#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "base/output_file.h"

namespace ingot::cuda {
namespace {

namespace fs = std::filesystem;

constexpr int kVersion = 1;  // of the file, and of what its choices mean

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

Json read_cached_devices(const fs::path& path) try { return read_devices(path); } catch (const std::runtime_error&) {
  return Json::object();
}

}  // namespace

TuningFile::TuningFile(const Gpu& gpu, const Program& program)
    : device_(formatted("{}, {} processors", gpu.name, gpu.target.processors)) {
  for (const int rows : kTunedRows) candidates_.merge(plan_pass(program, tuned_shape(rows), {}).candidates);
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

bool TuningFile::takes_more() const { return is_cache_ && access(path_.parent_path().c_str(), W_OK) == 0; }

void TuningFile::add(const Choices& choices) const try {
  if (choices.empty()) return;
  Json devices = read_cached_devices(path_);
  for (const auto& [shape, choice] : choices) devices[device_][shape] = choice;
  const Json all = {{"version", kVersion}, {"devices", devices}};
  const std::string text = all.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
  OutputFile file(path_);
  file.write(std::as_bytes(std::span(text)));
  file.commit();
} catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch)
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

}  // namespace ingot::cuda
