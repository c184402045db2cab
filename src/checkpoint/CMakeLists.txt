find_package(simdjson REQUIRED)
ingot_layer(checkpoint ingot_quant)
target_link_libraries(ingot_checkpoint PRIVATE simdjson::simdjson)
