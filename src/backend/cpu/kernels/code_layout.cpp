#include "backend/cpu/kernels/code_layout.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/half.h"

namespace ingot::cpu {
namespace {

using Steps = std::array<uint32_t, kGroupSteps>;

template <int kBits>
std::array<uint32_t, kBits> words_of(const Steps& steps) {
  std::array<uint32_t, kBits> words{};
  if constexpr (kBits == 6) {
#pragma GCC unroll 2
    for (int half = 0; half < 2; ++half) {
      const uint32_t* step = &steps[4 * half];
      const uint32_t top = step[3] ^ fourth_step(step[0], step[1], step[2]);
#pragma GCC unroll 3
      for (int i = 0; i < 3; ++i) words[3 * half + i] = step[i] | (top << (2 + 2 * i) & ~byte_mask(6));
    }
  } else {
    constexpr int kLowBits = kBits & ~1, kStepsInWord = 8 / kLowBits;
#pragma GCC unroll 8
    for (int step = 0; step < kGroupSteps; ++step) {
      words[step / kStepsInWord] |= (steps[step] & byte_mask(kLowBits)) << step % kStepsInWord * kLowBits;
      if constexpr (kBits != kLowBits) words[kLowBits] |= (steps[step] >> kLowBits & byte_mask(1)) << step;
    }
  }
  return words;
}

template <int kBits>
void pack_groups(const uint8_t* codes, int groups, int panel_rows, uint32_t* out) {
  for (int group = 0; group < groups; ++group, out += kBits * panel_rows) {
    Steps steps;
    std::memcpy(steps.data(), codes + group * kGroupColumns, kGroupColumns);
    const auto words = words_of<kBits>(steps);
#pragma GCC unroll 8
    for (int word = 0; word < kBits; ++word) out[word * panel_rows] = words[word];
  }
}

// By the bits of a code.
constexpr decltype(&pack_groups<8>) kGroupPackers[] = {nullptr,        nullptr,        pack_groups<2>,
                                                       pack_groups<3>, pack_groups<4>, pack_groups<5>,
                                                       pack_groups<6>, nullptr,        pack_groups<8>};

// One row of one chunk: the columns from `first` on, counted through all of the lowered rows.
struct RowPiece {
  int row, panel_rows;
  int64_t first;
  int columns;

  // Stores what `values` has for each `group` of these columns, as [position, row].
  template <typename Value, typename Convert = std::identity>
  void scatter(const std::vector<Value>& values, int group, std::byte* out, Convert convert = {}) const {
    if (values.empty()) return;
    const Value* source = &values[first / group];
    auto* target = reinterpret_cast<std::remove_cvref_t<decltype(convert(*source))>*>(out) + row;
    for (int count = columns / group; count > 0; --count, target += panel_rows) *target = convert(*source++);
  }

  void scatter_scales(const Codec& codec, const std::vector<float>& scales, std::byte* out) const {
    switch (codec.scale_format) {
      case ScaleFormat::kF16:
        return scatter(scales, codec.scale_group, out, [](float scale) { return f16_from_float(scale); });
      case ScaleFormat::kBF16:
        return scatter(scales, codec.scale_group, out, [](float scale) { return bf16_from_float(scale); });
      case ScaleFormat::kF32: return scatter(scales, codec.scale_group, out);
    }
  }
};

}  // namespace

ChunkLayout::ChunkLayout(const Codec& codec, int columns, int panel_rows) {
  const int scale_bytes = columns / codec.scale_group * panel_rows * (codec.scale_format == ScaleFormat::kF32 ? 4 : 2);
  const int sub_scale_bytes = codec.has_sub_scales() ? columns / codec.group * panel_rows : 0;
  offsets = scale_bytes;
  sub_scales = offsets + (codec.has_offset ? scale_bytes : 0);
  sub_offsets = sub_scales + sub_scale_bytes;
  codes = sub_offsets + (codec.has_offset ? sub_scale_bytes : 0);
  size = codes + columns * panel_rows * codec.bits / 8;
}

bool is_supported(const Codec& codec) {
  const bool whole_groups = 2 * codec.scale_group % kGroupColumns == 0 && kCodeChunk % codec.scale_group == 0;
  const bool usual_zero = codec.table != nullptr ? codec.bits <= 4 && !codec.has_offset
                                                 : codec.zero_point == (codec.has_offset ? 0 : 1 << (codec.bits - 1));
  return kGroupPackers[codec.bits] != nullptr && whole_groups && usual_zero;
}

void pack_codes(const Codec& codec, const LoweredRows& rows, int columns, int panel_rows, std::byte* panel) {
  const int row_count = rows.codes.size() / columns;
  for (int column = 0; column < columns; column += kCodeChunk) {
    const int count = std::min(kCodeChunk, columns - column);
    const ChunkLayout layout(codec, count, panel_rows);
    for (int row = 0; row < row_count; ++row) {
      const RowPiece piece{row, panel_rows, int64_t{row} * columns + column, count};
      piece.scatter_scales(codec, rows.scales, panel);
      piece.scatter_scales(codec, rows.offsets, panel + layout.offsets);
      piece.scatter(rows.sub_scales, codec.group, panel + layout.sub_scales);
      piece.scatter(rows.sub_offsets, codec.group, panel + layout.sub_offsets);
      kGroupPackers[codec.bits](&rows.codes[piece.first], count / kGroupColumns, panel_rows,
                                reinterpret_cast<uint32_t*>(panel + layout.codes) + row);
    }
    panel += layout.size;
  }
}

}  // namespace ingot::cpu
