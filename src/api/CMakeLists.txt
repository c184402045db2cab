ingot_layer(api ingot_engine ingot_text)
target_compile_options(ingot_api PRIVATE ${INGOT_QUICK_COMPILE})
