// What every kernel has. Its own file defines `run`.
//
// Values live in two arenas. A dispatch writes one, in single words, and reads the other, four words at a time.
// wgpu-native does not clear workgroup memory, whatever the specification says.
@group(0) @binding(0) var<uniform> given: Arguments;
@group(0) @binding(1) var<storage, read> described: array<u32>;
@group(0) @binding(2) var<storage, read> source: array<vec4u>;
@group(0) @binding(3) var<storage, read_write> destination: array<u32>;
@group(0) @binding(4) var<storage, read> constants: array<vec4u>;

const NOWHERE = 0xFFFFFFFFu;
const EACH_BYTE = 0x01010101u;

var<private> thread: u32;
var<private> subgroup_threads: u32;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32,
#if SUBGROUPS
        @builtin(subgroup_size) size: u32) {
  subgroup_threads = size;
#else
) {
#end
  thread = index;
  run(group);
}

fn source_at(at: u32) -> f32 { return bitcast<f32>(source[at / 4][at % 4]); }
fn destination_at(at: u32) -> f32 { return bitcast<f32>(destination[at]); }
fn constant_at(at: u32) -> f32 { return bitcast<f32>(constants[at / 4][at % 4]); }
fn described_at(at: u32) -> f32 { return bitcast<f32>(described[at]); }

// The pass, as pass.cpp describes it.
struct Row { token: i32, sequence: u32, index: u32, visible_end: u32, pages_at: u32, pages: u32, embedding_at: u32 }
struct Run { sequence: u32, first_row: u32, rows: u32, fresh: bool }

fn row_at(row: u32) -> Row {
  let at = row * ROW_WORDS;
  return Row(bitcast<i32>(described[at]), described[at + 1], described[at + 2], described[at + 3], described[at + 4],
             described[at + 5], described[at + 6]);
}

fn position_of(row: u32, axis: u32) -> u32 { return described[row * ROW_WORDS + 7 + axis]; }

fn run_at(number: u32) -> Run {
  let at = given.runs_at + number * 4;
  return Run(described[at], described[at + 1], described[at + 2], described[at + 3] != 0);
}

// WGSL refuses these two as constants, and promises nothing of comparing them.
fn infinity() -> f32 { return bitcast<f32>(given.infinity); }
fn nan() -> f32 { return bitcast<f32>(given.infinity + 0x400000); }
fn magnitude_bits(x: f32) -> u32 { return bitcast<u32>(x) & 0x7FFFFFFF; }
fn is_nan(x: f32) -> bool { return magnitude_bits(x) > 0x7F800000; }
fn is_finite(x: f32) -> bool { return magnitude_bits(x) < 0x7F800000; }

fn sum_of(x: vec4f) -> f32 { return (x.x + x.y) + (x.z + x.w); }
fn divided_up(value: u32, divisor: u32) -> u32 { return (value + divisor - 1) / divisor; }
