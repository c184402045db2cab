ingot_layer(backend ingot_graph)
set_source_files_properties(draw.cpp reference/attention.cpp PROPERTIES COMPILE_OPTIONS -O3)
find_package(hwy REQUIRED)
target_link_libraries(ingot_backend PRIVATE hwy::hwy)
