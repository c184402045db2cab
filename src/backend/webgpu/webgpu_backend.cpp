#include "backend/webgpu/webgpu_backend.h"

#include <algorithm>
#include <deque>

#include "backend/profile.h"
#include "backend/webgpu/launcher.h"
#include "base/error.h"
#include "base/memory.h"

namespace ingot::webgpu {
namespace {

constexpr int kStepRows = 512;            // more gains little, and a display that shares the GPU would stutter
constexpr size_t kPromptDispatches = 16;  // at a time, since drivers reset a GPU that one job holds for seconds
constexpr int kStepsInFlight = 2;
constexpr int64_t kDriverBytes = 64 << 20;

PassShape prompt_shape(const BackendOptions& options) {
  const int rows = std::min(kStepRows, options.context);
  return {.kind = Run::Kind::kPrompt, .rows = rows, .tiles = static_cast<int>(divided_up(rows, kTileRows))};
}

// The last page of each table, and the last sequence, that a step names.
std::vector<CacheBlock> last_blocks(const Step& step, int tables) {
  std::vector<CacheBlock> blocks;
  for (int table = CacheBlock::kStates; table < tables; ++table) {
    CacheBlock& block = blocks.emplace_back(CacheBlock{table, 0});
    for (const Run& run : step.runs)
      block.index =
          std::max(block.index, table == CacheBlock::kStates ? run.sequence : std::ranges::max(run.pages[table]));
  }
  return blocks;
}

class WebGpuBackend : public Backend {
 public:
  WebGpuBackend(Graph graph, const BackendOptions& options)
      : program_(std::move(graph), find_gpu(), options.cache_type),
        storage_(*gpu_, program_, options),
        traits_{.description = probe(),
                .steps_in_flight = kStepsInFlight,
                .block_format = program_.device.can_wait ? "webgpu" : ""} {
    // A software adapter compiles so slowly that nothing is worth compiling unasked.
    std::vector<Launch> usual = plan_pass(program_, {}).launches;
    std::ranges::move(plan_pass(program_, prompt_shape(options)).launches, std::back_inserter(usual));
    if (!program_.device.software) launcher_.compile(usual, options.on_progress);
  }

  const Traits& traits() const override { return traits_; }

  void submit(const Step& step) override {
    make_room(last_blocks(step, program_.graph.page_table_windows.size()));
    int generated = 0;
    for (const Run& run : step.runs) generated += run.kind == Run::Kind::kGenerated ? run.count : 0;
    // A step that threw may have started some.
    for (Read& read : started_) read.target = Read::kNothing;
    if (generated == 0 || generated == step.rows.size()) {
      run_pass(step);
    } else {
      run_parts(step, generated);
    }
    // Collecting a step means that it has run.
    if (std::ranges::count(started_, Read::kNothing, &Read::target) == started_.size())
      start_read(Read::kNothing, {.width = 1}, 0, 1);
    flights_.push_back(std::exchange(started_, {}));
  }

  StepResult collect() override {
    const std::vector<Read> reads = std::move(flights_.front());
    flights_.pop_front();
    StepResult result;
    for (const Read& read : reads) {
      if (read.target == Read::kTokens) {
        finish_read(read, result.tokens);
      } else {
        std::vector<float> unwanted;
        finish_read(read, read.target == Read::kValues   ? result.values
                          : read.target == Read::kHidden ? result.hidden
                                                         : unwanted);
      }
    }
    return result;
  }

  // A copy cannot be within one buffer.
  void copy_states(int from_sequence, int to_sequence) override {
    const CacheBlock from{CacheBlock::kStates, from_sequence}, to{CacheBlock::kStates, to_sequence};
    make_room(std::array{from, to});
    const std::vector<Binding> sources = storage_.ranges_of(from), targets = storage_.ranges_of(to);
    if (!sources.empty() && spare_state_ == 0)
      spare_state_ = gpu_->create_buffer(std::ranges::max(sources, {}, &Binding::bytes).bytes);
    for (size_t i = 0; i < sources.size(); ++i) {
      gpu_->copy(sources[i].buffer, sources[i].offset, spare_state_, 0, sources[i].bytes);
      gpu_->copy(spare_state_, 0, targets[i].buffer, targets[i].offset, targets[i].bytes);
    }
  }

  int64_t block_bytes(int table) const override { return storage_.block_bytes(table); }

  void export_block(CacheBlock block, std::span<std::byte> out) override {
    make_room({&block, 1});
    std::vector<std::pair<Handle, uint32_t>> reads;
    for (const auto [buffer, offset, bytes] : storage_.ranges_of(block))
      reads.emplace_back(gpu_->start_read(buffer, offset, bytes), bytes);
    for (const auto& [read, bytes] : reads) {
      gpu_->finish_read(read, out.first(bytes));
      out = out.subspan(bytes);
    }
  }

  void import_block(CacheBlock block, std::span<const std::byte> bytes) override {
    make_room({&block, 1});
    for (const Binding range : storage_.ranges_of(block)) {
      gpu_->write(range.buffer, range.offset, bytes.first(range.bytes));
      bytes = bytes.subspan(range.bytes);
    }
  }

  void start_profile() override { profile_.emplace(); }
  std::vector<KernelTime> take_profile() override {
    return std::exchange(profile_, std::nullopt).value_or(std::vector<KernelTime>{});
  }

