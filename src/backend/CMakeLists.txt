ingot_layer(backend ingot_graph)
set_source_files_properties(draw.cpp reference/attention.cpp PROPERTIES COMPILE_OPTIONS -O3)
