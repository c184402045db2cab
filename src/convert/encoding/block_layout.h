// Packs blocks of a type whose every bit is a bit of one code or scale. The layout is learnt by showing the type's
// unpacker one bit at a time, so no format is described twice.
#pragma once

#include <bit>
#include <cassert>
#include <vector>

#include "base/half.h"
#include "convert/encoding/panel.h"
#include "quant/storage_type.h"

namespace ingot::encoding {

class BlockLayout {
 public:
  // Where a block's fields are, after its codes. The last two hold the bits of an f16.
  static constexpr int kSubScales = 256, kSubOffsets = 272, kScale = 288, kOffset = 289, kFields = 290;

  explicit BlockLayout(const StorageType& type) : block_bytes_(type.block_bytes) {
    std::vector<std::byte> block(block_bytes_);
    const std::vector<int> base = fields_of(type, block);
    for (int bit = 0; bit < 8 * block_bytes_; ++bit) {
      block[bit / 8] = static_cast<std::byte>(1 << bit % 8);
      const std::vector<int> probed = fields_of(type, block);
      block[bit / 8] = {};
      const int field = std::ranges::mismatch(base, probed).in1 - base.begin();
      assert(field < kFields);
      add_bit({field, base[field], std::countr_zero<unsigned>(probed[field] - base[field]), 1, bit / 8, bit % 8});
    }
  }

  int sub_scale_bits() const { return sub_scale_bits_; }

  void pack(const IntLanes* fields, const Panel& panel, int block) const {
    IntLanes bytes[kFields];
    std::fill_n(bytes, block_bytes_, IntLanes{});
    for (const Run& run : runs_) {
      bytes[run.byte] |= ((fields[run.field] - run.base) >> run.from & ((1 << run.bits) - 1)) << run.to;
    }
    for (int row = 0; row < panel.rows; ++row) {
      std::byte* __restrict out = panel.out + row * panel.row_bytes + block * block_bytes_;
      for (int i = 0, count = block_bytes_; i < count; ++i) out[i] = static_cast<std::byte>(bytes[i][row]);
    }
  }

 private:
  // So many bits of a field less its base, from one place in it, to one place in a byte.
  struct Run {
    int field, base, from, bits, byte, to;
  };

  static std::vector<int> fields_of(const StorageType& type, std::span<const std::byte> block) {
    LoweredRows lowered;
    lower(type, block, lowered);
    std::vector<int> fields(kFields);
    std::ranges::copy(lowered.codes, fields.begin());
    std::ranges::copy(lowered.sub_scales, &fields[kSubScales]);
    std::ranges::copy(lowered.sub_offsets, &fields[kSubOffsets]);
    fields[kScale] = f16_from_float(lowered.scales[0]);
    if (!lowered.offsets.empty()) fields[kOffset] = f16_from_float(lowered.offsets[0]);
    return fields;
  }

  void add_bit(const Run& bit) {
    sub_scale_bits_ += bit.field == kSubScales ? 1 : 0;
    Run* last = runs_.empty() ? nullptr : &runs_.back();
    if (last != nullptr && last->field == bit.field && last->byte == bit.byte && last->from + last->bits == bit.from) {
      ++last->bits;
    } else {
      runs_.push_back(bit);
    }
  }

  int block_bytes_;
  int sub_scale_bits_ = 0;
  std::vector<Run> runs_;
};

}  // namespace ingot::encoding
