// Finding an adapter through wgpu-native, and opening a device on it.
#pragma once

#include <memory>
#include <optional>

#include <wgpu.h>

#include "backend/webgpu/gpu.h"
#include "base/error.h"

namespace ingot::webgpu {

template <typename Pointer>
struct Releaser {
  Releaser(void (*release)(Pointer) = nullptr) : release(release) {}
  void operator()(Pointer pointer) const { release(pointer); }

  void (*release)(Pointer);
};

template <typename Pointer>
using Owned = std::unique_ptr<std::remove_pointer_t<Pointer>, Releaser<Pointer>>;

// The first error that a device has reported since the last check. A lost device fails every check.
struct Failure {
  void check();

  std::optional<Error> error;
  bool lost = false;
};

// With all that find_gpu describes. `failure` must outlive it.
Owned<WGPUDevice> open_device(Failure& failure);

}  // namespace ingot::webgpu
