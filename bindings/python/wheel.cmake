# What a wheel holds. pyproject.toml builds lamina_python, and installs only this.
set(binaries lamina_python_library lamina_python_program)

if(LAMINA_OPENBLAS_ARCHIVE)
  # Without LAPACK and the Fortran library that it needs, OpenBLAS is half the size.
  set(functions cblas_sgemm cblas_dgemm openblas_get_config blas_memory_alloc blas_memory_free)
  file(CONFIGURE OUTPUT openblas.map CONTENT "{ global: ${functions}; local: *; };\n")
  file(CONFIGURE OUTPUT openblas.cpp CONTENT "")
  list(TRANSFORM functions PREPEND LINKER:--undefined=)
  add_library(lamina_openblas MODULE ${CMAKE_CURRENT_BINARY_DIR}/openblas.cpp)
  target_link_libraries(lamina_openblas PRIVATE ${LAMINA_OPENBLAS_ARCHIVE})
  target_link_options(lamina_openblas PRIVATE -fopenmp ${functions} LINKER:--as-needed
    LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/openblas.map LINKER:--no-undefined)
  list(APPEND binaries lamina_openblas)
endif()

if(TARGET lamina_cudnn)
  # A wheel never carries CUDA, so the module also looks where NVIDIA's own wheels put it.
  foreach(folder cu13 cublas cuda_runtime cudnn)
    set_property(TARGET lamina_cudnn APPEND PROPERTY INSTALL_RPATH $ORIGIN/../nvidia/${folder}/lib)
  endforeach()
  list(APPEND binaries lamina_cudnn)
endif()

add_dependencies(lamina_python ${binaries})
install(TARGETS ${binaries} LIBRARY DESTINATION lamina RUNTIME DESTINATION lamina)
install(FILES ${sources} ${classes} DESTINATION lamina)
