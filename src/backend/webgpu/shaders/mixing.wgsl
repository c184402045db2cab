// Heads in workgroup memory, four side by side, and the mixing of backend/cache_codec.h.
var<workgroup> staged: array<vec4f, STAGED>;

const ALL_FOUR = vec4(true);

// The whole workgroup calls this. `factor` is 1 / sqrt(block).
fn mix_staged(heads: vec4<bool>, width: u32, factor: f32) {
  let block = 1u << countTrailingZeros(width);
  for (var stride = 1u; stride < block; stride *= 2) {
    workgroupBarrier();
    for (var i = thread; i < width / 2; i += THREADS) {
      let low = i + (i & ~(stride - 1));
      let a = staged[low];
      let b = staged[low + stride];
      staged[low] = select(a, a + b, heads);
      staged[low + stride] = select(b, a - b, heads);
    }
  }
  workgroupBarrier();
  for (var i = thread; i < width; i += THREADS) { staged[i] *= select(vec4f(1), vec4f(factor), heads); }
  workgroupBarrier();
}
