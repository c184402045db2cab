// The first half of a draw: a warp sums up one slice of the logits.
#include "drawing.cuh"

extern "C" __global__ void draw_slices(const __grid_constant__ DrawArguments arguments, u64* stamp) {
  const DrawData draw = arguments.draws[blockIdx.x];
  const int slice = blockIdx.y * (blockDim.x / 32) + warp_index();
  const float* logits = arguments.logits + i64{draw.output_row} * kVocabulary;
  await_inputs(stamp);

  float top = -kInfinity, mass = 0;
  Candidate best;
  each_of_slice(logits, slice, [&](int token, float logit) {
    top = maximum(top, logit == kInfinity ? kNan : logit);
    if (draw.temperature == 0) best = Better{}(best, {logit, token});
  });
  top = warp_reduce(top, Maximum{});
  if (draw.temperature != 0) {
    each_of_slice(logits, slice, [&](int token, float logit) {
      const float tempered = (logit - top) / draw.temperature;
      mass += expf(tempered);
      best = Better{}(best, {tempered + gumbel_noise(draw, token), token});
    });
  }
  mass = warp_reduce(mass, Sum{});
  best = warp_reduce(best, Better{});
  if (lane_index() == 0) arguments.summaries[blockIdx.x * kDrawSlices + slice] = {top, mass, best.score, best.token};
}
