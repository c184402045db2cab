// Two backends that run the parts of a split graph, one after the other, as one.
#pragma once

#include <memory>

#include "backend/backend.h"

namespace ingot {

// See graph/split.h.
std::unique_ptr<Backend> chain_backends(std::unique_ptr<Backend> first, std::unique_ptr<Backend> second, int cut);

}  // namespace ingot
