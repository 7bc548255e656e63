lamina_test(ranks ranks_test.cpp)
add_dependencies(ranks_test lamina_cli)
target_link_libraries(ranks_test PRIVATE lamina::loaders)
target_compile_definitions(ranks_test PRIVATE
  LAMINA_PROGRAM="$<TARGET_FILE:lamina_cli>" LAMINA_LAUNCHER="${MPIEXEC_EXECUTABLE}")
if(TARGET lamina_cudnn_stand_in)
  add_dependencies(ranks_test lamina_cudnn_stand_in)
  target_compile_definitions(ranks_test PRIVATE
    STAND_IN_MODULE="$<TARGET_FILE:lamina_cudnn_stand_in>")
endif()
lamina_test(communicator communicator_test.cpp LAUNCHER ${MPIEXEC_EXECUTABLE} -n 3)
target_link_libraries(communicator_test PRIVATE lamina::mpi lamina::training)
set(mpi_tests ranks communicator)
if(TARGET distributed_convolution)
  add_test(NAME distributed_convolution COMMAND ${MPIEXEC_EXECUTABLE} -n 3
    $<TARGET_FILE:distributed_convolution> 2 5 9 8 7 3 2 1 2 2 2 --validate)
  set_tests_properties(distributed_convolution PROPERTIES PASS_REGULAR_EXPRESSION "\nVALID\n")
  list(APPEND mpi_tests distributed_convolution)
endif()
# More ranks than cores, on this machine alone and perhaps as root. Open MPI itself leaks.
set(environment OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_mpi_yield_when_idle=1
  OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_plm=isolated OMPI_ALLOW_RUN_AS_ROOT=1
  OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 ASAN_OPTIONS=detect_leaks=0)
set_tests_properties(${mpi_tests} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 600)
