ingot_layer(api ingot_convert)
target_compile_options(ingot_api PRIVATE ${INGOT_QUICK_COMPILE})
set_source_files_properties(conversion.cpp PROPERTIES COMPILE_DEFINITIONS INGOT_VERSION="${PROJECT_VERSION}")
