find_package(GTest REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
get_property(layers GLOBAL PROPERTY INGOT_LAYERS)
add_executable(unit_tests EXCLUDE_FROM_ALL ${sources})
target_include_directories(unit_tests PRIVATE .)
target_compile_options(unit_tests PRIVATE -O0)
ingot_precompile(unit_tests <random> <gtest/gtest.h>)
target_link_libraries(unit_tests PRIVATE ${layers} GTest::gtest_main)
