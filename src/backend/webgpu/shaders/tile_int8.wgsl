// A tile's arithmetic in packed dot products. Weights keep their codes, and an input has a scale for each unit.
alias Word = vec4u;

// Of weights, the scales and the offsets of both halves. Of an input: its scale, nothing, and the sums of both halves.
struct Piece { words: array<Word, 2>, scales: vec4f }
alias Staged = Piece;

fn word_from(bits: vec4u) -> Word { return bits; }

fn staged_from(unit: CodedUnit) -> Staged {
  let c = unit.codes;
  return Staged(array(Word(c[0], c[1], c[2], c[3]), Word(c[4], c[5], c[6], c[7])), vec4f(unit.scales, unit.offsets));
}

fn word_product(a: Word, b: Word) -> i32 {
  return dot4I8Packed(a.x, b.x) + dot4I8Packed(a.y, b.y) + dot4I8Packed(a.z, b.z) + dot4I8Packed(a.w, b.w);
}

fn added(sum: f32, weights: Piece, x: Piece) -> f32 {
  let low = word_product(weights.words[0], x.words[0]);
  let high = word_product(weights.words[1], x.words[1]);
#if HALVES
  var total = fma(fma(f32(low), weights.scales.x, f32(high) * weights.scales.y), x.scales.x, sum);
  if (OFFSETS) { total = fma(-weights.scales.z, x.scales.z, fma(-weights.scales.w, x.scales.w, total)); }
#else
  var total = fma(f32(low + high) * weights.scales.x, x.scales.x, sum);
  if (OFFSETS) { total = fma(-weights.scales.z, x.scales.z + x.scales.w, total); }
#end
  return total;
}
