// A text file that the build put in the binary, with ingot_embed in cmake/layers.cmake.
#pragma once

#include <span>
#include <string_view>

namespace ingot {

struct EmbeddedFile {
  std::string_view name;
  std::string_view text;
};

}  // namespace ingot
