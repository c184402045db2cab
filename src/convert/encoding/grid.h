// The levels that a codec's codes stand for, and the search for the scale and offset that fit them to a group.
#pragma once

#include <limits>

#include "convert/encoding/lanes.h"
#include "quant/codec.h"

namespace ingot::encoding {

// A weight is scale * level - offset.
struct Fit {
  Lanes scale, offset;

  void take_where(IntLanes better, const Fit& other) {
    scale = better ? other.scale : scale;
    offset = better ? other.offset : offset;
  }
};

// Weights, and what a squared error in each costs.
struct Group {
  const Lanes* values;
  const Lanes* costs;
  int size;
};

class Grid {
 public:
  explicit Grid(const Codec& codec)
      : codec_(codec),
        low_(codec.table != nullptr ? codec.table->front() : -codec.zero_point),
        high_(codec.table != nullptr ? codec.table->back() : (1 << codec.bits) - 1 - codec.zero_point) {
    for (int i = 0; codec.table != nullptr && i < kSteps; ++i) {
      steps_[i] = (*codec.table)[i + 1] - (*codec.table)[i];
      middles_[i] = (*codec.table)[i] + steps_[i] / 2;
    }
  }

  Lanes nearest_level(Lanes x) const {
    if (codec_.table == nullptr) return nearest_between(x, low_, high_);
    Lanes level = all(low_);
    for (int i = 0; i < kSteps; ++i) level += x > middles_[i] ? all(steps_[i]) : Lanes{};
    return level;
  }

  IntLanes code(Lanes level) const {
    if (codec_.table == nullptr) return __builtin_convertvector(level, IntLanes) + codec_.zero_point;
    IntLanes code{};
    for (const float middle : middles_) code -= level > middle;
    return code;
  }

  Lanes error(const Group& group, const Fit& fit) const {
    const Lanes inverse = quotient_or_zero(all(1), fit.scale);
    Lanes sum{};
    for (int i = 0; i < group.size; ++i) {
      const Lanes raised = group.values[i] + fit.offset, gap = raised - fit.scale * nearest_level(raised * inverse);
      sum += group.costs[i] * gap * gap;
    }
    return sum;
  }

  // Tries grids that reach a little less or a little more than the group's extremes. Each trial rounds the group, and
  // solves for the best fit of those codes.
  Fit fit(const Group& group) const {
    Lanes lowest = group.values[0], highest = lowest;
    for (int i = 1; i < group.size; ++i) {
      lowest = least(lowest, group.values[i]);
      highest = most(highest, group.values[i]);
    }
    if (!codec_.has_offset) return fit_scale(group, -lowest > highest ? lowest : highest);
    return fit_both(group, codec_.has_sub_scales() ? least(lowest, Lanes{}) : lowest, highest);
  }

 private:
  static constexpr int kSteps = 15;

  // The extreme goes to the lowest level, which is the farthest from 0.
  Fit fit_scale(const Group& group, Lanes extreme) const {
    const float step = codec_.table != nullptr ? 2.5F : codec_.bits == 8 ? 0.4F : 0.04F * codec_.bits;
    const int trials = codec_.bits == 8 ? 3 : 7;
    Fit best{};
    Lanes best_gain{};
    for (int trial = -trials; trial <= (codec_.bits == 8 ? 1 : trials); ++trial) {
      const Lanes inverse = quotient_or_zero(all(low_ - step * trial), extreme);
      Lanes along{}, squares{};
      for (int i = 0; i < group.size; ++i) {
        const Lanes level = nearest_level(group.values[i] * inverse), costed = group.costs[i] * level;
        along += costed * group.values[i];
        squares += costed * level;
      }
      const Lanes scale = quotient_or_zero(along, squares);
      best.take_where(scale * along > best_gain, {scale, Lanes{}});
      best_gain = most(scale * along, best_gain);
    }
    return best;
  }

  // Sub-offsets have no sign, so with them a grid cannot start above 0.
  Fit fit_both(const Group& group, Lanes lowest, Lanes highest) const {
    Lanes total{}, sum{};
    for (int i = 0; i < group.size; ++i) {
      total += group.costs[i];
      sum += group.costs[i] * group.values[i];
    }
    Fit best{(highest - lowest) / high_, -lowest};
    Lanes best_gain{};
    for (int trial = 0; trial < 25; ++trial) {
      const int bottom = trial / 5, top = trial % 5;
      const float below = 0.22F * bottom - 0.33F, above = 0.22F * top - 0.33F;  // how far each extreme is off the grid
      const Lanes inverse = quotient_or_zero(all(high_ + below + above), highest - lowest);
      const Lanes start = lowest * inverse + below;
      Lanes levels{}, squares{}, along{};
      for (int i = 0; i < group.size; ++i) {
        const Lanes level = nearest_between(group.values[i] * inverse - start, 0, high_),
                    costed = group.costs[i] * level;
        levels += costed;
        squares += costed * level;
        along += costed * group.values[i];
      }
      const Lanes spread = total * squares - levels * levels;
      Fit fit{quotient_or_zero(total * along - levels * sum, spread),
              quotient_or_zero(levels * along - squares * sum, spread)};
      if (codec_.has_sub_scales()) fit.take_where(fit.offset < 0, {quotient_or_zero(along, squares), Lanes{}});
      const Lanes gain = spread > 1e-4F * total * squares ? fit.scale * along - fit.offset * sum : Lanes{};
      best.take_where(gain > best_gain, fit);
      best_gain = most(gain, best_gain);
    }
    return best;
  }

  Codec codec_;
  float low_, high_;
  float steps_[kSteps] = {}, middles_[kSteps] = {};  // between a table's levels, which ascend
};

}  // namespace ingot::encoding
