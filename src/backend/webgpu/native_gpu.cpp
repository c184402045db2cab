// Gpu on wgpu-native, whose callbacks all run inside the call that causes them.
#include <algorithm>
#include <map>
#include <unordered_map>

#include "backend/webgpu/native_adapter.h"
#include "base/error.h"

namespace ingot::webgpu {
namespace {

constexpr int64_t kMostUnsentBytes = 64 << 20;  // writes wait in the host's memory until a submission has run
constexpr int64_t kMostSpareBytes = 64 << 20;   // of buffers that reads have finished with

WGPUStringView view_of(std::string_view text) { return {std::to_address(text.begin()), text.size()}; }

class NativeGpu : public Gpu {
 public:
  NativeGpu() : device_(open_device(failure_)), queue_(wgpuDeviceGetQueue(device_.get()), wgpuQueueRelease) {}

  Handle create_buffer(int64_t bytes) override {
    buffers_[++last_] = new_buffer(
        bytes, WGPUBufferUsage_Storage | WGPUBufferUsage_Uniform | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst);
    return last_;
  }

  void write(Handle buffer, int64_t offset, std::span<const std::byte> bytes) override {
    if (encoder_) submit();
    if (unsent_bytes_ > kMostUnsentBytes) wait_for(submit());
    wgpuQueueWriteBuffer(queue_.get(), buffers_.at(buffer).get(), offset, bytes.data(), bytes.size());
    unsent_bytes_ += bytes.size();
    failure_.check();
  }

  void copy(Handle from, int64_t from_offset, Handle to, int64_t to_offset, int64_t bytes) override {
    wgpuCommandEncoderCopyBufferToBuffer(encoder(), buffers_.at(from).get(), from_offset, buffers_.at(to).get(),
                                         to_offset, bytes);
  }

  Handle compile(std::string_view name, std::string_view source, std::span<const Access> bindings) override {
    constexpr std::array kTypes = {WGPUBufferBindingType_Uniform, WGPUBufferBindingType_ReadOnlyStorage,
                                   WGPUBufferBindingType_Storage};
    std::vector<WGPUBindGroupLayoutEntry> entries;
    for (const Access access : bindings) {
      entries.push_back({.binding = static_cast<uint32_t>(entries.size()),
                         .visibility = WGPUShaderStage_Compute,
                         .buffer = {.type = kTypes[static_cast<int>(access)]}});
    }
    const WGPUBindGroupLayoutDescriptor group{.entryCount = entries.size(), .entries = entries.data()};
    Pipeline made{.group = {wgpuDeviceCreateBindGroupLayout(device_.get(), &group), wgpuBindGroupLayoutRelease}};
    WGPUBindGroupLayout first_group = made.group.get();
    const WGPUPipelineLayoutDescriptor groups{.bindGroupLayoutCount = 1, .bindGroupLayouts = &first_group};
    const Owned<WGPUPipelineLayout> layout(wgpuDeviceCreatePipelineLayout(device_.get(), &groups),
                                           wgpuPipelineLayoutRelease);
    const WGPUShaderSourceWGSL wgsl{{.sType = WGPUSType_ShaderSourceWGSL}, view_of(source)};
    const WGPUShaderModuleDescriptor text{&wgsl.chain, view_of(name)};
    const Owned<WGPUShaderModule> shader(wgpuDeviceCreateShaderModule(device_.get(), &text), wgpuShaderModuleRelease);
    failure_.check();
    const WGPUComputePipelineDescriptor pipeline{.label = text.label,
                                                 .layout = layout.get(),
                                                 .compute = {.module = shader.get(), .entryPoint = view_of("main")}};
    made.pipeline = {wgpuDeviceCreateComputePipeline(device_.get(), &pipeline), wgpuComputePipelineRelease};
    failure_.check();
    pipelines_[++last_] = std::move(made);
    return last_;
  }

