// Reads the units of matrix $M, which packing.h lays out. It is included once for each matrix of a kernel.
@group(0) @binding($BINDING) var<storage, read> matrix$M: array<vec4u>;

fn word$M(at: u32) -> u32 { return matrix$M[at / 4][at % 4]; }
fn panel$M(row: u32) -> u32 { return row / 8 * $PANEL_WORDS; }
fn wide$M(row: u32, unit: u32, i: u32) -> vec4u {
  return matrix$M[row / 8 * ($PANEL_WORDS / 4) + (unit * $WIDE + i) * 8 + row % 8];
}

#if CODED
// An entry of 1, 2 or 4 bytes, in the low places.
fn entry$M(row: u32, section: u32, number: u32, bytes: u32) -> u32 {
  let at = (number * 8 + row % 8) * bytes;
  return word$M(panel$M(row) + section + at / 4) >> (at % 4 * 8);
}

// The scale and the offset of a column's group.
fn factors$M(row: u32, column: u32) -> vec2f {
#if F32_SCALES
  let at = panel$M(row) + $SCALES_AT + (column / $SCALE_GROUP * 8 + row % 8) * ($SCALE_BYTES / 4);
  var factors = bitcast<vec2f>(vec2u(word$M(at), word$M(at + $SCALE_BYTES / 4 - 1)));
#else
  var factors = $TWO_HALVES(entry$M(row, $SCALES_AT, column / $SCALE_GROUP, $SCALE_BYTES));
#end
#if SUB_BYTES
  let subs = entry$M(row, $SUBS_AT, column / $GROUP, $SUB_BYTES);
  factors *= vec2f(f32(bitcast<i32>(subs << 24) >> 24), f32((subs >> 8) & 255));
#end
  return vec2f(factors.x, select(0.0, factors.y, $HAS_OFFSET));
}

fn coded$M(row: u32, unit: u32) -> CodedUnit {
  let place = unit * 8 + row % 8;
#for i < WIDE
  let wide_$i = wide$M(row, unit, $i);
#end
#if TWO_BITS
  let two_at = panel$M(row) + $TWO_AT + place * 2;
  let two = vec2u(word$M(two_at), word$M(two_at + 1));
#end
#if ONE_BIT
  let one = word$M(panel$M(row) + $ONE_AT + place);
#end
  var result: CodedUnit;
#for q < 8
#if EIGHT_BITS
  result.codes[$q] = select(wide_0, wide_1, $q >= 4)[$q % 4];
#end
#if FOUR_BITS
  result.codes[$q] = (wide_0[$q / 2] >> ($q % 2 * 4)) & 0x0F0F0F0F;
#end
#if TWO_BITS
  result.codes[$q] |= ((two[$q / 4] >> ($q % 4 * 2)) & 0x03030303) << ($BITS & 4);
#end
#if ONE_BIT
  result.codes[$q] |= ((one >> $q) & EACH_BYTE) << ($BITS & 6);
#end
#if TABLE
  result.codes[$q] = looked_up(result.codes[$q], $TABLE);
#end
#end
  let low = factors$M(row, unit * 32);
  var high = low;
  if ($GROUP == 16) { high = factors$M(row, unit * 32 + 16); }
  result.scales = vec2f(low.x, high.x);
  result.offsets = vec2f(low.y, high.y);
  return result;
}

// Likewise, but the codes are signed bytes, with a zero of 0.
fn signed$M(row: u32, unit: u32) -> CodedUnit {
  var result = coded$M(row, unit);
#for q < 8
  result.codes[$q] = (result.codes[$q] + (128 - $CENTRE) * EACH_BYTE) ^ 0x80808080;
#end
  result.offsets += f32($ZERO - $CENTRE) * result.scales;
  return result;
}
#end

fn levels$M(row: u32, unit: u32) -> Levels {
  var quads: Quads;
#if CODED
  let coded = coded$M(row, unit);
#for q < 8
  quads[$q] = floats_of(coded.codes[$q], $ZERO);
#end
  return Levels(quads, coded.scales, coded.offsets, $HAS_OFFSET);
#else
#for i < WIDE
  let wide_$i = wide$M(row, unit, $i);
#if TWO_HALVES
  quads[2 * $i] = vec4f($TWO_HALVES(wide_$i.x), $TWO_HALVES(wide_$i.y));
  quads[2 * $i + 1] = vec4f($TWO_HALVES(wide_$i.z), $TWO_HALVES(wide_$i.w));
#else
  quads[$i] = bitcast<vec4f>(wide_$i);
#end
#end
  return Levels(quads, vec2f(1), vec2f(), false);
#end
}

fn weights$M(row: u32, unit: u32) -> Quads { return weights_of(levels$M(row, unit)); }
