// What GeneralAttention, in graph/ops.h, adds to attention.wgsl.
fn distances_to(four: Four, index: u32) -> vec4u { return four.indices - min(four.indices, vec4u(index)); }

// Where each query's row of a table starts. A shape is the rows and the width.
fn table_rows(four: Four, index: u32, shape: vec2u, head_width: u32) -> vec4u {
  return min(distances_to(four, index), vec4u(shape.x - 1)) * shape.y + four.heads.numbers * head_width % shape.y;
}

fn general_mask(four: Four, place: u32, index: u32) -> vec4<bool> {
  var seen = vec4(NEAR == 0 || index < ANCHORS) | (distances_to(four, index) < vec4u(NEAR));
#if TAGGED
  let rows = four.heads.rows;
  let last_turn = bitcast<f32>(cached(place, QUERY_WIDTH));
  seen &= vec4f(tags(rows.x, 0), tags(rows.y, 0), tags(rows.z, 0), tags(rows.w, 0)) <= vec4f(last_turn);
#end
  return seen;
}

fn relative_biases(four: Four, index: u32) -> vec4f {
  let at = table_rows(four, index, bias_table_shape, 1);
  return vec4f(bias_table(at.x), bias_table(at.y), bias_table(at.z), bias_table(at.w));
}

fn relative_products(four: Four, index: u32) -> vec4f {
  var products = vec4f();
  var at = table_rows(four, index, key_table_shape, QUERY_WIDTH);
  for (var column = 0u; column < select(0, QUERY_WIDTH, HAS_KEY_TABLE); column++) {
    products += staged[column] * vec4f(key_table(at.x), key_table(at.y), key_table(at.z), key_table(at.w));
    at += 1;
  }
  return products;
}

// For this thread's quad of columns.
fn relative_values(four: Four, index: u32, chances: vec4f) -> mat4x4f {
  var at = table_rows(four, index, value_table_shape, VALUE_WIDTH) + thread / SLICES * 4 - VALUE_COLUMN % 4;
  var sums: mat4x4f;
#for i < 4
  sums[$i] = chances * vec4f(value_table(at.x), value_table(at.y), value_table(at.z), value_table(at.w));
  at += vec4u(1);
#end
  return sums;
}
