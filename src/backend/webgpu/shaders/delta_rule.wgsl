// A workgroup takes 32 columns of one value head through a run's rows, with their state in registers. The state is
// [head][key column][value column], and eight slices of threads share out the key's columns.
//
// The new state's product with the query follows from the old one's, so one round of sums serves a row.
#include arithmetic
#include states

const COLUMN_GROUPS = (VALUE_WIDTH + 31) / 32;

// state . key, state . query, key . query, key . key; and query . query
var<workgroup> products: array<vec4f, THREADS>;
var<workgroup> query_squares: array<f32, THREADS>;

fn run(group: vec3u) {
  let rows = run_at(group.y);
  if (state_place(rows) == NOWHERE) { return; }
  let head = group.x / COLUMN_GROUPS;
  let column = group.x % COLUMN_GROUPS * 32 + thread % 32;
  let slice = thread / 32;
  let place = state_place(rows) + (head * KEY_WIDTH + slice) * VALUE_WIDTH + column;
  let query_at = select(head / (VALUE_HEADS / KEY_HEADS), head % KEY_HEADS, TILED) * KEY_WIDTH + slice;
#for i < OWN
  let held$i = KEY_WIDTH % 8 == 0 || slice + 8 * $i < KEY_WIDTH;
  var state$i = select(0.0, state_before(rows, place + 8 * $i * VALUE_WIDTH), held$i);
#end

  for (var row = rows.first_row; row < rows.first_row + rows.rows; row++) {
    var sums = vec4f();
    var squares = 0.0;
#for i < OWN
    let query$i = select(0.0, input(row, query_at + 8 * $i), held$i);
    let key$i = select(0.0, input(row, KEY_HEADS * KEY_WIDTH + query_at + 8 * $i), held$i);
    sums = fma(vec4f(state$i, state$i, key$i, key$i), vec4f(key$i, query$i, query$i, key$i), sums);
    squares = fma(query$i, query$i, squares);
#end
    let value = input(row, 2 * KEY_HEADS * KEY_WIDTH + head * VALUE_WIDTH + column);
    let decay = exp(rate(head) * softplus(decays(row, head) + bias(head)));
    let strength = sigmoid(strengths(row, head));
    workgroupBarrier();
    products[thread] = sums;
    query_squares[thread] = squares;
    workgroupBarrier();
    sums = vec4f(0, 0, 0, 1e-6);
    squares = 1e-6;
#for i < 8
    sums += products[32 * $i + thread % 32];
    squares += query_squares[32 * $i + thread % 32];
#end
    let key_factor = inverseSqrt(sums.w);
    let correction = strength * (value - decay * sums.x * key_factor) * key_factor;
#for i < OWN
    state$i = fma(key$i, correction, state$i * decay);
#end
    if (slice == 0 && column < VALUE_WIDTH) {
      let query_factor = inverseSqrt(squares * f32(KEY_WIDTH));
      set_output(row, head * VALUE_WIDTH + column, fma(sums.z, correction, decay * sums.y) * query_factor);
    }
  }
#for i < OWN
  if (held$i && column < VALUE_WIDTH) { states[place + 8 * $i * VALUE_WIDTH] = state$i; }
#end
}
