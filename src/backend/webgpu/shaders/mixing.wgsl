// Heads in workgroup memory, four side by side, and the mixing of backend/cache_codec.h.
var<workgroup> staged: array<vec4f, STAGED>;

// The whole workgroup calls this. `factor` is 1 / sqrt(block).
fn mix_staged(first: u32, width: u32, factor: f32) {
  let block = 1u << countTrailingZeros(width);
  for (var stride = 1u; stride < block; stride *= 2) {
    workgroupBarrier();
    for (var i = thread; i < width / 2; i += THREADS) {
      let low = first + i + (i & ~(stride - 1));
      let a = staged[low];
      let b = staged[low + stride];
      staged[low] = a + b;
      staged[low + stride] = a - b;
    }
  }
  workgroupBarrier();
  for (var i = thread; i < width; i += THREADS) { staged[first + i] *= factor; }
  workgroupBarrier();
}
