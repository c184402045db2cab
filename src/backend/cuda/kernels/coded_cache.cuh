// Keys and values at 8 or 4 bits, as backend/cache_codec.h defines them: a part of cache.cuh. A page holds, for each
// key head, its tokens' key codes, then their value codes, and then bf16 scales: a row of all tokens' for each group of
// a key, and one for values. A recent tier is an f16 cache.
//
// Codes come in pieces of 16 bytes, whose 16-bit unit u holds the columns u, u + 8 and so on. So ldmatrix, transposed
// or not, gives each lane the two units from which its operands of several mmas unpack.
#pragma once

#include "levels.cuh"

constexpr int kKeyBytes = kPaddedKey * CODE_BITS / 8, kValueBytes = kPaddedValue * CODE_BITS / 8;
constexpr int kKeyScales = kPaddedKey / kKeyGroup;
constexpr int kTokenBytes = kKeyBytes + kValueBytes + (kKeyScales + 1) * sizeof(u16);
constexpr int kUnitCodes = 16 / CODE_BITS, kPieceColumns = 8 * kUnitCodes;
static_assert(kHeadPadding % kKeyGroup == 0 && kKeyGroup % kPieceColumns == 0);

using CacheLevels = CACHE_LEVELS;

inline u32 place_of(u32 column) {
  return column / kPieceColumns * kPieceColumns + column % 8 * kUnitCodes + column % kPieceColumns / 8;
}

inline u32 column_at(u32 place) {
  return place / kPieceColumns * kPieceColumns + place % kPieceColumns / kUnitCodes + place % kUnitCodes * 8;
}

// Of the code in the lowest bits.
inline int level_of(u32 code) {
  return CODE_BITS == 8 ? static_cast<signed char>(code) : int(CacheLevels::among_sixteen(code) & 255) - 128;
}

// Pair i is code i of both units of a word, as f16 levels over 128. Its scale is then about its largest value, which
// keeps the scale in the range of f16 too.
struct Unpacked {
  u32 pairs[kUnitCodes];

  explicit Unpacked(u32 units) {
#pragma unroll
    for (int i = 0; i < kUnitCodes; ++i) {
      const u32 levels =
          CODE_BITS == 8 ? units ^ 0x80808080 : CacheLevels::among_sixteen(__byte_perm(units, 0, i < 2 ? 0x20 : 0x31));
      // 0x6400 | byte is 1024 + byte, and this takes it times 2^-7, less 9.
      pairs[i] = fma_halves(__byte_perm(levels, 0x64, i % 2 == 0 ? 0x4240 : 0x4341), 0x20002000, 0xC880C880);
    }
  }

  static float scale(u32 bf16_pair, int which) {
    return __uint_as_float(which == 0 ? bf16_pair << 16 : bf16_pair & 0xFFFF0000) * 128;
  }
};

// A key or a value, with a scale for each kGroup columns.
template <int kGroup>
struct Codes {
  u8* codes;
  u16* scales;

  u16& scale(u32 column) const { return scales[column / kGroup * kPageTokens]; }

  float operator[](u32 column) const {
    const u32 bit = place_of(column) * CODE_BITS;
    return level_of(codes[bit / 8] >> bit % 8) * __uint_as_float(u32{scale(column)} << 16);
  }
};

struct CodedEntry {
  Codes<kKeyGroup> key;
  Codes<kPaddedValue> value;
};

// The first cache index that a row reads from the recent tier.
inline int recent_begin(int index) { return max(0, index - kRecentTokens + 1); }

// One key head of one sequence.
class CodedHead {
 public:
  CodedHead(const AttentionArguments& arguments, const RowData& row, int head)
      : recent(pages_of(arguments, row, kRecentTable), arguments.recent_offset, head),
        recent_from(recent_begin(row.index)),
        pages_(pages_of(arguments, row, kPageTable)),
        offset_(arguments.page_offset + i64{head} * kPageTokens * kTokenBytes) {}

  // Later tokens of its page follow it.
  CodedEntry coded(u32 index) const {
    u8* page = pages_[index / kPageTokens] + offset_;
    __builtin_assume(__isGlobal(page));
    const u32 token = index % kPageTokens;
    u16* scales = reinterpret_cast<u16*>(page + kPageTokens * (kKeyBytes + kValueBytes)) + token;
    return {{page + token * kKeyBytes, scales},
            {page + kPageTokens * kKeyBytes + token * kValueBytes, scales + kKeyScales * kPageTokens}};
  }

  // Calls visit(entry), from the tier that the row reads.
  template <typename Visit>
  void read(int index, Visit visit) const {
    if (TIERED && index >= recent_from) return visit(recent[index]);
    visit(coded(index));
  }

  CachedHead recent;  // if TIERED
  int recent_from;

 private:
  u8* const* pages_;
  i64 offset_;
};
