// Viterbi's search for the ring of bits whose values lie nearest to a block of weights. See quant/trellis.h.
#include <array>
#include <cmath>
#include <limits>

#include "convert/encoding/panel.h"
#include "quant/trellis.h"

namespace ingot::encoding {
namespace {

using trellis::kBlockValues;
using trellis::kStates;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kLevelDeviation = trellis::kHashDeviation / 4;

float level(uint32_t state) { return trellis::code(state) - trellis::kZeroPoint; }

uint8_t scale_byte(float scale) {
  return std::clamp<int>(((std::bit_cast<uint32_t>(scale) + (1 << 19)) >> 20) - (96 << 3), 0, 255);
}

// A state's low bits are its overlap with the next weight's state, where they are the high bits.
template <int kBits>
class Search {
 public:
  static constexpr int kBranches = 1 << kBits, kOverlaps = kStates / kBranches;
  static constexpr size_t kScratch = (kBlockValues + 1) * kOverlaps;

  Search(Panel& panel, Lanes* scratch) : panel_(panel), paths_(scratch) {
    for (int state = 0; state < kStates; ++state) {
      distance_at_[state % kOverlaps * kBranches + state / kOverlaps] = trellis::code(state) * sizeof(Lanes);
    }
  }

  void encode_block(int first) {
    const Lanes* targets = panel_.targets + first;
    for (int i = 0; i < kBlockValues; ++i) costs_[i] = panel_.weighting ? panel_.weighting->joint_cost(first + i) : 1;
    const Lanes inverse = quotient_or_zero(all(1), first_scale(targets));
    for (int i = 0; i < kBlockValues; ++i) wanted_[i] = targets[i] * inverse;
    search_ring();

    Lanes levels[kBlockValues], along{}, squares{}, scale{};
    for (int i = 0; i < kBlockValues; ++i) {
      for (int row = 0; row < kLanes; ++row) levels[i][row] = level(states_[i][row]);
      along += costs_[i] * levels[i] * targets[i];
      squares += costs_[i] * levels[i] * levels[i];
    }
    const Lanes best = most(quotient_or_zero(along, squares), Lanes{});
    for (int row = 0; row < panel_.rows; ++row) scale[row] = write(first, row, scale_byte(best[row]));
    panel_.settle(first, kBlockValues, [&](int i, Lanes /*target*/) { return scale * levels[i]; });
  }

 private:
  // Levels end at 3.4 deviations and are rare well before, so an outlier widens the scale.
  static Lanes first_scale(const Lanes* targets) {
    Lanes squares{}, largest{}, deviation{};
    for (int i = 0; i < kBlockValues; ++i) {
      squares += targets[i] * targets[i];
      largest = most(largest, magnitude(targets[i]));
    }
    for (int row = 0; row < kLanes; ++row) deviation[row] = std::sqrt(squares[row] / kBlockValues);
    return most(deviation * (0.92F + 0.04F * kBits), largest / 2.8F) / kLevelDeviation;
  }

  // A ring must end in the overlap at which it began. A short search across that seam picks one, and a full search
  // then starts and ends there.
  void search_ring() {
    constexpr int kSeam = 36 / kBits;
    std::fill_n(paths_, kOverlaps, Lanes{});
    advance(kBlockValues - kSeam, 2 * kSeam);
    IntLanes seam{};
    Lanes shortest = all(kInfinity);
    for (int overlap = 0; overlap < kOverlaps; ++overlap) {
      const Lanes length = paths_[2 * kSeam * kOverlaps + overlap];
      seam = length < shortest ? overlap + IntLanes{} : seam;
      shortest = least(length, shortest);
    }
    trace_back(kBlockValues - kSeam, 2 * kSeam, seam);
    seam = states_[0] >> kBits;

    for (int overlap = 0; overlap < kOverlaps; ++overlap) paths_[overlap] = seam == overlap ? Lanes{} : all(kInfinity);
    advance(0, kBlockValues);
    trace_back(0, kBlockValues, seam);
  }

