// The second half of a draw, by one workgroup, which reads again only the blocks that reach a floor.
//
// Top-p's floor is never found: the leading candidate is tested by weighing what is above it, and one that fails
// becomes the floor. Few fail.
#include drawing

@group(0) @binding(5) var<storage, read_write> last_drawn: array<i32>;

const SHORTLIST = 512u;

var<workgroup> surveys: array<Survey, THREADS>;
var<workgroup> listed_blocks: array<u32, SHORTLIST>;
var<workgroup> listed_logits: array<f32, SHORTLIST>;
var<workgroup> listed_tokens: array<u32, SHORTLIST>;
var<workgroup> order: array<u32, SHORTLIST>;  // of the list, by token, so that a sum over it repeats
var<workgroup> block_count: atomic<u32>;
var<workgroup> token_count: atomic<u32>;
var<workgroup> found: f32;
var<private> number: u32;  // of the draw
var<private> shortlisted: u32;  // if not 0, how many tokens are listed, and top-k keeps no others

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
fn survey_from(draw: Draw, lowest: f32, top: f32) -> Survey {
  var survey = NOTHING;
  for (var i = thread; i < shortlisted; i += THREADS) {
    survey = merged(survey, survey_of(draw, listed_tokens[order[i]], listed_logits[order[i]], lowest, top));
  }
  for (var first = 4 * thread; first < BLOCKS && shortlisted == 0; first += 4 * THREADS) {
    let tops = tops_at(first);
    if (all(tops < vec4f(lowest))) { continue; }
    for (var block = first; block < first + 4; block++) {
      let block_top = tops[block - first];
      if (block_top < lowest || block_top <= NEVER) { continue; }
      if (lowest > NEVER) {
        survey = merged(survey, survey_block(draw, block, lowest, top));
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

// Of the first listed logits; NEVER if there are fewer than k.
fn kth_highest(k: u32, entries: u32) -> f32 {
  workgroupBarrier();
  var survey = NOTHING;
  for (var i = thread; i < entries; i += THREADS) {
    let own = listed_logits[i];
    var reached = 0u;
    for (var other = 0u; other < entries; other += 8) {
#for j < 8
      reached += u32((listed_logits[other + $j] >= own) & (other + $j < entries));
#end
    }
    if (reached >= k) { survey.top = max(survey.top, own); }
  }
  return workgroup_survey(survey).top;
}

// Lists the tokens from `lowest` up, and returns how many there are, or more than fit.
fn list_from(draw: Draw, lowest: f32) -> u32 {
#for round < ROUNDS
  let tops$round = tops_at(4 * (thread + $round * THREADS));
#end
#for round < ROUNDS
  for (var i = 0u; i < 4 && any(tops$round >= vec4f(lowest)); i++) {
    if (tops$round[i] < lowest) { continue; }
    listed_blocks[min(atomicAdd(&block_count, 1), SHORTLIST - 1)] = 4 * (thread + $round * THREADS) + i;
  }
#end
  workgroupBarrier();
  let count = atomicLoad(&block_count);
  for (var i = thread; i < 16 * count && count <= SHORTLIST; i += THREADS) {
    let token = listed_blocks[i / 16] + i % 16 * BLOCKS;
    let logit = logits(draw.row, token);
    if (token >= VOCABULARY || logit < lowest) { continue; }
    let at = min(atomicAdd(&token_count, 1), SHORTLIST - 1);
    listed_logits[at] = logit;
    listed_tokens[at] = token;
  }
  workgroupBarrier();
  return u32(agreed(f32(max(count, atomicLoad(&token_count)))));
}

fn order_list(entries: u32) {
  shortlisted = entries;
  for (var i = thread; i < entries; i += THREADS) {
    var place = 0u;
    for (var other = 0u; other < entries; other++) { place += u32(listed_tokens[other] < listed_tokens[i]); }
    order[place] = i;
  }
}

// At least k logits reach the kth highest of the threads' tops, and seldom many more. If too many do, it bisects.
fn top_k_floor(draw: Draw, own: f32, top: f32) -> f32 {
  if (thread == 0) {
    atomicStore(&block_count, 0);
    atomicStore(&token_count, 0);
  }
  listed_logits[thread] = own;
  let bound = max(kth_highest(draw.top_k, THREADS), float_of(key_of(NEVER) + 1));
  let entries = list_from(draw, bound);
  if (entries <= SHORTLIST) {
    order_list(entries);
    return max(bound, kth_highest(draw.top_k, entries));
  }
  var keys = vec2u(key_of(bound), key_of(top));
  while (keys.x < keys.y) {
    let middle = keys.y - (keys.y - keys.x) / 2;
    let enough = survey_from(draw, float_of(middle), top).count >= draw.top_k;
    keys = select(vec2u(keys.x, middle - 1), vec2u(middle, keys.y), enough);
  }
  return float_of(keys.x);
}

fn drawn_token(draw: Draw) -> i32 {
  let own = own_top();
  let top = workgroup_survey(Survey(own, 0, 0, NEVER, 0)).top;
  if (!is_finite(top) || top <= NEVER) { return NO_TOKEN; }
  if (draw.temperature == 0) { return i32(survey_from(draw, top, top).token); }
  var lowest = NEVER;
  if (limits_count(draw)) { lowest = top_k_floor(draw, own, top); }
  var survey = survey_from(draw, lowest, top);
  let kept_mass = draw.top_p * survey.mass;
  if (draw.min_p > 0) {
    survey = survey_from(draw, max(lowest, top + draw.temperature * min(0, log(draw.min_p))), top);
  }
  while (draw.top_p < 1) {
    let logit = agreed(logits(draw.row, survey.token));
    if (logit == top) { break; }
    // A device may take what is next above 0 for 0.
    let above = survey_from(draw, select(float_of(key_of(logit) + 1), 1e-30, abs(logit) < 1e-30), top);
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
