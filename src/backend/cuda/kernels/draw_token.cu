// The second half of a draw, by one block with a thread for each slice.
//
// A usual top-k leaves a shortlist that threads rank directly. Otherwise top-p's floor is never found: the best
// candidate is tested by weighing what is above it, and one that fails becomes the floor. Few fail, and only the slices
// that reach the floor are read again.
#include "drawing.cuh"

// The highest value of `bits` leading bits that k reach, given count(key), which is how many reach that.
template <typename Count>
inline float kth_highest(int k, int bits, Count count) {
  u32 key = 0;
#pragma unroll 1
  for (u32 bit = 0x80000000; bits > 0; bit >>= 1, --bits) key |= count(key | bit) >= k ? bit : 0;
  return value_of(max(key, key_of(-kInfinity)));
}

// The few tokens that top-k may keep, in no order.
struct Shortlist {
  struct Entry {
    float logit;
    int token;
    u64 weight;  // in fixed point, so that the order of a sum does not matter
  };

  Entry entries[kDrawSlices];
  int count;  // which may be more than fit
};

struct Drawer {
  DrawData draw;
  const float* logits;
  SliceSummary own;
  float top;

  // Visits the logits from `floor` up, in the slices whose threads say `wanted`.
  template <typename Visit>
  void each_from(float floor, Visit visit, bool wanted = true) const {
    for (u32 left = __ballot_sync(kAllLanes, wanted && own.top >= floor); left != 0; left &= left - 1) {
      each_of_slice(logits, threadIdx.x / 32 * 32 + __ffs(left) - 1, [&](int token, float logit) {
        if (logit >= floor) visit(token, logit);
      });
    }
  }

  float tempered(float logit) const { return (logit - top) / draw.temperature; }

  float mass_from(float floor) const {
    float mass = 0;
    if (floor == -kInfinity) {
      mass = own.mass * expf(tempered(own.top));
    } else {
      each_from(floor, [&](int, float logit) { mass += __expf(__fdividef(logit - top, draw.temperature)); });
    }
    return block_reduce<kDrawSlices>(mass, Sum{});
  }

  int best_from(float floor) const {
    const bool stands = own.token < kVocabulary && logits[own.token] >= floor;
    Candidate best = stands ? Candidate{tempered(own.top) + own.score, own.token} : Candidate{};
    const auto consider = [&](int token, float logit) {
      best = Better{}(best, {tempered(logit) + gumbel_noise(draw, token), token});
    };
    each_from(floor, consider, !stands);
    return block_reduce<kDrawSlices>(best, Better{}).token;
  }

  float min_p_floor() const {
    return draw.min_p > 0 ? top + draw.temperature * logf(fminf(draw.min_p, 1)) : -kInfinity;
  }

  // A thread takes an entry, and ranks it against all the others.
  int from_shortlist(const Shortlist& list) const {
    const bool listed = threadIdx.x < list.count;
    const Shortlist::Entry entry = list.entries[listed ? threadIdx.x : 0];
    int rank = 0;
    u64 above = 0, reached = 0;
#pragma unroll 8
    for (int i = 0; i < (listed ? list.count : 0); ++i) {
      const Shortlist::Entry other = list.entries[i];
      if (other.logit > entry.logit) ++rank, above += other.weight;
      if (other.logit >= entry.logit) reached += other.weight;
    }
    // The lowest that top-k keeps has the whole weight at or above it.
    bool kept = listed && rank < draw.top_k;
    const float total = block_reduce<kDrawSlices>(kept ? static_cast<float>(reached) : 0, Maximum{});
    kept = kept && entry.logit >= min_p_floor() && (rank == 0 || draw.top_p >= 1 || above < draw.top_p * total);
    const Candidate candidate =
        kept ? Candidate{tempered(entry.logit) + gumbel_noise(draw, entry.token), entry.token} : Candidate{};
    return block_reduce<kDrawSlices>(candidate, Better{}).token;
  }

  // Of the logits from `floor` up.
  int by_testing(float floor) const {
    const float kept_mass = draw.top_p < 1 ? draw.top_p * mass_from(floor) : 0;
    floor = fmaxf(floor, min_p_floor());
    while (true) {
      const int candidate = best_from(floor);
      if (draw.top_p >= 1 || logits[candidate] == top) return candidate;
      floor = nextafterf(logits[candidate], kInfinity);
      if (mass_from(floor) < kept_mass) return candidate;
    }
  }

  int token() const {
    if (!(top > -kInfinity)) return kNoToken;
    if (draw.temperature == 0) return block_reduce<kDrawSlices>(Candidate{own.score, own.token}, Better{}).token;
    float floor = -kInfinity;
    if (draw.top_k > 0 && draw.top_k < kVocabulary) {
      // At least k logits reach the kth highest of the slices' tops, and seldom many more.
      __shared__ Shortlist list;
      if (threadIdx.x == 0) list.count = 0;
      const float bound =
          kth_highest(draw.top_k, 16, [&](u32 key) { return __syncthreads_count(key_of(own.top) >= key); });
      each_from(bound, [&](int token, float logit) {
        const int at = atomicAdd(&list.count, 1);
        if (at < kDrawSlices) list.entries[at] = {logit, token, static_cast<u64>(expf(tempered(logit)) * 0x1p40F)};
      });
      __syncthreads();
      if (list.count <= kDrawSlices) return from_shortlist(list);
      floor = kth_highest(draw.top_k, 32, [&](u32 key) {
        float reached = 0;
        each_from(value_of(max(key, key_of(bound))), [&](int, float) { ++reached; });
        return block_reduce<kDrawSlices>(reached, Sum{});
      });
    }
    return by_testing(floor);
  }
};

extern "C" __global__ void __launch_bounds__(kDrawSlices)
    draw_token(const __grid_constant__ DrawArguments arguments, u64* stamp) {
  const DrawData draw = arguments.draws[blockIdx.x];
  await_inputs(stamp);
  const SliceSummary own = arguments.summaries[blockIdx.x * kDrawSlices + threadIdx.x];
  const float top = block_reduce<kDrawSlices>(own.top, Maximum{}, true);
  const int token = Drawer{draw, arguments.logits + i64{draw.output_row} * kVocabulary, own, top}.token();
  if (threadIdx.x != 0) return;
  *draw.token = token;
  if (draw.last_drawn != nullptr) *draw.last_drawn = token;
}
