# The layer list. Each entry, <folder>/<name>, has include/lamina/layers/<name>.hpp, and
# <folder>/<name>.cpp, which defines <name>_type(). The umbrella header and the registry are
# generated from it.
set(layer_list
  builtin/activation
  builtin/add
  sequences/attention
  builtin/batch_norm
  builtin/channel_shuffle
  sequences/class_token
  builtin/concat
  sequences/conv1d
  builtin/conv2d
  builtin/conv_transpose2d
  builtin/crop2d
  builtin/dense
  builtin/depthwise_conv2d
  builtin/dropout
  sequences/embedding
  builtin/global_pool
  builtin/group_norm
  sequences/gru
  builtin/layer_norm
  losses/loss
  builtin/lrn
  sequences/lstm
  builtin/multiply
  losses/output
  builtin/pad2d
  sequences/pool1d
  builtin/pool2d
  sequences/position_embedding
  builtin/reshape
  builtin/scale
  builtin/slice
  builtin/tile_assembly
  builtin/upsample2d
)

foreach(entry IN LISTS layer_list)
  cmake_path(GET entry FILENAME name)
  list(APPEND layer_sources ${entry}.cpp)
  string(APPEND layer_includes "#include <lamina/layers/${name}.hpp>\n")
  string(APPEND layer_declarations "LayerType ${name}_type();\n")
  string(APPEND layer_entries "${name}_type(), ")
endforeach()
# They all use the same names for their parts.
set_property(SOURCE ${layer_sources} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
configure_file(layers.hpp.in include/lamina/layers.hpp @ONLY)
configure_file(layer_list.cpp.in layer_list.cpp @ONLY)

lamina_library(layers
  ${layer_sources}
  ${CMAKE_CURRENT_BINARY_DIR}/layer_list.cpp
  builtin/assembly.cpp
  builtin/blas.cpp
  builtin/convolution.cpp
  builtin/excerpt.cpp
  builtin/pooling.cpp
  builtin/reference_maths.cpp
  builtin/window.cpp
  contract/backend.cpp
  contract/layer.cpp
  contract/registry.cpp
  custom/field_list.cpp
  custom/loss.cpp
  custom/passes.cpp
  custom/registration.cpp
  custom/setup.cpp
  losses/reference_loss.cpp
  losses/settings.cpp
  sequences/recurrent.cpp)
target_include_directories(lamina_layers PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}/include>)
target_link_libraries(lamina_layers PUBLIC lamina_core PRIVATE ${CMAKE_DL_LIBS})

# Debian keeps each flavour of OpenBLAS in a folder of its own. The default one starts threads as it
# loads, and the serial one gives wrong results if two threads call it, so the OpenMP one is asked for.
find_library(LAMINA_OPENBLAS NAMES libopenblaso.so.0 libopenblas.so.0 PATH_SUFFIXES openblas-openmp)
find_path(LAMINA_OPENBLAS_INCLUDE_DIR cblas.h PATH_SUFFIXES openblas-openmp openblas)
if(NOT LAMINA_OPENBLAS OR NOT LAMINA_OPENBLAS_INCLUDE_DIR)
  message(FATAL_ERROR "Lamina needs what Debian calls libopenblas-openmp-dev")
endif()
target_include_directories(lamina_layers SYSTEM PRIVATE ${LAMINA_OPENBLAS_INCLUDE_DIR})
set(openblas ${LAMINA_OPENBLAS})
if(SKBUILD) # a wheel carries its own beside the library, made from this archive
  cmake_path(GET LAMINA_OPENBLAS PARENT_PATH folder)
  find_file(LAMINA_OPENBLAS_ARCHIVE NAMES libopenblaso.a libopenblas.a PATHS ${folder} NO_DEFAULT_PATH)
  if(LAMINA_OPENBLAS_ARCHIVE)
    set(openblas $ORIGIN/liblamina_openblas.so)
  endif()
endif()
set_property(SOURCE builtin/blas.cpp PROPERTY COMPILE_DEFINITIONS LAMINA_OPENBLAS="${openblas}")
lamina_install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/include/ TYPE INCLUDE)
