option(LAMINA_CUDNN "Build the cuDNN helpers if the CUDA Toolkit and cuDNN 9 are found" ON)
include(find_cudnn.cmake)
lamina_find_cudnn(obstacle)

# A digest of everything that decides the layout of the objects that cross into the module.
function(lamina_cudnn_fingerprint result)
  set(patterns core/*.hpp layers/*.hpp optim/*.hpp)
  list(TRANSFORM patterns PREPEND ${PROJECT_SOURCE_DIR}/)
  file(GLOB_RECURSE headers ${patterns} runtime/module.hpp cudnn_options.hpp)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
  set(text "${PROJECT_VERSION} ${CMAKE_CXX_COMPILER_ID} ${LAMINA_SANITIZE}")
  foreach(header IN LISTS headers)
    file(SHA1 ${header} digest)
    string(APPEND text " ${digest}")
  endforeach()
  string(SHA1 digest "${text}")
  set(${result} ${digest} PARENT_SCOPE)
endfunction()

lamina_cudnn_fingerprint(fingerprint)
set(module_name ${CMAKE_SHARED_MODULE_PREFIX}lamina_cudnn${CMAKE_SHARED_MODULE_SUFFIX})
set(install_folder ${CMAKE_INSTALL_FULL_LIBDIR}/lamina)
file(RELATIVE_PATH folder_from_program ${CMAKE_INSTALL_FULL_BINDIR} ${install_folder})
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
configure_file(build_info.hpp.in ${generated}/cudnn_helpers/build_info.hpp @ONLY)

lamina_library(cudnn_loader runtime/loader.cpp)
target_include_directories(lamina_cudnn_loader PRIVATE ${generated})
target_link_libraries(lamina_cudnn_loader PUBLIC lamina_layers PRIVATE ${CMAKE_DL_LIBS})

if(obstacle)
  message(STATUS "The cuDNN helpers are left out: ${obstacle}")
  return()
endif()

# Machine code for Turing, Ampere and Hopper, and PTX that the driver compiles for any later GPU.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
endif()
enable_language(CUDA)

# The helper table. Each line names a file, and the layer types whose make_<type>() it defines.
lamina_helper_table(helper_sources
  HEADER ${generated}/cudnn_helpers/helper_table.hpp
  NAMESPACE lamina::cudnn CONTEXT Context INCLUDE cudnn_helpers/layers/helpers.hpp
  TABLE
    layers/activation.cpp activation
    layers/add.cpp add
    layers/assembly.cpp concat tile_assembly
    layers/attention.cpp attention
    layers/batch_norm.cpp batch_norm
    layers/channel_shuffle.cpp channel_shuffle
    layers/convolution.cpp conv1d conv2d conv_transpose2d depthwise_conv2d
    layers/dense.cpp dense
    layers/dropout.cpp dropout
    layers/embeddings.cpp embedding position_embedding
    layers/factors.cpp multiply scale
    layers/global_pool.cpp global_pool
    layers/group_norm.cpp group_norm
    layers/layer_norm.cpp layer_norm
    layers/losses.cpp loss output
    layers/lrn.cpp lrn
    layers/pooling.cpp pool1d pool2d
    layers/recurrent.cpp gru lstm
    layers/resampling.cpp class_token crop2d pad2d slice upsample2d
    layers/reshape.cpp reshape)

# The part that works without a GPU.
add_library(lamina_cudnn_descriptors STATIC
  convolution/graph_api.cpp
  recurrent/descriptors.cpp
  runtime/descriptors.cpp
  runtime/status.cpp)
target_link_libraries(lamina_cudnn_descriptors PUBLIC lamina_layers lamina::cudnn_library)

# All but the launch of kernels, which the tests replace along with the libraries' compute calls.
add_library(lamina_cudnn_helpers OBJECT
  ${helper_sources}
  convolution/choices.cpp
  convolution/engines.cpp
  convolution/legacy_algorithms.cpp
  convolution/legacy_helper.cpp
  layers/conversion.cpp
  layers/fork.cpp
  layers/helpers.cpp
  layers/products.cpp
  recurrent/weight_space.cpp
  runtime/gpu.cpp
  runtime/module.cpp
  runtime/ring.cpp
  runtime/step_graph.cpp
  runtime/streams.cpp
  runtime/update.cpp
  runtime/uploader.cpp)
foreach(target lamina_cudnn_descriptors lamina_cudnn_helpers)
  lamina_configure(${target})
  lamina_build_quickly(${target} 1) # this code only queues work for the GPU
endforeach()
target_include_directories(lamina_cudnn_helpers PUBLIC include PRIVATE ${generated})
target_link_libraries(lamina_cudnn_helpers PUBLIC lamina_cudnn_descriptors lamina_optim)

# A module carries private copies of the few functions that it needs from Lamina's libraries.
function(lamina_cudnn_module target)
  add_library(${target} MODULE ${ARGN})
  lamina_configure(${target})
  target_link_libraries(${target} PRIVATE lamina_cudnn_helpers)
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map LINKER:--as-needed)
  if(NOT LAMINA_SANITIZE) # Clang leaves a sanitizer's symbols to the program
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
endfunction()

lamina_cudnn_module(lamina_cudnn runtime/launch.cu runtime/nccl.cpp)
target_link_libraries(lamina_cudnn PRIVATE CUDA::cublas CUDA::cudart ${CMAKE_DL_LIBS})
# CMake knows nvcc's flag for C++20 only from 3.25.2 on.
target_compile_options(lamina_cudnn PRIVATE
  $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20 -Xcompiler=-Wall,-Wextra
    $<$<BOOL:${LAMINA_WERROR}>:-Werror=all-warnings -Xcompiler=-Werror>>)
set_target_properties(lamina_cudnn PROPERTIES
  CUDA_RUNTIME_LIBRARY None
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  INSTALL_RPATH_USE_LINK_PATH ON)
lamina_install(TARGETS lamina_cudnn LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/lamina)

# Linking lamina::cudnn tells a program where the module is, wherever the installed tree has moved.
add_library(lamina_cudnn_path INTERFACE)
lamina_component(cudnn lamina_cudnn_path)
target_link_libraries(lamina_cudnn_path INTERFACE lamina)
target_link_options(lamina_cudnn_path INTERFACE
  $<INSTALL_INTERFACE:LINKER:-rpath,$<INSTALL_PREFIX>/${CMAKE_INSTALL_LIBDIR}/lamina>)
