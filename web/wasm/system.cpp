// What a browser has in place of /proc and Highway's library, and refusals of what its module leaves out.
#include <numeric>

#include <hwy/targets.h>

#include "base/memory.h"
#include "base/processors.h"
#include "checkpoint/model_path.h"
#include "convert/matrices.h"
#include "host.h"
#include "image/image.h"

extern "C" {
int32_t host_threads();
int32_t host_processors();
double host_free_memory();
}

int64_t hwy::SupportedTargets() { return HWY_WASM; }

void hwy::Abort(const char* file, int line, const char* format, ...) {
  ingot::fail(ingot::Error::Kind::kSystem, "{}:{}: {}", file, line, format);
}

namespace ingot {

std::vector<int> allowed_processors() {
  std::vector<int> processors(host_processors());
  std::iota(processors.begin(), processors.end(), 0);
  return processors;
}

int usable_cores(const std::vector<int>& /*processors*/, const std::filesystem::path& /*root*/) {
  return host_threads();
}

std::string processor_name() { return "WebAssembly"; }

int64_t available_memory_bytes(const char* /*root*/) { return static_cast<int64_t>(host_free_memory()); }

// The worker has fetched it, and mounted its files.
std::filesystem::path resolve_model(std::string_view name, Checkpoint::Parts /*parts*/,
                                    const OnProgress& /*on_progress*/) {
  return name;
}

void validate(const Recipe& /*recipe*/) { fail("a browser cannot quantise: use `ingot convert` first"); }

void quantize(Blueprint& /*blueprint*/, const Checkpoint& /*checkpoint*/, const Recipe& recipe,
              const EngineOptions& /*options*/) {
  validate(recipe);
}

ImageSize image_size(std::string_view /*file*/) { fail("Ingot does not read images in a browser"); }

Image decode_image(std::string_view file) { return {.size = image_size(file)}; }

}  // namespace ingot
