#include "backend/webgpu/native_adapter.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <vector>

#include <dlfcn.h>

namespace ingot::webgpu {
namespace {

constexpr auto kSubgroups = static_cast<WGPUFeatureName>(WGPUNativeFeature_Subgroup);
constexpr int64_t kMostBindingBytes = 1 << 30;

std::string text_of(WGPUStringView view) { return view.data == nullptr ? "" : std::string(view.data, view.length); }

// A discrete GPU if there is one, and a software adapter only if there is no other. It lasts as long as the process,
// since drivers do not all survive being unloaded.
WGPUAdapter best_adapter() {
  static WGPUAdapter adapter = [] {
    const WGPUInstanceExtras extras{.chain = {.sType = static_cast<WGPUSType>(WGPUSType_InstanceExtras)},
                                    .backends = WGPUInstanceBackend_Primary,
                                    .flags = WGPUInstanceFlag_DiscardHalLabels};
    const WGPUInstanceDescriptor descriptor{.nextInChain = &extras.chain};
    const WGPURequestAdapterOptions options{.featureLevel = WGPUFeatureLevel_Core,
                                            .powerPreference = WGPUPowerPreference_HighPerformance};
    const auto take = [](WGPURequestAdapterStatus /*status*/, WGPUAdapter found, WGPUStringView /*message*/,
                         void* target, void* /*unused*/) { *static_cast<WGPUAdapter*>(target) = found; };
    WGPUAdapter found = nullptr;
    wgpuInstanceRequestAdapter(
        wgpuCreateInstance(&descriptor), &options,
        {.mode = WGPUCallbackMode_AllowSpontaneous, .callback = take, .userdata1 = static_cast<void*>(&found)});
    return found;
  }();
  if (adapter == nullptr)
    fail(Error::Kind::kSystem,
         "WebGPU found no adapter: install the Vulkan loader (libvulkan1) and your GPU's Vulkan driver");
  return adapter;
}

WGPULimits limits_of(WGPUAdapter adapter) {
  WGPULimits limits{};
  wgpuAdapterGetLimits(adapter, &limits);
  return limits;
}

// WebGPU does not say how much memory a card has, so this asks Vulkan. The structs are those of Vulkan 1.0, which never
// change. Returns 0 if it cannot tell.
int64_t card_memory_bytes(const WGPUAdapterInfo& card) {
  struct InstanceInfo {
    int32_t type = 1;
    std::array<uint64_t, 7> nothing{};
  };
  struct Properties {
    uint32_t api_version, driver_version, vendor, device;
    std::array<uint64_t, 128> rest;
  };
  struct Heap {
    uint64_t bytes;
    uint32_t flags;  // of which the lowest says that it is the card's own
  };
  struct Memory {
    std::array<uint32_t, 1 + 32 * 2> types;
    uint32_t count;
    std::array<Heap, 16> heaps;
  };
  void* const vulkan = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_NOLOAD);
  const auto call = [&]<typename... Arguments>(const char* name, Arguments... arguments) {
    return reinterpret_cast<int32_t (*)(Arguments...)>(dlsym(vulkan, name))(arguments...);
  };
  const InstanceInfo request;
  void* instance = nullptr;
  if (vulkan == nullptr || call("vkCreateInstance", &request, nullptr, &instance) != 0) return 0;
  std::array<void*, 64> devices{};
  uint32_t count = devices.size();
  if (call("vkEnumeratePhysicalDevices", instance, &count, devices.data()) < 0) count = 0;
  uint64_t largest = 0;
  for (void* const device : std::span(devices).first(count)) {
    Properties properties{};
    Memory memory{};
    call("vkGetPhysicalDeviceProperties", device, &properties);
    call("vkGetPhysicalDeviceMemoryProperties", device, &memory);
    if (properties.vendor != card.vendorID || properties.device != card.deviceID) continue;
    for (const Heap& heap : std::span(memory.heaps).first(memory.count))
      largest = std::max(largest, (heap.flags & 1) * heap.bytes);
  }
  call("vkDestroyInstance", instance, nullptr);
  return largest;
}

// INGOT_WEBGPU_WITHOUT works around a driver's faults, and lets one adapter stand for lesser ones.
void withhold(Capabilities& device) {
  const char* const variable = std::getenv("INGOT_WEBGPU_WITHOUT");
  std::istringstream names(variable != nullptr ? variable : "");
  for (std::string name; std::getline(names, name, ',');) {
    if (name == "f16") {
      device.f16 = false;
    } else if (name == "subgroups") {
      device.subgroups = false;
    } else if (name == "packed-dot") {
      device.packed_dot = false;
    } else if (name == "large-workgroups") {
      device.workgroup_bytes = 16 << 10;
      device.workgroup_threads = 256;
    } else if (name == "large-buffers") {
      device.binding_bytes = 256 << 10;
    } else {
      fail("INGOT_WEBGPU_WITHOUT takes f16, subgroups, packed-dot, large-workgroups and large-buffers, not '{}'", name);
    }
  }
}

}  // namespace

