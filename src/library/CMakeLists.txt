# libingot.so, which shows the functions of include/ingot/ingot.h and nothing else.
add_library(ingot_library SHARED ingot.cpp job.cpp)
set_target_properties(ingot_library PROPERTIES OUTPUT_NAME ingot EXPORT_NAME ingot SOVERSION 0
                                               LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib DEFINE_SYMBOL "")
target_include_directories(ingot_library INTERFACE $<INSTALL_INTERFACE:include>)
target_link_libraries(ingot_library PRIVATE ingot_api)
target_compile_options(ingot_library PRIVATE ${INGOT_QUICK_COMPILE})
target_precompile_headers(ingot_library REUSE_FROM ingot_base)
set_source_files_properties(ingot.cpp PROPERTIES COMPILE_DEFINITIONS INGOT_VERSION="${PROJECT_VERSION}")

file(CONFIGURE OUTPUT exports.map CONTENT "{ global: ingot_*; local: *; };\n")
target_link_options(ingot_library PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map
                    LINKER:--no-undefined)
