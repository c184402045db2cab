#include "backend/devices.h"

#include <algorithm>
#include <array>

#include "backend/cpu/cpu_backend.h"
#include "backend/cuda/cuda_backend.h"
#include "backend/reference/reference_backend.h"
#include "backend/split_backend.h"
#include "backend/webgpu/webgpu_backend.h"
#include "base/error.h"
#include "base/memory.h"
#include "graph/split.h"

namespace ingot {
namespace {

struct Driver {
  std::string_view name;
  std::string (*probe)();  // describes the hardware, or throws to say why it cannot be used
  std::unique_ptr<Backend> (*open)(Graph, const BackendOptions&);
  Footprint (*footprint)(const Graph&, const BackendOptions&);
  int64_t (*free_bytes)() = nullptr;  // null if it computes in the host's memory
  std::vector<std::string> (*tuning)(const Graph&) = nullptr;
};

// The best first.
constexpr auto kDrivers = std::to_array<Driver>({
#ifndef __EMSCRIPTEN__
    {"cuda", cuda::probe, cuda::open, cuda::footprint, cuda::free_bytes, cuda::tuning},
#endif
    {"webgpu", webgpu::probe, webgpu::open, webgpu::footprint, webgpu::free_bytes},
    {"cpu", cpu::probe, cpu::open, cpu::footprint},
    {"reference", reference::probe, reference::open, reference::footprint},
});

const Driver& find_driver(std::string_view name) {
  std::vector<std::string_view> names = {"auto"};
  for (const Driver& driver : kDrivers) {
    if (driver.name == name) return driver;
    names.push_back(driver.name);
  }
  fail("there is no device '{}': choose from {}", name, joined(names));
}

Device examine(const Driver& driver) {
  try {
    return {.name = std::string(driver.name), .usable = true, .description = driver.probe()};
  } catch (const Error& error) {
    return {.name = std::string(driver.name), .usable = false, .description = error.what()};
  }
}

}  // namespace

std::vector<Device> list_devices() {
  std::vector<Device> devices;
  std::ranges::transform(kDrivers, std::back_inserter(devices), examine);
  return devices;
}

std::string choose_device(std::string_view name) {
  if (name == "auto") {
    const auto suits = [](const Driver& driver) {
      return examine(driver).usable && (driver.name != "webgpu" || webgpu::is_hardware());
    };
    return std::string(std::ranges::find_if(kDrivers, suits)->name);
  }
  find_driver(name).probe();
  return std::string(name);
}

bool has_own_memory(std::string_view device) { return find_driver(device).free_bytes != nullptr; }

Footprint footprint_on(std::string_view device, const Graph& graph, const BackendOptions& options) {
  return find_driver(device).footprint(graph, options);
}

int64_t free_bytes_on(std::string_view device) {
  return has_own_memory(device) ? find_driver(device).free_bytes() : available_memory_bytes();
}

std::vector<std::string> tuning_on(std::string_view device, const Graph& graph) {
  const Driver& driver = find_driver(device);
  return driver.tuning != nullptr && examine(driver).usable ? driver.tuning(graph) : std::vector<std::string>();
}

std::unique_ptr<Backend> open_backend(std::string_view device, Graph graph, const BackendOptions& options) {
  const auto needs_f32 = [](const Node& node) { return std::holds_alternative<GeneralAttention>(node.op); };
  if (options.cache_type != CacheType::kF32 && std::ranges::any_of(graph.nodes, needs_f32)) {
    fail("this model's attention has sink positions, relative positions or masks, which need --kv f32");
  }
  const Driver& driver = find_driver(choose_device(device));
  if (options.host_nodes == 0) return driver.open(std::move(graph), options);
  GraphParts parts = split_graph(graph, options.host_nodes);
  std::unique_ptr<Backend> second = driver.open(std::move(parts.second), options);
  return chain_backends(cpu::open(std::move(parts.first), options), std::move(second), options.host_nodes);
}

}  // namespace ingot