Capabilities find_gpu() {
  WGPUAdapter adapter = best_adapter();
  WGPUAdapterInfo info{.adapterType = WGPUAdapterType_Unknown};
  wgpuAdapterGetInfo(adapter, &info);
  const WGPULimits limits = limits_of(adapter);
  Capabilities device{
      .name = text_of(info.device),
      .software = info.adapterType == WGPUAdapterType_CPU,
      .f16 = wgpuAdapterHasFeature(adapter, WGPUFeatureName_ShaderF16) != 0,
      .packed_dot = info.backendType != WGPUBackendType_Metal,  // which only emulates it
      .subgroups = wgpuAdapterHasFeature(adapter, kSubgroups) != 0,
      .binding_bytes = static_cast<int64_t>(
          std::min<uint64_t>({limits.maxStorageBufferBindingSize, limits.maxBufferSize, kMostBindingBytes}) / 16 * 16),
      .workgroup_bytes = static_cast<int>(limits.maxComputeWorkgroupStorageSize),
      .workgroup_threads =
          static_cast<int>(std::min(limits.maxComputeInvocationsPerWorkgroup, limits.maxComputeWorkgroupSizeX))};
  // Other GPUs share the host's memory. A tenth is left for the display.
  static const int64_t kCardBytes = info.adapterType == WGPUAdapterType_DiscreteGPU ? card_memory_bytes(info) : 0;
  device.memory_bytes = kCardBytes / 10 * 9;
  if (kCardBytes > 0) device.name += ", " + formatted_bytes(kCardBytes);
  wgpuAdapterInfoFreeMembers(info);
  withhold(device);
  if (device.f16) device.directives = "enable f16;\n";  // it has subgroups without asking, and refuses to be asked
  return device;
}

void Failure::check() {
  if (error) throw lost ? *error : *std::exchange(error, std::nullopt);
}

Owned<WGPUDevice> open_device(Failure& failure) {
  WGPUAdapter adapter = best_adapter();
  std::vector<WGPUFeatureName> features = {WGPUFeatureName_ShaderF16, WGPUFeatureName_TimestampQuery, kSubgroups};
  std::erase_if(features, [&](WGPUFeatureName feature) { return wgpuAdapterHasFeature(adapter, feature) == 0; });
  const WGPULimits limits = limits_of(adapter);
  const auto on_loss = [](const WGPUDevice* /*device*/, WGPUDeviceLostReason /*reason*/, WGPUStringView message,
                          void* target, void* /*unused*/) {
    *static_cast<Failure*>(target) = {
        Error(Error::Kind::kSystem, "the GPU was lost, so load the model again: " + text_of(message)), true};
  };
  const auto on_error = [](const WGPUDevice* /*device*/, WGPUErrorType type, WGPUStringView message, void* target,
                           void* /*unused*/) {
    std::optional<Error>& error = static_cast<Failure*>(target)->error;
    if (error) return;
    error = type == WGPUErrorType_OutOfMemory
                ? Error(Error::Kind::kOutOfMemory,
                        "the GPU is out of memory: say how much it has with --memory, or use a shorter --context")
                : Error(Error::Kind::kSystem, "WebGPU failed: " + text_of(message));
  };
  const WGPUDeviceDescriptor descriptor{
      .requiredFeatureCount = features.size(),
      .requiredFeatures = features.data(),
      .requiredLimits = &limits,
      .deviceLostCallbackInfo = {.mode = WGPUCallbackMode_AllowSpontaneous, .callback = on_loss, .userdata1 = &failure},
      .uncapturedErrorCallbackInfo = {.callback = on_error, .userdata1 = &failure}};
  using Answer = std::pair<WGPUDevice, std::string>;
  const auto take = [](WGPURequestDeviceStatus /*status*/, WGPUDevice device, WGPUStringView message, void* target,
                       void* /*unused*/) { *static_cast<Answer*>(target) = {device, text_of(message)}; };
  Answer answer;
  wgpuAdapterRequestDevice(adapter, &descriptor,
                           {.mode = WGPUCallbackMode_AllowSpontaneous, .callback = take, .userdata1 = &answer});
  if (answer.first == nullptr)
    fail(Error::Kind::kSystem, "WebGPU could not open {}: {}", find_gpu().name, answer.second);
  return {answer.first, wgpuDeviceRelease};
}

}  // namespace ingot::webgpu
