# Each example checks its own result, and runs in a folder of its own.
get_property(examples GLOBAL PROPERTY LAMINA_EXAMPLES)
list(REMOVE_ITEM examples train_and_predict) # the README's test runs it
foreach(name IN LISTS examples)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${name})
  add_test(NAME ${name}_example COMMAND ${name} WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${name})
endforeach()
