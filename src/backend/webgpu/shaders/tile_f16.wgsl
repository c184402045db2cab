// A tile's arithmetic in f16. Each unit is scaled to at most 1, so nothing overflows, and only eight products are added
// before the sum moves to f32.
alias Word = vec4h;

struct Piece { words: array<Word, 8>, scales: vec4f }
alias Staged = Piece;

fn word_from(bits: vec4u) -> Word { return Word(bitcast<vec4f>(bits)); }

fn staged_from(quads: Quads) -> Staged {
  let scale = power_above(largest_of(quads));
  var staged = Staged(array<Word, 8>(), vec4f(scale));
#for q < 8
  staged.words[$q] = Word(quads[$q] * (1 / scale));
#end
  return staged;
}

fn added(sum: f32, weights: Piece, x: Piece) -> f32 {
  var sums = Word();
#for q < 8
  sums = fma(weights.words[$q], x.words[$q], sums);
#end
  let pair = sums.xy + sums.zw;
  return fma((f32(pair.x) + f32(pair.y)) * weights.scales.x, x.scales.x, sum);
}
