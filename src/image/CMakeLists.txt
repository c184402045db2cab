ingot_layer(image ingot_base)

pkg_check_modules(JPEG REQUIRED IMPORTED_TARGET libjpeg)
find_library(PNG_LIBRARY png REQUIRED)
find_path(PNG_INCLUDE_DIR png.h REQUIRED)
target_include_directories(ingot_image SYSTEM PRIVATE ${PNG_INCLUDE_DIR})
target_link_libraries(ingot_image PRIVATE PkgConfig::JPEG ${PNG_LIBRARY})
set_source_files_properties(image.cpp PROPERTIES COMPILE_OPTIONS -O3)
