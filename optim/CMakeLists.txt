lamina_library(optim update_kernel.cpp updater.cpp)
target_link_libraries(lamina_optim PUBLIC lamina_core)
