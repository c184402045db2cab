// A linear for many prompt rows on Hopper. Weights are unpacked in registers, as wgmma's left operand.
//
// A block multiplies 16 tiles by 128 rows: packed weights are small, so a tall block asks the least of L2. Each of its
// eight warps streams two tiles, which are neighbours or, for an epilogue that joins two segments, one of each. The
// rows arrive by bulk copy, 64 columns a stage, as narrow.cu laid them out.
#include "hopper.cuh"
#include "linear_output.cuh"
#include "routing.cuh"
#include "tiles.cuh"

using Stream = TileStream<kRingBytes>;
constexpr int kWarps = 8;
constexpr int kBlocks = ceil_div(kInputs, kBlockColumns);
constexpr int kStageBytes = kPromptTileRows * kBlockColumns * 2;
constexpr int kOutputTiles = 2 / kResults;  // of a warp

using Sums = float[2][kPromptTileRows / 8][4];

struct RowPipeline {
  Barrier full[kRowStages], empty[kRowStages];

  static u8* stage(int block) { return swizzled_memory() + block % kRowStages * kStageBytes; }

  void fetch(const u8* rows, int block) {
    if (threadIdx.x != 0 || block >= kBlocks) return;
    if (block >= kRowStages) empty[block % kRowStages].await(block / kRowStages - 1);
    full[block % kRowStages].copy(stage(block), rows + i64{block} * kStageBytes, kStageBytes);
  }
};

template <typename Format>
__forceinline__ void multiply(Stream (&streams)[2], RowPipeline& pipeline, const u8* rows, Sums& sums) {
  const auto refill = [&] {
    streams[0].refill<Format>();
    streams[1].refill<Format>();
    commit_copies();
  };
#pragma unroll
  for (int i = 0; i < Stream::kStages<Format>; ++i) refill();

  constexpr int kChunkBlocks = Format::kColumns / kBlockColumns;
#pragma unroll 1
  for (int first = 0; first < kBlocks; first += kChunkBlocks) {
    streams[0].await<Format>();
#pragma unroll
    for (int i = 0; i < kChunkBlocks; ++i) {
      const int block = first + i;
      const typename Format::Block weights[] = {{streams[0].chunk<Format>(), i}, {streams[1].chunk<Format>(), i}};
      pipeline.fetch(rows, block + kRowStages - 2);
      pipeline.full[block % kRowStages].await(block / kRowStages);
      __syncwarp();
      const u64 operand = swizzled_operand(pipeline.stage(block));
      // Two steps are unpacked while the two before them are multiplied.
#pragma unroll
      for (int step = 0; step < 4; step += 2) {
        Fragment fragments[4];
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          fragments[j] = weights[j % 2].fragment(step + j / 2);
          pin(fragments[j].pairs);
        }
        begin_wgmmas();
#pragma unroll
        for (int j = 0; j < 4; ++j) wgmma(sums[j % 2], fragments[j], operand + (step + j / 2) * 2);
        commit_wgmmas();
        await_wgmmas<1>();
        if (step == 0 && block > 0 && lane_index() == 0) pipeline.empty[(block - 1) % kRowStages].arrive();
      }
    }
    refill();
  }
  await_wgmmas<0>();
  pin(sums);
}

__forceinline__ void store(const LinearArguments& arguments, int segment, int first_tile, int first_row,
                           SlotGroup group, const Sums& sums) {
  constexpr int kOwnRows = kPromptTileRows / 4, kBatch = Epilogue::kOperands > 2 ? 4 : 16;
  const auto row_of = [&](int i) { return i / 2 * 8 + lane_index() % 4 * 2 + i % 2; };
  const auto position = [&](int i) { return first_row + min(row_of(i), group.slots - 1); };
  float factors[kOwnRows];
#pragma unroll
  for (int i = 0; i < kOwnRows; ++i) factors[i] = arguments.factors[position(i)];
#pragma unroll
  for (int half = 0; half < 2 * kOutputTiles; ++half) {
    const OutputColumn column(arguments, segment, group.expert, first_tile * kTileRows + half * 8 + lane_index() / 4);
    if (!column.exists()) break;
#pragma unroll
    for (int batch = 0; batch < kOwnRows; batch += kBatch) {
      OutputColumn::Inputs inputs[kBatch];
      int slots[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) slots[i] = slot_at(arguments.routing, position(batch + i));
#pragma unroll
      for (int i = 0; i < kBatch; ++i) inputs[i] = column.load(arguments, slots[i]);
#pragma unroll
      for (int i = batch; i < batch + kBatch; ++i) {
        float results[kResults];
#pragma unroll
        for (int j = 0; j < kResults; ++j) results[j] = sums[half / 2 + j][i / 2][half % 2 * 2 + i % 2];
        if (row_of(i) < group.slots) column.store(slots[i - batch], results, factors[i], inputs[i - batch]);
      }
    }
  }
}

// Blocks that run together share a band of gridDim.x row tiles, which stays in L2.
extern "C" __global__ void __launch_bounds__(kWarps * 32, 1)
    linear_hopper(const __grid_constant__ LinearArguments arguments, u64* stamp) {
  const int row_tile = blockIdx.z * gridDim.x + blockIdx.x, warp = warp_index();
  if (row_tile * kPromptTileRows >= arguments.rows) return;
  const SlotGroup group = find_group(arguments.routing, arguments.rows, row_tile);
  if (group.slots == 0) return;
  __shared__ RowPipeline pipeline;
  if (threadIdx.x < kRowStages) {
    pipeline.full[threadIdx.x].initialize(1);
    pipeline.empty[threadIdx.x].initialize(kWarps);
  }
  __syncthreads();
  await_inputs(stamp);
  const u8* rows = reinterpret_cast<const u8*>(arguments.narrowed) + i64{row_tile} * kBlocks * kStageBytes;
  for (int block = 0; block < kRowStages - 2; ++block) pipeline.fetch(rows, block);

  const Place place = locate<kWarps * kOutputTiles * kTileRows>(blockIdx.y);
  const int first_tile = (place.index * kWarps + warp) * kOutputTiles;
  Sums sums = {};
  with_format(place.segment, [&]<typename Format>() {
    constexpr int kChunks = kBlocks * kBlockColumns / Format::kColumns;
    Stream streams[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      // All warps must take part, so those past the end multiply the last tile again.
      const int tile = min(first_tile + i / kResults, (segment_outputs(place.segment) - 1) / kTileRows);
      streams[i] = {.ring = swizzled_memory() + kRowStages * kStageBytes + (warp * 2 + i) * kRingBytes,
                    .next = tile_start<Format>(arguments, place.segment + i % kResults, group.expert, tile),
                    .left = kChunks};
    }
    multiply<Format>(streams, pipeline, rows, sums);
  });
  store(arguments, place.segment, first_tile, row_tile * kPromptTileRows, group, sums);
}
