find_path(WGPU_HEADERS wgpu.h PATH_SUFFIXES webgpu REQUIRED)
find_library(WGPU_LIBRARY wgpu_native REQUIRED)
target_include_directories(ingot_backend SYSTEM PRIVATE ${WGPU_HEADERS})
target_link_libraries(ingot_backend PRIVATE ${WGPU_LIBRARY})
ingot_embed(ingot_backend webgpu_shader_files ${CMAKE_CURRENT_LIST_DIR}/shaders/*)

# These only put text and tables together.
file(GLOB planning ${CMAKE_CURRENT_LIST_DIR}/plan*.cpp ${CMAKE_CURRENT_LIST_DIR}/native*.cpp)
set_source_files_properties(${planning} webgpu/kernel.cpp webgpu/launcher.cpp webgpu/program.cpp webgpu/webgpu_backend.cpp
                            webgpu/wgsl.cpp PROPERTIES COMPILE_OPTIONS "${INGOT_QUICK_COMPILE}")
