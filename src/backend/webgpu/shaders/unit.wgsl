// A unit is 32 neighbouring weights of one row, in eight quads.
#include bytes

alias Quads = array<vec4f, 8>;

// A weight is scale * (code - the codec's zero) - offset, with a scale and an offset for each half.
struct CodedUnit { codes: array<u32, 8>, scales: vec2f, offsets: vec2f }
// Likewise, with floats for code - zero.
struct Levels { quads: Quads, scales: vec2f, offsets: vec2f, has_offsets: bool }

fn weights_of(levels: Levels) -> Quads {
  var quads: Quads;
#for q < 8
  quads[$q] = fma(levels.quads[$q], vec4f(levels.scales[$q / 4]), vec4f(-levels.offsets[$q / 4]));
#end
  return quads;
}

// unpack2x16float may take subnormal values for 0, and most of Q6_K's scales are subnormal.
fn two_f16(word: u32) -> vec2f {
  let bits = vec2u(word, word >> 16);
  let magnitudes = vec2f(bits & vec2u(0x3FF)) * 0x1p-24;
  let subnormal = select(magnitudes, -magnitudes, (bits & vec2u(0x8000)) != vec2u());
  return select(unpack2x16float(word), subnormal, (bits & vec2u(0x7C00)) == vec2u());
}

fn two_bf16(word: u32) -> vec2f { return bitcast<vec2f>(vec2u(word << 16, word & 0xFFFF0000)); }

// The largest magnitude. As integers, NaN and infinity are the largest.
fn largest_of(quads: Quads) -> f32 {
  var bits = vec4u();
#for q < 8
  bits = max(bits, bitcast<vec4u>(quads[$q]) & vec4u(0x7FFFFFFF));
#end
  return bitcast<f32>(max(max(bits.x, bits.y), max(bits.z, bits.w)));
}

// The least power of two that is greater, and can be divided by.
fn power_above(x: f32) -> f32 { return bitcast<f32>((clamp(bitcast<u32>(x) >> 23, 20, 250) + 1) << 23); }
