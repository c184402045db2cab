// Attention with anchors, tags and terms by distance. One launch, with kStores, puts each row's keys and values in the
// cache. In the next a block takes one head of one row, its warps take the keys in turn, and its lanes the columns.
//
// In this op's slot a page is [token][key head][key, tag, value], in f32.
#include "common.cuh"

constexpr int kValuesAt = kKeyWidth + (kTagged ? 1 : 0), kEntryWidth = kValuesAt + kValueWidth;
constexpr int kOwnValues = ceil_div(kValueWidth, 32);

inline float* entry_of(const GeneralAttentionArguments& arguments, const RowData& row, int index, int key_head) {
  u8* const* pages = reinterpret_cast<u8* const*>(arguments.rows) + row.pages + kPageTable * row.page_count;
  return reinterpret_cast<float*>(pages[index / kPageTokens] + arguments.page_offset) +
         (i64{index % kPageTokens} * kKeyHeads + key_head) * kEntryWidth;
}

template <typename Table>
inline const float* table_row(const float* table, int distance, int head, int head_width) {
  return table + min(distance, Table::kRows - 1) * Table::kWidth +
         (Table::kWidth == head_width ? 0 : head * head_width);
}

inline void store(const GeneralAttentionArguments& arguments, i64 row, int key_head) {
  const RowData& data = arguments.rows[row];
  float* entry = entry_of(arguments, data, data.index, key_head);
  const i64 head = row * kKeyHeads + key_head;
  for (int i = threadIdx.x; i < kKeyWidth; i += blockDim.x) entry[i] = arguments.keys[head * kKeyWidth + i];
  for (int i = threadIdx.x; i < kValueWidth; i += blockDim.x) {
    entry[kValuesAt + i] = arguments.values[head * kValueWidth + i];
  }
  if (kTagged && threadIdx.x == 0) entry[kKeyWidth] = arguments.tags[row * 2 + 1];
}

inline float score_of(const GeneralAttentionArguments& arguments, const float* query, const float* key, int distance,
                      int head) {
  float product = 0;
  for (int i = lane_index(); i < kKeyWidth; i += 32) {
    product = fmaf(query[i], key[i], product);
    if constexpr (KeyTable::kRows > 0) {
      product = fmaf(query[i], table_row<KeyTable>(arguments.key_table, distance, head, kKeyWidth)[i], product);
    }
  }
  float score = warp_reduce(product, Sum{}) * kScale;
  if (kCapped) score = kSoftCap * tanhf(score / kSoftCap);
  if constexpr (BiasTable::kRows > 0) score += *table_row<BiasTable>(arguments.bias_table, distance, head, 1);
  return score;
}

inline void attend(const GeneralAttentionArguments& arguments, i64 row, int head) {
  const RowData& data = arguments.rows[row];
  const int warp = warp_index(), lane = lane_index();
  const float* query = arguments.queries + (row * kHeads + head) * kKeyWidth;
  // It takes the indices from `first` up to `anchors`, and those from `recent` on.
  const int first = kSlotWindow > 0 ? max(0, data.index - kSlotWindow + 1) : 0;
  const int recent = kWindow > 0 ? max(first, data.index - kWindow + 1) : first;
  const int anchors = max(0, min(kAnchors, recent) - first);
  float top = -1e30F, total = 0, sums[kOwnValues] = {};
  for (int taken = warp; taken <= anchors + data.index - recent; taken += kWarps) {
    const int index = taken < anchors ? first + taken : recent + taken - anchors, distance = data.index - index;
    const float* entry = entry_of(arguments, data, index, head / (kHeads / kKeyHeads));
    if (kTagged && arguments.tags[row * 2] > entry[kKeyWidth]) continue;
    const float score = score_of(arguments, query, entry, distance, head), new_top = fmaxf(top, score);
    const float decay = expf(top - new_top), weight = expf(score - new_top);
    top = new_top;
    total = fmaf(total, decay, weight);
#pragma unroll
    for (int i = 0; i < kOwnValues; ++i) {
      const int column = min(i * 32 + lane, kValueWidth - 1);
      float value = entry[kValuesAt + column];
      if constexpr (ValueTable::kRows > 0) {
        value += table_row<ValueTable>(arguments.value_table, distance, head, kValueWidth)[column];
      }
      sums[i] = fmaf(sums[i], decay, weight * value);
    }
  }

  const float share = expf(top - block_reduce<kWarps * 32>(top, Maximum{}));
  const float block_total = block_reduce<kWarps * 32>(lane == 0 ? total * share : 0.0F, Sum{});
  add_warps<kWarps, kValueWidth>(sums, share, [&](int column, float sum) {
    arguments.output[(row * kHeads + head) * kValueWidth + column] = block_total == 0 ? 0 : sum / block_total;
  });
}

extern "C" __global__ void __launch_bounds__(kWarps * 32)
    general_attention(const __grid_constant__ GeneralAttentionArguments arguments, u64* stamp) {
  await_inputs(stamp);
  if constexpr (kStores) {
    store(arguments, blockIdx.x, blockIdx.y);
  } else {
    attend(arguments, blockIdx.x, blockIdx.y);
  }
}