  Handle bind(Handle pipeline, std::span<const Binding> bindings) override {
    std::vector<WGPUBindGroupEntry> entries;
    for (const auto [buffer, offset, bytes] : bindings)
      entries.push_back({nullptr, static_cast<uint32_t>(entries.size()), buffers_.at(buffer).get(), offset, bytes});
    const WGPUBindGroupDescriptor group{
        .layout = pipelines_.at(pipeline).group.get(), .entryCount = entries.size(), .entries = entries.data()};
    Owned<WGPUBindGroup> made(wgpuDeviceCreateBindGroup(device_.get(), &group), wgpuBindGroupRelease);
    failure_.check();
    groups_[++last_] = std::move(made);
    return last_;
  }

  void dispatch(std::span<const Dispatch> dispatches) override {
    if (encoder_) submit();
    encode_pass(dispatches, nullptr);
  }

  // Each is a pass of its own, which adds a few microseconds to it.
  std::vector<double> dispatch_timed(std::span<const Dispatch> dispatches) override {
    if (wgpuDeviceHasFeature(device_.get(), WGPUFeatureName_TimestampQuery) == 0)
      return Gpu::dispatch_timed(dispatches);
    std::vector<double> seconds;
    for (uint32_t count = 0; !dispatches.empty(); dispatches = dispatches.subspan(count)) {
      count = std::min<size_t>(dispatches.size(), 1024);
      const WGPUQuerySetDescriptor queries{.type = WGPUQueryType_Timestamp, .count = 2 * count};
      const Owned<WGPUQuerySet> set(wgpuDeviceCreateQuerySet(device_.get(), &queries), wgpuQuerySetRelease);
      for (uint32_t i = 0; i < count; ++i) {
        const WGPUComputePassTimestampWrites writes{set.get(), 2 * i, 2 * i + 1};
        encode_pass(dispatches.subspan(i, 1), &writes);
      }
      std::vector<uint64_t> ticks(queries.count);
      const std::span<std::byte> bytes = std::as_writable_bytes(std::span(ticks));
      const Owned<WGPUBuffer> resolved =
          new_buffer(bytes.size(), WGPUBufferUsage_QueryResolve | WGPUBufferUsage_CopySrc);
      wgpuCommandEncoderResolveQuerySet(encoder(), set.get(), 0, queries.count, resolved.get(), 0);
      finish_read(read_from(resolved.get(), 0, bytes.size()), bytes);
      const double tick = wgpuQueueGetTimestampPeriod(queue_.get()) * 1e-9;
      for (uint32_t i = 0; i < count; ++i) seconds.push_back((ticks[2 * i + 1] - ticks[2 * i]) * tick);
    }
    return seconds;
  }

  Handle start_read(Handle buffer, int64_t offset, int64_t bytes) override {
    return read_from(buffers_.at(buffer).get(), offset, bytes);
  }

  void finish_read(Handle handle, std::span<std::byte> out) override {
    Read& read = reads_.at(handle);
    if (!read.status) wait_for(read.submission);
    if (read.status != WGPUMapAsyncStatus_Success) fail(Error::Kind::kSystem, "the GPU did not return its results");
    std::copy_n(static_cast<const std::byte*>(wgpuBufferGetConstMappedRange(read.buffer.get(), 0, out.size())),
                out.size(), out.begin());
    wgpuBufferUnmap(read.buffer.get());
    if (spare_bytes_ > kMostSpareBytes) spare_.clear(), spare_bytes_ = 0;
    spare_bytes_ += out.size();
    spare_.emplace(out.size(), std::move(read.buffer));
    reads_.erase(handle);
  }

  // A buffer's memory is free only when the work on it has ended, and whoever releases one is about to want more.
  void release(Handle handle) override {
    groups_.erase(handle);
    if (buffers_.erase(handle) > 0 && encoder_) wait_for(submit());
  }

 private:
  struct Pipeline {
    Owned<WGPUBindGroupLayout> group;
    Owned<WGPUComputePipeline> pipeline;
  };

  struct Read {
    std::optional<WGPUMapAsyncStatus> status;  // which releasing the buffer may set
    Owned<WGPUBuffer> buffer;
    WGPUSubmissionIndex submission = 0;
  };

