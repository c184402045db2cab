ingot_layer(graph ingot_checkpoint)
