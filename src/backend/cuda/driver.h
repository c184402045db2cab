// NVIDIA's driver, its first GPU, and owners for what it hands out.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include <cuda.h>

#include "backend/cuda/library.h"
#include "backend/cuda/target.h"

// clang-format off
#define INGOT_DRIVER_FUNCTIONS(X) \
  X(cuInit) X(cuDriverGetVersion) X(cuGetErrorString) X(cuDeviceGet) X(cuDeviceGetName) X(cuDeviceGetAttribute) \
  X(cuDeviceTotalMem) X(cuDevicePrimaryCtxRetain) X(cuCtxSetCurrent) X(cuCtxSynchronize) X(cuMemGetInfo) X(cuMemAlloc) \
  X(cuMemFree) X(cuMemAllocHost) X(cuMemFreeHost) X(cuMemcpyHtoD) X(cuMemcpyDtoHAsync) X(cuMemsetD8Async) \
  X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuFuncGetAttribute) X(cuFuncSetAttribute) \
  X(cuLaunchKernelEx) X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize) X(cuStreamBeginCapture) \
  X(cuStreamEndCapture) X(cuGraphInstantiateWithFlags) X(cuGraphLaunch) X(cuGraphDestroy) X(cuGraphExecDestroy) \
  X(cuMemcpyDtoDAsync) X(cuMemcpyHtoDAsync) X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventSynchronize)
// clang-format on

namespace ingot::cuda {

struct Driver {
  INGOT_DRIVER_FUNCTIONS(INGOT_DECLARE_FUNCTION)
};

// Throws, saying what to do, on a machine without one.
const Driver& driver();

// Throws unless the call succeeded. `action` completes "the GPU failed to".
void check(CUresult result, std::string_view action);

struct Gpu {
  CUdevice device = 0;
  std::string name;
  int64_t memory_bytes = 0;
  int driver_version = 0;  // 12030 for CUDA 12.3
  Target target;

  // Whether a kernel may start before the last has ended, in a graph too.
  bool overlaps_kernels() const { return target.architecture >= 90 && driver_version >= 12030; }
};

// The first that CUDA_VISIBLE_DEVICES leaves. Throws if there is none, or it is too old.
const Gpu& first_gpu();

// Each thread calls this before it uses the GPU. The context lasts as long as the process.
void enter_context();

int64_t free_memory_bytes();

struct Release {
  void operator()(CUstream stream) const { driver().cuStreamDestroy(stream); }
  void operator()(CUevent event) const { driver().cuEventDestroy(event); }
  void operator()(CUmodule module) const { driver().cuModuleUnload(module); }
  void operator()(CUgraph graph) const { driver().cuGraphDestroy(graph); }
  void operator()(CUgraphExec graph) const { driver().cuGraphExecDestroy(graph); }
};

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

Owned<CUstream> make_stream();
Owned<CUevent> make_event();

inline CUdeviceptr device_address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

class Memory {
 public:
  Memory() = default;
  // `purpose` completes "the GPU has no room for".
  static Memory on_device(int64_t bytes, std::string_view purpose);
  // Pinned, and at the same address for kernels.
  static Memory on_host(int64_t bytes);

  std::byte* data() const { return data_.get(); }
  int64_t size() const { return size_; }

  template <typename T>
  T* as() const {
    return reinterpret_cast<T*>(data());
  }

 private:
  std::unique_ptr<std::byte, void (*)(std::byte*)> data_{nullptr, nullptr};
  int64_t size_ = 0;
};

}  // namespace ingot::cuda
