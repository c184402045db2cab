# The WebAssembly build, which `make web` runs. It takes the same sources, less those that need a system.
#
# There are two modules, since a browser refuses one that holds any instruction which it lacks. They differ in one file.
# Both have threads, and start them only on a page that allows it.
include(cmake/layers.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} src/*.cpp)
list(FILTER sources EXCLUDE REGEX "^src/(cli|server|convert|backend/cuda|checkpoint/hub)/")
list(FILTER sources EXCLUDE REGEX "/(api/(benchmark|conversion)|base/(memory|processors)|image/decoding)[.]")
list(FILTER sources EXCLUDE REGEX "/(model_path|native_[a-z]*|tokenizer/regex|unicode_tables|integer_product)[.]")
file(GLOB seams CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} web/wasm/*.cpp)
list(APPEND sources ${seams} src/convert/plan.cpp src/checkpoint/hub/listing.cpp src/checkpoint/hub/selection.cpp)

set(hot_pattern "/(quant|backend/cpu)/|/(draw|cache_codec|webgpu/packing|thread_pool|hasher|engine/engine)[.]")
set(cold ${sources})
list(FILTER cold EXCLUDE REGEX ${hot_pattern})
set(hot ${sources})
list(FILTER hot INCLUDE REGEX ${hot_pattern})

# Of the native environment, only Highway's and the JSON library's headers are used.
file(GLOB simdjson ${INGOT_WEB_TOOLCHAIN}/sources/fastsimdjson-*/vendor)
include_directories(src include SYSTEM ${simdjson})
set(code_flags -pthread -fwasm-exceptions -msimd128)
add_compile_options(${code_flags} -ffp-contract=off -fexperimental-library -idirafter${INGOT_TOOLCHAIN}/include
                    -Wno-c++11-narrowing -fpch-instantiate-templates)
add_compile_definitions(INGOT_VERSION="${PROJECT_VERSION}" NDEBUG)

add_library(cold OBJECT ${cold} ${simdjson}/simdjson.cpp)
target_compile_options(cold PRIVATE -Oz)
add_library(hot OBJECT ${hot})
target_compile_options(hot PRIVATE -O2)
foreach(target cold hot)
  target_precompile_headers(${target} PRIVATE ${INGOT_PRECOMPILED_HEADERS} web/wasm/float_parsing.h)
endforeach()
ingot_embed(cold bundled_documents ${PROJECT_SOURCE_DIR}/models/*.model)
ingot_embed(cold webgpu_shader_files ${PROJECT_SOURCE_DIR}/src/backend/webgpu/shaders/*)
ingot_embed(cold rdrr_templates ${PROJECT_SOURCE_DIR}/models/rdrr/*.jinja)

# The site is the server's chat page, with the files of web/site over it, and the module in ingot/.
file(GLOB page CONFIGURE_DEPENDS web/chat/*)
list(FILTER page EXCLUDE REGEX "/connection[.]js$")
file(GLOB site CONFIGURE_DEPENDS web/site/*)
file(GLOB scripts CONFIGURE_DEPENDS web/module/*.js)
add_custom_command(
  OUTPUT site/ingot/ingot.d.ts
  COMMAND ${CMAKE_COMMAND} -E copy ${page} ${site} site
  COMMAND ${CMAKE_COMMAND} -E copy ${scripts} ${PROJECT_SOURCE_DIR}/LICENSE site/ingot
  COMMAND node ${INGOT_WEB_TOOLCHAIN}/lib/node_modules/typescript/bin/tsc -p ${PROJECT_SOURCE_DIR}/web/module --outDir
          site/ingot
  DEPENDS ${page} ${site} ${scripts})
add_custom_target(scripts ALL DEPENDS site/ingot/ingot.d.ts)

foreach(name engine engine-relaxed)
  add_executable(${name} src/backend/cpu/kernels/integer_product.cpp)
  set_target_properties(${name} PROPERTIES SUFFIX .js RUNTIME_OUTPUT_DIRECTORY site/ingot
                                           LINK_DEPENDS ${PROJECT_SOURCE_DIR}/web/wasm/imports.js)
  target_compile_options(${name} PRIVATE -O2 $<$<STREQUAL:${name},engine-relaxed>:-mrelaxed-simd>)
  target_link_libraries(${name} PRIVATE hot cold)  # of two copies of an inline function, the first is kept
  target_link_options(
    ${name} PRIVATE ${code_flags} -O1 -g0 --no-entry -Wno-pthreads-mem-growth
    --js-library=${PROJECT_SOURCE_DIR}/web/wasm/imports.js -sEXPORT_ES6 -sENVIRONMENT=worker -sAUTO_NATIVE_LIBRARIES=0
    -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4GB -sSTACK_SIZE=8MB -sDEFAULT_PTHREAD_STACK_SIZE=512KB -sALLOW_TABLE_GROWTH
    -sPTHREAD_POOL_SIZE=Module.helpers -sPTHREAD_POOL_SIZE_STRICT=0 -sDYNAMIC_EXECUTION=0 -sASSERTIONS=0
    -sEXPORTED_FUNCTIONS=@${PROJECT_SOURCE_DIR}/web/wasm/exports.txt -sEXPORTED_RUNTIME_METHODS=FS,addFunction,wasmMemory)
endforeach()
