// Puts one head of one token in the cache. Its key is staged in x and its value in y, each padded to eight columns.
const STORED_COLUMNS = CODE_WORDS * 32 / BITS;

// Counted from the key's first column.
fn stored(column: u32) -> f32 {
  let pair = staged[select(column - PADDED_KEY, column, column < PADDED_KEY)];
  return select(pair.y, pair.x, column < PADDED_KEY);
}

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
  return select(f16_bits(stored(column)), bitcast<u32>(stored(column)), BITS == 32);
}
#end

// The whole workgroup calls this.
fn store_token(row: u32, head: u32) {
  let place = token_place(row_at(row), head, row_at(row).index);
  if (place == NOWHERE) { return; }
  let heads = Heads(vec4u(row), vec4u(head));
  let statistics = key_statistics(heads);
  for (var column = thread; column < max(PADDED_KEY, STORED_COLUMNS - PADDED_KEY); column += THREADS) {
    var pair = vec4f();
    if (column < QUERY_WIDTH) { pair.x = key_prepared(heads, statistics, column).x; }
    if (column < VALUE_WIDTH) { pair.y = value(row, head * VALUE_WIDTH + column); }
#if TAGGED
    if (column == QUERY_WIDTH) { pair.x = clamp(tags(row, 1), -1e30, 1e30); }
#end
    staged[column] = pair;
  }
  workgroupBarrier();
  if (MIXES) {
    mix_staged(vec4(true, false, false, false), QUERY_WIDTH, KEY_MIXING);
    mix_staged(vec4(false, true, false, false), VALUE_WIDTH, VALUE_MIXING);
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
