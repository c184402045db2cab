// Where the code runs. web/wasm holds what a browser needs in place of a system's libraries.
#pragma once

namespace ingot {

#ifdef __EMSCRIPTEN__
constexpr bool kInBrowser = true;
#else
constexpr bool kInBrowser = false;
#endif

}  // namespace ingot
