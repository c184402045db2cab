// WGSL has no includes, conditions or templates, and its compilers do not all unroll loops. So the files in shaders/
// use these lines, and `$NAME` for the text of the longest name that is set:
//
//   #include NAME           shaders/NAME.wgsl, unless it is there already
//   #repeat NAME            the same, even if it is
//   #set NAME TEXT
//   #if NAME, #else, #end   by whether NAME is set to something other than 0 or false
//   #for NAME < COUNT, #end
#pragma once

#include <string>
#include <string_view>

namespace ingot::webgpu {

// Plain WGSL.
std::string expand(std::string_view text);

// An expression that gives exactly this f32.
std::string literal(float value);

}  // namespace ingot::webgpu
