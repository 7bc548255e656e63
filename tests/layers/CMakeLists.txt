lamina_test(layers known_values_test.cpp layer_table.cpp layer_table_test.cpp losses_test.cpp
  shape_rules_test.cpp)

if(TARGET lamina_cli)
  lamina_test(custom_layers custom_layer_test.cpp custom_loss_test.cpp)
  add_dependencies(custom_layers_test lamina_cli)
endif()
