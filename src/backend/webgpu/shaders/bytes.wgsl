// Four codes, one in each byte of a word.

// Each, less `zero`. A byte that is put in the low places of a power of two needs no conversion, which is slow.
fn floats_of(codes: u32, zero: f32) -> vec4f {
  let halves = vec4u(codes, codes, codes >> 16, codes >> 16);
  let bits = (halves & vec4u(0xFF, 0xFF00, 0xFF, 0xFF00)) | vec4u(0x4B000000, 0x47000000, 0x4B000000, 0x47000000);
  return bitcast<vec4f>(bits) - (vec4f(0x1p23, 0x1p15, 0x1p23, 0x1p15) + zero);
}

fn chosen(mask: u32, clear: vec4u, raised: vec4u) -> vec4u { return clear ^ ((clear ^ raised) & vec4u(mask)); }

// Each one's entry in a table of 16 bytes. A code's bits choose between entries in turn, so no memory is read.
fn looked_up(codes: u32, table: vec4u) -> u32 {
  let masks = ((vec4u(codes) >> vec4u(0, 1, 2, 3)) & vec4u(EACH_BYTE)) * 255;
#for byte < 4
  let entries$byte = ((table >> vec4u(8 * $byte)) & vec4u(255)) * EACH_BYTE;
#end
  let four = chosen(masks.y, chosen(masks.x, entries0, entries1), chosen(masks.x, entries2, entries3));
  let two = chosen(masks.z, four.xzxz, four.ywyw);
  return chosen(masks.w, two.xxxx, two.yyyy).x;
}
