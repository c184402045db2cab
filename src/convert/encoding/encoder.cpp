#include "convert/encoding/encoder.h"

#include <cmath>
#include <map>
#include <mutex>

#include "base/error.h"
#include "checkpoint/packed_tensors.h"
#include "convert/encoding/block_layout.h"
#include "convert/encoding/grid.h"

namespace ingot::encoding {
namespace {

class BlockEncoder {
 public:
  BlockEncoder(const Codec& codec, const BlockLayout& layout, Panel& panel)
      : grid_(codec), codec_(codec), layout_(layout), panel_(panel) {
    const int count = 1 << layout.sub_scale_bits();
    sub_low_ = codec.has_offset ? 0 : -count / 2;
    sub_high_ = sub_low_ + count - 1;
  }

  void encode(int block) {
    const int first = block * codec_.scale_group, groups = codec_.scale_group / codec_.group;
    Fit fits[16];
    for (int index = 0; index < groups; ++index) fits[index] = grid_.fit(group_at(first + index * codec_.group));
    const Fit shared = store_scales(codec_.has_sub_scales() ? units_for({fits, size_t(groups)}) : fits[0]);
    for (int index = 0; index < groups; ++index) {
      const int start = first + index * codec_.group;
      Fit fit = shared;
      if (codec_.has_sub_scales()) {
        const Group group = group_at(start);
        const bool has_moved = panel_.has_carries() && index > 0;
        fit = store_sub_scales(index, group, shared, has_moved ? grid_.fit(group) : fits[index]);
      }
      const Lanes inverse = quotient_or_zero(all(1), fit.scale);
      panel_.settle(start, codec_.group, [&](int i, Lanes target) {
        const Lanes level = grid_.nearest_level((target + fit.offset) * inverse);
        fields_[index * codec_.group + i] = grid_.code(level);
        return fit.scale * level - fit.offset;
      });
    }
    layout_.pack(fields_, panel_, block);
  }

 private:
  // Unless the inputs were measured, a large weight is taken to matter more.
  Group group_at(int first) {
    const Lanes* values = panel_.targets + first;
    Lanes usual{};
    for (int i = 0; i < codec_.group; ++i) usual += magnitude(values[i]);
    const Lanes inverse = quotient_or_zero(all(codec_.group), usual);
    for (int i = 0; i < codec_.group; ++i) {
      const float cost = panel_.weighting != nullptr ? panel_.weighting->cost(first + i) : 1;
      costs_[i] = panel_.has_carries() ? all(cost) : cost * (1 + 0.5F * magnitude(values[i]) * inverse);
    }
    return {values, costs_, codec_.group};
  }

  // The largest of the groups' scales takes the sub-scale that is farthest from 0, and likewise for offsets.
  Fit units_for(std::span<const Fit> fits) const {
    Fit largest{};
    for (const Fit& fit : fits) {
      largest.scale = magnitude(fit.scale) > magnitude(largest.scale) ? fit.scale : largest.scale;
      largest.offset = most(fit.offset, largest.offset);
    }
    return {largest.scale / (codec_.has_offset ? sub_high_ : sub_low_), largest.offset / sub_high_};
  }

  Lanes store_f16(Lanes values, int field) {
    for (int row = 0; row < kLanes; ++row) {
      fields_[field][row] = f16_from_float(std::clamp<float>(values[row], -65504, 65504));
      values[row] = float_from_f16(fields_[field][row]);
    }
    return values;
  }

  Fit store_scales(const Fit& fit) {
    return {store_f16(fit.scale, BlockLayout::kScale),
            codec_.has_offset ? store_f16(fit.offset, BlockLayout::kOffset) : Lanes{}};
  }

  // The nearest multiples of the units are often not the best once the codes are rounded, so their neighbours compete.
  Fit store_sub_scales(int index, const Group& group, const Fit& units, const Fit& wanted) {
    const Fit exact{quotient_or_zero(wanted.scale, units.scale), quotient_or_zero(wanted.offset, units.offset)};
    const int reach = codec_.has_offset ? 1 : 0;
    Fit best{};
    Lanes least_error = all(std::numeric_limits<float>::infinity());
    for (int more_scale = -1; more_scale <= 1; ++more_scale) {
      for (int more_offset = -reach; more_offset <= reach; ++more_offset) {
        const Fit counts{nearest_between(exact.scale + float(more_scale), sub_low_, sub_high_),
                         nearest_between(exact.offset + float(more_offset), 0, sub_high_)};
        const Lanes error = grid_.error(group, {counts.scale * units.scale, counts.offset * units.offset});
        best.take_where(error < least_error, counts);
        least_error = least(error, least_error);
      }
    }
    fields_[BlockLayout::kSubScales + index] = __builtin_convertvector(best.scale, IntLanes);
    fields_[BlockLayout::kSubOffsets + index] = __builtin_convertvector(best.offset, IntLanes);
    return {best.scale * units.scale, best.offset * units.offset};
  }

