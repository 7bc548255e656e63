lamina_test(cpu_helpers
  batch_norm_test.cpp
  bfloat16_units_test.cpp
  convolution_algorithms_test.cpp
  emulated_units.cpp
  half_precision_test.cpp
  pixel_kernels_test.cpp
  tensor_ops_test.cpp)
# The emulation does real arithmetic, so it is the one source that is optimised.
set_source_files_properties(emulated_units.cpp PROPERTIES
  COMPILE_OPTIONS -O1 SKIP_UNITY_BUILD_INCLUSION ON)
