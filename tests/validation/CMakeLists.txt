lamina_test(validation blocks_test.cpp float32_faults_test.cpp half_test.cpp losses_test.cpp
  planted_faults_test.cpp sequences_test.cpp validation_test.cpp)

if(TARGET lamina_cli)
  lamina_test(layer_tester layer_tester_test.cpp)
endif()
