// A workgroup joins the partial results of one head of one row, and undoes the cache's mixing.
#include mixing
#include softmax

fn run(group: vec3u) {
  let first = (group.y * HEADS + group.x) * given.parts;
  var highest = LOWEST;
  for (var part = first; part < first + given.parts; part++) { highest = max(highest, partials(part, VALUE_WIDTH)); }
  for (var column = thread; column < VALUE_WIDTH; column += THREADS) {
    var sum = 0.0;
    var total = 0.0;
    for (var part = first; part < first + given.parts; part++) {
      let weight = exp(partials(part, VALUE_WIDTH) - highest);
      sum = fma(partials(part, column), weight, sum);
      total = fma(partials(part, VALUE_WIDTH + 1), weight, total);
    }
    staged[column] = vec4f(sum * softmax_factor(group.x, highest, total));
  }
  if (MIXES) { mix_staged(0, VALUE_WIDTH, VALUE_MIXING); }
  for (var column = thread; column < VALUE_WIDTH; column += THREADS) {
    set_output(group.y, group.x * VALUE_WIDTH + column, staged[column].x);
  }
}
