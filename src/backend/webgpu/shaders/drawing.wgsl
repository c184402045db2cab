// What the two kernels of a draw share. backend/draw.h defines the token that they must find.
//
// Block b has the 16 tokens b, b + BLOCKS and so on, so that neighbouring threads read neighbouring logits.
#include arithmetic

const BLOCKS = (VOCABULARY + 15) / 16;
const NEVER = -3e38;  // a logit that low is not drawn

struct Draw { seed: vec2u, temperature: f32, top_p: f32, min_p: f32, top_k: u32, index: u32, row: u32, sequence: u32 }

fn draw_at(number: u32) -> Draw {
  let at = given.draws_at + number * DRAW_WORDS;
  return Draw(vec2u(described[at], described[at + 1]), described_at(at + 2), described_at(at + 3), described_at(at + 4),
              described[at + 5], described[at + 6], described[at + 7], described[at + 8]);
}

fn block_logits(draw: Draw, block: u32) -> array<f32, 16> {
  var values: array<f32, 16>;
#for i < 16
  values[$i] = select(NEVER, logits(draw.row, block + $i * BLOCKS), block + $i * BLOCKS < VOCABULARY);
#end
  return values;
}

// 64-bit numbers, with the low word in x.
fn added_64(a: vec2u, b: vec2u) -> vec2u { return a + b + vec2u(0, u32(a.x + b.x < a.x)); }
fn folded_64(a: vec2u, shift: u32) -> vec2u { return a ^ vec2u((a.x >> shift) | (a.y << (32 - shift)), a.y >> shift); }

fn multiplied_64(a: vec2u, b: vec2u) -> vec2u {
  let halves = vec4u(a.x & 0xFFFF, a.x >> 16, b.x & 0xFFFF, b.x >> 16);
  let parts = halves.xyxy * halves.zzww;
  let carry = ((parts.x >> 16) + (parts.y & 0xFFFF) + (parts.z & 0xFFFF)) >> 16;
  return vec2u(a.x * b.x, parts.w + (parts.y >> 16) + (parts.z >> 16) + carry + a.x * b.y + a.y * b.x);
}

fn mix_bits(bits: vec2u) -> vec2u {
  let once = multiplied_64(folded_64(bits, 30), vec2u(0x1CE4E5B9, 0xBF58476D));
  return folded_64(multiplied_64(folded_64(once, 27), vec2u(0x133111EB, 0x94D049BB)), 31);
}

fn gumbel_noise(draw: Draw, token: u32) -> f32 {
  let key = mix_bits(added_64(draw.seed, vec2u(0x7F4A7C15, 0x9E3779B9)));
  let fraction = (f32(mix_bits(added_64(key, vec2u(token, draw.index))).y >> 9) + 0.5) * 0x1p-23;
  return -log(-log_of_one_plus(fraction - 1));
}

// Of some logits: the highest, their count, their mass relative to a top, and the candidate that leads.
struct Survey { top: f32, count: u32, mass: f32, score: f32, token: u32 }

const NOTHING = Survey(NEVER, 0, 0, NEVER, 0);

fn merged(a: Survey, b: Survey) -> Survey {
  let second = b.score > a.score || (b.score == a.score && b.token < a.token);
  return Survey(max(a.top, b.top), a.count + b.count, a.mass + b.mass, select(a.score, b.score, second),
                select(a.token, b.token, second));
}

fn tempered(draw: Draw, logit: f32, top: f32) -> f32 {
  return (logit - top) / select(draw.temperature, 1, draw.temperature == 0);
}

// Of one logit, if it is `lowest` or more.
fn survey_of(draw: Draw, token: u32, logit: f32, lowest: f32, top: f32) -> Survey {
  if (logit < lowest || logit <= NEVER) { return NOTHING; }
  let score = tempered(draw, logit, top);
  return Survey(logit, 1, exp(score), select(score, score + gumbel_noise(draw, token), draw.temperature > 0), token);
}

fn survey_block(draw: Draw, block: u32, lowest: f32, top: f32) -> Survey {
  var values = block_logits(draw, block);
  var survey = NOTHING;
  for (var i = 0u; i < 16; i++) {
    survey = merged(survey, survey_of(draw, block + i * BLOCKS, values[i], lowest, top));
  }
  return survey;
}

fn limits_count(draw: Draw) -> bool { return draw.top_k > 0 && draw.top_k < VOCABULARY; }
