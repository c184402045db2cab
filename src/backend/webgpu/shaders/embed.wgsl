// A thread unpacks one unit of a row of the table. A table in several parts takes a dispatch for each.
@group(0) @binding(6) var<storage, read> last_drawn: array<i32>;

fn run(group: vec3u) {
  let row = row_at(group.y);
  let unit = group.x * THREADS + thread;
  let columns = min(32, WIDTH - min(WIDTH, unit * 32));
#if BY_TOKEN
  if (row.token == EMBEDDED) {
    for (var i = unit * 32; i < unit * 32 + columns; i++) {
      set_output(group.y, i, described_at(row.embedding_at + i));
    }
    return;
  }
  let entry = u32(max(0, select(row.token, last_drawn[row.sequence], row.token == LAST_DRAWN)));
#else
  let entry = position_of(group.y, AXIS);
#end
  if (columns == 0 || entry - given.first_entry >= given.entries) { return; }
  var quads = weights0(entry - given.first_entry, unit);
  for (var i = 0u; i < columns; i++) { set_output(group.y, unit * 32 + i, quads[i / 4][i % 4] * SCALE); }
}
