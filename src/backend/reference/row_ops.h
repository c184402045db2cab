// The ops that keep no state.
#pragma once

#include "backend/reference/matrix.h"

namespace ingot::reference {

void apply(const Embed& op, const Call& call);
void apply(const Compute& op, const Call& call);
void apply(const Norm& op, const Call& call);
void apply(const Linear& op, const Call& call);
void apply(const Rope& op, const Call& call);
void apply(const SelectRows& op, const Call& call);

}  // namespace ingot::reference
