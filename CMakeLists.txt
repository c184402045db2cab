cmake_minimum_required(VERSION 3.29)
project(ingot VERSION 0.1.0 LANGUAGES CXX)

option(INGOT_TESTS "Build the unit tests" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(EMSCRIPTEN)
  include(cmake/web.cmake)
  return()
endif()
if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O2)
endif()
# Contraction is off so that a result's bits follow from the source: fused multiply-adds are written out.
add_compile_options(-fPIC -ffp-contract=off -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare)

find_package(PkgConfig REQUIRED)
set(THREADS_PREFER_PTHREAD_FLAG ON)  # a package sets it later, so the second configuring would change every command
find_package(Threads REQUIRED)
include(cmake/layers.cmake)
include(cmake/httplib.cmake)

# Lowest layer first. A layer includes only those before it, which .ci/layering.py checks.
foreach(layer base image quant checkpoint graph model backend text engine convert api library server cli)
  add_subdirectory(src/${layer})
endforeach()

include(cmake/install.cmake)

if(INGOT_TESTS)
  add_subdirectory(tests/unit)
  include(cmake/tsan.cmake)
endif()

add_executable(masks EXCLUDE_FROM_ALL bench/masks.cpp)
target_link_libraries(masks PRIVATE ingot_text)
add_executable(draws EXCLUDE_FROM_ALL bench/draws.cpp)
target_link_libraries(draws PRIVATE ingot_backend)
add_executable(dispatches EXCLUDE_FROM_ALL bench/dispatches.cpp)
target_link_libraries(dispatches PRIVATE ingot_backend)

# Never built. It tells clang-tidy how to read what only the browser's module holds.
file(GLOB web_sources CONFIGURE_DEPENDS web/wasm/*.cpp)
add_library(web_seams OBJECT EXCLUDE_FROM_ALL ${web_sources})
target_link_libraries(web_seams PRIVATE ingot_api)
target_precompile_headers(web_seams REUSE_FROM ingot_base)

# Only `make fuzz` builds this, with cmake/fuzzing_toolchain.cmake. It leaves out the backends, which are slow to build.
add_executable(fuzz EXCLUDE_FROM_ALL tests/fuzz/fuzz.cpp src/convert/receipt.cpp src/engine/cold_store.cpp)
target_link_libraries(fuzz PRIVATE ingot_text ingot_model)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
