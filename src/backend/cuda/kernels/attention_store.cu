// Prepares a row's keys and values into the cache, if kStores, and its queries for the kernel that follows, if
// kPreparesQueries. A block takes a row, and its warps take the heads in turn.
#include "cache.cuh"

extern "C" __global__ void attention_store(const __grid_constant__ AttentionArguments arguments, u64* stamp) {
  const i64 row_index = blockIdx.x;
  const RowData& row = arguments.rows[row_index];
  const int warps = blockDim.x / 32;
  QueryPreparer queries(arguments.query, row);
  KeyPreparer keys(arguments.key, row);
  const ValuePreparer values({}, row);
  await_inputs(stamp);
  for (int head = warp_index(); kStores && head < kKeyHeads; head += warps) {
    const CacheEntry entry = CachedHead(arguments, row, head)[row.index];
    keys.choose_head(head);
    keys.prepare<kPaddedKey>(arguments.keys + (row_index * kKeyHeads + head) * kKeyWidth,
                             [&](int column, float value) { assign(entry.key[column], value); });
    if (kOnlyKeys) continue;
    values.prepare<kPaddedValue>(arguments.values + (row_index * kKeyHeads + head) * kValueWidth,
                                 [&](int column, float value) { assign(entry.value[column], value); });
  }
  for (int head = warp_index(); kPreparesQueries && head < kHeads; head += warps) {
    Query* query = static_cast<Query*>(arguments.prepared_queries) + (row_index * kHeads + head) * kPaddedKey;
    queries.choose_head(head);
    queries.prepare<kPaddedKey>(arguments.queries + (row_index * kHeads + head) * kKeyWidth,
                                [&](int column, float value) { assign(query[column], value); });
  }
}
