if(TARGET lamina::libpng)
  add_executable(fashion_photos fashion_photos.cpp)
  lamina_configure(fashion_photos)
  target_link_libraries(fashion_photos PRIVATE lamina::lamina lamina::libpng)
endif()
if(LAMINA_MINIMAL) # the README's commands run only that one
  return()
endif()

add_library(lamina_workloads STATIC workloads.cpp)
lamina_configure(lamina_workloads)
target_link_libraries(lamina_workloads PUBLIC lamina::lamina)

add_executable(train_and_predict train_and_predict.cpp)
lamina_configure(train_and_predict)
target_link_libraries(train_and_predict PRIVATE lamina::lamina)

add_executable(custom_layer custom_layer.cpp)
lamina_configure(custom_layer)
target_link_libraries(custom_layer PRIVATE lamina::lamina)
