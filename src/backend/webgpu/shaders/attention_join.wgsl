// A workgroup joins the partial results of one head of one row, and undoes the cache's mixing.
#include mixing
#include reduce
#include softmax

fn run(group: vec3u) {
  let first = (group.y * HEADS + group.x) * given.parts;
  let end = first + given.parts;
  var own = LOWEST;
  for (var part = first + thread; part < end; part += THREADS) { own = max(own, partials(part, VALUE_WIDTH)); }
  let highest = workgroup_max(vec4f(own)).x;
  for (var column = thread; column < VALUE_WIDTH; column += THREADS) {
    var sums = vec2f();  // of values, and of chances
    for (var part = first; part < end; part += STEP) {
#for i < STEP
      let part$i = min(part + $i, end - 1);
      let weight$i = select(0.0, exp(partials(part$i, VALUE_WIDTH) - highest), part + $i < end);
      sums = fma(vec2f(partials(part$i, column), partials(part$i, VALUE_WIDTH + 1)), vec2f(weight$i), sums);
#end
    }
    staged[column] = vec4f(sums.x * softmax_factor(group.x, highest, sums.y));
  }
  if (MIXES) { mix_staged(ALL_FOUR, VALUE_WIDTH, VALUE_MIXING); }
  for (var column = thread; column < VALUE_WIDTH; column += THREADS) {
    set_output(group.y, group.x * VALUE_WIDTH + column, staged[column].x);
  }
}