  Owned<WGPUBuffer> new_buffer(int64_t bytes, WGPUBufferUsage usage) {
    const WGPUBufferDescriptor descriptor{.usage = usage, .size = static_cast<uint64_t>(bytes)};
    Owned<WGPUBuffer> buffer(wgpuDeviceCreateBuffer(device_.get(), &descriptor), wgpuBufferRelease);
    failure_.check();
    return buffer;
  }

  WGPUCommandEncoder encoder() {
    if (!encoder_) encoder_ = {wgpuDeviceCreateCommandEncoder(device_.get(), nullptr), wgpuCommandEncoderRelease};
    return encoder_.get();
  }

  void encode_pass(std::span<const Dispatch> dispatches, const WGPUComputePassTimestampWrites* writes) {
    const WGPUComputePassDescriptor descriptor{.timestampWrites = writes};
    const Owned<WGPUComputePassEncoder> pass(wgpuCommandEncoderBeginComputePass(encoder(), &descriptor),
                                             wgpuComputePassEncoderRelease);
    for (const auto& [pipeline, bindings, groups] : dispatches) {
      wgpuComputePassEncoderSetPipeline(pass.get(), pipelines_.at(pipeline).pipeline.get());
      wgpuComputePassEncoderSetBindGroup(pass.get(), 0, groups_.at(bindings).get(), 0, nullptr);
      wgpuComputePassEncoderDispatchWorkgroups(pass.get(), groups[0], groups[1], groups[2]);
    }
    wgpuComputePassEncoderEnd(pass.get());
  }

  // wgpu-native ends the process if it is given commands that have failed, so they are checked first.
  WGPUSubmissionIndex submit() {
    const Owned<WGPUCommandBuffer> commands(wgpuCommandEncoderFinish(encoder(), nullptr), wgpuCommandBufferRelease);
    encoder_.reset();
    failure_.check();
    unsent_bytes_ = 0;
    WGPUCommandBuffer first = commands.get();
    return wgpuQueueSubmitForIndex(queue_.get(), 1, &first);
  }

  void wait_for(WGPUSubmissionIndex submission) {
    wgpuDevicePoll(device_.get(), 1, &submission);
    failure_.check();
  }

  Handle read_from(WGPUBuffer buffer, int64_t offset, int64_t bytes) {
    auto spare = spare_.extract(bytes);
    if (spare) spare_bytes_ -= bytes;
    Owned<WGPUBuffer> copy =
        spare ? std::move(spare.mapped()) : new_buffer(bytes, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst);
    wgpuCommandEncoderCopyBufferToBuffer(encoder(), buffer, offset, copy.get(), 0, bytes);
    const WGPUSubmissionIndex submission = submit();
    Read& read = reads_[++last_] = {.buffer = std::move(copy), .submission = submission};
    const auto note = [](WGPUMapAsyncStatus status, WGPUStringView /*message*/, void* target, void* /*unused*/) {
      static_cast<Read*>(target)->status = status;
    };
    wgpuBufferMapAsync(read.buffer.get(), WGPUMapMode_Read, 0, bytes,
                       {.mode = WGPUCallbackMode_AllowProcessEvents, .callback = note, .userdata1 = &read});
    return last_;
  }

  Failure failure_;
  std::unordered_map<Handle, Read> reads_;  // before the device, which ends those that are pending as it goes
  Owned<WGPUDevice> device_;
  Owned<WGPUQueue> queue_;
  std::unordered_map<Handle, Owned<WGPUBuffer>> buffers_;
  std::unordered_map<Handle, Pipeline> pipelines_;
  std::unordered_map<Handle, Owned<WGPUBindGroup>> groups_;
  std::multimap<int64_t, Owned<WGPUBuffer>> spare_;  // by size
  Owned<WGPUCommandEncoder> encoder_;
  int64_t unsent_bytes_ = 0, spare_bytes_ = 0;
  Handle last_ = 0;
};

}  // namespace

std::unique_ptr<Gpu> open_gpu() { return std::make_unique<NativeGpu>(); }

}  // namespace ingot::webgpu
