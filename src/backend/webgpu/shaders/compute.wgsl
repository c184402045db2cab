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
      let x = element(group.y, column, vec4f());
      own = combined(own, vec4f(x, f32(is_nan(x)), 0, 0), sums);
    }
    let total = reduce(own, sums);
    reduced[i] = select(total.x, nan(), total.y > 0);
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
