// Puts one head of one token in the cache. Its key and then its value are staged, each padded to eight columns.
const STORED_COLUMNS = CODE_WORDS * 32 / BITS;

// WGSL leaves the rounding and the overflow of pack2x16float to the device.
fn f16_bits(x: f32) -> u32 {
  let magnitude = magnitude_bits(x);
  let shifted = magnitude - (112u << 23);
  var bits = (shifted + 0xFFF + ((shifted >> 13) & 1)) >> 13;
  if (magnitude < 0x38800000) { bits = u32(round(abs(x) * 0x1p24)); }
  if (magnitude >= 0x477FF000) { bits = select(0x7C00u, 0x7E00u, is_nan(x)); }
  return bits | ((bitcast<u32>(x) >> 16) & 0x8000);
}

#if QUANTIZED
#include quantizing
#else
fn code_of(column: u32) -> u32 {
  return select(f16_bits(staged[column].x), bitcast<u32>(staged[column].x), BITS == 32);
}
#end

// The whole workgroup calls this.
fn store_token(row: u32, head: u32) {
  let place = token_place(row_at(row), head, row_at(row).index);
  if (place == NOWHERE) { return; }
  let heads = Heads(vec4u(row), vec4u(head));
  let statistics = key_statistics(heads);
  for (var column = thread; column < STORED_COLUMNS; column += THREADS) {
    var x = 0.0;
    if (column < QUERY_WIDTH) {
      x = key_prepared(heads, statistics, column).x;
    } else if (column - PADDED_KEY < VALUE_WIDTH) {
      x = value(row, head * VALUE_WIDTH + column - PADDED_KEY);
    }
#if TAGGED
    if (column == QUERY_WIDTH) { x = clamp(tags(row, 1), -1e30, 1e30); }
#end
    staged[column] = vec4f(x);
  }
  workgroupBarrier();
  if (MIXES) {
    mix_staged(0, QUERY_WIDTH, KEY_MIXING);
    mix_staged(PADDED_KEY, VALUE_WIDTH, VALUE_MIXING);
  }
#if QUANTIZED
  store_scales(place);
#end
  for (var word = thread; word < CODE_WORDS; word += THREADS) {
    var bits = 0u;
    for (var i = 0u; i < 32 / BITS; i++) {
      // Nibbles lie so that one shift and one mask give a quad.
      bits |= code_of(word * (32 / BITS) + i) << select(i * BITS, i % 4 * 8 + i / 4 * 4, BITS == 4);
    }
    cache[place + word * 64] = bits;
  }
  storageBarrier();
  workgroupBarrier();
}