  IntLanes fields_[BlockLayout::kFields];
  Lanes costs_[32];
  const Grid grid_;
  const Codec codec_;
  const BlockLayout& layout_;
  Panel& panel_;
  float sub_low_, sub_high_;
};

INGOT_VECTORIZED void encode_blocks(Panel& panel, const Codec& codec, const BlockLayout& layout) {
  BlockEncoder encoder(codec, layout, panel);
  for (int block = 0; block < panel.columns / codec.scale_group; ++block) encoder.encode(block);
}

// Turns eight rows into lanes. Returns whether an f16 scale can reach every value.
INGOT_VECTORIZED bool transpose_rows(const float* rows, int columns, Lanes* out) {
  IntLanes in_range = ~IntLanes{};
  for (int i = 0; i < columns; ++i) {
    const auto at = [&](size_t row) { return rows[row * columns + i]; };
    out[i] = Lanes{at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)};
    in_range &= magnitude(out[i]) <= 65504;
  }
  for (int row = 0; row < kLanes; ++row) {
    if (in_range[row] == 0) return false;
  }
  return true;
}

const BlockLayout& layout_of(const StorageType& type) {
  static std::mutex mutex;
  static std::map<const StorageType*, BlockLayout> layouts;
  const std::scoped_lock lock(mutex);
  return layouts.try_emplace(&type, type).first->second;
}

// Returns the loss.
double encode_rows(const Tensor& tensor, const StorageType& type, const Weighting* weighting, int64_t first_row,
                   std::span<std::byte> out) {
  const int64_t columns = tensor.columns(), row_bytes = type.bytes(columns);
  std::vector<float> values(kLanes * columns);
  LaneBuffer targets(columns);
  Panel panel{
      .targets = targets.data(), .columns = int(columns), .weighting = weighting, .row_bytes = size_t(row_bytes)};
  for (int64_t row = 0, count = out.size() / row_bytes; row < count; row += kLanes) {
    panel.rows = std::min<int64_t>(kLanes, count - row);
    panel.out = &out[row * row_bytes];
    tensor.read_floats(first_row + row, std::span(values).first(panel.rows * columns));
    if (!transpose_rows(values.data(), columns, targets.data())) {
      fail("tensor {} cannot be quantised: it has a value that is NaN, or past 65504", tensor.name);
    }
    is_trellis(type) ? encode_trellis(panel, type.block_bytes / 8) : encode_blocks(panel, *type.codec, layout_of(type));
  }
  return panel.loss;
}

}  // namespace

std::span<const StorageType* const> writable_types() {
  static const auto kTypes = [] {
    std::vector<const StorageType*> types;
    for (const char* name : {"TRELLIS2", "Q2_K", "TRELLIS3", "Q3_K", "TRELLIS4", "IQ4_XS", "Q4_K", "IQ4_NL", "Q4_0",
                             "Q4_1", "Q5_K", "Q5_0", "Q5_1", "Q6_K", "Q8_0", "F16", "BF16", "F32"}) {
      types.push_back(find_storage_type(name));
    }
    return types;
  }();
  return kTypes;
}

bool is_trellis(const StorageType& type) { return type.name.starts_with("TRELLIS"); }

Tensor encoded(const Tensor& tensor, const StorageType& type, std::shared_ptr<const Weighting> weighting) {
  if (tensor.type == &type) return tensor;
  if (!type.codec) {
    return computed_tensor(tensor.name, type, tensor.shape, std::bind_front(&Tensor::read_floats, tensor));
  }
  return {tensor.name, &type, std::string(type.name), tensor.shape,
          [tensor, &type, weighting = std::move(weighting)](int64_t first_row, std::span<std::byte> out) {
            encode_rows(tensor, type, weighting.get(), first_row, out);
          }};
}

double encoding_loss(const Tensor& tensor, const StorageType& type, const Weighting* weighting) {
  std::vector<std::byte> out(tensor.rows() * type.bytes(tensor.columns()));
  return encode_rows(tensor, type, weighting, 0, out);
}

}  // namespace ingot::encoding
