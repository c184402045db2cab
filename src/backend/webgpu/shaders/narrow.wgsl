// Prepares the input of product_tiled.wgsl: a workgroup takes one row, or one head of it, and a thread one unit. The
// output is [unit][word][input], so that a tile's threads read neighbours. A unit's scales follow its words.
#include unit

fn put(unit: u32, word: u32, number: u32, bits: vec4u) {
  let at = given.output_at + ((unit * (UNIT_WORDS + u32(SCALED)) + word) * given.inputs + number) * 4;
#for i < 4
  destination[at + $i] = bits[$i];
#end
}

fn narrow(unit: u32, number: u32, quads: Quads) {
  let largest = largest_of(quads);
#if INT8
  let scale = select(nan(), largest / 127, is_finite(largest));
  let inverse = select(127 / largest, 0.0, largest < 1e-30);
  var codes: array<vec4u, 2>;
  var sums = vec2f();
#for q < 8
  let rounded$q = round(quads[$q] * inverse);
  codes[$q / 4][$q % 4] = pack4xI8(vec4i(rounded$q));
  sums[$q / 4] += sum_of(rounded$q);
#end
  put(unit, 0, number, codes[0]);
  put(unit, 1, number, codes[1]);
  put(unit, 2, number, bitcast<vec4u>(vec4f(1, 0, sums) * scale));
#else
  let scale = select(1.0, power_above(largest), SCALED);
#for q < 8
  put(unit, $q, number, bitcast<vec4u>(quads[$q] * (1 / scale)));
#end
  if (SCALED) { put(unit, 8, number, bitcast<vec4u>(vec4f(scale))); }
#end
}

fn run(group: vec3u) {
  let heads = Heads(vec4u(group.y), vec4u(group.x));
  let statistics = input_statistics(heads);
  for (var unit = thread; unit * 32 < COLUMNS; unit += THREADS) {
    var quads = Quads();
#for q < 8
#for i < 4
    if (COLUMNS % 32 == 0 || unit * 32 + 4 * $q + $i < COLUMNS) {
      quads[$q][$i] = input_prepared(heads, statistics, unit * 32 + 4 * $q + $i).x;
    }
#end
#end
    narrow(unit, group.y * HEADS + group.x, quads);
  }
}
