# Parsing these takes half of a typical file's time.
set(INGOT_PRECOMPILED_HEADERS
    <algorithm> <chrono> <cmath> <filesystem> <format> <functional> <map> <memory> <mutex> <optional> <ranges> <set>
    <span> <string> <thread> <unordered_map> <variant> <vector> <nlohmann/json.hpp>)

# GCC never writes the same precompiled header twice. The .sum file stands in for it, so that checkouts share ccache.
function(ingot_precompile target)
  target_precompile_headers(${target} PRIVATE ${INGOT_PRECOMPILED_HEADERS} ${ARGN})
  file(CONFIGURE OUTPUT CMakeFiles/${target}.dir/cmake_pch.hxx.gch.sum
       CONTENT "${INGOT_TOOLCHAIN} ${INGOT_PRECOMPILED_HEADERS} ${ARGN}")
endfunction()

# For code far from any hot path. On x86 -O2 implies two more flags, without which -O1 could not use those headers.
include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-munroll-only-small-loops INGOT_HAS_UNROLL_FLAG)
add_compile_options($<$<BOOL:${INGOT_HAS_UNROLL_FLAG}>:-munroll-only-small-loops>)
set(INGOT_QUICK_COMPILE -O1 $<$<BOOL:${INGOT_HAS_UNROLL_FLAG}>:-mvzeroupper>)

# ingot_layer(NAME LIBRARIES...) makes the library ingot_NAME from the sources under the current folder.
function(ingot_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(ingot_${name} STATIC ${sources})
  target_include_directories(ingot_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(ingot_${name} PUBLIC ${ARGN})
  if(name STREQUAL base)
    ingot_precompile(ingot_base)
  else()
    target_precompile_headers(ingot_${name} REUSE_FROM ingot_base)
  endif()
  set_property(GLOBAL APPEND PROPERTY INGOT_LAYERS ingot_${name})
endfunction()

# ingot_embed(TARGET FUNCTION PATTERNS...) puts text files in the binary, and defines
# `std::span<const EmbeddedFile> ingot::FUNCTION()` to list them. See src/base/embedded_file.h.
function(ingot_embed target function)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${function}.cpp)
  add_custom_command(
    OUTPUT ${source}
    COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" -DFUNCTION=${function} -DOUTPUT=${source} -P
            ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS ${files} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    VERBATIM)
  target_sources(${target} PRIVATE ${source})
endfunction()
