# Whatever links these objects has its compute calls bound to them. It links neither the CUDA
# runtime nor cuBLAS, so a call of theirs that the stand-in lacks is a link error.
add_library(lamina_stand_in OBJECT
  array.cpp
  blas.cpp
  graph_api.cpp
  kernels.cpp
  legacy_convolution.cpp
  lrn.cpp
  ring.cpp
  rnn.cpp
  rnn_problem.cpp
  rules.cpp
  runtime.cpp
  streams.cpp)
lamina_configure(lamina_stand_in)
lamina_build_quickly(lamina_stand_in 1)
set_target_properties(lamina_stand_in PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_link_libraries(lamina_stand_in PUBLIC lamina_layers lamina_optim lamina::cudnn_library)

# For programs, through LAMINA_CUDNN_MODULE. It is never installed.
lamina_cudnn_module(lamina_cudnn_stand_in)
target_link_libraries(lamina_cudnn_stand_in PRIVATE lamina_stand_in)
