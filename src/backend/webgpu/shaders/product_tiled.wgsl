// A product for many slots, over the input that narrow.wgsl has prepared.
//
// A workgroup stages STEP_UNITS of 64 rows and of TILE_SLOTS slots at a time. A thread has four rows, 16 apart, and
// SLOTS slots, so that it loads few words for each that it multiplies, and neighbours write neighbouring columns. Its
// rows take turns at the segments that are paired.
#include product

const TILE_SLOTS = THREADS / 16 * SLOTS;
const UNITS = (COLUMNS + 31) / 32;

// [unit][word][row or slot]
var<workgroup> staged_weights: array<Word, STEP_UNITS * UNIT_WORDS * 64>;
var<workgroup> staged_inputs: array<Word, STEP_UNITS * UNIT_WORDS * TILE_SLOTS>;
#if SCALED
var<workgroup> weight_scales: array<vec4f, STEP_UNITS * 64>;
var<workgroup> input_scales: array<vec4f, STEP_UNITS * TILE_SLOTS>;
#end

// The slots that a layer serves, which group_slots.wgsl lists for an expert.
fn slot_count(layer: u32) -> u32 {
#if ROUTED
  let at = given.lists_at + layer * given.list_stride;
  return source[at / 4][at % 4];
#else
  return given.slots;
#end
}

fn slot_at(layer: u32, number: u32) -> u32 {
#if ROUTED
  let at = given.lists_at + layer * given.list_stride + 1 + number;
  return source[at / 4][at % 4];
#else
  return number;
#end
}

fn stage_weights(group: vec3u, layer: u32, first_unit: u32) {
  for (var i = thread; i < STEP_UNITS * 64; i += THREADS) {
    let segment = select(group.z, i / 16 % WAYS, PAIRED);
    let row = matrix_row(layer, group.x * (64 / WAYS) + i % 64 / 16 / WAYS * 16 + i % 16);
    let unit = first_unit + i / 64;
    var staged = Staged();
#for M < SEGMENTS
    if (segment == $M && unit < UNITS) { staged = staged_from($UNPACKED$M(given.skipped$M + row, unit)); }
#end
#for w < UNIT_WORDS
    staged_weights[(i / 64 * UNIT_WORDS + $w) * 64 + i % 64] = staged.words[$w];
#end
#if SCALED
    weight_scales[i] = staged.scales;
#end
  }
}

// The last threads begin, since the first are the ones that have weights to stage.
fn stage_inputs(layer: u32, first_slot: u32, slots: u32, first_unit: u32) {
  for (var i = THREADS - 1 - thread; i < STEP_UNITS * TILE_SLOTS; i += THREADS) {
    let slot = slot_at(layer, min(first_slot + i % TILE_SLOTS, slots - 1));
    let unit = min(first_unit + i / TILE_SLOTS, UNITS - 1);
    let at = given.input_at / 4 + unit * (UNIT_WORDS + u32(SCALED)) * given.inputs +
             slot / SLOTS_PER_INPUT * HEADS + layer % HEADS;
    let first = i / TILE_SLOTS * UNIT_WORDS * TILE_SLOTS + i % TILE_SLOTS;
#for w < UNIT_WORDS
    staged_inputs[first + $w * TILE_SLOTS] = word_from(source[at + $w * given.inputs]);
#end
#if SCALED
    input_scales[i] = bitcast<vec4f>(source[at + UNIT_WORDS * given.inputs]);
#end
  }
}

fn weight_piece(piece: u32, row: u32) -> Piece {
  var result: Piece;
#for w < PIECE_WORDS
  result.words[$w] = staged_weights[(piece * PIECE_WORDS + $w) * 64 + row];
#end
#if SCALED
  result.scales = weight_scales[piece * 64 + row];
#end
  return result;
}

fn input_piece(piece: u32, slot: u32) -> Piece {
  var result: Piece;
#for w < PIECE_WORDS
  result.words[$w] = staged_inputs[(piece * PIECE_WORDS + $w) * TILE_SLOTS + slot];
#end
#if SCALED
  result.scales = input_scales[piece * TILE_SLOTS + slot];
#end
  return result;
}

fn finish_slot(group: vec3u, layer: u32, slot: u32, sums: vec4f) {
  let segment = select(group.z, 0, PAIRED);
  var results = sums;
  let end = min(rows_of(segment), (group.x + 1) * (64 / WAYS));
  for (var row = group.x * (64 / WAYS) + thread % 16; row < end; row += 16) {
    finish(slot, layer, segment, row, results);
    results = select(results.yzwx, results.zwxy, WAYS == 2);
  }
}

fn run(group: vec3u) {
  if (group.x * (64 / WAYS) >= rows_of(select(group.z, 0, PAIRED))) { return; }
  let layer = select(0, given.first_layer + group.z, PAIRED);
  let slots = slot_count(layer);
  let own_slot = thread / 16 * SLOTS;
  for (var first_slot = group.y * TILE_SLOTS; first_slot < slots; first_slot += given.slot_groups * TILE_SLOTS) {
#for s < SLOTS
    var sums$s = vec4f();
#end
    for (var unit = 0u; unit < UNITS; unit += STEP_UNITS) {
      workgroupBarrier();
      stage_weights(group, layer, unit);
      stage_inputs(layer, first_slot, slots, unit);
      workgroupBarrier();
      if (first_slot + own_slot < slots) {
        for (var piece = 0u; piece < STEP_UNITS * UNIT_WORDS / PIECE_WORDS; piece++) {
#for r < 4
          let weights_$r = weight_piece(piece, 16 * $r + thread % 16);
#end
#for s < SLOTS
          let x$s = input_piece(piece, own_slot + $s);
          sums$s = vec4f(added(sums$s.x, weights_0, x$s), added(sums$s.y, weights_1, x$s),
                         added(sums$s.z, weights_2, x$s), added(sums$s.w, weights_3, x$s));
#end
        }
      }
    }
    for (var number = first_slot + own_slot; number < min(slots, first_slot + own_slot + SLOTS); number++) {
      var sums = vec4f();
#for s < SLOTS
      if (number % SLOTS == $s) { sums = sums$s; }
#end
      finish_slot(group, layer, slot_at(layer, number), sums);
    }
  }
}
