// All that the backend asks of WebGPU: buffers, pipelines, dispatches and reads. wgpu-native is behind it in a native
// build (native_gpu.cpp), and the browser's own WebGPU in a WebAssembly build.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::webgpu {

// What the device was given, which is the most that its adapter has.
struct Capabilities {
  std::string name;       // "NVIDIA H100, Vulkan"
  bool software = false;  // runs on the CPU
  bool f16 = false;
  bool packed_dot = false;  // dot4I8Packed
  bool subgroups = false;
  std::string directives;     // what a shader starts with to use all these: "enable f16;\n"
  int64_t binding_bytes = 0;  // of one storage buffer, made or bound
  int workgroup_bytes = 0;
  int workgroup_threads = 0;
  int64_t memory_bytes = 0;  // how much the model may take; 0 if that is unknown
  bool can_wait = true;      // whether finish_read may be called before the read has arrived
};

// Names a buffer, a pipeline, a set of bindings or a read. Never 0.
using Handle = uint32_t;

enum class Access : uint32_t { kUniform, kRead, kWrite };

// What a shader's @group(0) @binding(i) is given. In one dispatch, a buffer that is written is not also bound to be
// read.
struct Binding {
  Handle buffer = 0;
  uint32_t offset = 0;  // a multiple of 256
  uint32_t bytes = 0;
};

struct Dispatch {
  Handle pipeline = 0;
  Handle bindings = 0;
  std::array<uint32_t, 3> groups{1, 1, 1};  // each at most 65,535
};

// Calls take effect in the order in which they are made. Offsets and sizes are multiples of 4. A failure, such as a
// lost device or a lack of memory, throws an Error from the call that causes it or from a later one.
class Gpu {
 public:
  virtual ~Gpu() = default;  // releases every handle

  // Holds zeros. It can be bound as storage or as a uniform, and copied from and to.
  virtual Handle create_buffer(int64_t bytes) = 0;
  virtual void write(Handle buffer, int64_t offset, std::span<const std::byte> bytes) = 0;
  virtual void copy(Handle from, int64_t from_offset, Handle to, int64_t to_offset, int64_t bytes) = 0;

  // The shader's entry point is `main`. It need not use every binding.
  virtual Handle compile(std::string_view name, std::string_view source, std::span<const Access> bindings) = 0;
  virtual Handle bind(Handle pipeline, std::span<const Binding> bindings) = 0;
  // As one compute pass. Like a copy, it may be held back until the next write, pass or read.
  virtual void dispatch(std::span<const Dispatch> dispatches) = 0;
  // Likewise, but waits, and returns the seconds of each. Zeros if the device has no clock.
  virtual std::vector<double> dispatch_timed(std::span<const Dispatch> dispatches) {
    dispatch(dispatches);
    return std::vector<double>(dispatches.size());
  }

  virtual Handle start_read(Handle buffer, int64_t offset, int64_t bytes) = 0;
  virtual void finish_read(Handle read, std::span<std::byte> out) = 0;

  // Of a buffer or a set of bindings. Work that has been started is not affected.
  virtual void release(Handle handle) = 0;
};

// Both throw, saying what to do, if there is no adapter.
Capabilities find_gpu();
std::unique_ptr<Gpu> open_gpu();

}  // namespace ingot::webgpu