 private:
  struct Read {
    enum Target { kTokens, kValues, kHidden, kNothing };

    Handle handle;
    Target target;
    Place place;
    int rows;
  };

  void make_room(std::span<const CacheBlock> blocks) {
    if (storage_.has_room(blocks)) return;
    launcher_.forget_plans();
    storage_.make_room(blocks);
  }

  void start_read(Read::Target target, const Place& place, int first_row, int rows) {
    const int64_t row_bytes = place.stride() * kWordBytes;
    started_.push_back({gpu_->start_read(launcher_.arena(place.arena), place.at * kWordBytes + first_row * row_bytes,
                                         rows * row_bytes),
                        target, place, rows});
  }

  // Appends the rows, without their padding.
  template <typename Word>
  void finish_read(const Read& read, std::vector<Word>& words) {
    const int64_t first = words.size(), stride = read.place.stride(), width = read.place.width;
    words.resize(first + read.rows * stride);
    gpu_->finish_read(read.handle, std::as_writable_bytes(std::span(words).subspan(first)));
    for (int row = 1; row < read.rows && stride != width; ++row)
      std::copy_n(&words[first + row * stride], width, &words[first + row * width]);
    words.resize(first + read.rows * width);
  }

  void run_parts(const Step& step, int cut) {
    const auto [before, after] = cut_step(step, cut);
    run_pass(before);
    run_pass(after);
  }

  void run_pass(const Step& pass) {
    const PassShape shape = shape_of(pass);
    const Launcher::ReadyPlan* ready = launcher_.prepare(shape, describe_pass(pass, program_));
    if (ready == nullptr) {
      if (const std::optional<int> cut = middle_cut(pass)) return run_parts(pass, *cut);
      fail(Error::Kind::kOutOfMemory,
           "{} rows that attend to each other need more than the {} that this GPU binds: use --device cpu", shape.rows,
           formatted_bytes(program_.device.binding_bytes));
    }
    if (profile_) {
      const std::vector<double> seconds = gpu_->dispatch_timed(ready->dispatches);
      std::vector<TimedLaunch> launches(seconds.size());
      for (size_t i = 0; i < seconds.size(); ++i) launches[i] = {ready->plan.launches[i].node, seconds[i]};
      add_to_profile(*profile_, program_.graph, program_.cache_type, pass, shape.kind, launches);
    } else {
      const size_t most = shape.kind == Run::Kind::kPrompt ? kPromptDispatches : ready->dispatches.size();
      for (size_t first = 0; first < ready->dispatches.size(); first += most)
        gpu_->dispatch(std::span(ready->dispatches).subspan(first, std::min(most, ready->dispatches.size() - first)));
    }
    const Plan& plan = ready->plan;
    if (shape.draws > 0) start_read(Read::kTokens, plan.tokens, 0, 1);
    for (int first = 0, end = 0; const Run& run : pass.runs) {
      end += run.outputs;
      if (run.draw) first = end;
      const bool goes_on = &run != &pass.runs.back() && !(&run + 1)->draw;
      if (end > first && !goes_on) start_read(Read::kValues, plan.output, first, end - first);
    }
    if (program_.graph.hidden) start_read(Read::kHidden, plan.hidden, 0, shape.rows);
  }

  Program program_;
  std::unique_ptr<Gpu> gpu_ = open_gpu();
  Storage storage_;
  Launcher launcher_{*gpu_, program_, storage_};
  Handle spare_state_ = 0;
  std::vector<Read> started_;  // by the step that is being submitted
  std::deque<std::vector<Read>> flights_;
  std::optional<std::vector<KernelTime>> profile_;
  Traits traits_;
};

}  // namespace

std::string probe() {
  const Capabilities device = find_gpu();
  std::vector<std::string> words = {device.name};
  if (device.software) words.emplace_back("in software");
  if (device.f16) words.emplace_back("f16");
  if (device.subgroups) words.emplace_back("subgroups");
  if (device.packed_dot) words.emplace_back("packed dot products");
  return joined(words);
}

bool is_hardware() { return !find_gpu().software; }

// Adapters differ little in what they need, so this plans for one that binds 1 GiB.
Footprint footprint(const Graph& graph, const BackendOptions& options) {
  const Program program(graph, {.binding_bytes = 1 << 30, .workgroup_bytes = 32 << 10, .workgroup_threads = 256},
                        options.cache_type);
  const auto [first, second] = plan_pass(program, prompt_shape(options)).arena_words;
  int64_t spare = 0;
  for (const BankLayout& slot : program.pages) spare += kLeastNewPages * slot.item_bytes;
  if (!program.states.empty()) spare += std::ranges::max(program.states, {}, &BankLayout::item_bytes).item_bytes;
  return {.step_rows = kStepRows,
          .weights = program.weight_bytes(),
          .scratch = (first + second) * kWordBytes / 8 * 9 + spare + kDriverBytes};
}

int64_t free_bytes() {
  const int64_t stated = find_gpu().memory_bytes;
  return stated > 0 ? stated : available_memory_bytes();
}

std::unique_ptr<Backend> open(Graph graph, const BackendOptions& options) {
  return std::make_unique<WebGpuBackend>(std::move(graph), options);
}

}  // namespace ingot::webgpu
