# Defines lamina::cudnn_library, or sets `obstacle` to the reason why the module cannot be built.
function(lamina_find_cudnn obstacle)
  if(NOT LAMINA_CUDNN)
    set(${obstacle} "LAMINA_CUDNN is off" PARENT_SCOPE)
    return()
  endif()

  find_library(driver libcuda.so.1 PATHS /usr/lib/wsl/lib ENV LD_LIBRARY_PATH NO_CACHE)
  if(LAMINA_MINIMAL AND NOT driver)
    set(${obstacle} "LAMINA_MINIMAL is on, and this machine has no NVIDIA driver" PARENT_SCOPE)
    return()
  endif()

  # 12 is the first toolkit with C++20.
  find_package(CUDAToolkit 12 QUIET)
  if(NOT CUDAToolkit_FOUND OR NOT TARGET CUDA::cublas)
    set(${obstacle} "no CUDA Toolkit 12 or later with cuBLAS was found" PARENT_SCOPE)
    return()
  endif()

  find_path(LAMINA_CUDNN_INCLUDE_DIR cudnn_version.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(LAMINA_CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
  if(LAMINA_CUDNN_INCLUDE_DIR AND LAMINA_CUDNN_LIBRARY)
    file(STRINGS ${LAMINA_CUDNN_INCLUDE_DIR}/cudnn_version.h is_9 REGEX "define CUDNN_MAJOR 9$")
  endif()
  # The legacy convolution calls are deprecated, so a later version may lack them.
  if(NOT is_9)
    set(${obstacle} "no cuDNN 9 was found" PARENT_SCOPE)
    return()
  endif()

  # The toolkit's own nvcc need not be on the PATH.
  if(NOT DEFINED ENV{CUDACXX} AND CUDAToolkit_NVCC_EXECUTABLE)
    set(ENV{CUDACXX} ${CUDAToolkit_NVCC_EXECUTABLE})
  endif()
  include(CheckLanguage)
  check_language(CUDA)
  if(NOT CMAKE_CUDA_COMPILER)
    set(${obstacle} "no working nvcc was found; CUDACXX can name one" PARENT_SCOPE)
    return()
  endif()

  add_library(lamina::cudnn_library SHARED IMPORTED GLOBAL)
  set_target_properties(lamina::cudnn_library PROPERTIES
    IMPORTED_LOCATION ${LAMINA_CUDNN_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES "${LAMINA_CUDNN_INCLUDE_DIR};${CUDAToolkit_INCLUDE_DIRS}")
endfunction()
