# The program and some unit tests under ThreadSanitizer, which only `make tsan` builds.
#
# The layers whose objects threads share are compiled again. The rest, with the slow kernels, come from the usual build:
# the linker takes from an archive only what these objects lack.
block()
  set(sources ${PROJECT_BINARY_DIR}/httplib/httplib.cpp)
  add_library(checked_layers OBJECT EXCLUDE_FROM_ALL)
  foreach(layer base text engine api server)
    file(GLOB_RECURSE own CONFIGURE_DEPENDS src/${layer}/*.cpp)
    list(APPEND sources ${own})
    target_link_libraries(checked_layers PUBLIC ingot_${layer})
    target_include_directories(checked_layers PRIVATE $<TARGET_PROPERTY:ingot_${layer},INCLUDE_DIRECTORIES>)
    target_compile_definitions(checked_layers PRIVATE $<TARGET_PROPERTY:ingot_${layer},COMPILE_DEFINITIONS>)
  endforeach()
  target_sources(checked_layers PRIVATE ${sources})
  target_compile_definitions(checked_layers PRIVATE INGOT_VERSION="${PROJECT_VERSION}")
  target_compile_options(checked_layers PUBLIC -fsanitize=thread -Og -g1 -w)
  target_link_options(checked_layers PUBLIC -fsanitize=thread)
  ingot_precompile(checked_layers)

  add_executable(ingot_tsan EXCLUDE_FROM_ALL $<TARGET_OBJECTS:checked_layers> $<TARGET_OBJECTS:ingot>)
  find_package(CLI11 REQUIRED)
  pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)
  target_link_libraries(ingot_tsan PRIVATE checked_layers CLI11::CLI11 PkgConfig::libedit)

  find_package(GTest REQUIRED)
  file(GLOB tests CONFIGURE_DEPENDS tests/unit/base/thread_pool_test.cpp tests/unit/engine/*.cpp tests/unit/support/*.cpp)
  add_executable(unit_tests_tsan EXCLUDE_FROM_ALL ${tests})
  target_include_directories(unit_tests_tsan PRIVATE tests/unit)
  target_link_libraries(unit_tests_tsan PRIVATE checked_layers GTest::gtest_main)
  set_target_properties(checked_layers unit_tests_tsan PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endblock()
