# What `cmake --install` puts in place: the program, the library, its headers, a CMake package and a pkg-config file.
# toolchain/package.py makes that tree stand alone.
include(CMakePackageConfigHelpers)

# The pinned compiler's runtime is newer than most systems', so it goes inside, unseen by the program that loads us.
if(INGOT_TOOLCHAIN)
  foreach(target ingot ingot_library)
    target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
  endforeach()
endif()

install(TARGETS ingot DESTINATION bin)
install(TARGETS ingot_library EXPORT ingot DESTINATION lib)
install(DIRECTORY include/ingot DESTINATION include)
install(FILES LICENSE DESTINATION share/licenses/ingot)

install(EXPORT ingot NAMESPACE ingot:: FILE ingot-config.cmake DESTINATION lib/cmake/ingot)
write_basic_package_version_file(ingot-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/ingot-config-version.cmake DESTINATION lib/cmake/ingot)

file(CONFIGURE OUTPUT ingot.pc @ONLY CONTENT [[
prefix=${pcfiledir}/../..

Name: ingot
Description: Runs language models on a CPU or a GPU
Version: @PROJECT_VERSION@
Cflags: -I${prefix}/include
Libs: -L${prefix}/lib -Wl,-rpath,${prefix}/lib -lingot
]])
install(FILES ${PROJECT_BINARY_DIR}/ingot.pc DESTINATION lib/pkgconfig)
