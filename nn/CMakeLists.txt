lamina_library(nn
  config/config.cpp
  config/layer_json.cpp
  config/network_config.cpp
  config/overrides.cpp
  model/model_file.cpp
  model/network.cpp
  model/weights.cpp
  plan/backends.cpp
  plan/graph.cpp
  plan/memory_need.cpp
  plan/plan.cpp
  plan/plan_memory.cpp
  runtime/batch.cpp
  runtime/captured_steps.cpp
  runtime/engine.cpp
  runtime/engine_team.cpp
  runtime/executor.cpp
  runtime/gradient_sums.cpp
  runtime/lone_layer.cpp
  runtime/parameters.cpp
  runtime/prepared_weights.cpp
  runtime/probe.cpp
  tasks/evaluation.cpp
  zoo/resnet.cpp)
target_link_libraries(lamina_nn
  PUBLIC lamina_layers lamina_optim lamina_data lamina_cudnn_loader
  PRIVATE lamina_cpu_helpers ZLIB::ZLIB)
