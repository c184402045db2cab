// What the two kernels of a matrix product share.
//
// A slot is a row of the output. A layer is one matrix of a stack: an expert, or a head. The segments are PAIRED if an
// epilogue joins their results; otherwise a workgroup serves only one, which its z names.

// Counted from the first that this dispatch has.
fn matrix_row(layer: u32, row: u32) -> u32 { return (layer - given.first_layer) * LAYER_ROWS + row; }

// How many rows of a segment this dispatch has.
fn rows_of(segment: u32) -> u32 {
#for M < SEGMENTS
  if (segment == $M) { return given.rows$M; }
#end
  return 0;
}

// `results` has an element for each segment if they are paired, and otherwise only x.
fn finish(slot: u32, layer: u32, segment: u32, row: u32, results: vec4f) {
  let column = given.first_row + row;
#if PAIRED
  var biased = results;
#for M < SEGMENTS
  biased[$M] += bias$M(layer * LAYER_OUTPUTS + column);
#end
  let place = select(0, layer * LAYER_OUTPUTS, HEADS > 1) + column;
  set_output0(slot, place, epilogue(slot, place, biased));
#else
#for M < SEGMENTS
  if (segment == $M) { set_output$M(slot, column, results.x + bias$M(column)); }
#end
#end
}
