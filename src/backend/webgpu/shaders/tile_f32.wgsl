// A tile's arithmetic in f32.
alias Word = vec4f;

struct Piece { words: array<Word, PIECE_WORDS> }
struct Staged { words: Quads }

fn word_from(bits: vec4u) -> Word { return bitcast<vec4f>(bits); }

fn staged_from(quads: Quads) -> Staged { return Staged(quads); }

fn added(sum: f32, weights: Piece, x: Piece) -> f32 {
  var total = sum;
#for w < PIECE_WORDS
#for i < 4
  total = fma(weights.words[$w][$i], x.words[$w][$i], total);
#end
#end
  return total;
}
