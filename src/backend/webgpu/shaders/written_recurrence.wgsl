// A model's own recurrence. A workgroup takes one run, or a range of the independent index within one, through all its
// rows. `start` and `advance` are generated: their threads share out each assignment's elements, and meet after each.
#include arithmetic
#include states

struct Work { state: u32, number: u32, first: i32, count: i32 }

fn run(group: vec3u) {
  let rows = run_at(group.y);
  let first = group.x * PART_SIZE;
  let work = Work(state_place(rows), group.y, i32(first), i32(min(PART_SIZE, SPLIT_SIZE - first)));
  if (work.state == NOWHERE) { return; }
  if (rows.fresh) { start(work, rows.first_row); }
  for (var row = rows.first_row; row < rows.first_row + rows.rows; row++) { advance(work, row); }
}
