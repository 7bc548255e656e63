lamina_library(optim muon.cpp schedule.cpp update_kernel.cpp updater.cpp)
target_link_libraries(lamina_optim PUBLIC lamina_core)
