// A thread takes one column, over CHUNK rows of a run. The state is [taps - 1][columns], the oldest first. Only the
// first chunk reaches back to it, so that one also replaces it.
#include states

// Counted from the state's oldest row.
fn history(rows: Run, place: u32, row: u32, column: u32) -> f32 {
  if (row + 1 < TAPS) { return state_before(rows, place + row * WIDTH + column); }
  return input(rows.first_row + row + 1 - TAPS, column);
}

fn run(group: vec3u) {
  let rows = run_at(group.y);
  let place = state_place(rows);
  let column = group.x * THREADS + thread;
  if (place == NOWHERE || column >= WIDTH) { return; }
  for (var row = group.z * CHUNK; row < min(rows.rows, (group.z + 1) * CHUNK); row++) {
    var sum = 0.0;
#for tap < TAPS
    sum = fma(history(rows, place, row + $tap, column), weight(column * TAPS + $tap), sum);
#end
    set_output(rows.first_row + row, column, epilogue(rows.first_row + row, column, vec4f(sum + bias(column))));
  }
  if (group.z > 0) { return; }
  for (var row = 0u; row + 1 < TAPS; row++) {
    states[place + row * WIDTH + column] = history(rows, place, rows.rows + row, column);
  }
}
