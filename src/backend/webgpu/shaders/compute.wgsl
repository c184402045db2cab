// Sets each element to `element(row, column)`, which the plan writes. If that reduces rows, a workgroup takes a whole
// one: while `reduction` names a reduction, `element` gives what it adds up, and afterwards finds it in `reduced`.
#if REDUCTIONS
#include reduce

var<private> reduction: u32;
var<private> reduced: array<f32, REDUCTIONS>;

fn run(group: vec3u) {
  for (var i = 0u; i < REDUCTIONS; i++) {
    let sums = is_sum(i);
    reduction = i;
    var own = vec4f(select(-infinity(), 0.0, sums));
    for (var column = thread; column < WIDTH; column += THREADS) {
      own = combined(own, vec4f(element(group.y, column, vec4f())), sums);
    }
    reduced[i] = reduce(own, sums).x;
  }
  reduction = NOWHERE;
  for (var column = thread; column < WIDTH; column += THREADS) {
    set_output(group.y, column, element(group.y, column, vec4f()));
  }
}
#else
fn run(group: vec3u) {
  let column = group.x * THREADS + thread;
  if (column < WIDTH) { set_output(group.y, column, element(group.y, column, vec4f())); }
}
#end
