// Compiles kernels with NVRTC, which needs no GPU, and keeps the results on disk.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/cuda/kernel.h"
#include "base/progress.h"

namespace ingot::cuda {

class Compiler {
 public:
  // Finds an NVRTC that knows the architecture, and whose code a driver of that version loads. Throws, saying what to
  // do, if there is none.
  Compiler(int architecture, int driver_version, std::filesystem::path cache);

  std::string version() const;  // "12.9"

  // The cubin of each. Those that the cache lacks are compiled in parallel.
  std::vector<std::string> compile(std::span<const Kernel> kernels, const OnProgress& on_progress = {}) const;

 private:
  struct Nvrtc;

  static std::shared_ptr<const Nvrtc> find_nvrtc(int architecture, int driver_version);
  std::string compile_one(const Kernel& kernel) const;

  std::shared_ptr<const Nvrtc> nvrtc_;
  std::vector<std::string> options_;
  std::filesystem::path cache_;
  std::string fingerprint_;  // of all but a kernel's own source that decides its cubin
};

}  // namespace ingot::cuda
