add_test(NAME custom_layer_example COMMAND custom_layer)
