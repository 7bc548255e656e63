lamina_test(optim torch_values_test.cpp)
