// A shared library that is opened at run time and stays open, so that one binary serves machines without it.
#pragma once

#include <dlfcn.h>

#include "base/error.h"

// For a list of functions, as members of a struct and as calls that fill them. Headers rename some functions by macro.
#define INGOT_DECLARE_FUNCTION(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
#define INGOT_FIND_FUNCTION(name) find_function(library, INGOT_QUOTE(name), functions.name);
#define INGOT_QUOTE(name) #name

namespace ingot::cuda {

template <typename Function>
void find_function(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (function == nullptr) {
    fail(Error::Kind::kSystem, "NVIDIA's libraries lack {}: update the driver to 525 or later, and CUDA to 12", name);
  }
}

}  // namespace ingot::cuda
