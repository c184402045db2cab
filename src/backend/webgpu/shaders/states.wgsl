// One bank of a recurrent op's states. A workgroup's y names its run.
@group(0) @binding(5) var<storage, read_write> states: array<f32>;

// Where a run's state starts, or NOWHERE if another bank has it.
fn state_place(rows: Run) -> u32 {
  let sequence = rows.sequence - given.first_sequence;
  return select(NOWHERE, sequence * STATE_FLOATS, sequence < given.sequences);
}

fn state_before(rows: Run, at: u32) -> f32 { return select(states[at], 0.0, rows.fresh); }
