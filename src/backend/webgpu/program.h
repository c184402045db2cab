// A fused graph, with all that follows from it and from what a device can do. None of it needs a GPU.
#pragma once

#include <map>
#include <vector>

#include "backend/cache_codec.h"
#include "backend/webgpu/packing.h"
#include "graph/buffers.h"

namespace ingot::webgpu {

// One head of one token in a slot. See shaders/cache.wgsl.
struct TokenFormat {
  TokenFormat(const CacheSlot& slot, CacheType type);

  int bits;
  int padded_key;
  int value_column;  // where the value starts, counted from the key's first column
  int code_words, words;
};

// Items of one size, such as a slot's pages, in as many buffers as the device's limit calls for.
struct BankLayout {
  int64_t item_bytes = 0;
  int bank_items = 0;
  int items = 0;  // that there is room for now

  int banks() const { return std::max<int>(1, divided_up(items, bank_items)); }
};

struct Program {
  Program(Graph unfused, Capabilities capabilities, CacheType cache_type);

  int64_t weight_bytes() const;

  Graph graph;
  Capabilities device;
  CacheType cache_type;
  BufferPlan buffers;
  std::map<WeightId, MatrixLayout> matrices;
  std::vector<Rotation> rotations;  // each once
  int adapter_choices = 0;
  std::vector<BankLayout> pages;   // by slot
  std::vector<BankLayout> states;  // by state, with an item for each sequence
};

}  // namespace ingot::webgpu
