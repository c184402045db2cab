// The second half of a draw, by one workgroup, which reads again only the blocks that reach a floor.
//
// Top-p's floor is never found: the leading candidate is tested by weighing what is above it, and one that fails
// becomes the floor. Few fail.
#include drawing

@group(0) @binding(5) var<storage, read_write> last_drawn: array<i32>;

const SHORTLIST = 512u;

var<workgroup> surveys: array<Survey, THREADS>;
var<workgroup> shortlist: array<f32, SHORTLIST>;
var<workgroup> listed: atomic<u32>;
var<workgroup> found: f32;
var<private> number: u32;  // of the draw

fn workgroup_survey(own: Survey) -> Survey {
  surveys[thread] = own;
  for (var apart = THREADS / 4; apart > 0; apart /= 4) {
    workgroupBarrier();
    if (thread < apart) {
      surveys[thread] = merged(merged(surveys[thread], surveys[thread + apart]),
                               merged(surveys[thread + 2 * apart], surveys[thread + 3 * apart]));
    }
  }
  return workgroupUniformLoad(&surveys[0]);
}

// What thread 0 has.
fn agreed(own: f32) -> f32 {
  if (thread == 0) { found = own; }
  return workgroupUniformLoad(&found);
}

// The tops of four blocks.
fn tops_at(block: u32) -> vec4f {
  let tops = bitcast<vec4f>(source[(given.blocks_at + 4 * number * BLOCK_STRIDE + block) / 4]);
  return select(vec4f(NEVER), tops, block + vec4u(0, 1, 2, 3) < vec4u(BLOCKS));
}

fn own_top() -> f32 {
  var tops = vec4f(NEVER);
#for i < ROUNDS
  tops = max(tops, tops_at(4 * (thread + $i * THREADS)));
#end
  return max(max(tops.x, tops.y), max(tops.z, tops.w));
}

// Of the logits from `lowest` up. With no floor the first half's surveys serve, which have no counts.
fn survey_from(draw: Draw, lowest: f32, top: f32, noisy: bool) -> Survey {
  var survey = NOTHING;
  for (var first = 4 * thread; first < BLOCKS; first += 4 * THREADS) {
    let tops = tops_at(first);
    if (all(tops < vec4f(lowest))) { continue; }
    for (var block = first; block < first + 4; block++) {
      let block_top = tops[block - first];
      if (block_top < lowest || block_top <= NEVER) { continue; }
      if (lowest > NEVER) {
        survey = merged(survey, survey_block(draw, block, lowest, top, noisy));
      } else {
        let shift = tempered(draw, block_top, top);
        survey = merged(survey, Survey(block_top, 0, blocks(4 * number + 1, block) * exp(shift),
                                       blocks(4 * number + 2, block) + shift, u32(blocks(4 * number + 3, block))));
      }
    }
  }
  return workgroup_survey(survey);
}

// Keys rise as their floats do.
fn key_of(x: f32) -> u32 { return bitcast<u32>(x) ^ select(0x80000000, 0xFFFFFFFFu, x < 0); }
fn float_of(key: u32) -> f32 { return bitcast<f32>(key ^ select(0xFFFFFFFFu, 0x80000000, key >= 0x80000000)); }

// Of the shortlist's first entries, of which there are at least k.
fn kth_highest(k: u32, entries: u32) -> f32 {
  workgroupBarrier();
  var survey = NOTHING;
  for (var i = thread; i < entries; i += THREADS) {
    var reached = 0u;
    for (var other = 0u; other < entries; other++) { reached += u32(shortlist[other] >= shortlist[i]); }
    if (reached >= k) { survey.top = max(survey.top, shortlist[i]); }
  }
  return workgroup_survey(survey).top;
}

fn list_from(draw: Draw, lowest: f32) {
  for (var first = 4 * thread; first < BLOCKS; first += 4 * THREADS) {
    let tops = tops_at(first);
    for (var i = 0u; i < 4; i++) {
      if (tops[i] < lowest) { continue; }
      let values = block_logits(draw, first + i);
#for j < 16
      if (values[$j] >= lowest) { shortlist[min(atomicAdd(&listed, 1), SHORTLIST - 1)] = values[$j]; }
#end
    }
  }
  workgroupBarrier();
}

// At least k logits reach the kth highest of the threads' tops, and seldom many more. If too many do, it bisects.
fn top_k_floor(draw: Draw, top: f32) -> f32 {
  if (thread == 0) { atomicStore(&listed, 0); }
  shortlist[thread] = own_top();
  let bound = max(kth_highest(draw.top_k, THREADS), float_of(key_of(NEVER) + 1));
  list_from(draw, bound);
  let entries = u32(agreed(f32(atomicLoad(&listed))));
  if (entries <= SHORTLIST) { return kth_highest(draw.top_k, entries); }
  var keys = vec2u(key_of(bound), key_of(top));
  while (keys.x < keys.y) {
    let middle = keys.y - (keys.y - keys.x) / 2;
    let enough = survey_from(draw, float_of(middle), top, false).count >= draw.top_k;
    keys = select(vec2u(keys.x, middle - 1), vec2u(middle, keys.y), enough);
  }
  return float_of(keys.x);
}

fn drawn_token(draw: Draw) -> i32 {
  let top = workgroup_survey(Survey(own_top(), 0, 0, NEVER, 0)).top;
  if (!is_finite(top) || top <= NEVER) { return NO_TOKEN; }
  if (draw.temperature == 0) { return i32(survey_from(draw, top, top, false).token); }
  var lowest = NEVER;
  if (draw.top_k > 0 && draw.top_k < VOCABULARY) { lowest = top_k_floor(draw, top); }
  var survey = survey_from(draw, lowest, top, true);
  let kept_mass = draw.top_p * survey.mass;
  if (draw.min_p > 0) {
    survey = survey_from(draw, max(lowest, top + draw.temperature * min(0, log(draw.min_p))), top, true);
  }
  while (draw.top_p < 1) {
    let logit = agreed(logits(draw.row, survey.token));
    if (logit == top) { break; }
    // A device may take what is next above 0 for 0.
    let above = survey_from(draw, select(float_of(key_of(logit) + 1), 1e-30, abs(logit) < 1e-30), top, true);
    if (above.mass < kept_mass || above.count == 0) { break; }
    survey = above;
  }
  return i32(survey.token);
}

fn run(group: vec3u) {
  number = group.x;
  let draw = draw_at(group.x);
  let token = drawn_token(draw);
  if (thread > 0) { return; }
  destination[given.tokens_at + group.x] = bitcast<u32>(token);
  if (draw.sequence != NOWHERE) { last_drawn[draw.sequence] = token; }
}
