ingot_layer(convert ingot_engine ingot_text)
# Only the arithmetic is hot. Its vectors never cross a call, so their calling convention does not matter.
file(GLOB cold *.cpp)
file(GLOB hot encoding/*.cpp)
set_source_files_properties(${cold} PROPERTIES COMPILE_OPTIONS "${INGOT_QUICK_COMPILE}")
set_source_files_properties(${hot} PROPERTIES COMPILE_OPTIONS "-O3;-Wno-psabi")
