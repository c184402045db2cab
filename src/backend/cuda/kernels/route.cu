// Chooses a row's experts, with one warp. Lane l holds the experts l, l + 32 and so on.
#include "common.cuh"

constexpr int kOwn = ceil_div(kExperts, 32);
using Own = float[kOwn];

inline int own_expert(int i) { return i * 32 + lane_index(); }

inline void turn_into_scores(Own& logits) {
  if constexpr (kSigmoid) {
#pragma unroll
    for (float& logit : logits) logit = 1 / (1 + expf(-logit));
  } else {
    float top = -kInfinity, total = 0;
#pragma unroll
    for (const float logit : logits) top = fmaxf(top, logit);
    top = value_of(__reduce_max_sync(kAllLanes, key_of(top)));
#pragma unroll
    for (float& logit : logits) total += logit = expf(logit - top);
    total = warp_reduce(total, Sum{});
#pragma unroll
    for (float& logit : logits) logit /= total;
  }
}

inline void keep_best_groups(Own& ranks) {
  constexpr int kSize = kExperts / kGroups;
  __shared__ float all[kOwn * 32], group_ranks[kGroups];
#pragma unroll
  for (int i = 0; i < kOwn; ++i) all[own_expert(i)] = ranks[i];
  __syncwarp();
  for (int group = lane_index(); group < kGroups; group += 32) {
    float best = -kInfinity, second = -kInfinity;
    for (int i = group * kSize; i < (group + 1) * kSize; ++i) {
      second = fmaxf(second, fminf(best, all[i]));
      best = fmaxf(best, all[i]);
    }
    group_ranks[group] = best + second;
  }
  __syncwarp();
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    const int own = min(own_expert(i) / kSize, kGroups - 1);
    int ahead = 0;
    for (int group = 0; group < kGroups; ++group) {
      ahead += group < own ? group_ranks[group] >= group_ranks[own] : group_ranks[group] > group_ranks[own];
    }
    if (ahead >= kGroupsKept) ranks[i] = -kInfinity;
  }
}

// Returns the best expert that is left, the lowest of equals, and strikes it out. No rank has a key of 0.
inline int take_best(u32 (&keys)[kOwn]) {
  u32 best = 0;
#pragma unroll
  for (const u32 key : keys) best = max(best, key);
  best = __reduce_max_sync(kAllLanes, best);
  int expert = kExperts;
#pragma unroll
  for (int i = kOwn - 1; i >= 0; --i) expert = keys[i] == best ? own_expert(i) : expert;
  expert = __reduce_min_sync(kAllLanes, expert);
#pragma unroll
  for (int i = 0; i < kOwn; ++i) keys[i] = own_expert(i) == expert ? 0 : keys[i];
  return expert;
}

extern "C" __global__ void __launch_bounds__(32) route(const __grid_constant__ RouteArguments arguments, u64* stamp) {
  __shared__ float all_scores[kOwn * 32];
  Own scores, ranks;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    ranks[i] =
        arguments.selection_bias != nullptr && own_expert(i) < kExperts ? arguments.selection_bias[own_expert(i)] : 0;
  }
  await_inputs(stamp);
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    scores[i] = own_expert(i) < kExperts ? arguments.logits[i64{blockIdx.x} * kExperts + own_expert(i)] : -kInfinity;
  }
  turn_into_scores(scores);
  bool broken = false;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    all_scores[own_expert(i)] = scores[i];
    ranks[i] += scores[i];
    broken |= ranks[i] != ranks[i];
  }
  if constexpr (kGroups > 1) keep_best_groups(ranks);

  u32 keys[kOwn];
#pragma unroll
  for (int i = 0; i < kOwn; ++i) keys[i] = own_expert(i) < kExperts ? key_of(fmaxf(ranks[i], -kInfinity)) : 0;
  int chosen = 0;
#pragma unroll 1
  for (int choice = 0; choice < kChoices; ++choice) {
    const int expert = take_best(keys);
    if (lane_index() == choice) chosen = expert;
  }
  __syncwarp();
  float weight = lane_index() < kChoices ? all_scores[chosen] : 0;
  if constexpr (kNormalized) weight /= warp_reduce(weight, Sum{}) + kEpsilon;
  if (arguments.gains != nullptr) weight *= arguments.gains[chosen];
  if (__any_sync(kAllLanes, broken)) weight = kNan;
  float* output = arguments.output + i64{blockIdx.x} * 2 * kChoices;
  if (lane_index() < kChoices) output[lane_index()] = chosen, output[kChoices + lane_index()] = weight;
}
