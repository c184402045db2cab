// The backend's GPU, on the browser's WebGPU. See web/module/gpu.js. JavaScript takes 64-bit numbers as doubles.
#include "backend/webgpu/gpu.h"

#include "base/json.h"
#include "host.h"

using namespace ingot::webgpu;

extern "C" {
int32_t host_find_gpu();
int32_t host_create_buffer(double bytes);
int32_t host_write(Handle buffer, double offset, const std::byte* bytes, size_t size);
int32_t host_copy(Handle from, double from_offset, Handle to, double to_offset, double bytes);
int32_t host_compile(const char* name, size_t name_size, const char* source, size_t source_size, const Access* bindings,
                     size_t count);
int32_t host_bind(Handle pipeline, const Binding* bindings, size_t count);
int32_t host_dispatch(const Dispatch* dispatches, size_t count);
int32_t host_start_read(Handle buffer, double offset, double bytes);
int32_t host_finish_read(Handle read, std::byte* out, size_t size);
int32_t host_release(Handle handle);
}

static_assert(sizeof(Binding) == 3 * sizeof(uint32_t) && sizeof(Dispatch) == 5 * sizeof(uint32_t));

namespace ingot::webgpu {
namespace {

using web::checked;

// The worker has opened the device, and whatever is left on it goes when the worker ends.
class BrowserGpu final : public Gpu {
 public:
  Handle create_buffer(int64_t bytes) override { return checked(host_create_buffer(bytes)); }

  void write(Handle buffer, int64_t offset, std::span<const std::byte> bytes) override {
    checked(host_write(buffer, offset, bytes.data(), bytes.size()));
  }

  void copy(Handle from, int64_t from_offset, Handle to, int64_t to_offset, int64_t bytes) override {
    checked(host_copy(from, from_offset, to, to_offset, bytes));
  }

  Handle compile(std::string_view name, std::string_view source, std::span<const Access> bindings) override {
    return checked(
        host_compile(name.data(), name.size(), source.data(), source.size(), bindings.data(), bindings.size()));
  }

  Handle bind(Handle pipeline, std::span<const Binding> bindings) override {
    return checked(host_bind(pipeline, bindings.data(), bindings.size()));
  }

  void dispatch(std::span<const Dispatch> dispatches) override {
    checked(host_dispatch(dispatches.data(), dispatches.size()));
  }

  Handle start_read(Handle buffer, int64_t offset, int64_t bytes) override {
    return checked(host_start_read(buffer, offset, bytes));
  }

  void finish_read(Handle read, std::span<std::byte> out) override {
    checked(host_finish_read(read, out.data(), out.size()));
  }

  void release(Handle handle) override { host_release(handle); }
};

}  // namespace

Capabilities find_gpu() {
  const Json found = parse_json(web::answer_to(host_find_gpu(), Error::Kind::kBadInput), "the GPU's description");
  return {.name = found.at("name"),
          .software = found.at("software"),
          .f16 = found.at("f16"),
          .packed_dot = found.at("packed_dot"),
          .subgroups = found.at("subgroups"),
          .directives = found.at("directives"),
          .binding_bytes = found.at("binding_bytes"),
          .workgroup_bytes = found.at("workgroup_bytes"),
          .workgroup_threads = found.at("workgroup_threads"),
          .memory_bytes = found.at("memory_bytes"),
          .can_wait = false};
}

std::unique_ptr<Gpu> open_gpu() { return std::make_unique<BrowserGpu>(); }

}  // namespace ingot::webgpu
