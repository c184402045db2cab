# The pinned libraries under the lint environment's Clang, which has libFuzzer, with ASan and UBSan. INGOT_CLANG names it.
include(${CMAKE_CURRENT_LIST_DIR}/pinned_toolchain.cmake)
set(INGOT_CLANG "$ENV{INGOT_CLANG}" CACHE PATH "The pinned lint environment")
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES INGOT_CLANG)

set(CMAKE_CXX_COMPILER "${INGOT_CLANG}/bin/clang++-22")
unset(CMAKE_CXX_COMPILER_LAUNCHER)
set(CMAKE_CXX_COMPILER_TARGET x86_64-conda-linux-gnu)
set(CMAKE_CXX_COMPILER_EXTERNAL_TOOLCHAIN "${INGOT_TOOLCHAIN}")
# Without the last flag, a layer with its own -O could not use the precompiled headers.
set(CMAKE_CXX_FLAGS_INIT
    "--no-default-config --sysroot=${INGOT_TOOLCHAIN}/x86_64-conda-linux-gnu/sysroot -O1 -gline-tables-only -w \
     -D_GLIBCXX_ASSERTIONS -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all \
     -fsanitize-coverage-ignorelist=${CMAKE_CURRENT_LIST_DIR}/../tests/fuzz/unwatched.txt \
     -fno-sanitize-coverage=stack-depth,indirect-calls -Xclang -fno-validate-pch")
set(CMAKE_BUILD_TYPE Fuzzing CACHE STRING "One that adds no flags")
