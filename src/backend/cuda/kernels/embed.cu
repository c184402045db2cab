// Looks a row up in a packed table, which a tied head shares. A warp unpacks one block of the row's tile.
#include "tiles.cuh"

extern "C" __global__ void embed(const __grid_constant__ EmbedArguments arguments, u64* stamp) {
  const RowData& row = arguments.rows[blockIdx.x];
  const int block = blockIdx.y * (blockDim.x / 32) + warp_index(), first = block * kBlockColumns;
  int index = kByToken ? row.token : row.positions[kAxis];
  const int embedding = kByToken ? row.embedding : 0;
  await_inputs(stamp);
  if (first >= kWidth) return;
  float* output = arguments.output + i64{blockIdx.x} * kWidth;
  if (embedding != 0) {
    for (int column = first + lane_index(); column < min(kWidth, first + kBlockColumns); column += 32) {
      output[column] = reinterpret_cast<const float*>(arguments.rows)[embedding + column];
    }
    return;
  }
  if (index < 0) index = max(0, arguments.last_drawn[row.sequence]);
  if (lane_index() / 4 != index % 8) return;

  constexpr int kChunks = ceil_div(kWidth, Format::kColumns), kChunkBlocks = Format::kColumns / kBlockColumns;
  const u8* chunk = arguments.table.tiles + (i64{index / kTileRows} * kChunks + block / kChunkBlocks) * Format::kBytes;
  const Format::Block weights(chunk, block % kChunkBlocks);
  const float factor = power_of_two(arguments.table.exponents[index]);
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const int step = i / 4, item = i % 4, column = first + step * 16 + lane_index() % 4 * 2 + item / 2 * 8 + item % 2;
    const float weight = index % kTileRows < 8 ? weights.weight(step, 0, item) : weights.weight(step, 1, item);
    if (column < kWidth) output[column] = weight * factor * kScale;
  }
}
