// Keys and values at 8 or 4 bits, as backend/cache_codec.h defines them: a part of cache.cuh. A page holds, for each
// key head, its tokens' key codes, then their value codes, and then for each token the bf16 scales of its key and of
// its value. The low half of a byte comes first. A recent tier is an f16 cache.
#pragma once

constexpr int kKeyBytes = kPaddedKey * CODE_BITS / 8, kValueBytes = kPaddedValue * CODE_BITS / 8;
constexpr int kKeyScales = ceil_div(kKeyWidth, kKeyGroup);
constexpr int kTokenBytes = kKeyBytes + kValueBytes + (kKeyScales + 1) * sizeof(u16);

// The levels, as bytes, of the four 4-bit codes in the low half of a word.
inline u32 levels_of(u32 codes) {
  const u32 places = codes & 0x7777;
  return __byte_perm(__byte_perm(kLevels0, kLevels1, places), __byte_perm(kLevels2, kLevels3, places),
                     0x3210 | (codes & 0x8888) >> 1);
}

inline int level_at(u32 levels, int byte) { return static_cast<signed char>(levels >> 8 * byte); }

struct EightCodes {
  uint2 words;
  float scale;

  // A byte set into the mantissa of 2^15 is a float with no conversion, and the fma takes the excess off exactly.
  uint4 as_halves() const {
    const uint2 levels = CODE_BITS == 8 ? words : uint2{levels_of(words.x), levels_of(words.x >> 16)};
    const float excess = -(0x1p15F + 128) * scale;
    const auto value = [&](u32 four, int byte) {
      return fmaf(__uint_as_float(__byte_perm(four ^ 0x80808080, 0x47000000, 0x7404 | byte << 4)), scale, excess);
    };
    const auto pair = [&](u32 four, int byte) { return pack_halves(value(four, byte), value(four, byte + 1)); };
    return {pair(levels.x, 0), pair(levels.x, 2), pair(levels.y, 0), pair(levels.y, 2)};
  }
};

// A key or a value, with a scale for each kGroup columns.
template <int kGroup>
struct Codes {
  u8* codes;
  u16* scales;
  const u16* recent;  // if it is not null, what operator[] reads

  float scale(u32 column) const { return __uint_as_float(u32{scales[column / kGroup]} << 16); }

  float operator[](u32 column) const {
    if (recent != nullptr) return widen(recent[column]);
    const u32 levels = CODE_BITS == 8 ? u32{codes[column]} : levels_of(codes[column / 2] >> column % 2 * 4);
    return level_at(levels, 0) * scale(column);
  }

  // From a multiple of 8.
  EightCodes eight(u32 column) const {
    if constexpr (CODE_BITS == 8) return {*reinterpret_cast<const uint2*>(codes + column), scale(column)};
    return {{*reinterpret_cast<const u32*>(codes + column / 2), 0}, scale(column)};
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

  u8* page(u32 index) const {
    u8* first = pages_[index / kPageTokens] + offset_;
    __builtin_assume(__isGlobal(first));
    return first;
  }

  static CodedEntry codes_in(u8* page, u32 index) {
    const u32 token = index % kPageTokens;
    u16* scales = reinterpret_cast<u16*>(page + kPageTokens * (kKeyBytes + kValueBytes)) + token * (kKeyScales + 1);
    return {{page + token * kKeyBytes, scales, nullptr},
            {page + kPageTokens * kKeyBytes + token * kValueBytes, scales + kKeyScales, nullptr}};
  }

  // By a warp, to L2: sixteen tokens from a multiple of 16.
  void prefetch(int first) const {
    const CodedEntry entry = codes_in(page(first), first);
    const auto lines = [](const void* from, int bytes) {
      for (int at = lane_index() * 128; at < bytes; at += 32 * 128)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(static_cast<const u8*>(from) + at));
    };
    lines(entry.key.codes, 16 * kKeyBytes);
    lines(entry.value.codes, 16 * kValueBytes);
    lines(entry.key.scales, 16 * (kKeyScales + 1) * sizeof(u16));
  }

  // From the tier that the row reads.
  CodedEntry operator[](int index) const {
    CodedEntry entry = codes_in(page(index), index);
    if (TIERED && index >= recent_from) entry.key.recent = recent[index].key, entry.value.recent = recent[index].value;
    return entry;
  }

  CachedHead recent;  // if TIERED
  int recent_from;

 private:
  u8* const* pages_;
  i64 offset_;
};
