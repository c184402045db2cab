// Chooses the tiles for a codec, and runs them over a block.
//
// A few rows stream the packed codes and unpack them in registers, so that the arithmetic hides behind the wait for
// memory. More rows unpack the chunk once, into L1. The sums are the same either way.
#include "backend/cpu/kernels/dispatch.h"

#define HWY_TARGET_INCLUDE "backend/cpu/kernels/integer_product.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/kernels/integer_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

constexpr int kMaxStreamedRows = 8;

// Tiles of 1, 2, 4 and kTileRows rows.
struct Tiles {
  struct Choice {
    int rows;
    void (*multiply)(const Tile&);
  };

  template <Arithmetic kArithmetic, typename Codes, int kMostRows>
  static Tiles of() {
    return {{{kMostRows, multiply_tile<kArithmetic, Codes, kMostRows>},
             {4, multiply_tile<kArithmetic, Codes, 4>},
             {2, multiply_tile<kArithmetic, Codes, 2>},
             {1, multiply_tile<kArithmetic, Codes, 1>}}};
  }

  Choice choices[4];
};

template <int kIndex = 0>
Tiles unpacked_tiles(const Arithmetic& arithmetic) {
  constexpr Arithmetic kArithmetic{.parts = 1 + kIndex % 2, .digits = 1 + kIndex / 4, .offset = kIndex / 2 % 2 == 1};
  if constexpr (kIndex + 1 < (kHasQuadDot ? 4 : 8)) {
    if (arithmetic != kArithmetic) return unpacked_tiles<kIndex + 1>(arithmetic);
  }
  return Tiles::of<kArithmetic, UnpackedCodes<kArithmetic.digits>, kTileRows>();
}

// Each costs build time, so only the common codecs have streaming tiles. Any other takes the unpacked ones.
constexpr Codec kStreamedCodecs[] = {
    {.bits = 4, .zero_point = 8},
    {.bits = 4, .has_offset = true},
    {.bits = 5, .zero_point = 16},
    {.bits = 5, .has_offset = true},
    {.bits = 6, .zero_point = 32, .group = 16},
    {.bits = 8, .zero_point = 128},
};

template <int kIndex = 0>
std::optional<Tiles> streaming_tiles(const Codec& codec) {
  if constexpr (kIndex == std::size(kStreamedCodecs)) {
    return std::nullopt;
  } else {
    constexpr int kBits = kStreamedCodecs[kIndex].bits;
    constexpr Arithmetic kArithmetic = arithmetic_of(kStreamedCodecs[kIndex]);
    const bool matches = codec.bits == kBits && codec.table == nullptr && arithmetic_of(codec) == kArithmetic;
    return matches ? Tiles::of<kArithmetic, PackedCodes<kBits, kArithmetic.digits>, 4>()
                   : streaming_tiles<kIndex + 1>(codec);
  }
}

template <int kBits = 2>
auto unpacker(const Codec& codec) -> decltype(&unpack_codes<8, 1, false>) {
  constexpr int kMostDigits = kHasQuadDot ? 1 : 2;
  if constexpr (kBits < 8) {
    if (codec.bits != kBits) return unpacker<kBits == 6 ? 8 : kBits + 1>(codec);
  }
  if constexpr (kBits <= 4) {
    if (codec.table != nullptr) return unpack_codes<kBits, kMostDigits, true>;
  }
  return arithmetic_of(codec).digits == 1 ? unpack_codes<kBits, 1, false> : unpack_codes<kBits, kMostDigits, false>;
}

InputFormat input_format(const Codec& codec) {
  const auto [parts, digits, offset] = arithmetic_of(codec);
  const int zero_point = codec.table != nullptr ? 128 : codec.zero_point;
  return {.encode = parts == 1 ? (offset ? encode_groups<1, true> : encode_groups<1, false>)
                               : (offset ? encode_groups<2, true> : encode_groups<2, false>),
          .chunk_columns = kCodeChunk,
          .chunk_bytes = kChunkGroups * sizeof(InputGroup),
          .rounds = true,
          .zero_point = digits == 1 ? zero_point : zero_point / 16};
}

class IntegerProduct final : public Product {
 public:
  explicit IntegerProduct(const StorageType& type) : Product(kPanelRows, input_format(*type.codec)), type_(type) {}

