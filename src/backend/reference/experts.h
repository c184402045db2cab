// Mixtures of experts.
#pragma once

#include "backend/reference/matrix.h"

namespace ingot::reference {

void apply(const Route& op, const Call& call);
void apply(const ChooseAdapters& op, const Call& call);
void apply(const Experts& op, const Call& call);

}  // namespace ingot::reference
