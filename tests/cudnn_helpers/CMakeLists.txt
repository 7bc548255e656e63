add_subdirectory(stand_in)

add_library(lamina_cudnn_other_build MODULE other_build.cpp)

add_library(lamina_cudnn_probes STATIC probes.cpp questions.cpp)
add_executable(lamina_cudnn_probe probe_main.cpp)
foreach(target lamina_cudnn_probes lamina_cudnn_probe)
  lamina_configure(${target})
  lamina_build_quickly(${target} 0)
endforeach()
target_link_libraries(lamina_cudnn_probes PUBLIC lamina_test_support)
target_link_libraries(lamina_cudnn_probe PRIVATE lamina_cudnn_probes)

lamina_test(cudnn auto_test.cpp descriptors_test.cpp graph_test.cpp helpers_test.cpp program_test.cpp
  sequences_test.cpp stand_in_test.cpp transfers_test.cpp validation_test.cpp)
target_link_libraries(cudnn_test PRIVATE lamina_cudnn_helpers lamina_cudnn_probes lamina_loaders
  lamina_stand_in)
target_compile_definitions(cudnn_test PRIVATE
  OTHER_BUILD_MODULE="$<TARGET_FILE:lamina_cudnn_other_build>"
  REAL_MODULE="$<TARGET_FILE:lamina_cudnn>"
  STAND_IN_MODULE="$<TARGET_FILE:lamina_cudnn_stand_in>")
add_dependencies(cudnn_test lamina_cli lamina_cudnn lamina_cudnn_other_build lamina_cudnn_stand_in)

# With no stand-in, because it asks the real library.
find_package(CUDAToolkit REQUIRED)
lamina_test(cudnn_plans plans_test.cpp)
target_link_libraries(cudnn_plans_test PRIVATE lamina_cudnn_descriptors CUDA::cublas CUDA::cudart)

# Skipped until scripts/gpu-check has recorded the vectors on a GPU.
add_test(NAME cudnn_replay
  COMMAND lamina_cudnn_probe replay ${CMAKE_CURRENT_SOURCE_DIR}/gpu_vectors.safetensors)
set_tests_properties(cudnn_replay PROPERTIES
  ENVIRONMENT LAMINA_CUDNN_MODULE=$<TARGET_FILE:lamina_cudnn_stand_in>
  SKIP_RETURN_CODE 77)

if(NOT LAMINA_SANITIZE) # instrumented programs are too large for a bundle
  add_test(NAME cudnn_shipping
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/shipping_test.sh ${PROJECT_BINARY_DIR}
      $<TARGET_FILE:lamina_cudnn_stand_in> $<TARGET_FILE:lamina_cudnn_other_build>)
endif()
