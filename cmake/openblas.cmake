# Defines lamina::openblas. Debian keeps each flavour of OpenBLAS in a folder of its own. The OpenMP
# one is asked for by name because the default one starts a second pool of threads beside ours.
if(NOT TARGET lamina::openblas)
  find_library(LAMINA_OPENBLAS_LIBRARY NAMES openblaso openblas
    PATH_SUFFIXES openblas-openmp REQUIRED)
  find_path(LAMINA_OPENBLAS_INCLUDE_DIR cblas.h PATH_SUFFIXES openblas-openmp openblas REQUIRED)
  add_library(lamina::openblas SHARED IMPORTED GLOBAL)
  set_target_properties(lamina::openblas PROPERTIES
    IMPORTED_LOCATION ${LAMINA_OPENBLAS_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${LAMINA_OPENBLAS_INCLUDE_DIR})
endif()
