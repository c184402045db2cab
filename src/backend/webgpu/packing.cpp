#include "backend/webgpu/packing.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/half.h"

namespace ingot::webgpu {
namespace {

constexpr int64_t kMostPartRows = 1 << 18;  // which keeps a grid within its limit

std::byte* bytes_at(std::span<uint32_t> panel, int64_t word) { return reinterpret_cast<std::byte*>(&panel[word]); }

std::byte* put_scale(std::byte* out, ScaleFormat format, float scale) {
  const uint32_t bits = format == ScaleFormat::kF16    ? f16_from_float(scale)
                        : format == ScaleFormat::kBF16 ? bf16_from_float(scale)
                                                       : std::bit_cast<uint32_t>(scale);
  return std::copy_n(reinterpret_cast<const std::byte*>(&bits), format == ScaleFormat::kF32 ? 4 : 2, out);
}

}  // namespace

PanelFormat::PanelFormat(const StorageType& type, int64_t columns)
    : type_(&type),
      columns_(columns),
      units_(divided_up(columns, kUnitWeights)),
      bits_(type.codec ? type.codec->bits : 8 * type.block_bytes),
      two_at_(units_ * kPanelRows * (bits_ & ~3)),
      one_at_(two_at_ + units_ * kPanelRows * (bits_ & 2)),
      scales_at_(one_at_ + units_ * kPanelRows * (bits_ & 1)),
      subs_at_(scales_at_),
      words_(scales_at_) {
  if (!type.codec) return;
  const Codec& codec = *type.codec;
  const int factors = codec.has_offset ? 2 : 1;
  scale_bytes_ = factors * (codec.scale_format == ScaleFormat::kF32 ? 4 : 2);
  sub_bytes_ = codec.has_sub_scales() ? factors : 0;
  subs_at_ += columns / codec.scale_group * kPanelRows * scale_bytes_ / kWordBytes;
  words_ = padded(subs_at_ + columns / codec.group * kPanelRows * sub_bytes_ / kWordBytes, 4);
}

void PanelFormat::pack(std::span<const std::byte> rows, std::span<uint32_t> panel, LoweredRows& scratch) const {
  const int64_t row_bytes = type_->bytes(columns_);
  for (int lane = 0; lane * row_bytes < rows.size(); ++lane) {
    const std::span<const std::byte> row = rows.subspan(lane * row_bytes, row_bytes);
    if (type_->codec) {
      lower(*type_, row, scratch);
      pack_codes(scratch, lane, panel);
      pack_factors(scratch, lane, panel);
      continue;
    }
    for (int64_t at = 0; at < row_bytes; at += 16)
      std::copy_n(&row[at], std::min<int64_t>(16, row_bytes - at), bytes_at(panel, (at / 16 * kPanelRows + lane) * 4));
  }
}

void PanelFormat::pack_codes(const LoweredRows& row, int lane, std::span<uint32_t> panel) const {
  for (int64_t unit = 0; unit < units_; ++unit) {
    std::array<uint32_t, 8> quads;
    std::memcpy(quads.data(), &row.codes[unit * kUnitWeights], kUnitWeights);
    const int64_t place = unit * kPanelRows + lane;
    const auto pack_plane = [&](int width, int shift, uint32_t* words) {
      const uint32_t mask = ((1U << width) - 1) * 0x01010101;
      for (int q = 0; q < 8; ++q) words[q * width / 8] |= (quads[q] >> shift & mask) << (q * width % 8);
    };
    for (int half = 0; half < 2 && bits_ == 8; ++half)
      std::copy_n(&quads[4 * half], 4, &panel[((2 * unit + half) * kPanelRows + lane) * 4]);
    if ((bits_ & 4) != 0) pack_plane(4, 0, &panel[place * 4]);
    if ((bits_ & 2) != 0) pack_plane(2, bits_ & 4, &panel[two_at_ + place * 2]);
    if ((bits_ & 1) != 0) pack_plane(1, bits_ & 6, &panel[one_at_ + place]);
  }
}

void PanelFormat::pack_factors(const LoweredRows& row, int lane, std::span<uint32_t> panel) const {
  const Codec& codec = *type_->codec;
  for (size_t i = 0; i < row.scales.size(); ++i) {
    std::byte* out = bytes_at(panel, scales_at_) + (i * kPanelRows + lane) * scale_bytes_;
    out = put_scale(out, codec.scale_format, row.scales[i]);
    if (codec.has_offset) put_scale(out, codec.scale_format, row.offsets[i]);
  }
  for (size_t i = 0; i < row.sub_scales.size(); ++i) {
    std::byte* out = bytes_at(panel, subs_at_) + (i * kPanelRows + lane) * sub_bytes_;
    out[0] = static_cast<std::byte>(row.sub_scales[i]);
    if (codec.has_offset) out[1] = static_cast<std::byte>(row.sub_offsets[i]);
  }
}

void PanelFormat::describe(Kernel& kernel, int number) const {
  const Codec codec = type_->codec.value_or(Codec{.scale_format = type_ == &kF16    ? ScaleFormat::kF16
                                                                  : type_ == &kBF16 ? ScaleFormat::kBF16
                                                                                    : ScaleFormat::kF32});
  const std::array<std::string_view, 3> widenings = {type_->codec ? "two_f16" : "unpack2x16float", "two_bf16", "0"};
  const int zero = codec.table != nullptr ? 128 : codec.zero_point;
  kernel.add("#include unit")
      .set("M", number)
      .set("BINDING", 5 + number)
      .set("PANEL_WORDS", words_)
      .set("CODED", type_->codec.has_value())
      .set("BITS", bits_)
      .set("WIDE", bits_ / 4)
      .set("EIGHT_BITS", bits_ & 8)
      .set("FOUR_BITS", bits_ & 4)
      .set("TWO_BITS", bits_ & 2)
      .set("ONE_BIT", bits_ & 1)
      .set("TWO_AT", two_at_)
      .set("ONE_AT", one_at_)
      .set("SCALES_AT", scales_at_)
      .set("SUBS_AT", subs_at_)
      .set("TABLE", codec.table != nullptr ? table_code(*codec.table) : "0")
      .set("ZERO", zero)
      .set("CENTRE", bits_ == 8 ? 128 : zero)
      .set("GROUP", codec.group)
      .set("SCALE_GROUP", codec.scale_group)
      .set("SCALE_BYTES", scale_bytes_)
      .set("SUB_BYTES", sub_bytes_)
      .set("F32_SCALES", codec.scale_format == ScaleFormat::kF32)
      .set("TWO_HALVES", widenings[static_cast<int>(codec.scale_format)])
      .set("HAS_OFFSET", codec.has_offset ? "true" : "false")
      .add("#repeat codec");
}

std::string table_code(const std::array<int8_t, 16>& levels) {
  auto words = std::bit_cast<std::array<uint32_t, 4>>(levels);
  for (uint32_t& word : words) word ^= 0x80808080;
  return formatted("vec4u({})", joined(words));
}

MatrixLayout::MatrixLayout(const Tensor& tensor, int64_t binding_bytes)
    : format(tensor.storage(), tensor.columns()),
      stacked(tensor.shape.size() > 2),
      layers(stacked ? tensor.shape[0] : 1),
      rows(tensor.rows() / layers),
      grains(stacked ? layers : rows) {
  const int64_t fitting = stacked ? binding_bytes / (bytes() / layers) : binding_bytes / format.bytes() * kPanelRows;
  if (fitting == 0) {
    fail(Error::Kind::kOutOfMemory,
         "tensor {} cannot be cut into the buffers of {} that this GPU binds: use --device cpu", tensor.name,
         formatted_bytes(binding_bytes));
  }
  part_grains = std::bit_floor<uint64_t>(std::min(fitting, stacked ? kMostGroups : kMostPartRows));
}

int64_t MatrixLayout::part_bytes(int part) const {
  const int64_t held = std::min(part_grains, grains - part * part_grains);
  return stacked ? held * (bytes() / layers) : divided_up(held, kPanelRows) * format.bytes();
}

}  // namespace ingot::webgpu
