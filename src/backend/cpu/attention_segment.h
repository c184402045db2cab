// Attention of a few queries over one segment of one head's cache.
//
// Segments lie at fixed cache indices. Each has a softmax of its own, and they are merged in order, so a row has the
// same bits whether one thread takes all its segments or many share them, and whichever rows it is computed with.
#pragma once

#include <span>

#include "backend/cpu/matrix.h"
#include "backend/cpu/paged_cache.h"

namespace ingot::cpu {

constexpr int kSegmentTokens = kFloatChunk;

// Attention so far, for some rows: the softmax's totals, and the sum of values that has yet to be divided by them.
struct PartialRows {
  float* data = nullptr;
  int value_columns = 0;  // padded

  int stride() const { return value_columns + kPadding; }
  float* values(int row) const { return data + row * stride(); }
  SoftmaxTotals& totals(int row) const { return *reinterpret_cast<SoftmaxTotals*>(values(row) + value_columns); }
};

struct SegmentTask {
  const PagedCache& cache;
  const RowKernels& kernels;
  SlotId slot;
  const Run& run;
  int head;
  float soft_cap;
  const EncodedRows& queries;      // scaled; the heads of each token in turn
  std::span<const Range> visible;  // cache indices, for each token
  Range keys;                      // those that any of them sees, in all segments

  void attend(int segment, const PartialRows& out, Workspace& workspace) const;
};

void merge_partial(const RowKernels& kernels, const PartialRows& next, int rows, const PartialRows& total);

}  // namespace ingot::cpu
