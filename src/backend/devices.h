// The devices that this machine has, and opening a backend on one.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backend/backend.h"
#include "graph/graph.h"

namespace ingot {

struct Device {
  std::string name;  // as --device takes it
  bool usable = false;
  std::string description;  // the hardware, or why it cannot be used and what to do
};

// The best first.
std::vector<Device> list_devices();

// The name of the device that `name` means: for "auto", the first that is usable. Throws if it cannot be used.
std::string choose_device(std::string_view name);

// These two serve any device, whether or not this machine has it.
bool has_own_memory(std::string_view device);
Footprint footprint_on(std::string_view device, const Graph& graph, const BackendOptions& options);

int64_t free_bytes_on(std::string_view device);

// A line for each choice that depends on this machine's device. None if it lacks the device.
std::vector<std::string> tuning_on(std::string_view device, const Graph& graph);

std::unique_ptr<Backend> open_backend(std::string_view device, Graph graph, const BackendOptions& options);

}  // namespace ingot
