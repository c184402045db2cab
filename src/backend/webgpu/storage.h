// What stays on the GPU from step to step: matrices, pages and states.
#pragma once

#include <map>
#include <vector>

#include "backend/backend.h"
#include "backend/webgpu/program.h"

namespace ingot::webgpu {

class Storage {
 public:
  // Packs and sends the weights.
  Storage(Gpu& gpu, Program& program, const BackendOptions& options);

  Binding binding_of(const Resource& resource) const;

  // Whether every block that these name has room. Making room may replace buffers, and changes the program's layouts.
  bool has_room(std::span<const CacheBlock> blocks) const;
  void make_room(std::span<const CacheBlock> blocks);

  // The ranges that make up a block, which has room.
  std::vector<Binding> ranges_of(CacheBlock block) const;
  int64_t block_bytes(int table) const;

 private:
  struct Banks {
    BankLayout* layout;
    int table;  // or CacheBlock::kStates
    std::vector<Binding> buffers;
  };

  Binding create(int64_t bytes) const { return {gpu_.create_buffer(bytes), 0, static_cast<uint32_t>(bytes)}; }
  void send_matrices(const BackendOptions& options);
  void grow(Banks& banks, int items);

  Gpu& gpu_;
  const Program& program_;
  std::map<WeightId, std::vector<Binding>> matrices_;  // by part
  std::vector<Banks> banks_;                           // the slots', then the states'
  Binding last_drawn_;
};

// Pages are allocated this many at a time, or a quarter of what there are.
constexpr int kLeastNewPages = 16;

}  // namespace ingot::webgpu
