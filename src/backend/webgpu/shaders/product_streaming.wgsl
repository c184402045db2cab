// A product for a few slots, which reads each weight once and keeps everything in f32.
//
// Eight neighbouring threads take the rows of a panel, so that they read 128 bytes in a line and the same input. The
// workgroup's SLICES of eight share out the units. Each thread takes a row in each of PANELS panels, of every paired
// segment, and reads the input once for them all. The order of a sum depends only on the matrix, so a slot's bits do
// not depend on its batch.
#include product

const ROWS = 8 * PANELS;
const UNITS = (COLUMNS + 31) / 32;

// These have an element for each slot.
struct Sums { products: array<array<vec4f, PANELS>, RESULTS>, squares: vec4f }

var<workgroup> partial_products: array<vec4f, SLICES * ROWS>;
var<workgroup> partial_squares: array<vec4f, SLICES>;
var<workgroup> routed_layer: u32;

// A unit of the input, times the norm's gains. The norm's factor is the same for a whole row, so it waits for the end.
struct Input { quads: Quads, sums: vec2f, squares: f32 }

fn input_quad(at: u32, quad: u32) -> vec4f {
#if ALIGNED
  var x = bitcast<vec4f>(source[at / 4 + quad]);
#else
  let first = at + quad * 4;
  var x = vec4f(source_at(first), source_at(first + 1), source_at(first + 2), source_at(first + 3));
#end
  if (COLUMNS % 32 != 0) { x = select(vec4f(), x, quad * 4 + vec4u(0, 1, 2, 3) < vec4u(COLUMNS)); }
  return x;
}

fn input_unit(at: u32, unit: u32) -> Input {
  var quads: Quads;
  var squares = vec4f();
#for q < 8
  quads[$q] = input_quad(at, unit * 8 + $q);
  squares = fma(quads[$q], quads[$q], squares);
#if GAINS
  quads[$q] *= bitcast<vec4f>(constants[GAIN_AT / 4 + unit * 8 + $q]);
#end
#end
  let low = (quads[0] + quads[1]) + (quads[2] + quads[3]);
  let high = (quads[4] + quads[5]) + (quads[6] + quads[7]);
  return Input(quads, vec2f(sum_of(low), sum_of(high)), sum_of(squares));
}

fn added(sum: f32, levels: Levels, x: Input) -> f32 {
  var halves = vec2f();
#for q < 8
#for i < 4
  halves[$q / 4] = fma(levels.quads[$q][$i], x.quads[$q][$i], halves[$q / 4]);
#end
#end
  var total = fma(halves.x, levels.scales.x, fma(halves.y, levels.scales.y, sum));
  if (levels.has_offsets) { total = fma(-levels.offsets.x, x.sums.x, fma(-levels.offsets.y, x.sums.y, total)); }
  return total;
}

// There is one for each group of segments that a workgroup takes together: all that are paired, or else one.
#for G < GROUPS
fn multiply$G(first_row: u32, inputs: vec4u) -> Sums {
  var sums = Sums();
  for (var unit = thread / 8; unit < UNITS; unit += SLICES) {
#for R < RESULTS
#if PAIRED
#set M $R
#else
#set M $G
#end
#for p < PANELS
    let levels$R_$p = levels$M(given.skipped$M + first_row + 8 * $p + thread % 8, unit);
#end
#end
#for s < SLOTS
    let x$s = input_unit(inputs[$s], unit);
    sums.squares[$s] += x$s.squares;
#for R < RESULTS
#for p < PANELS
    sums.products[$R][$p][$s] = added(sums.products[$R][$p][$s], levels$R_$p, x$s);
#end
#end
#end
  }
  return sums;
}
#end

// For each of the first ROWS threads: [result][slot].
fn added_slices(sums: Sums) -> mat4x4f {
  var results = mat4x4f();
  if (NORMED && thread % 8 == 0) { partial_squares[thread / 8] = sums.squares; }
#for R < RESULTS
  if ($R > 0) { workgroupBarrier(); }
#for p < PANELS
  partial_products[thread / 8 * ROWS + 8 * $p + thread % 8] = sums.products[$R][$p];
#end
  workgroupBarrier();
  if (thread < ROWS) {
#for slice < SLICES
    results[$R] += partial_products[$slice * ROWS + thread];
#end
  }
#end
  return results;
}

fn norm_factors() -> vec4f {
#if NORMED
  var squares = vec4f();
#for slice < SLICES
  squares += partial_squares[$slice];
#end
  return inverseSqrt(fma(squares, vec4f(1 / f32(COLUMNS)), vec4f(EPSILON)));
#else
  return vec4f(1);
#end
}

fn run(group: vec3u) {
  let segment = select(group.z, 0, PAIRED);
  let first_row = group.x * ROWS;
  if (first_row >= rows_of(segment)) { return; }
#if ROUTED
  if (thread == 0) { routed_layer = u32(route(group.y / CHOICES, group.y % CHOICES)); }
  let layer = workgroupUniformLoad(&routed_layer);
  if (layer - given.first_layer >= given.layers) { return; }
#else
  let layer = select(0, given.first_layer + group.z, PAIRED);
#end
  let slots = group.y * SLOTS + vec4u(0, 1, 2, 3);
  let inputs = given.input_at + min(slots, vec4u(given.slots - 1)) / SLOTS_PER_INPUT * INPUT_STRIDE +
               select(0, layer * COLUMNS, HEADS > 1);

  var sums = Sums();
#for G < GROUPS
  if (segment == $G) { sums = multiply$G(matrix_row(layer, first_row), inputs); }
#end
  let by_slot = transpose(added_slices(sums));
  if (thread >= ROWS || first_row + thread >= rows_of(segment)) { return; }
  let factors = norm_factors();
#for s < SLOTS
  if (slots[$s] < given.slots) { finish(slots[$s], layer, segment, first_row + thread, by_slot[$s] * factors[$s]); }
#end
}
