// Where a codec's codes and scales lie in a panel, and packing them there. code_reader-inl.h reads them back.
//
// A chunk is its scales, offsets, sub-scales and sub-offsets, each as [position, row], and then its codes as
// [group of 32 columns, word, row]. A group is eight steps of four columns, one in each byte of a 32-bit word, and a
// row's eight steps take as many words as a code has bits:
//
//   8 bits     a word a step
//   4, 2 bits  two or four steps a word, the first in the lowest bits
//   5, 3 bits  as 4 or 2 bits, and a last word whose bit s is the top bit of step s
//   6 bits     three steps in the low bits of three words, and a fourth in their top bits: see fourth_step
#pragma once

#include <cstddef>
#include <cstdint>

#include "quant/codec.h"

namespace ingot::cpu {

constexpr int kGroupColumns = 32;
constexpr int kGroupSteps = 8;
constexpr int kCodeChunk = 512;

// The low `bits` of every byte.
constexpr uint32_t byte_mask(int bits) { return 0x01010101U * ((1U << bits) - 1); }

// Leaving the low bits in saves two masks; the packer chooses top bits that cancel them.
constexpr uint32_t fourth_step(uint32_t a, uint32_t b, uint32_t c) { return (a >> 2 ^ b >> 4 ^ c >> 6) & byte_mask(6); }

// Where the parts of one chunk start, in bytes. Its scales start at 0.
struct ChunkLayout {
  ChunkLayout(const Codec& codec, int columns, int panel_rows);

  int offsets, sub_scales, sub_offsets, codes, size;
};

// Whether the layout and the kernels can hold it.
bool is_supported(const Codec& codec);

void pack_codes(const Codec& codec, const LoweredRows& rows, int columns, int panel_rows, std::byte* panel);

}  // namespace ingot::cpu
