find_package(CLI11 REQUIRED)
pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
get_property(layers GLOBAL PROPERTY INGOT_LAYERS)
add_executable(ingot ${sources})
target_link_libraries(ingot PRIVATE ${layers} CLI11::CLI11 PkgConfig::libedit)
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_OPTIONS -O1 COMPILE_DEFINITIONS
                                                        INGOT_VERSION="${PROJECT_VERSION}")
