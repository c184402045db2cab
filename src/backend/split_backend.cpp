#include "backend/split_backend.h"

#include <algorithm>

#include "base/format.h"

namespace ingot {
namespace {

// A block is the first part's, and then the second's.
class SplitBackend final : public Backend {
 public:
  SplitBackend(std::unique_ptr<Backend> first, std::unique_ptr<Backend> second, int cut)
      : first_(std::move(first)), second_(std::move(second)) {
    const Traits &a = first_->traits(), &b = second_->traits();
    traits_.description = formatted("{}, and {}", b.description, a.description);
    if (!a.block_format.empty() && !b.block_format.empty())
      traits_.block_format = formatted("{}, {} nodes, {}", a.block_format, cut, b.block_format);
  }

  const Traits& traits() const override { return traits_; }

  void submit(const Step& step) override {
    Step part = step;
    for (Run& run : part.runs) {
      run.outputs = run.count;
      run.draw.reset();
    }
    first_->submit(part);
    part.runs = step.runs;
    part.embeddings = first_->collect().values;
    for (Row& row : part.rows) row.token = Row::kEmbedded;
    second_->submit(part);
  }

  StepResult collect() override { return second_->collect(); }

  void copy_states(int from_sequence, int to_sequence) override {
    first_->copy_states(from_sequence, to_sequence);
    second_->copy_states(from_sequence, to_sequence);
  }

  int64_t block_bytes(int table) const override { return first_->block_bytes(table) + second_->block_bytes(table); }

  void export_block(CacheBlock block, std::span<std::byte> out) override {
    first_->export_block(block, out.first(first_->block_bytes(block.table)));
    second_->export_block(block, out.last(second_->block_bytes(block.table)));
  }

  void import_block(CacheBlock block, std::span<const std::byte> bytes) override {
    first_->import_block(block, bytes.first(first_->block_bytes(block.table)));
    second_->import_block(block, bytes.last(second_->block_bytes(block.table)));
  }

  void start_profile() override {
    first_->start_profile();
    second_->start_profile();
  }

  std::vector<KernelTime> take_profile() override {
    std::vector<KernelTime> kernels = first_->take_profile();
    for (KernelTime& kernel : kernels) kernel.name += ", on the CPU";
    std::ranges::move(second_->take_profile(), std::back_inserter(kernels));
    return kernels;
  }

 private:
  std::unique_ptr<Backend> first_, second_;
  Traits traits_;
};

}  // namespace

std::unique_ptr<Backend> chain_backends(std::unique_ptr<Backend> first, std::unique_ptr<Backend> second, int cut) {
  return std::make_unique<SplitBackend>(std::move(first), std::move(second), cut);
}

}  // namespace ingot
