// The functions of graph/expression.h that WGSL lacks, or has with too few bits.
fn sigmoid(x: f32) -> f32 { return select(1 / (1 + exp(-x)), 0.0, x < -87); }

// log(1 + x). Near 1, WGSL's log is good only to 2^-21 in absolute terms.
fn log_of_one_plus(x: f32) -> f32 {
  let s = x / (2 + x);
  let z = s * s;
  return select(log(1 + x), 2 * s * (1 + z * (1.0 / 3 + z * (1.0 / 5 + z / 7))), abs(x) < 0.25);
}

fn softplus(x: f32) -> f32 { return max(x, 0) + log_of_one_plus(exp(-abs(x))); }

fn full_tanh(x: f32) -> f32 {
  let z = x * x;
  let series = x * (1 + z * (-1.0 / 3 + z * (2.0 / 15 + z * (-17.0 / 315 + z * 62.0 / 2835))));
  return select(2 * sigmoid(2 * x) - 1, series, z < 0.1);
}

// Abramowitz and Stegun's 7.1.26, which is within 1.5e-7.
fn erf(x: f32) -> f32 {
  let t = 1 / (1 + 0.3275911 * abs(x));
  let series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  return sign(x) * (1 - series * exp(-x * x));
}

fn power(x: f32, y: f32) -> f32 {
  if (y == 0 || x == 1) { return 1; }
  if (x == 0) { return select(infinity(), 0.0, y > 0); }
  let magnitude = pow(abs(x), y);
  if (x > 0) { return magnitude; }
  return select(nan(), select(magnitude, -magnitude, y % 2 != 0), y == trunc(y));
}

// The same, in a way that no compiler sees through, so that a product is rounded before it is added.
fn unfused(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) | (given.infinity & 1)); }

// WGSL's division may be 2.5 places out. Dividing the remainder too rounds it as C++ does, where fma is one step.
fn quotient(a: f32, b: f32) -> f32 {
  let rough = unfused(a / b);
  let corrected = fma(fma(-rough, b, a), 1 / b, rough);
  return select(rough, corrected, is_finite(corrected));
}

fn maximum(a: f32, b: f32) -> f32 { return select(max(a, b), nan(), is_nan(a) || is_nan(b)); }
fn minimum(a: f32, b: f32) -> f32 { return select(min(a, b), nan(), is_nan(a) || is_nan(b)); }
