// The documents that are bundled in the binary.
#pragma once

#include <vector>

#include "model/language/syntax.h"

namespace ingot {

const std::vector<language::Document>& document_library();

}  // namespace ingot
