// Rounds a staged token as quantize_group does in backend/cache_codec.cpp. Each unit of the key is a group, and the
// value is the last. Every sum is of whole numbers, so the threads may add in any order.
const KEY_GROUPS = (QUERY_WIDTH + 31) / 32;
const TRIED_LEVELS = array(-115, -127, -140, 108, 120);

struct Tally {
  extreme: atomic<u32>,  // the bits of its magnitude, and then whether it is positive
  squares: atomic<i32>,
  products: array<atomic<i32>, 5>,
  level_squares: array<atomic<i32>, 5>,
}
struct Rounding { scale: f32, to_units: f32, level: i32 }

var<workgroup> tallies: array<Tally, KEY_GROUPS + 1>;
var<workgroup> roundings: array<Rounding, KEY_GROUPS + 1>;

fn group_of(column: u32) -> u32 { return select(KEY_GROUPS, column / 32, column < PADDED_KEY); }
fn is_padding(column: u32) -> bool { return column >= QUERY_WIDTH && column - PADDED_KEY >= VALUE_WIDTH; }

fn extreme_of(group: u32) -> f32 {
  let bits = atomicLoad(&tallies[group].extreme);
  return bitcast<f32>((bits >> 1) | (~bits << 31));
}

fn rounded_to_bf16(x: f32) -> f32 {
  let bits = bitcast<u32>(x);
  return bitcast<f32>((bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000);
}

fn level_at(code: u32) -> i32 { return i32((LEVELS[code / 4] >> (code % 4 * 8)) & 255) - 128; }

// The code and its level.
fn nearest_level(units: i32, extreme_level: i32) -> vec2i {
  let twice = 2 * ((units * extreme_level) >> 9) + 1;
  var nearest = vec2i(0, level_at(0));
#for i < 15
  if (twice > level_at($i) + level_at($i + 1)) { nearest = vec2i($i + 1, level_at($i + 1)); }
#end
  return nearest;
}

fn tally(column: u32) {
  let group = group_of(column);
  let units = i32(round(stored(column) * (512 / extreme_of(group))));
  atomicAdd(&tallies[group].squares, units * units);
  for (var i = 0u; i < 5; i++) {
    let level = nearest_level(units, TRIED_LEVELS[i]).y;
    atomicAdd(&tallies[group].products[i], units * level);
    atomicAdd(&tallies[group].level_squares[i], level * level);
  }
}

fn rounding_of(group: u32) -> Rounding {
  let extreme = extreme_of(group);
  if (!is_finite(extreme)) { return Rounding(nan(), 0, 0); }
  if (abs(extreme) < 1e-30) { return Rounding(); }
  if (BITS == 8) {
    let scale = rounded_to_bf16(abs(extreme) / 126.4);
    return Rounding(scale, 1 / scale, 0);
  }
  var best = Rounding(0, 512 / extreme, 0);
  var best_fit = -1.0;
  for (var i = 0u; i < 5; i++) {
    let along = f32(atomicLoad(&tallies[group].products[i]));
    let fit = along * along / f32(atomicLoad(&tallies[group].level_squares[i]));
    if (fit > best_fit) {
      best_fit = fit;
      best.level = TRIED_LEVELS[i];
      best.scale = rounded_to_bf16(f32(atomicLoad(&tallies[group].squares)) / along / best.to_units);
    }
  }
  return best;
}

// The whole workgroup calls this, once, before code_of.
fn store_scales(place: u32) {
  for (var group = thread; group <= KEY_GROUPS; group += THREADS) {
    atomicStore(&tallies[group].extreme, 0);
    atomicStore(&tallies[group].squares, 0);
#for i < 5
    atomicStore(&tallies[group].products[$i], 0);
    atomicStore(&tallies[group].level_squares[$i], 0);
#end
  }
  workgroupBarrier();
  for (var column = thread; column < STORED_COLUMNS; column += THREADS) {
    let bits = bitcast<u32>(stored(column));
    atomicMax(&tallies[group_of(column)].extreme, (bits << 1) | (~bits >> 31));
  }
  workgroupBarrier();
  for (var column = thread; column < STORED_COLUMNS; column += THREADS) {
    if (BITS == 4 && !is_padding(column)) { tally(column); }
  }
  workgroupBarrier();
  for (var group = thread; group <= KEY_GROUPS; group += THREADS) { roundings[group] = rounding_of(group); }
  workgroupBarrier();
  for (var word = thread; 2 * word < KEY_GROUPS; word += THREADS) {
    let bits = bitcast<vec2u>(vec2f(roundings[2 * word].scale, roundings[2 * word + 1].scale));
    cache[place + (CODE_WORDS + word) * 64] = (bits.x >> 16) | (bits.y & 0xFFFF0000);
  }
  if (thread == 0) { cache[place + VALUE_SCALE_WORD * 64] = bitcast<u32>(roundings[KEY_GROUPS].scale); }
}

fn code_of(column: u32) -> u32 {
  let rounding = roundings[group_of(column)];
  let units = i32(round(stored(column) * rounding.to_units));
  return u32(select(nearest_level(units, rounding.level).x, units + 128, BITS == 8)) & 255;
}
