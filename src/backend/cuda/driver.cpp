#include "backend/cuda/driver.h"

#include <array>
#include <bit>

namespace ingot::cuda {
namespace {

using enum Error::Kind;

constexpr int kOldestArchitecture = 80;

Driver open_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) {
    fail(kSystem,
         "no NVIDIA driver (libcuda.so.1): install version 525 or later, or start the container with --gpus all");
  }
  Driver functions;
  INGOT_DRIVER_FUNCTIONS(INGOT_FIND_FUNCTION)
  return functions;
}

std::string error_text(CUresult result) {
  const char* text = nullptr;
  driver().cuGetErrorString(result, &text);
  return text != nullptr ? text : formatted("error {}", static_cast<int>(result));
}

Gpu examine_gpu() {
  if (const CUresult result = driver().cuInit(0); result != CUDA_SUCCESS) {
    fail(kSystem, "the NVIDIA driver did not start ({}): check nvidia-smi and CUDA_VISIBLE_DEVICES",
         error_text(result));
  }
  Gpu gpu;
  const auto described = [](CUresult result) { check(result, "describe itself"); };
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    described(driver().cuDeviceGetAttribute(&value, which, gpu.device));
    return value;
  };
  std::array<char, 256> name{};
  size_t memory_bytes = 0;
  described(driver().cuDeviceGet(&gpu.device, 0));
  described(driver().cuDeviceGetName(name.data(), name.size(), gpu.device));
  described(driver().cuDeviceTotalMem(&memory_bytes, gpu.device));
  described(driver().cuDriverGetVersion(&gpu.driver_version));
  gpu.name = name.data();
  gpu.memory_bytes = memory_bytes;
  gpu.target = {.architecture = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
                                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
                .processors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                .shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};
  if (gpu.target.architecture < kOldestArchitecture) {
    fail(kSystem, "{} is sm_{}, and Ingot needs sm_{} (an A100 or RTX 30) or later: use --device cpu", gpu.name,
         gpu.target.architecture, kOldestArchitecture);
  }
  return gpu;
}

}  // namespace

const Driver& driver() {
  static const Driver kDriver = open_driver();
  return kDriver;
}

void check(CUresult result, std::string_view action) {
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    fail(kOutOfMemory, "the GPU has no memory left to {}: close other programs that use it, or use --device cpu",
         action);
  }
  if (result != CUDA_SUCCESS) fail(kSystem, "the GPU failed to {}: {}", action, error_text(result));
}

const Gpu& first_gpu() {
  static const Gpu kGpu = examine_gpu();
  return kGpu;
}

void enter_context() {
  static auto* const kContext = [] {
    CUcontext context = nullptr;
    check(driver().cuDevicePrimaryCtxRetain(&context, first_gpu().device), "start");
    return context;
  }();
  check(driver().cuCtxSetCurrent(kContext), "start");
}

int64_t free_memory_bytes() {
  size_t free = 0, total = 0;
  check(driver().cuMemGetInfo(&free, &total), "count its memory");
  return free;
}

Owned<CUstream> make_stream() {
  CUstream stream = nullptr;
  check(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "make a stream");
  return Owned<CUstream>(stream);
}

Owned<CUevent> make_event() {
  CUevent event = nullptr;
  check(driver().cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "make an event");
  return Owned<CUevent>(event);
}

Memory Memory::on_device(int64_t bytes, std::string_view purpose) {
  CUdeviceptr address = 0;
  const CUresult result = driver().cuMemAlloc(&address, bytes);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    fail(kOutOfMemory,
         "the GPU has no room for {}: {} needed, {} free. Close other programs that use it, or use a smaller "
         "quantisation, a shorter --context or --device cpu",
         purpose, formatted_bytes(bytes), formatted_bytes(free_memory_bytes()));
  }
  check(result, "allocate memory");
  Memory memory;
  memory.data_ = {std::bit_cast<std::byte*>(address),
                  [](std::byte* data) { driver().cuMemFree(device_address(data)); }};
  memory.size_ = bytes;
  return memory;
}

Memory Memory::on_host(int64_t bytes) {
  void* pinned = nullptr;
  const CUresult result = driver().cuMemAllocHost(&pinned, bytes);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    fail(kOutOfMemory, "cannot pin {} of host memory for the GPU: ask for fewer rows a step", formatted_bytes(bytes));
  }
  check(result, "pin host memory");
  Memory memory;
  memory.data_ = {static_cast<std::byte*>(pinned), [](std::byte* data) { driver().cuMemFreeHost(data); }};
  memory.size_ = bytes;
  return memory;
}

}  // namespace ingot::cuda
