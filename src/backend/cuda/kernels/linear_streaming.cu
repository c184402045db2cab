// A linear that reads each weight once for kRows rows (1, 8, 16 or 32), with the weights as the mma's left operand.
//
// A block takes kTiles tiles, and kSplit warps share each along its row. kSplit follows from the shape alone, and an
// mma's columns are independent, so a row's bits are the same for any kRows and any neighbours. Warps fill their rings
// while the kernel before still runs. With one row, each block narrows the input for itself, which saves a launch.
#include "linear_output.cuh"
#include "narrowing.cuh"
#include "routing.cuh"
#include "tiles.cuh"

using Stream = TileStream<kRingBytes>;
constexpr int kRowGroups = ceil_div(kRows, 8);
constexpr int kBlockOutputs = kTiles / kResults * kTileRows;

// Multiplies `chunks` chunks by the rows at `x`, and leaves the sums in the ring, as [row][output].
template <typename Format>
__forceinline__ void multiply(Stream stream, int chunks, const u16* x) {
  const int g = lane_index() / 4, t = lane_index() % 4;
  x += streaming_offset<kRows>(g % kRows, 2 * t, 0);
  float sums[kRowGroups][2][4] = {};  // even and odd steps, so that an mma need not wait for the last
#pragma unroll 1
  for (int chunk = 0; chunk < chunks; ++chunk, x += Format::kColumns * kParts * kRows) {
    stream.await<Format>();
#pragma unroll
    for (int column = 0; column < Format::kColumns; column += kBlockColumns) {
      const typename Format::Block block(stream.chunk<Format>(), column / kBlockColumns);
#pragma unroll
      for (int step = 0; step < 4; step += 2) {
#pragma unroll
        for (int term = 0; term < 2 * Format::kParts - 1; ++term) {  // high * high, low * high, high * low
          const Fragment even = block.fragment(step, term % 2), odd = block.fragment(step + 1, term % 2);
#pragma unroll
          for (int group = 0; group < kRowGroups; ++group) {
            const uint4 b =
                *reinterpret_cast<const uint4*>(x + streaming_offset<kRows>(group * 8, column + step * 16, term / 2));
            mma(sums[group][0], even, b.x, b.y);
            mma(sums[group][1], odd, b.z, b.w);
          }
        }
      }
    }
    stream.refill<Format>();
    commit_copies();
  }
#pragma unroll
  for (int i = 0; i < kRowGroups * 4; ++i) {
    const int row = i / 4 * 8 + 2 * t + i % 2, output = g + i % 4 / 2 * 8;
    if (row < kRows)
      reinterpret_cast<float*>(stream.ring)[row * kTileRows + output] = sums[i / 4][0][i % 4] + sums[i / 4][1][i % 4];
  }
}

// Of one tile's kSplit warps.
inline float total(int tile, int row, int output) {
  float sum = 0;
#pragma unroll
  for (int slice = 0; slice < kSplit; ++slice) {
    sum +=
        reinterpret_cast<const float*>(shared_bytes + (tile * kSplit + slice) * kRingBytes)[row * kTileRows + output];
  }
  return sum;
}

extern "C" __global__ void __launch_bounds__(kLinearThreads, kRows == 1 || (kExperts > 0 && kRows == 8) ? 2 : 1)
    linear_streaming(const __grid_constant__ LinearArguments arguments, u64* stamp) {
  constexpr bool kAwaitsRoute = kRows == 1 && kSharedInput;  // which the kernel just before may write
  if (kAwaitsRoute) await_inputs(stamp);
  const SlotGroup group = find_group(arguments.routing, arguments.rows, blockIdx.x);
  if (kExperts > 0 && group.slots == 0) return;
  const int warp = warp_index(), warp_tile = warp / kSplit, slice = warp % kSplit;
  const int first_tile = blockIdx.y * (kTiles / kResults), first_row = blockIdx.x * kRows;
  const Place tile = locate<kTileRows>(first_tile + warp_tile / kResults);
  const int segment = kJoined ? warp_tile % kResults : tile.segment;
  const bool working = warp_tile < kTiles && tile.index * kTileRows < segment_outputs(segment);

  const RowNarrower narrower(arguments.norm);
  Stream stream{.ring = shared_bytes + warp * kRingBytes};
  int first_column = 0, chunks = 0;
  if (working) {
    with_format(segment, [&]<typename Format>() {
      constexpr int kChunks = kPaddedInputs / Format::kColumns;
      const int first = kChunks * slice / kSplit;
      first_column = first * Format::kColumns;
      stream.left = chunks = kChunks * (slice + 1) / kSplit - first;
      stream.next = tile_start<Format>(arguments, segment, group.expert, tile.index) + first * Format::kBytes;
#pragma unroll
      for (int i = 0; i < Stream::kStages<Format>; ++i) {
        stream.refill<Format>();
        commit_copies();
      }
    });
  }

  // For the output, a thread keeps one column, and takes every kRowStride-th row.
  constexpr int kRowStride = kLinearThreads / kBlockOutputs;
  const int own_tile = threadIdx.x % kBlockOutputs / kTileRows, own_row = threadIdx.x / kBlockOutputs;
  const Place place = locate<kTileRows>(first_tile + own_tile);
  const OutputColumn column(arguments, place.segment, group.expert, place.index * kTileRows + threadIdx.x % kTileRows);
  const int rows = column.exists() && own_row < kRowStride ? group.slots : 0;

  if (!kAwaitsRoute) await_inputs(stamp);
  OutputColumn::Inputs inputs;
  if (own_row < rows) inputs = column.load(arguments, first_row + own_row);
  float factor = 0;
  u16* x;
  if constexpr (kRows == 1) {
    x = reinterpret_cast<u16*>(shared_bytes + kTiles * kSplit * kRingBytes);
    factor = narrow_for_streaming<1>(narrower, arguments.x + (kSharedInput ? 0 : first_row * kInputs), x, 0);
    __syncthreads();
  } else {
    x = arguments.narrowed + i64{first_row} * kParts * kPaddedInputs;
    if (own_row < rows) factor = arguments.factors[first_row + own_row];
  }

  if (working) {
    with_format(segment,
                [&]<typename Format>() { multiply<Format>(stream, chunks, x + first_column * kParts * kRows); });
  }
  __syncthreads();

  for (int row = own_row; row < rows; row += kRowStride) {
    if (kRows > kRowStride && row != own_row) {
      inputs = column.load(arguments, first_row + row);
      factor = arguments.factors[first_row + row];
    }
    float sums[kResults];
#pragma unroll
    for (int i = 0; i < kResults; ++i) sums[i] = total(own_tile * kResults + i, row, threadIdx.x % kTileRows);
    column.store(slot_at(arguments.routing, first_row + row), sums, factor, inputs);
  }
}