  // Row s + 1 of paths_ gets the least cost at which step s can end in each overlap.
  void advance(int first, int steps) {
    Lanes distances[256];
    const auto* by_offset = reinterpret_cast<const std::byte*>(distances);
    for (int step = 0; step < steps; ++step) {
      const int index = (first + step) % kBlockValues;
      Lanes gap = wanted_[index] + static_cast<float>(trellis::kZeroPoint);
      for (int code = 0; code < 256; ++code)
        distances[code] = (gap - float(code)) * (gap - float(code)) * costs_[index];
      Lanes* before = paths_ + step * kOverlaps;
      const uint16_t* offsets = distance_at_.data();
      for (int base = 0; base < kOverlaps; base += kBranches) {
        Lanes from[kBranches];  // which these overlaps share
        for (int j = 0; j < kBranches; ++j) from[j] = before[(j * kOverlaps + base) >> kBits];
#pragma GCC unroll 2
        for (int overlap = base; overlap < base + kBranches; ++overlap, offsets += kBranches) {
          Lanes best = from[0] + *reinterpret_cast<const Lanes*>(by_offset + offsets[0]);
          for (int j = 1; j < kBranches; ++j) {
            best = least(best, from[j] + *reinterpret_cast<const Lanes*>(by_offset + offsets[j]));
          }
          before[kOverlaps + overlap] = best;
        }
      }
    }
  }

  void trace_back(int first, int steps, IntLanes overlaps) {
    for (int step = steps - 1; step >= 0; --step) {
      const int index = (first + step) % kBlockValues;
      Lanes shortest = all(kInfinity);
      states_[index] = overlaps;
      for (int j = 0; j < kBranches; ++j) {
        const IntLanes states = overlaps + j * kOverlaps;
        Lanes before{}, gap = wanted_[index];
        for (int row = 0; row < kLanes; ++row) {
          before[row] = paths_[step * kOverlaps + (states[row] >> kBits)][row];
          gap[row] -= level(states[row]);
        }
        const Lanes length = before + gap * gap * costs_[index];
        states_[index] = length < shortest ? states : states_[index];
        shortest = least(length, shortest);
      }
      overlaps = states_[index] >> kBits;
    }
  }

  // Returns the scale.
  float write(int first, int row, uint8_t scale) const {
    std::array<uint8_t, 2 + kBlockValues * kBits / 8> block{scale};
    for (int i = 0; i < kBlockValues; ++i) {
      const int bit = (kBlockValues - 1 - i) * kBits, fresh = (states_[i][row] & (kBranches - 1)) << bit % 8;
      block[1 + bit / 8] |= fresh;
      block[2 + bit / 8] |= fresh >> 8;
    }
    __builtin_memcpy(panel_.out + row * panel_.row_bytes + first / kBlockValues * (block.size() - 1), block.data(),
                     block.size() - 1);
    return trellis::scale(scale);
  }

  Lanes wanted_[kBlockValues];  // in levels
  IntLanes states_[kBlockValues];
  float costs_[kBlockValues];
  std::array<uint16_t, kStates> distance_at_;  // [overlap, branch]: the offset of the state's code among distances
  Panel& panel_;
  Lanes* paths_;
};

template <int kBits>
void search_blocks(Panel& panel, Lanes* scratch) {
  Search<kBits> search(panel, scratch);
  for (int first = 0; first < panel.columns; first += kBlockValues) search.encode_block(first);
}

INGOT_VECTORIZED void search_panel(Panel& panel, int bits, Lanes* scratch) {
  if (bits == 2) search_blocks<2>(panel, scratch);
  if (bits == 3) search_blocks<3>(panel, scratch);
  if (bits == 4) search_blocks<4>(panel, scratch);
}

}  // namespace

void encode_trellis(Panel& panel, int bits) {
  thread_local LaneBuffer scratch(Search<2>::kScratch);
  search_panel(panel, bits, scratch.data());
}

}  // namespace ingot::encoding
