// Attention with anchors, tags and terms by distance.
#pragma once

#include "backend/reference/attention.h"

namespace ingot::reference {

void apply(const GeneralAttention& op, const Call& call, Cache& cache);

}  // namespace ingot::reference
