# Points CMake at Emscripten, in the environment that INGOT_WEB_TOOLCHAIN names.
set(INGOT_TOOLCHAIN "$ENV{INGOT_TOOLCHAIN}" CACHE PATH "The pinned build environment")
set(INGOT_WEB_TOOLCHAIN "$ENV{INGOT_WEB_TOOLCHAIN}" CACHE PATH "The pinned web environment")
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES INGOT_TOOLCHAIN INGOT_WEB_TOOLCHAIN)

file(GLOB emscripten "${INGOT_WEB_TOOLCHAIN}/lib/emscripten-*/cmake/Modules/Platform/Emscripten.cmake")
include(${emscripten})
