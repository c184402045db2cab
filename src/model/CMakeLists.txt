ingot_layer(model ingot_graph ingot_image)
ingot_embed(ingot_model bundled_documents ${PROJECT_SOURCE_DIR}/models/*.model)
# Documents run once, for a few milliseconds, so this layer is compiled for a quick build.
target_compile_options(ingot_model PRIVATE ${INGOT_QUICK_COMPILE})
