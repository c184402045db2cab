// The floor under WebGPU's decode: how many steps of empty dispatches run in a second, submitted as the backend does.
//
//   dispatches [COUNT...]
#include <cstdio>
#include <string>
#include <utility>
#include <vector>

#include "backend/webgpu/gpu.h"
#include "base/stopwatch.h"

namespace {

using namespace ingot::webgpu;

// Each dispatch may write the same buffer, so each waits for the one before.
double steps_per_second(Gpu& gpu, int dispatches) {
  constexpr int kSteps = 500, kBytes = 16;
  const Handle buffer = gpu.create_buffer(kBytes);
  const Handle pipeline = gpu.compile("empty", "@compute @workgroup_size(64) fn main() {}", std::array{Access::kWrite});
  std::vector<Dispatch> step(dispatches);
  for (Dispatch& dispatch : step) dispatch = {pipeline, gpu.bind(pipeline, std::array{Binding{buffer, 0, kBytes}})};
  std::array<std::byte, kBytes> bytes{};
  Handle read = gpu.start_read(buffer, 0, kBytes);
  const ingot::Stopwatch clock;
  for (int i = 0; i < kSteps; ++i) {
    gpu.write(buffer, 0, bytes);
    gpu.dispatch(step);
    gpu.finish_read(std::exchange(read, gpu.start_read(buffer, 0, kBytes)), bytes);
  }
  gpu.finish_read(read, bytes);
  return kSteps / clock.seconds();
}

}  // namespace

int main(int count, char** arguments) {
  const std::unique_ptr<Gpu> gpu = open_gpu();
  std::puts(find_gpu().name.c_str());
  for (int i = 1; i < count; ++i)
    std::printf("%s dispatches: %.0f steps a second\n", arguments[i], steps_per_second(*gpu, std::stoi(arguments[i])));
}
