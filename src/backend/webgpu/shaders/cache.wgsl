// One bank of a layer's keys and values, as [page][head][word][token], so that neighbouring threads read neighbouring
// tokens. A token's words are its key's codes, its value's, the key's scales in pairs, and the value's scale.
#include unit

@group(0) @binding(5) var<storage, read_write> cache: array<u32>;

const VALUE_SCALE_WORD = TOKEN_WORDS - 1;

// Where a token's first word is, or NOWHERE if another bank has it.
fn token_place(row: Row, head: u32, index: u32) -> u32 {
  let page = described[row.pages_at + PAGE_TABLE * row.pages + index / 64] - given.first_page;
  return select(NOWHERE, (page * KEY_HEADS + head) * TOKEN_WORDS * 64 + index % 64, page < given.pages);
}

fn cached(place: u32, word: u32) -> u32 { return cache[place + word * 64]; }

// Four columns, counted from the key's first, before any scale.
fn cached_quad(place: u32, quad: u32) -> vec4f {
  if (BITS == 32) {
    return bitcast<vec4f>(vec4u(cached(place, 4 * quad), cached(place, 4 * quad + 1), cached(place, 4 * quad + 2),
                                cached(place, 4 * quad + 3)));
  }
  if (BITS == 16) {
    return vec4f(unpack2x16float(cached(place, 2 * quad)), unpack2x16float(cached(place, 2 * quad + 1)));
  }
  if (BITS == 8) { return floats_of(cached(place, quad), 128); }
  return floats_of(looked_up(cached(place, quad / 2) >> (quad % 2 * 4), LEVELS), 128);
}

fn key_scale(place: u32, unit: u32) -> f32 {
  if (BITS > 8) { return 1; }
  return two_bf16(cached(place, CODE_WORDS + unit / 2))[unit % 2];
}

fn value_scale(place: u32) -> f32 {
  if (BITS > 8) { return 1; }
  return bitcast<f32>(cached(place, VALUE_SCALE_WORD));
}
