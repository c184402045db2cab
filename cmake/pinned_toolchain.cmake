# Points CMake at the environment that `make` installs, which INGOT_TOOLCHAIN names.
set(INGOT_TOOLCHAIN "$ENV{INGOT_TOOLCHAIN}" CACHE PATH "The pinned build environment")
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES INGOT_TOOLCHAIN)

set(CMAKE_CXX_COMPILER "${INGOT_TOOLCHAIN}/bin/x86_64-conda-linux-gnu-g++")
set(CMAKE_CXX_COMPILER_LAUNCHER "${INGOT_TOOLCHAIN}/bin/ccache" "base_dir=${CMAKE_SOURCE_DIR}" depend_mode=true
                                pch_external_checksum=true sloppiness=pch_defines,time_macros)
set(CMAKE_PREFIX_PATH "${INGOT_TOOLCHAIN}" "${INGOT_TOOLCHAIN}/targets/x86_64-linux")
set(CMAKE_LINKER_TYPE MOLD)
set(CMAKE_BUILD_RPATH "${INGOT_TOOLCHAIN}/lib")
