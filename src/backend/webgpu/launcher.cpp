#include "backend/webgpu/launcher.h"

#include <algorithm>
#include <bit>

#include "backend/webgpu/wgsl.h"

namespace ingot::webgpu {
namespace {

constexpr size_t kMostPlans = 32;
constexpr int64_t kLeastBytes = 1 << 20;  // of memory that grows, so that it seldom has to
constexpr int kArgumentWords = 64;        // a binding starts at a multiple of this

}  // namespace

Launcher::Launcher(Gpu& gpu, const Program& program, const Storage& storage)
    : gpu_(gpu), program_(program), storage_(storage) {}

void Launcher::compile(std::span<const Launch> launches, const OnProgress& on_progress) {
  const int64_t total = launches.size();
  for (int64_t done = 0; const Launch& launch : launches) {
    pipeline_of(launch.kernel);
    constants_of(launch.kernel);
    if (on_progress) on_progress({"Compiling kernels", ++done, total, Progress::Unit::kItems});
  }
}

Handle Launcher::pipeline_of(const Kernel& kernel) {
  std::string text = kernel.text();
  if (const auto found = pipelines_.find(text); found != pipelines_.end()) return found->second;
  std::vector<Access> accesses = {Access::kUniform, Access::kRead, Access::kRead, Access::kWrite, Access::kRead};
  for (const Resource& resource : kernel.resources) accesses.push_back(resource.access);
  const Handle pipeline = gpu_.compile(kernel.name(), program_.device.directives + expand(text), accesses);
  return pipelines_[std::move(text)] = pipeline;
}

Binding Launcher::constants_of(const Kernel& kernel) {
  if (const auto found = constants_.find(kernel.constants); found != constants_.end()) return found->second;
  std::vector<uint32_t> words;
  for (const Constant& constant : kernel.constants) {
    if (const auto* id = std::get_if<WeightId>(&constant)) {
      for (const float value : program_.graph.weights[*id].floats()) words.push_back(std::bit_cast<uint32_t>(value));
    } else {
      std::ranges::copy(std::get<1>(constant), std::back_inserter(words));
    }
    words.resize(padded(words.size(), kConstantWords));
  }
  words.resize(std::max<size_t>(words.size(), kConstantWords));
  const uint32_t bytes = words.size() * kWordBytes;
  const Handle buffer = gpu_.create_buffer(bytes);
  gpu_.write(buffer, 0, std::as_bytes(std::span(words)));
  return constants_[kernel.constants] = {buffer, 0, bytes};
}

void Launcher::forget_plans() {
  for (const auto& [shape, ready] : std::exchange(plans_, {})) {
    if (!ready) continue;
    for (const Dispatch& dispatch : ready->dispatches) gpu_.release(dispatch.bindings);
    gpu_.release(ready->arguments);
  }
}

void Launcher::reserve(Binding& memory, int64_t bytes) {
  if (memory.buffer != 0 && memory.bytes >= bytes) return;
  forget_plans();
  if (memory.buffer != 0) gpu_.release(std::exchange(memory, {}).buffer);
  const uint32_t size = std::min(padded(std::max(kLeastBytes, bytes + bytes / 8), 16), program_.device.binding_bytes);
  memory = {gpu_.create_buffer(size), 0, size};
}

const Launcher::ReadyPlan* Launcher::prepare(const PassShape& shape, std::span<const uint32_t> description) {
  if (description.size_bytes() > program_.device.binding_bytes) return nullptr;
  reserve(description_, description.size_bytes());
  if (!plans_.contains(shape)) {
    if (plans_.size() == kMostPlans) forget_plans();
    Plan plan = plan_pass(program_, shape);
    std::optional<ReadyPlan> ready;
    if (plan.fits(program_.device)) ready = bind(std::move(plan));
    plans_.emplace(shape, std::move(ready));
  }
  const std::optional<ReadyPlan>& ready = plans_.at(shape);
  if (ready) gpu_.write(description_.buffer, 0, std::as_bytes(description));
  return ready ? &*ready : nullptr;
}

Launcher::ReadyPlan Launcher::bind(Plan plan) {
  for (const int arena : {0, 1}) reserve(arenas_[arena], plan.arena_words[arena] * kWordBytes);
  compile(plan.launches, {});  // first, since what may fail should not leave handles behind
  std::vector<uint32_t> arguments;
  std::vector<Binding> ranges;
  for (const Launch& launch : plan.launches) {
    const uint32_t first = arguments.size();
    for (const auto& [name, value] : launch.kernel.arguments) arguments.push_back(value);
    arguments.resize(padded(arguments.size(), kArgumentWords));
    ranges.push_back(
        {0, static_cast<uint32_t>(first * kWordBytes), static_cast<uint32_t>((arguments.size() - first) * kWordBytes)});
  }
  ReadyPlan ready{.plan = std::move(plan), .arguments = gpu_.create_buffer((arguments.size() + 1) * kWordBytes)};
  gpu_.write(ready.arguments, 0, std::as_bytes(std::span(arguments)));
  for (auto range = ranges.begin(); const auto& [kernel, groups, node] : ready.plan.launches) {
    range->buffer = ready.arguments;
    std::vector bindings = {*range++, description_, arenas_[1 - kernel.arena], arenas_[kernel.arena],
                            constants_of(kernel)};
    for (const Resource& resource : kernel.resources) bindings.push_back(storage_.binding_of(resource));
    Dispatch& dispatch = ready.dispatches.emplace_back(Dispatch{pipeline_of(kernel)});
    dispatch.bindings = gpu_.bind(dispatch.pipeline, bindings);
    std::ranges::copy(groups, dispatch.groups.begin());
  }
  return ready;
}

}  // namespace ingot::webgpu
