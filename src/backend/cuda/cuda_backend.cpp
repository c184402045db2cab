#include "backend/cuda/cuda_backend.h"

#include <algorithm>
#include <cassert>
#include <map>

#include "backend/cuda/launcher.h"
#include "backend/cuda/tuning_file.h"
#include "backend/profile.h"
#include "base/file.h"

namespace ingot::cuda {
namespace {

constexpr int kStepRows = 4096, kLeastStepRows = 256;
constexpr int64_t kUsualWorkspaceBytes = 850'000'000;  // which keeps all but weights and pages under 1.5 GB
constexpr int kStepsInFlight = 2;
constexpr size_t kMostPlans = 128;
constexpr int64_t kLeastAllocation = 1 << 20;       // of memory that grows, so that it seldom has to
constexpr int64_t kDriverReserveBytes = 256 << 20;  // for graphs and kernels that come later
constexpr int64_t kContextBytes = 512 << 20;        // about what a process takes by using the GPU at all

Compiler make_compiler(const Gpu& gpu) {
  return {gpu.target.architecture, gpu.driver_version, cache_folder() / "cuda"};
}

Launch copy_launch(const void* from, void* to, int64_t bytes) {
  constexpr int kThreads = 256;
  const CopyArguments arguments{.from = from, .to = to, .count = static_cast<int>(bytes / 16)};
  return make_launch(Kernel("copy"),
                     {.grid = {std::max(1, ceil_div(arguments.count, kThreads)), 1, 1}, .threads = kThreads},
                     arguments);
}

// For memory on the GPU that grows.
int64_t with_slack(int64_t bytes) {
  return std::max({bytes, kLeastAllocation, std::min(bytes + bytes / 8, kUsualWorkspaceBytes)});
}

void reserve_on_host(Memory& memory, int64_t bytes) {
  if (memory.size() >= bytes) return;
  memory = {};
  memory = Memory::on_host(std::max(kLeastAllocation, bytes + bytes / 4));
}

class CudaBackend : public Backend {
 public:
  CudaBackend(const Gpu& gpu, Graph graph, const BackendOptions& options)
      : program_(std::move(graph), gpu.target, options.cache_type),
        tuning_(gpu, program_),
        weights_(Memory::on_device(program_.weights.bytes(), "the weights")),
        last_drawn_(Memory::on_device(options.max_sequences * sizeof(Token), "tokens")),
        pages_(program_.page_layout),
        launcher_(gpu, make_compiler(gpu)) {
    program_.choices = tuning_.choices();
    clear(last_drawn_);
    program_.weights.upload(weights_.data(), options);
    const Stopwatch clock;
    compile_usual_kernels(options);
    for (Flight& flight : flights_) {
      for (Memory* memory : {&flight.descriptions[0], &flight.descriptions[1], &flight.tokens})
        reserve_on_host(*memory, 1);
    }
    if (tuning_.takes_more()) {  // compiling has made the folder, if it can be
      tuning_.add(
          tune(program_, launcher_, [&](const Step& step) { return time_step(step); }, clock, options.on_progress));
      forget_plans();
    }
    traits_ = {.description = probe(), .steps_in_flight = kStepsInFlight, .block_format = "cuda"};
  }

  ~CudaBackend() override {
    enter_context();
    driver().cuStreamSynchronize(launcher_.stream());
  }

  const Traits& traits() const override { return traits_; }

  void submit(const Step& step) override {
    assert(submitted_ - collected_ < kStepsInFlight);
    enter_context();
    Flight& flight = flights_[submitted_ % kStepsInFlight];
    flight.token_count = flight.value_count = 0;
    for (const Run& run : step.runs) {
      (run.draw ? flight.token_count : flight.value_count) +=
          run.outputs * int64_t{run.draw ? 1 : program_.graph.output_width()};
    }
    reserve_on_host(flight.tokens, flight.token_count * sizeof(Token));
    reserve_on_host(flight.values, flight.value_count * sizeof(float));
    const int64_t hidden_width = program_.graph.hidden ? program_.graph.values[*program_.graph.hidden].width : 0;
    flight.hidden_count = step.rows.size() * hidden_width;
    reserve_on_host(flight.hidden, flight.hidden_count * sizeof(float));
    float *values = flight.values.as<float>(), *hidden = flight.hidden.as<float>();
    for (const Run::Kind kind : {Run::Kind::kGenerated, Run::Kind::kPrompt}) {
      const Pass pass = describe_pass(step, kind, pages_, {flight.tokens.as<Token>(), last_drawn_.as<Token>()});
      if (pass.shape.rows == 0) continue;
      const Plan& plan = run_pass(pass, flight.descriptions[static_cast<int>(kind)]);
      if (profile_) take_times(step, pass.shape, plan);
      const int64_t width = program_.graph.output_width();
      for (const auto [first, count] : pass.wanted) values = fetch(plan.output + first * width, count * width, values);
      hidden = fetch(plan.hidden, pass.shape.rows * hidden_width, hidden);
    }
    check(driver().cuEventRecord(flight.done.get(), launcher_.stream()), "run a step");
    ++submitted_;
  }

