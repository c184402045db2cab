find_package(simdjson REQUIRED)
ingot_layer(checkpoint ingot_quant)
target_link_libraries(ingot_checkpoint PRIVATE simdjson::simdjson httplib)
set_source_files_properties(hub/http.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -O0)
