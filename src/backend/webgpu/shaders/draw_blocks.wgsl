// The first half of a draw: a thread surveys one block, relative to that block's own top. The output's rows are the
// tops, the masses, the scores and the tokens of each draw.
#include drawing

fn run(group: vec3u) {
  let block = group.x * THREADS + thread;
  if (block >= BLOCKS) { return; }
  let draw = draw_at(group.y);
  let values = block_logits(draw, block);
  var top = NEVER;
  var broken = false;
#for i < 16
  top = max(top, values[$i]);
  broken |= is_nan(values[$i]) || bitcast<u32>(values[$i]) == given.infinity;
#end
  set_output(4 * group.y, block, select(top, infinity(), broken));
  if (draw.temperature == 0 || limits_count(draw)) { return; }
  let survey = survey_block(draw, block, NEVER, top);
  set_output(4 * group.y + 1, block, survey.mass);
  set_output(4 * group.y + 2, block, survey.score);
  set_output(4 * group.y + 3, block, f32(survey.token));
}
