# Run by CPack. The .deb depends on what the program links. CPack's own search would add the CUDA
# libraries of the cuDNN module, which a machine with no GPU never loads.
if(NOT CPACK_GENERATOR STREQUAL "DEB")
  return()
endif()
set(folder ${CPACK_PACKAGE_DIRECTORY}/package/shlibdeps)
file(WRITE ${folder}/debian/control "") # dpkg-shlibdeps runs only beside one
execute_process(COMMAND dpkg-shlibdeps -O ${CPACK_LAMINA_PROGRAM} WORKING_DIRECTORY ${folder}
  OUTPUT_VARIABLE found ERROR_VARIABLE complaints)
if(NOT found MATCHES "shlibs:Depends=([^\n]+)")
  message(FATAL_ERROR "dpkg-shlibdeps failed. Install dpkg-dev, or run cpack -G TGZ. ${complaints}")
endif()
# The reference opens OpenBLAS as it runs, so the search does not find it.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "${CMAKE_MATCH_1}, libopenblas0-openmp")
