ingot_layer(engine ingot_backend ingot_model)
set_source_files_properties(engine.cpp PROPERTIES COMPILE_OPTIONS -O3)
