#include "backend/cuda/compiler.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include <nvrtc.h>

#include "backend/cuda/library.h"
#include "base/embedded_file.h"
#include "base/file.h"
#include "base/output_file.h"
#include "base/thread_pool.h"

// clang-format off
#define INGOT_NVRTC_FUNCTIONS(X) \
  X(nvrtcVersion) X(nvrtcGetNumSupportedArchs) X(nvrtcGetSupportedArchs) X(nvrtcGetErrorString) X(nvrtcCreateProgram) \
  X(nvrtcDestroyProgram) X(nvrtcCompileProgram) X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog) X(nvrtcGetCUBINSize) \
  X(nvrtcGetCUBIN)
// clang-format on

namespace ingot {
std::span<const EmbeddedFile> cuda_kernel_files();
}

namespace ingot::cuda {
namespace {

namespace fs = std::filesystem;

// The empty one stands for the loader's own path.
std::vector<fs::path> nvrtc_folders() {
  std::vector<fs::path> folders = {""};
  for (const char* home : {static_cast<const char*>(std::getenv("CUDA_HOME")), "/usr/local/cuda"}) {
    if (home != nullptr) folders.insert(folders.end(), {fs::path(home) / "lib64", fs::path(home) / "lib"});
  }
  folders.emplace_back(INGOT_NVRTC_FOLDER);
  return folders;
}

std::string digest(std::string_view text) { return formatted("{:016x}", std::hash<std::string_view>()(text)); }

// A cache entry is the digest of the rest, then the whole key, then the cubin. Any other file is a miss.
std::optional<std::string> read_entry(const fs::path& path, const std::string& key) try {
  const std::string entry = read_text_file(path);
  const std::string_view rest = std::string_view(entry).substr(std::min(entry.size(), digest("").size()));
  if (!entry.starts_with(digest(rest)) || !rest.starts_with(key)) return std::nullopt;
  return std::string(rest.substr(key.size()));
} catch (const Error&) {
  return std::nullopt;
}

void write_entry(const fs::path& path, const std::string& rest) try {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  const std::string entry = digest(rest) + rest;
  OutputFile file(path);
  file.write(std::as_bytes(std::span(entry)));
  file.commit();
} catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): a cache that cannot be written costs only time
}

}  // namespace

struct Compiler::Nvrtc {
  INGOT_NVRTC_FUNCTIONS(INGOT_DECLARE_FUNCTION)

  bool knows(int architecture) const {
    int count = 0;
    nvrtcGetNumSupportedArchs(&count);
    std::vector<int> known(count);
    nvrtcGetSupportedArchs(known.data());
    return std::ranges::count(known, architecture) > 0;
  }
};

std::shared_ptr<const Compiler::Nvrtc> Compiler::find_nvrtc(int architecture, int driver_version) {
  const int newest = std::clamp(driver_version / 1000, 12, 13);
  for (const fs::path& folder : nvrtc_folders()) {
    for (int major = newest; major >= 12; --major) {
      void* library = dlopen((folder / formatted("libnvrtc.so.{}", major)).c_str(), RTLD_NOW);
      if (library == nullptr) continue;
      Nvrtc functions;
      INGOT_NVRTC_FUNCTIONS(INGOT_FIND_FUNCTION)
      if (functions.knows(architecture)) return std::make_shared<Nvrtc>(functions);
      dlclose(library);
    }
  }
  fail(Error::Kind::kSystem,
       "no NVRTC (libnvrtc.so.{0}) that compiles for sm_{1}: install the CUDA {0} toolkit, and set CUDA_HOME if it is "
       "not in /usr/local/cuda. The Python package's `cuda` extra brings one too",
       newest, architecture);
}

Compiler::Compiler(int architecture, int driver_version, fs::path cache)
    : nvrtc_(find_nvrtc(architecture, driver_version)),
      // wgmma needs sm_90a. Contraction is off, so that a result's bits follow from the source.
      options_{formatted("--gpu-architecture=sm_{}{}", architecture, architecture == 90 ? "a" : ""), "--std=c++20",
               "--device-as-default-execution-space", "--fmad=false"},
      cache_(std::move(cache)) {
  std::string files;
  for (const EmbeddedFile& file : cuda_kernel_files()) files += file.text;
  fingerprint_ = formatted("// NVRTC {} {} {}\n", version(), joined(options_, " "), digest(files));
}

std::string Compiler::version() const {
  int major = 0, minor = 0;
  nvrtc_->nvrtcVersion(&major, &minor);
  return formatted("{}.{}", major, minor);
}

std::string Compiler::compile_one(const Kernel& kernel) const {
  std::vector<const char*> names, texts, options;
  for (const EmbeddedFile& file : cuda_kernel_files()) {  // string literals, so they end in a null
    names.push_back(file.name.begin());
    texts.push_back(file.text.begin());
  }
  std::ranges::transform(options_, std::back_inserter(options), &std::string::c_str);

  nvrtcProgram program = nullptr;
  const auto destroy = [&](nvrtcProgram* handle) { nvrtc_->nvrtcDestroyProgram(handle); };
  const std::unique_ptr<nvrtcProgram, decltype(destroy)> owner(&program, destroy);
  const auto check = [&](nvrtcResult result) {
    if (result == NVRTC_SUCCESS) return;
    size_t size = 1;
    nvrtc_->nvrtcGetProgramLogSize(program, &size);
    std::vector<char> log(size);
    nvrtc_->nvrtcGetProgramLog(program, log.data());
    fail(Error::Kind::kSystem, "NVRTC {} cannot compile {}.cu: {}\n{}", version(), kernel.name(),
         nvrtc_->nvrtcGetErrorString(result), log.data());
  };
  check(nvrtc_->nvrtcCreateProgram(&program, kernel.source().c_str(), "specialised.cu", names.size(), texts.data(),
                                   names.data()));
  check(nvrtc_->nvrtcCompileProgram(program, options.size(), options.data()));
  size_t size = 0;
  check(nvrtc_->nvrtcGetCUBINSize(program, &size));
  std::string cubin(size, 0);
  check(nvrtc_->nvrtcGetCUBIN(program, cubin.data()));
  return cubin;
}

std::vector<std::string> Compiler::compile(std::span<const Kernel> kernels, const OnProgress& on_progress) const {
  struct Miss {
    size_t index;
    std::string key;
    fs::path path;
  };
  std::vector<std::string> cubins(kernels.size());
  std::vector<Miss> misses;
  for (size_t i = 0; i < kernels.size(); ++i) {
    std::string key = fingerprint_ + kernels[i].source();
    fs::path path = cache_ / formatted("{}-{}", kernels[i].name(), digest(key));
    if (std::optional<std::string> cubin = read_entry(path, key)) {
      cubins[i] = std::move(*cubin);
    } else {
      misses.push_back({i, std::move(key), std::move(path)});
    }
  }
  if (misses.empty()) return cubins;

  const auto report = [&](int64_t done) {
    if (on_progress) on_progress({"Compiling kernels", done, std::ssize(misses), Progress::Unit::kItems});
  };
  std::atomic<int> done = 0;
  ThreadPool().run(misses.size(), [&](int task, int thread) {
    if (thread == 0) report(done);
    const Miss& miss = misses[task];
    cubins[miss.index] = compile_one(kernels[miss.index]);
    write_entry(miss.path, miss.key + cubins[miss.index]);
    ++done;
  });
  report(done);
  return cubins;
}

}  // namespace ingot::cuda
