// A workgroup takes four of the queries that share a key head, from one tile of rows, over a span of keys.
//
// The span goes by in blocks of THREADS keys. First each thread scores one key. Then the threads regroup: SLICES
// neighbours share out the block's values for one quad of columns. Blocks start at fixed cache indices, and a row's
// spans depend only on its own length, so a generated row's bits do not depend on its batch.
//
// With several spans, banks or tiers, the result is PARTIAL, and attention_join.wgsl finishes it.
#include arithmetic
#include cache
#include mixing
#include softmax
#if STORES
#include storing
#end
#if GENERAL
#include general_attention
#end

// `staged` holds the queries by column, and from CHANCES on the block's chances by key.
var<workgroup> places: array<u32, THREADS>;

struct Four {
  heads: Heads,
  indices: vec4u,
  first: vec4u,  // of the keys that each sees
  end: vec4u,
}

// Queries past the tile's last repeat it.
fn four_at(first_row: u32, queries: u32, key_head: u32, first_query: u32) -> Four {
  let numbers = min(first_query + vec4u(0, 1, 2, 3), vec4u(queries - 1));
  var four: Four;
  four.heads = Heads(first_row + numbers / GROUP, key_head * GROUP + numbers % GROUP);
#for i < 4
  four.indices[$i] = row_at(four.heads.rows[$i]).index;
  four.end[$i] = row_at(four.heads.rows[$i]).visible_end;
#end
  let next = four.indices + 1;
  if (WINDOW > 0) { four.first = next - min(next, vec4u(WINDOW)); }
  if (GENERAL || RECENT > 0) { four.end = next - min(next, vec4u(RECENT)); }
  return four;
}

fn stage_queries(four: Four) {
  let statistics = query_statistics(four.heads);
  for (var column = thread; column < PADDED_KEY; column += THREADS) {
    var query = vec4f();
    if (column < QUERY_WIDTH) { query = query_prepared(four.heads, statistics, column); }
    staged[column] = query;
  }
  if (MIXES) { mix_staged(ALL_FOUR, QUERY_WIDTH, KEY_MIXING); }
}

fn products_with(place: u32) -> vec4f {
  var products = vec4f();
  for (var column = 0u; column < PADDED_KEY; column += 4 * KEY_STEP) {
    let scale = key_scale(place, column / 32);
#for q < KEY_STEP
    let key$q = cached_quad(place, column / 4 + $q) * scale;
#for i < 4
    products = fma(staged[column + 4 * $q + $i], vec4f(key$q[$i]), products);
#end
#end
  }
  return products;
}

fn capped(product: vec4f) -> vec4f {
  let score = product * SCALE;
#if CAPPED
  let x = score / SOFT_CAP;
  return SOFT_CAP * vec4f(full_tanh(x.x), full_tanh(x.y), full_tanh(x.z), full_tanh(x.w));
#else
  return score;
#end
}

// A page that no query sees may hold anything, even NaN.
fn value_quad(key: u32) -> vec4f {
  let place = places[key];
  let quad = cached_quad(select(place, 0, place == NOWHERE), VALUE_COLUMN / 4 + min(thread / SLICES, VALUE_QUADS - 1));
  return select(quad, vec4f(), place == NOWHERE);
}

// Adds up the slices' sums, which are [column of the quad][query], and writes them.
fn finish(four: Four, queries: u32, span: u32, sums: mat4x4f, highest: vec4f, own_total: vec4f) {
  let total = workgroup_sum(own_total);
#for i < 4
  if (thread < SLICES * VALUE_QUADS) { staged[CHANCES + thread % SLICES * VALUE_QUADS + thread / SLICES] = sums[$i]; }
  workgroupBarrier();
  if (thread < VALUE_QUADS) {
    var sum = vec4f();
#for slice < SLICES
    sum += staged[CHANCES + $slice * VALUE_QUADS + thread];
#end
    staged[thread * 4 + $i] = sum;
  }
  workgroupBarrier();
#end
  for (var i = thread; i < min(queries, 4) * VALUE_WIDTH; i += THREADS) {
    let query = i / VALUE_WIDTH;
    let column = i % VALUE_WIDTH;
    let head = four.heads.numbers[query];
    let sum = staged[VALUE_COLUMN % 4 + column][query];
#if PARTIAL
    let part = (four.heads.rows[query] * KEY_HEADS * GROUP + head) * given.parts + given.first_part + span;
    set_output(part, column, sum);
    if (column == 0) {
      set_output(part, VALUE_WIDTH, highest[query]);
      set_output(part, VALUE_WIDTH + 1, total[query]);
    }
#else
    let factor = softmax_factor(head, highest[query], total[query]);
    set_output(four.heads.rows[query], head * VALUE_WIDTH + column, sum * factor);
#end
  }
}

fn run(group: vec3u) {
  let first_row = described[given.tiles_at + 2 * group.x];
  let queries = described[given.tiles_at + 2 * group.x + 1] * GROUP;
  let key_head = group.y % KEY_HEADS;
  let first_query = group.y / KEY_HEADS * 4;
  if (first_query >= queries) { return; }
  let four = four_at(first_row, queries, key_head, first_query);
  let end = max(max(four.end.x, four.end.y), max(four.end.z, four.end.w));
  var highest = vec4f(LOWEST);
  var total = vec4f();
  var sums = mat4x4f();
  let first = four.first.x;
  let blocks = divided_up(max(first, end), THREADS) - first / THREADS;
  let span_keys = divided_up(blocks, given.most_spans) * THREADS;
  let span_first = first / THREADS * THREADS + group.z * span_keys;
  let span_end = min(end, span_first + span_keys);
#if STORES
  if (span_first < end && span_end == end) { store_token(first_row, key_head); }
#end
  stage_queries(four);
  workgroupBarrier();

  for (var block = span_first; block < span_end; block += THREADS) {
    let index = block + thread;
    var place = NOWHERE;
    if (index >= first && index < end) { place = token_place(row_at(first_row), key_head, index); }
    var products = vec4f();
    var scale = 0.0;
    if (place != NOWHERE) {
      products = products_with(place);
      scale = value_scale(place);
    }
    var seen = vec4(place != NOWHERE) & (vec4u(index) >= four.first) & (vec4u(index) < four.end);
#if GENERAL
    if (place != NOWHERE) { seen &= general_mask(four, place, index); }
    let scores = capped(products + relative_products(four, index)) + relative_biases(four, index);
#else
    let scores = capped(products);
#end
    let raised = max(highest, workgroup_max(select(vec4f(LOWEST), scores, seen)));
    let shrink = exp(highest - raised);
    let chances = select(vec4f(), exp(scores - raised), seen);
    highest = raised;
    total = fma(total, shrink, chances);
    sums = mat4x4f(sums[0] * shrink, sums[1] * shrink, sums[2] * shrink, sums[3] * shrink);
    staged[CHANCES + thread] = chances * scale;
    places[thread] = place;
    workgroupBarrier();

    for (var key = thread % SLICES; key < min(THREADS, end - block); key += VALUE_STEP * SLICES) {
#for k < VALUE_STEP
      let values$k = value_quad(key + $k * SLICES);
#end
#for k < VALUE_STEP
      let chances$k = staged[CHANCES + key + $k * SLICES];
#for i < 4
      sums[$i] = fma(chances$k, vec4f(values$k[$i]), sums[$i]);
#end
#if GENERAL
      sums += relative_values(four, block + key + $k * SLICES, chances$k);
#end
#end
    }
  }
  finish(four, queries - first_query, group.z, sums, highest, total);
}
