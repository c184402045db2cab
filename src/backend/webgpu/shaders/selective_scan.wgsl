// A thread takes one column through a run's rows, with OWN of its state in registers at a time. The state is
// [state column][column].
#include states

fn run(group: vec3u) {
  let rows = run_at(group.y);
  let column = group.x * THREADS + thread;
  if (state_place(rows) == NOWHERE || column >= WIDTH) { return; }
  let head = column / (WIDTH / HEADS);
  for (var first = 0u; first < STATE_WIDTH; first += OWN) {
    let place = state_place(rows) + first * WIDTH + column;
    let group_at = column / (WIDTH / GROUPS) * STATE_WIDTH + first;
#for i < OWN
    var state$i = state_before(rows, place + $i * WIDTH);
    let rate$i = rate(select(head * STATE_WIDTH + first + $i, head, RATE_BY_HEAD));
#end
    for (var row = rows.first_row; row < rows.first_row + rows.rows; row++) {
      let duration = steps(row, head);
      let x = duration * input(row, column);
      var sum = select(0.0, output(row, column), first > 0);
#for i < OWN
      state$i = fma(state$i, exp(duration * rate$i), x * entering(row, group_at + $i));
      sum = fma(state$i, leaving(row, group_at + $i), sum);
#end
      set_output(row, column, sum);
    }
#for i < OWN
    states[place + $i * WIDTH] = state$i;
#end
  }
}
