lamina_test(optim muon_test.cpp torch_values_test.cpp)
