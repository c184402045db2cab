// A model's own recurrence. A block takes one run, or a range of the independent index within one, through all its
// rows. `Program` is generated: its threads share out each assignment's elements, and meet after each.
#include "common.cuh"

extern "C" __global__ void __launch_bounds__(kThreads)
    written_recurrence(const __grid_constant__ WrittenRecurrenceArguments arguments, u64* stamp) {
  await_inputs(stamp);
  const RunData run = arguments.runs[blockIdx.y];
  const int first = blockIdx.x * kPartSize;
  const Program program{arguments.operands,
                        run.states + arguments.state_offset,
                        arguments.scratch + i64{blockIdx.y} * kScratch,
                        arguments.output,
                        first,
                        min(kPartSize, kSplitSize - first)};
  if (run.fresh) program.start(run.first_row);
  for (int row = run.first_row; row < run.first_row + run.rows; ++row) program.step(row);
}