  int streams() const override { return 1; }

  int64_t panel_bytes(int columns) const override {
    return int64_t{columns / kCodeChunk} * whole_chunk_.size +
           ChunkLayout(codec_, columns % kCodeChunk, kPanelRows).size;
  }

  void pack(std::span<const std::byte> rows, int columns, LoweredRows& lowered, std::byte* panel) const override {
    lower(type_, rows, lowered);
    pack_codes(codec_, lowered, columns, kPanelRows, panel);
  }

  void multiply(const Block& block) const override {
    HWY_ALIGN float scales[2 * kChunkGroups * kPanelRows], offsets[2 * kChunkGroups * kPanelRows];
    HWY_ALIGN std::byte unpacked[kChunkGroups * UnpackedCodes < kHasQuadDot ? 1 : 2 > ::kGroupBytes];
    const ChunkLayout layout =
        block.columns == kCodeChunk ? whole_chunk_ : ChunkLayout(codec_, block.columns, kPanelRows);
    const bool streams = streaming_tiles_ && block.rows <= kMaxStreamedRows;
    const int groups = block.columns / kGroupColumns;
    for (int panel = 0; panel < block.panels; ++panel) {
      const std::byte* chunk = block.weights + panel * block.panel_stride;
      expand_scales_(codec_, chunk, chunk + layout.sub_scales, block.columns, repeats_, scales);
      if (codec_.has_offset) {
        expand_offsets_(codec_, chunk + layout.offsets, chunk + layout.sub_offsets, block.columns, repeats_, offsets);
      }
      if (!streams) unpack_(codec_, chunk + layout.codes, groups, unpacked);
      run_tiles(streams, block.rows, layout.size,
                {.codes = streams ? chunk + layout.codes : unpacked,
                 .scales = scales,
                 .offsets = offsets,
                 .groups = groups,
                 .input = reinterpret_cast<const InputGroup*>(block.input),
                 .results = block.results + panel * kPanelRows,
                 .result_stride = block.result_stride,
                 .accumulate = block.accumulate,
                 .upcoming = chunk + block.lookahead});
    }
  }

 private:
  // Each tile prefetches its rows' share of the upcoming chunk, so that memory is never idle and never flooded.
  HWY_INLINE void run_tiles(bool streams, int rows, int chunk_bytes, Tile tile) const {
    const int bytes_a_row = divide_up(chunk_bytes, rows);
    const int bytes_a_group = divide_up(bytes_a_row, tile.groups);
    for (const Tiles::Choice& choice : (streams ? *streaming_tiles_ : unpacked_tiles_).choices) {
      for (; rows >= choice.rows; rows -= choice.rows) {
        const int share = choice.rows * bytes_a_row;
        if (!streams) {
          for (int offset = 0; offset < share; offset += kCacheLine) __builtin_prefetch(tile.upcoming + offset);
        }
        tile.upcoming_stride = choice.rows * bytes_a_group;
        choice.multiply(tile);
        tile.input += choice.rows * kChunkGroups;
        tile.results += choice.rows * tile.result_stride;
        tile.upcoming += share;
      }
    }
  }

  const StorageType& type_;
  const Codec codec_ = *type_.codec;
  const ChunkLayout whole_chunk_{codec_, kCodeChunk, kPanelRows};
  const int repeats_ = codec_.group * arithmetic_of(codec_).parts / kGroupColumns;
  const decltype(&expand_scales<float, int8_t>) expand_scales_ = scale_expander<int8_t>(codec_.scale_format);
  const decltype(expand_scales_) expand_offsets_ = scale_expander<uint8_t>(codec_.scale_format);
  const decltype(&unpack_codes<8, 1, false>) unpack_ = unpacker(codec_);
  const Tiles unpacked_tiles_ = unpacked_tiles(arithmetic_of(codec_));
  const std::optional<Tiles> streaming_tiles_ = streaming_tiles(codec_);
};

Product* entry(const StorageType& type) { return new IntegerProduct(type); }

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
std::unique_ptr<ingot::cpu::Product> ingot::cpu::integer_product(Target target, const StorageType& type) {
  return std::unique_ptr<Product>(INGOT_CPU_ENTRY(target)(type));
}
#endif
