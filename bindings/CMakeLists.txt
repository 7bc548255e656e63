add_subdirectory(c)
if(LAMINA_BUILD_PYTHON)
  add_subdirectory(python)
endif()
