// The gated delta rule by chunks of kChunkRows rows, as products of matrices (Yang et al. 2024, "Gated Delta
// Networks").
//
// With S the state before a chunk, and d(i, j) the decay of the rows after j up to i, what row i adds along its key is
//   U = T (V - d(i, start) K S),  where T = (1 + strength d(i, j) K K^T below the diagonal)^-1 strength.
// Its output is d(i, start) Q S + M U, where M = d(i, j) Q K^T up to the diagonal, and the next state is
// d(end, start) S + K^T d(end, j) U. Only that depends on S, so delta_prepare.cu makes T and M for all chunks at once.
//
// An operand is two bf16 parts, which keep 16 bits at any magnitude.
#pragma once

#include "delta.cuh"

static_assert(kChunkRows == 16);

struct SplitPair {
  u32 high, low;

  SplitPair(float first, float second)
      : high(pack_bf16s(first, second)),
        low(pack_bf16s(first - __uint_as_float(high << 16), second - __uint_as_float(high & 0xFFFF0000))) {}
};

// Rows are padded for ldmatrix, in global memory too, so that a chunk is copied as it lies.
template <int kColumns>
struct alignas(16) SplitMatrix {
  u16 parts[2][kChunkRows][kColumns + 8];

  // From an even column.
  void set(int row, int column, SplitPair pair) {
    reinterpret_cast<u32&>(parts[0][row][column]) = pair.high;
    reinterpret_cast<u32&>(parts[1][row][column]) = pair.low;
  }
};

// Of a key head. Rows past the run's end are zero.
struct KeyChunk {
  SplitMatrix<kPaddedKey> queries, keys;
};

// Of a value head.
struct ValueChunk {
  SplitMatrix<kChunkRows> t, m;
  float from_start[kChunkRows], to_end[kChunkRows];  // decays
};
static_assert(sizeof(KeyChunk) == kKeyChunkBytes && sizeof(ValueChunk) == kValueChunkBytes);

// Where a run's chunks start among all. No two runs share one.
inline i64 first_chunk(const RunData& run, int index) { return run.first_row / kChunkRows + index; }
