// A norm or a rotation that stands alone. A workgroup takes one group, or head, of a row.
fn run(group: vec3u) {
  for (var head = group.x; head < HEADS; head += MOST_GROUPS) {
    let heads = Heads(vec4u(group.y), vec4u(head));
    let statistics = input_statistics(heads);
    for (var i = thread; i < COLUMNS; i += THREADS) {
      let column = head * COLUMNS + i;
      set_output(group.y, column, epilogue(group.y, column, input_prepared(heads, statistics, i)));
    }
  }
}
