ingot_layer(quant ingot_base)
# The unpackers are plain loops on the load path, which -O2 leaves scalar.
target_compile_options(ingot_quant PRIVATE -O3)
