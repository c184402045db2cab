// A softmax that is not yet whole: its highest score, and the sum of exp(score - highest).
const LOWEST = -1e30;

// What the weighted sum of values is multiplied by in the end. A row that sees nothing gives zeros.
fn softmax_factor(head: u32, highest: f32, total: f32) -> f32 {
  let sink = sink_logit(head);
  let shrink = exp(highest - max(highest, sink));
  return select(shrink / fma(total, shrink, exp(sink - max(highest, sink))), 0.0, magnitude_bits(total) == 0);
}
