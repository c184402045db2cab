#include "backend/cuda/launcher.h"

#include <algorithm>
#include <map>

namespace ingot::cuda {

Launcher::Launcher(const Gpu& gpu, Compiler compiler)
    : gpu_(gpu), compiler_(std::move(compiler)), stream_(make_stream()) {}

void Launcher::wait() const { check(driver().cuStreamSynchronize(stream()), "run a step"); }

Launcher::Loaded Launcher::load_cubin(const std::string& cubin, const Launch& launch) const {
  const std::string action = "load the kernel " + launch.kernel.name();
  CUmodule module = nullptr;
  check(driver().cuModuleLoadData(&module, cubin.data()), action);
  Loaded loaded{.module = Owned<CUmodule>(module)};
  check(driver().cuModuleGetFunction(&loaded.function, module, launch.kernel.name().c_str()), action);
  const auto set = [&](CUfunction_attribute attribute, int value) {
    check(driver().cuFuncSetAttribute(loaded.function, attribute, value), action);
  };
  int declared = 0;
  check(driver().cuFuncGetAttribute(&declared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, loaded.function), action);
  set(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, gpu_.target.shared_bytes - declared);
  // Two kernels share a processor only if they agree on how much of its L1 is shared memory.
  if (!launch.geometry.wants_cache)
    set(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, CU_SHAREDMEM_CARVEOUT_MAX_SHARED);
  return loaded;
}

std::vector<CUfunction> Launcher::load(std::span<const Launch> launches, const OnProgress& on_progress) {
  std::vector<std::string> sources;
  std::map<std::string, const Launch*> missing;
  for (const Launch& launch : launches) {
    sources.push_back(launch.kernel.source());
    if (!loaded_.contains(sources.back())) missing.emplace(sources.back(), &launch);
  }
  std::vector<Kernel> kernels;
  std::ranges::transform(missing, std::back_inserter(kernels), [](const auto& entry) { return entry.second->kernel; });
  const std::vector<std::string> cubins = compiler_.compile(kernels, on_progress);
  auto cubin = cubins.begin();
  for (const auto& [source, launch] : missing) loaded_.emplace(source, load_cubin(*cubin++, *launch));

  std::vector<CUfunction> functions;
  std::ranges::transform(sources, std::back_inserter(functions),
                         [&](const std::string& source) { return loaded_.at(source).function; });
  return functions;
}

void Launcher::run(std::span<const Launch> launches, std::span<const CUfunction> functions, uint64_t* stamps) const {
  CUlaunchAttribute overlap{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  overlap.value.programmaticStreamSerializationAllowed = 1;
  for (size_t i = 0; i < launches.size(); ++i) {
    const Geometry& geometry = launches[i].geometry;
    const CUlaunchConfig config{.gridDimX = static_cast<unsigned>(geometry.grid[0]),
                                .gridDimY = static_cast<unsigned>(geometry.grid[1]),
                                .gridDimZ = static_cast<unsigned>(geometry.grid[2]),
                                .blockDimX = static_cast<unsigned>(geometry.threads),
                                .blockDimY = 1,
                                .blockDimZ = 1,
                                .sharedMemBytes = static_cast<unsigned>(geometry.shared_bytes),
                                .hStream = stream(),
                                .attrs = &overlap,
                                .numAttrs = gpu_.overlaps_kernels() && i > 0 ? 1U : 0U};
    uint64_t* stamp = stamps == nullptr ? nullptr : stamps + i;
    std::array<void*, 2> parameters = {const_cast<std::byte*>(launches[i].arguments.data()),
                                       static_cast<void*>(&stamp)};
    const CUresult result = driver().cuLaunchKernelEx(&config, functions[i], parameters.data(), nullptr);
    if (result != CUDA_SUCCESS) check(result, "launch the kernel " + launches[i].kernel.name());
  }
}

Owned<CUgraphExec> Launcher::record(std::span<const Launch> launches, std::span<const CUfunction> functions,
                                    uint64_t* stamps) const {
  constexpr std::string_view kAction = "record a graph";
  check(driver().cuStreamBeginCapture(stream(), CU_STREAM_CAPTURE_MODE_RELAXED), kAction);
  CUgraph graph = nullptr;
  try {
    run(launches, functions, stamps);
  } catch (const Error&) {
    driver().cuStreamEndCapture(stream(), &graph);
    const Owned<CUgraph> abandoned(graph);
    throw;
  }
  check(driver().cuStreamEndCapture(stream(), &graph), kAction);
  const Owned<CUgraph> recorded(graph);
  CUgraphExec executable = nullptr;
  check(driver().cuGraphInstantiateWithFlags(&executable, graph, 0), kAction);
  return Owned<CUgraphExec>(executable);
}

void Launcher::replay(CUgraphExec graph) const { check(driver().cuGraphLaunch(graph, stream()), "launch a graph"); }

}  // namespace ingot::cuda
