// Regular expressions, in the ECMAScript dialect that JSON Schema names.
#pragma once

#include "text/grammar/characters.h"

namespace ingot::grammar {

enum class Extent { kWhole, kAnywhere };

FormPointer regex_form(std::string_view pattern, Spelling spelling = Spelling::kUtf8, Extent extent = Extent::kWhole);

}  // namespace ingot::grammar
