ingot_layer(api ingot_engine)
