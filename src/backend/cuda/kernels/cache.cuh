// Where one layer's keys and values are. A page holds, for each key head, its tokens' keys and then their values, of
// type Element and padded with zeros to a multiple of kHeadPadding. With kOnlyKeys, which only the plain kernel takes,
// a value is the end of its key.
#pragma once

#include "heads.cuh"

constexpr int kPaddedKey = round_up(kKeyWidth, kHeadPadding), kPaddedValue = round_up(kValueWidth, kHeadPadding);
constexpr int kGroupHeads = kHeads / kKeyHeads;  // the query heads of one key head
constexpr float kLog2E = 1.4426950408889634F;

using QueryPreparer = HeadPreparer<kKeyWidth, QueryNorm, QueryRotation>;
using KeyPreparer = HeadPreparer<kKeyWidth, KeyNorm, KeyRotation>;
using ValuePreparer = HeadPreparer<kValueWidth, NoNorm, NoRotation>;

struct CacheEntry {
  Element* key;
  Element* value;
};

inline u8* const* pages_of(const AttentionArguments& arguments, const RowData& row, int table) {
  return reinterpret_cast<u8* const*>(arguments.rows) + row.pages + table * row.page_count;
}

// One key head of one sequence.
class CachedHead {
 public:
  CachedHead(u8* const* pages, i64 layer_offset, int head)
      : pages_(pages),
        offset_(layer_offset +
                i64{head} * kPageTokens * (kPaddedKey + (kOnlyKeys ? 0 : kPaddedValue)) * sizeof(Element)) {}
  CachedHead(const AttentionArguments& arguments, const RowData& row, int head)
      : CachedHead(pages_of(arguments, row, kPageTable), arguments.page_offset, head) {}

  // Later tokens of its page follow it.
  CacheEntry operator[](u32 index) const {
    Element* keys = reinterpret_cast<Element*>(pages_[index / kPageTokens] + offset_);
    __builtin_assume(__isGlobal(keys));
    Element* key = keys + index % kPageTokens * kPaddedKey;
    if constexpr (kOnlyKeys) return {key, key + kKeyWidth - kValueWidth};
    return {key, keys + kPageTokens * kPaddedKey + index % kPageTokens * kPaddedValue};
  }

  template <typename Visit>
  void read(int index, Visit visit) const {
    visit((*this)[index]);
  }

 private:
  u8* const* pages_;
  i64 offset_;
};

inline int visible_begin(int index) { return kWindow == 0 ? 0 : max(0, index - kWindow + 1); }

// What attention reads.
#if CODE_BITS
#include "coded_cache.cuh"
using Head = CodedHead;
#else
using Head = CachedHead;
#endif

// Scores are kept as powers of two.
inline float score_of(float product) {
  if constexpr (kSoftCap == 0)
    return product * (kScale * kLog2E);
  else
    return tanhf(product * (kScale / kSoftCap)) * (kSoftCap * kLog2E);
}

// Below any score, but finite, so that the difference of two is never NaN.
constexpr float kLowestScore = -1e30F;

// What turns values weighted by 2 ^ (score - top), with weights that add up to `total`, into the output.
inline float softmax_factor(const AttentionArguments& arguments, int head, float top, float total) {
  if constexpr (kSinks) total += exp2f(arguments.sink_logits[head] * kLog2E - top);
  return 1 / total;
}
