// For compute.wgsl: adds up what a row's experts answered, in the route's order.
fn element(row: u32, column: u32, results: vec4f) -> f32 {
  var sum = 0.0;
#for choice < CHOICES
  sum = fma(route(row, CHOICES + $choice), answers(row * CHOICES + $choice, column), sum);
#end
  return epilogue(row, column, vec4f(sum));
}