  StepResult collect() override {
    assert(collected_ < submitted_);
    enter_context();
    const Flight& flight = flights_[collected_++ % kStepsInFlight];
    check(driver().cuEventSynchronize(flight.done.get()), "run a step");
    return {.values = {flight.values.as<float>(), flight.values.as<float>() + flight.value_count},
            .tokens = {flight.tokens.as<Token>(), flight.tokens.as<Token>() + flight.token_count},
            .hidden = {flight.hidden.as<float>(), flight.hidden.as<float>() + flight.hidden_count}};
  }

  void copy_states(int from_sequence, int to_sequence) override {
    const int64_t bytes = program_.page_layout.state_bytes;
    if (bytes == 0) return;
    enter_context();
    check(driver().cuMemcpyDtoDAsync(device_address(pages_.states(to_sequence)),
                                     device_address(pages_.states(from_sequence)), bytes, launcher_.stream()),
          "copy states");
  }

  int64_t block_bytes(int table) const override {
    return table == CacheBlock::kStates ? program_.page_layout.state_bytes : program_.page_layout.page_bytes[table];
  }

  void export_block(CacheBlock block, std::span<std::byte> out) override {
    enter_context();
    fetch(address_of(block), out.size(), out.data());
    launcher_.wait();
  }

  void import_block(CacheBlock block, std::span<const std::byte> bytes) override {
    if (bytes.empty()) return;
    enter_context();
    check(driver().cuMemcpyHtoDAsync(device_address(address_of(block)), bytes.data(), bytes.size(), launcher_.stream()),
          "take a page");
    launcher_.wait();
  }

  void start_profile() override {
    forget_plans();
    profile_.emplace();
  }

  std::vector<KernelTime> take_profile() override {
    forget_plans();
    return std::exchange(profile_, std::nullopt).value_or(std::vector<KernelTime>{});
  }

 private:
  // What a step keeps in host memory until it is collected.
  struct Flight {
    std::array<Memory, 2> descriptions;  // by kind
    Memory tokens, values, hidden;
    int64_t token_count = 0, value_count = 0, hidden_count = 0;
    Owned<CUevent> done = make_event();
  };

  struct ReadyPlan {
    Plan plan;
    std::vector<CUfunction> functions;
    Owned<CUgraphExec> graph;  // of a generated pass
  };

  void compile_usual_kernels(const BackendOptions& options) {
    std::vector<Launch> launches = {copy_launch(nullptr, nullptr, 0)};
    for (const PassShape& shape : usual_shapes(std::min(kStepRows, options.context)))
      std::ranges::move(plan_pass(program_, shape, {}).launches, std::back_inserter(launches));
    copy_ = launcher_.load(launches, options.on_progress)[0];
  }

  std::byte* address_of(CacheBlock block) {
    return block.table == CacheBlock::kStates ? reinterpret_cast<std::byte*>(pages_.states(block.index))
                                              : pages_.address(block.table, block.index);
  }

  // Starts a copy to the host, and returns where that will end.
  template <typename T>
  T* fetch(const T* from, int64_t count, T* to) const {
    if (count > 0)
      check(driver().cuMemcpyDtoHAsync(to, device_address(from), count * sizeof(T), launcher_.stream()),
            "return its results");
    return to + count;
  }

  void clear(const Memory& memory) const {
    check(driver().cuMemsetD8Async(device_address(memory.data()), 0, memory.size(), launcher_.stream()),
          "clear memory");
  }

  void forget_plans() {
    enter_context();
    launcher_.wait();
    plans_.clear();
  }

  // Plans hold addresses, so they go when memory moves. Returns whether it did.
  bool reserve(Memory& memory, int64_t bytes) {
    if (memory.size() >= bytes) return false;
    forget_plans();
    memory = {};
    memory = Memory::on_device(with_slack(bytes), "a step's values");
    return true;
  }

  Plan plan_in_memory(const PassShape& shape) {
    Plan plan = plan_pass(program_, shape,
                          {description_.data(), workspace_.data(), arrivals_.as<int>(), last_drawn_.as<Token>()});
    const bool new_arrivals = reserve(arrivals_, plan.arrival_bytes);
    if (new_arrivals) clear(arrivals_);
    return reserve(workspace_, plan.workspace_bytes) || new_arrivals ? plan_in_memory(shape) : plan;
  }

