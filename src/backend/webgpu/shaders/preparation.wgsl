// Reads the heads of the value $N through a norm and then a rotation, either of which may be absent.
fn $N_raw(heads: Heads, column: u32) -> vec4f {
  let at = heads.numbers * $HEAD_WIDTH + column;
  return vec4f($N(heads.rows.x, at.x), $N(heads.rows.y, at.y), $N(heads.rows.z, at.z), $N(heads.rows.w, at.w));
}

// The whole workgroup calls this.
fn $N_statistics(heads: Heads) -> Statistics {
  var mean = vec4f();
#if CENTERED
  for (var column = thread; column < $HEAD_WIDTH; column += THREADS) { mean += $N_raw(heads, column); }
  mean = workgroup_sum(mean) / $HEAD_WIDTH;
#end
#if HAS_NORM
  var squares = vec4f();
  for (var column = thread; column < $HEAD_WIDTH; column += THREADS) {
    let x = $N_raw(heads, column) - mean;
    squares = fma(x, x, squares);
  }
  return Statistics(mean, inverseSqrt(fma(workgroup_sum(squares), vec4f(1.0 / $HEAD_WIDTH), vec4f($EPSILON))));
#else
  return Statistics();
#end
}

fn $N_normalized(heads: Heads, statistics: Statistics, column: u32) -> vec4f {
#if HAS_NORM
  let at = heads.numbers * $HEAD_WIDTH + column;
  return fma(($N_raw(heads, column) - statistics.mean) * statistics.factor,
             vec4f($N_gain(at.x), $N_gain(at.y), $N_gain(at.z), $N_gain(at.w)),
             vec4f($N_bias(at.x), $N_bias(at.y), $N_bias(at.z), $N_bias(at.w)));
#else
  return $N_raw(heads, column);
#end
}

fn $N_prepared(heads: Heads, statistics: Statistics, column: u32) -> vec4f {
  let x = $N_normalized(heads, statistics, column);
#if PAIRS
  if (column < 2 * $PAIRS) {
    let pair = select(column % $PAIRS, column / 2, $INTERLEAVED);
    let partner = select((column + $PAIRS) % (2 * $PAIRS), column ^ 1, $INTERLEAVED);
    // The host gives the cosines and sines, since WGSL's serve only angles from -pi to pi.
    let at = given.$N_turns_at + (heads.rows * $PAIRS + pair) * 2;
    let cosine = vec4f(described_at(at.x), described_at(at.y), described_at(at.z), described_at(at.w));
    let sine = vec4f(described_at(at.x + 1), described_at(at.y + 1), described_at(at.z + 1), described_at(at.w + 1));
    return fma(x, cosine, $N_normalized(heads, statistics, partner) * select(sine, -sine, column < partner));
  }
#end
  return x;
}
