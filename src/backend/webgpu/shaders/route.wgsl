// A workgroup routes one row. An expert's place is the number of experts that are better, so nothing is sorted.
#include arithmetic
#include reduce

const MEMBERS = EXPERTS / GROUPS;

var<workgroup> scores: array<f32, EXPERTS>;
var<workgroup> ranks: array<f32, EXPERTS>;
var<workgroup> group_ranks: array<f32, GROUPS>;
var<workgroup> choices: array<u32, CHOICES>;

// Returns whether any rank is NaN.
fn score(row: u32) -> bool {
  var own = vec4f(-infinity());
  for (var i = thread; i < EXPERTS; i += THREADS) { own.x = max(own.x, input(row, i)); }
  let highest = workgroup_max(own).x;
  own = vec4f();
  for (var i = thread; i < EXPERTS; i += THREADS) { own.x += exp(input(row, i) - highest); }
  let total = workgroup_sum(own).x;
  own = vec4f();
  for (var i = thread; i < EXPERTS; i += THREADS) {
    scores[i] = select(exp(input(row, i) - highest) / total, sigmoid(input(row, i)), SIGMOID);
    ranks[i] = scores[i] + selection_bias(i);
    if (is_nan(ranks[i]) || is_nan(input(row, i))) { own.x = 1; }
  }
  return workgroup_max(own).x > 0;
}

fn keep_best_groups() {
  for (var group = thread; group < GROUPS; group += THREADS) {
    var best = vec2f(-infinity());
    for (var i = group * MEMBERS; i < (group + 1) * MEMBERS; i++) {
      best = vec2f(max(best.x, ranks[i]), max(best.y, min(best.x, ranks[i])));
    }
    group_ranks[group] = best.x + best.y;
  }
  workgroupBarrier();
  for (var i = thread; i < EXPERTS; i += THREADS) {
    let own = group_ranks[i / MEMBERS];
    var better = 0u;
    for (var other = 0u; other < GROUPS; other++) {
      better += u32(group_ranks[other] > own || (group_ranks[other] == own && other < i / MEMBERS));
    }
    if (better >= GROUPS_KEPT) { ranks[i] = -infinity(); }
  }
  workgroupBarrier();
}

fn run(group: vec3u) {
  if (thread < CHOICES) { choices[thread] = 0; }
  let broken = score(group.x);
  if (GROUPS > 1) { keep_best_groups(); }
  for (var i = thread; i < EXPERTS; i += THREADS) {
    let own = ranks[i];
    var better = 0u;
    for (var other = 0u; other < EXPERTS; other++) {
      better += u32(ranks[other] > own || (ranks[other] == own && other < i));
    }
    if (better < CHOICES && !broken) { choices[better] = i; }
  }
  workgroupBarrier();
  if (thread >= CHOICES) { return; }
  var total = EPSILON;
  for (var i = 0u; i < CHOICES; i++) { total += scores[choices[i]]; }
  let expert = choices[thread];
  set_output(group.x, thread, f32(expert));
  let weight = scores[expert] / select(1, total, NORMALIZED) * gain(expert);
  set_output(group.x, CHOICES + thread, select(weight, nan(), broken));
}
