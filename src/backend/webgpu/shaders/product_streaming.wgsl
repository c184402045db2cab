// A product for a few slots, which reads each weight once and keeps everything in f32.
//
// Eight neighbouring threads take the rows of a panel, so that they read 128 bytes in a line and the same input. The
// workgroup's SLICES of eight share out the units. Each thread takes PANELS rows, for which it reads the input once.
// The order of a sum depends only on the matrix, so a slot's bits do not depend on its batch.
#include product
#include reduce

const ROWS = 8 * PANELS;
const UNITS = (COLUMNS + 31) / 32;

// [slice][row], with an element for each slot.
var<workgroup> partial_sums: array<vec4f, SLICES * ROWS>;
var<workgroup> routed_layer: u32;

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

fn gain_quad(quad: u32) -> vec4f {
#if GAINS
  return bitcast<vec4f>(constants[GAIN_AT / 4 + quad]);
#else
  return vec4f(1);
#end
}

// The norm's factor is the same for a whole row of the input, so it can wait until the product is done.
fn norm_factors(inputs: vec4u) -> vec4f {
#if NORMED
  var squares = vec4f();
  for (var quad = thread; quad < UNITS * 8; quad += THREADS) {
#for s < SLOTS
    let x$s = input_quad(inputs[$s], quad);
    squares[$s] = fma(x$s.x, x$s.x, fma(x$s.y, x$s.y, fma(x$s.z, x$s.z, fma(x$s.w, x$s.w, squares[$s]))));
#end
  }
  return inverseSqrt(fma(workgroup_sum(squares), vec4f(1 / f32(COLUMNS)), vec4f(EPSILON)));
#else
  return vec4f(1);
#end
}

// Returns a column for each panel, with an element for each slot.
#for M < SEGMENTS
fn multiply$M(first_row: u32, inputs: vec4u) -> array<vec4f, PANELS> {
  var sums: array<array<vec4f, SLOTS>, PANELS>;
  for (var unit = thread / 8; unit < UNITS; unit += SLICES) {
#for p < PANELS
    let quads$p = weights$M(given.skipped$M + first_row + 8 * $p + thread % 8, unit);
#end
#for q < 8
#for s < SLOTS
    let x$q_$s = input_quad(inputs[$s], unit * 8 + $q) * gain_quad(unit * 8 + $q);
#for p < PANELS
    sums[$p][$s] = fma(quads$p[$q], x$q_$s, sums[$p][$s]);
#end
#end
#end
  }
  var totals: array<vec4f, PANELS>;
#for p < PANELS
#for s < SLOTS
  totals[$p][$s] = sum_of(sums[$p][$s]);
#end
#end
  return totals;
}
#end

// Of a row for each of the first threads.
fn added_slices(own: array<vec4f, PANELS>) -> vec4f {
  workgroupBarrier();
#for p < PANELS
  partial_sums[thread / 8 * ROWS + 8 * $p + thread % 8] = own[$p];
#end
  workgroupBarrier();
  var total = vec4f();
  if (thread < ROWS) {
#for slice < SLICES
    total += partial_sums[$slice * ROWS + thread];
#end
  }
  return total;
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

  var results = mat4x4f();
#for M < SEGMENTS
  if (PAIRED || segment == $M) {
    results[select(0, $M, PAIRED)] = added_slices(multiply$M(matrix_row(layer, first_row), inputs));
  }
#end
  let factors = norm_factors(inputs);
  if (thread >= ROWS || first_row + thread >= rows_of(segment)) { return; }
  let by_slot = transpose(results);
#for s < SLOTS
  if (slots[$s] < given.slots) { finish(slots[$s], layer, segment, first_row + thread, by_slot[$s] * factors[$s]); }
#end
}
