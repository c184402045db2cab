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

// Calls `make.operator()<A>()` with `arithmetic` as the constant A.
template <int kIndex = 0, typename Make>
auto with_constant(const Arithmetic& arithmetic, const Make& make) {
  constexpr Arithmetic kArithmetic{.parts = 1 + kIndex % 2, .wide = kIndex >= 4, .offset = kIndex / 2 % 2 == 1};
  if constexpr (kIndex + 1 < (kHasQuadDot ? 4 : 8)) {
    if (arithmetic != kArithmetic) return with_constant<kIndex + 1>(arithmetic, make);
  }
  return make.template operator()<kArithmetic>();
}

Tiles unpacked_tiles(const Codec& codec) {
  return with_constant(arithmetic_of(codec), []<Arithmetic kArithmetic>() {
    return Tiles::of<kArithmetic, UnpackedCodes<kArithmetic.wide>, kTileRows>();
  });
}

// Each costs build time, so only the common codecs have streaming tiles. Any other takes the unpacked ones.
constexpr std::array<int8_t, 16> kAnyTable{};
constexpr Codec kStreamedCodecs[] = {
    {.bits = 3, .zero_point = 4, .group = 16},
    {.bits = 4, .table = &kAnyTable},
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
    constexpr bool kTable = kStreamedCodecs[kIndex].table != nullptr;
    const bool matches =
        codec.bits == kBits && (codec.table != nullptr) == kTable && arithmetic_of(codec) == kArithmetic;
    return matches ? Tiles::of<kArithmetic, PackedCodes<kBits, kArithmetic.wide, kTable>, 4>()
                   : streaming_tiles<kIndex + 1>(codec);
  }
}

using Unpacker = decltype(&unpack_codes<8, false, false>);

template <int kBits = 2>
Unpacker unpacker(const Codec& codec) {
  if constexpr (kBits < 8) {
    if (codec.bits != kBits) return unpacker<kBits == 6 ? 8 : kBits + 1>(codec);
  }
  if constexpr (kBits <= 4) {
    return codec.table != nullptr ? unpack_codes<kBits, !kHasQuadDot, true> : unpack_codes<kBits, false, false>;
  } else {
    return arithmetic_of(codec).wide ? unpack_codes<kBits, !kHasQuadDot, false> : unpack_codes<kBits, false, false>;
  }
}

InputFormat input_format(const Codec& codec) {
  return with_constant(arithmetic_of(codec), [&]<Arithmetic kArithmetic>() {
    return InputFormat{.encode = encode_groups<kArithmetic>,
                       .chunk_columns = kCodeChunk,
                       .chunk_bytes = kChunkGroups * sizeof(InputGroup<kArithmetic.wide>),
                       .coarse = !kArithmetic.wide,
                       .zero_point = codec.table != nullptr ? 128 : codec.zero_point};
  });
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
    HWY_ALIGN std::byte unpacked[kChunkGroups * UnpackedCodes<!kHasQuadDot>::kGroupBytes];
    const ChunkLayout layout =
        block.columns == kCodeChunk ? whole_chunk_ : ChunkLayout(codec_, block.columns, kPanelRows);
    const bool streams = streaming_tiles_ && block.rows <= most_streamed_rows_;
    const int groups = block.columns / kGroupColumns;
    for (int panel = 0; panel < block.panels; ++panel) {
      const std::byte* chunk = block.weights + panel * block.panel_stride;
      expand_scales_(codec_, chunk, chunk + layout.sub_scales, block.columns, repeats_, scales);
      if (codec_.has_offset) {
        expand_offsets_(codec_, chunk + layout.offsets, chunk + layout.sub_offsets, block.columns, repeats_, offsets);
      }
      if (!streams) unpack_(codec_, chunk + layout.codes, groups, unpacked);
      run_tiles(streams, panel == 0 && block.input_is_cold, block.rows, layout.size,
                {.codec = codec_,
                 .codes = streams ? chunk + layout.codes : unpacked,
                 .scales = scales,
                 .offsets = offsets,
                 .groups = groups,
                 .input = block.input,
                 .results = block.results + panel * kPanelRows,
                 .result_stride = block.result_stride,
                 .accumulate = block.accumulate,
                 .upcoming = chunk + block.lookahead});
    }
  }

 private:
  // Each tile prefetches its rows' share of the upcoming chunk, so that memory is never idle and never flooded.
  HWY_INLINE void run_tiles(bool streams, bool input_is_cold, int rows, int chunk_bytes, Tile tile) const {
    const int bytes_a_group = divide_up(chunk_bytes, rows * tile.groups);
    for (const Tiles::Choice& choice : (streams ? *streaming_tiles_ : unpacked_tiles_).choices) {
      for (; rows >= choice.rows; rows -= choice.rows) {
        const int input_bytes = choice.rows * input().chunk_bytes;
        if (input_is_cold) prefetch_bytes(tile.input + input_bytes, input_bytes);
        tile.upcoming_stride = choice.rows * bytes_a_group;
        choice.multiply(tile);
        tile.input += input_bytes;
        tile.results += choice.rows * tile.result_stride;
        tile.upcoming += tile.groups * tile.upcoming_stride;
      }
    }
  }

  const StorageType& type_;
  const Codec codec_ = *type_.codec;
  const ChunkLayout whole_chunk_{codec_, kCodeChunk, kPanelRows};
  const int repeats_ = codec_.group * arithmetic_of(codec_).parts / kGroupColumns;
  const decltype(&expand_scales<float, int8_t, true>) expand_scales_ =
      scale_expander<int8_t>(codec_.scale_format, repeats_);
  const decltype(expand_scales_) expand_offsets_ = scale_expander<uint8_t>(codec_.scale_format, repeats_);
  // A second tile unpacks the codes again, which pays only where that is cheap or has arithmetic units to itself.
  const int most_streamed_rows_ = kHasQuadDot || (codec_.bits == 4 && codec_.table == nullptr) ? 8 : 5;
  const Unpacker unpack_ = unpacker(codec_);
  const Tiles unpacked_tiles_ = unpacked_tiles(codec_);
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
