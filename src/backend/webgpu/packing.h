// How a matrix lies on the GPU, which shaders/codec.wgsl reads.
//
// Rows go in panels of eight, and a row in units of 32 weights. A panel has a section for each kind of thing, and in
// each the eight rows take turns, so that eight threads read one line. A code is split among planes of 4 (or 8), 2 and
// 1 bits, whose words hold four neighbouring codes in their four bytes: a shift and a mask then give a quad.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "backend/webgpu/kernel.h"
#include "checkpoint/tensor.h"

namespace ingot::webgpu {

constexpr int kPanelRows = 8;
constexpr int kUnitWeights = 32;

class PanelFormat {
 public:
  PanelFormat(const StorageType& type, int64_t columns);

  int64_t bytes() const { return words_ * kWordBytes; }
  // Of up to eight stored rows. `panel` holds zeros.
  void pack(std::span<const std::byte> rows, std::span<uint32_t> panel, LoweredRows& scratch) const;
  // Includes codec.wgsl, for the kernel's matrix of that number.
  void describe(Kernel& kernel, int number) const;

 private:
  void pack_codes(const LoweredRows& row, int lane, std::span<uint32_t> panel) const;
  void pack_factors(const LoweredRows& row, int lane, std::span<uint32_t> panel) const;

  const StorageType* type_;
  int64_t columns_, units_;
  int bits_;                             // of a code, or a float
  int scale_bytes_ = 0, sub_bytes_ = 0;  // of a scale with its offset
  int64_t two_at_, one_at_, scales_at_, subs_at_, words_;
};

// A table of 16 levels, each plus 128, as a vec4u.
std::string table_code(const std::array<int8_t, 16>& levels);

// A matrix, or a stack of them, in buffers that a device can bind. A grain is a layer of a stack, and otherwise a row.
struct MatrixLayout {
  MatrixLayout(const Tensor& tensor, int64_t binding_bytes);

  int parts() const { return divided_up(grains, part_grains); }
  int64_t part_bytes(int part) const;
  int64_t bytes() const { return layers * divided_up(rows, kPanelRows) * format.bytes(); }

  PanelFormat format;
  bool stacked;
  int64_t layers, rows;  // of a layer
  int64_t grains;
  int64_t part_grains;  // a power of two, so that the parts of several matrices line up
};

}  // namespace ingot::webgpu
