// The ops that keep no state.
#pragma once

#include "backend/reference/matrix.h"

namespace ingot::reference {

// x W^T + bias, where W is the segment's matrix or, of a stack of them, number `layer`.
Matrix multiply(const Call& call, const Matrix& x, const Linear::Segment& segment, int layer = 0);

void apply(const Embed& op, const Call& call);
void apply(const Compute& op, const Call& call);
void apply(const Norm& op, const Call& call);
void apply(const Linear& op, const Call& call);
void apply(const Rope& op, const Call& call);
void apply(const SelectRows& op, const Call& call);
void apply(const Gather& op, const Call& call);
void apply(const HeadLinear& op, const Call& call);

}  // namespace ingot::reference