  const ReadyPlan& ready_plan(const PassShape& shape) {
    if (const auto found = plans_.find(shape); found != plans_.end()) return found->second;
    if (plans_.size() == kMostPlans) forget_plans();
    ReadyPlan ready{.plan = plan_in_memory(shape)};
    std::vector<Launch>& launches = ready.plan.launches;
    if (profile_) {
      launches.push_back(copy_launch(nullptr, nullptr, 0));  // for its stamp
      reserve(stamps_, launches.size() * sizeof(uint64_t));
    }
    ready.functions = launcher_.load(launches);
    if (shape.kind == Run::Kind::kGenerated) ready.graph = launcher_.record(launches, ready.functions, stamps());
    return plans_.emplace(shape, std::move(ready)).first->second;
  }

  uint64_t* stamps() const { return profile_ ? stamps_.as<uint64_t>() : nullptr; }

  const Plan& run_pass(const Pass& pass, Memory& staging) {
    reserve(description_, pass.description.size());
    const ReadyPlan& ready = ready_plan(pass.shape);
    reserve_on_host(staging, pass.description.size());
    std::ranges::copy(pass.description, staging.data());
    launcher_.run(std::array{copy_launch(staging.data(), description_.data(), pass.description.size())}, {&copy_, 1},
                  nullptr);
    if (ready.graph) {
      launcher_.replay(ready.graph.get());
    } else {
      launcher_.run(ready.plan.launches, ready.functions, stamps());
    }
    return ready.plan;
  }

  // The least of a few tries, each of some steps on end.
  double time_step(const Step& step) {
    constexpr double kLeastSeconds = 0.002;
    forget_plans();
    const Pass pass = describe_pass(step, Run::Kind::kGenerated, pages_, {});
    run_pass(pass, flights_[0].descriptions[0]);
    const auto time = [&](int steps) {
      launcher_.wait();
      const Stopwatch clock;
      for (int i = 0; i < steps; ++i) launcher_.replay(ready_plan(pass.shape).graph.get());
      launcher_.wait();
      return clock.seconds() / steps;
    };
    const double first = time(1);
    const int steps = std::clamp(kLeastSeconds / first + 1, 1.0, 16.0);
    return std::min({first, time(steps), time(steps)});
  }

  void take_times(const Step& step, const PassShape& shape, const Plan& plan) {
    std::vector<uint64_t> times(plan.launches.size());
    fetch(stamps(), times.size(), times.data());
    launcher_.wait();
    // A launch's time runs from when its inputs were ready to when the next one's were.
    std::vector<TimedLaunch> launches(times.size() - 1);
    for (size_t i = 0; i < launches.size(); ++i)
      launches[i] = {plan.launches[i].node, (times[i + 1] - times[i]) * 1e-9};
    add_to_profile(*profile_, program_.graph, program_.page_layout.type, step, shape.kind, launches);
  }

  Program program_;
  TuningFile tuning_;
  Memory weights_, last_drawn_;
  Memory description_, workspace_, arrivals_, stamps_;
  Pages pages_;
  Launcher launcher_;
  CUfunction copy_ = nullptr;
  std::map<PassShape, ReadyPlan> plans_;
  std::array<Flight, kStepsInFlight> flights_;
  int64_t submitted_ = 0, collected_ = 0;
  std::optional<std::vector<KernelTime>> profile_;
  Traits traits_;
};

}  // namespace

std::string probe() {
  const Gpu& gpu = first_gpu();
  return formatted("{}, {}, sm_{}, NVRTC {}", gpu.name, formatted_bytes(gpu.memory_bytes), gpu.target.architecture,
                   Compiler(gpu.target.architecture, gpu.driver_version, {}).version());
}

// Cards differ little in what they need, so this plans for an H100.
Footprint footprint(const Graph& graph, const BackendOptions& options) {
  const Program program(graph, {.architecture = 90, .processors = 132, .shared_bytes = 227 << 10}, options.cache_type);
  const auto workspace = [&](int rows) {
    return plan_pass(program, usual_shapes(std::min(rows, options.context)).back(), {}).workspace_bytes;
  };
  int rows = kStepRows;
  while (rows > kLeastStepRows && workspace(rows) > kUsualWorkspaceBytes) rows /= 2;
  return {.step_rows = rows,
          .weights = program.weights.bytes(),
          .scratch = with_slack(workspace(rows)) + kDriverReserveBytes + kContextBytes};
}

std::vector<std::string> tuning(const Graph& graph) {
  return TuningFile(first_gpu(), Program(graph, first_gpu().target, CacheType::kF16)).describe();
}

int64_t free_bytes() {
  enter_context();
  return free_memory_bytes() + kContextBytes;
}

std::unique_ptr<Backend> open(Graph graph, const BackendOptions& options) {
  enter_context();
  return std::make_unique<CudaBackend>(first_gpu(), std::move(graph), options);
}

}  // namespace ingot::cuda
