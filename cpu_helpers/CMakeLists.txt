set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)

# The helper table. Each line names a file, and the layer types whose make_<type>() it defines.
lamina_helper_table(helper_sources
  HEADER ${generated}/cpu_helpers/helper_table.hpp
  NAMESPACE lamina::cpu CONTEXT InstructionSet INCLUDE cpu_helpers/helpers.hpp
  TABLE
    convolution/conv2d.cpp conv1d conv2d conv_transpose2d depthwise_conv2d
    layers/activation.cpp activation
    layers/add.cpp add
    layers/assembly.cpp concat tile_assembly
    layers/batch_norm.cpp batch_norm
    layers/dense.cpp dense
    layers/dropout.cpp dropout
    layers/group_norm.cpp group_norm
    layers/layer_norm.cpp layer_norm
    layers/losses.cpp loss output
    layers/lrn.cpp lrn
    layers/multiply.cpp multiply scale
    layers/pool2d.cpp pool1d pool2d global_pool
    layers/rearrange.cpp channel_shuffle class_token reshape
    layers/resample.cpp crop2d pad2d slice upsample2d
    sequences/attention.cpp attention
    sequences/embedding.cpp embedding position_embedding
    sequences/recurrent.cpp gru lstm)

# Each family of kernels, simd/<name>.inl, is a unit of its own, so that an edit compiles only that.
set(kernel_sources simd/kernels.cpp simd/tensor_kernels.cpp)
macro(kernel_unit unit family types)
  file(CONFIGURE OUTPUT ${generated}/${unit}_kernels.cpp CONTENT "\
#define LAMINA_FAMILY_FILE \"cpu_helpers/simd/${family}.inl\"
#define LAMINA_FAMILY_TYPES ${types}
#define LAMINA_ADD_FAMILY add_${unit}_kernels
#include \"cpu_helpers/simd/family.inl\"
")
  list(APPEND kernel_sources ${generated}/${unit}_kernels.cpp)
  string(APPEND family_declarations "void add_${unit}_kernels(std::int64_t, InstructionSet&);\n")
  string(APPEND family_entries "add_${unit}_kernels, ")
endmacro()
# The largest has a unit for each type, which two cores compile side by side.
kernel_unit(winograd_float winograd float)
kernel_unit(winograd_double winograd double)
kernel_unit(half half float)
foreach(family IN ITEMS
    product activations columns copies depthwise dropout lrn pooling sequences update)
  kernel_unit(${family} ${family} "float, double")
endforeach()
configure_file(simd/family_list.hpp.in ${generated}/cpu_helpers/simd/family_list.hpp @ONLY)
set_property(SOURCE ${kernel_sources} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)

lamina_library(cpu_helpers
  ${helper_sources}
  ${kernel_sources}
  bfloat16/pair_bands.cpp
  bfloat16/pair_filter.cpp
  bfloat16/pair_gradient.cpp
  bfloat16/unit.cpp
  convolution/bands.cpp
  convolution/depthwise.cpp
  convolution/direct_filter.cpp
  convolution/direct_gradient.cpp
  convolution/sweeps.cpp
  convolution/winograd_filter.cpp
  convolution/winograd_gradient.cpp
  convolution/winograd_tiles.cpp
  cpu_backend.cpp
  layers/fork.cpp
  layers/linear.cpp
  layers/pooled_norm.cpp
  layers/transpose.cpp
  matrix_product.cpp
  muon_update.cpp
  peak.cpp
  sequences/attention_head.cpp
  sequences/projection.cpp
  sequences/weight_gradient.cpp
  tensor_ops/tensor_ops.cpp
  update.cpp)
target_include_directories(lamina_cpu_helpers PRIVATE ${generated})
target_link_libraries(lamina_cpu_helpers PUBLIC lamina_layers lamina_optim PRIVATE hwy::hwy)
# The kernels say where they fuse. Left to itself, the compiler may round a loop's tail differently
# from its body, and an example's result would depend on its place in the batch.
target_compile_options(lamina_cpu_helpers PRIVATE -ffp-contract=off)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT LAMINA_SANITIZE)
  # Allocating registers loop by loop, GCC spills the sums of the sliding kernels, at half the speed.
  set_property(SOURCE ${generated}/depthwise_kernels.cpp APPEND PROPERTY COMPILE_OPTIONS
    -fira-region=one)
  # An activation is one long chain of steps. Interleaving several gains a quarter with AVX2.
  set_property(SOURCE ${generated}/activations_kernels.cpp APPEND PROPERTY COMPILE_OPTIONS
    -funroll-loops --param=max-unroll-times=4 -fschedule-insns -fsched-pressure)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  # Highway marks its NEON functions "+crypto", and GCC will not inline them into std::array's,
  # which are not. No kernel uses those instructions, so a processor need not have them.
  set_property(SOURCE ${kernel_sources} APPEND PROPERTY COMPILE_OPTIONS -march=armv8-a+crypto)
endif()
if(LAMINA_SANITIZE MATCHES address)
  include(CheckCXXSourceRuns)
  # Sanitized kernels are the slowest units to compile. So those that cannot run here are left out,
  # and so is SSE4, whose source is that of AVX2.
  check_cxx_source_runs([[int main() { return !__builtin_cpu_supports("avx512f"); }]] LAMINA_HAS_AVX512)
  target_compile_definitions(lamina_cpu_helpers PRIVATE
    "LAMINA_SKIPPED_TARGETS=HWY_SSE4$<$<NOT:$<BOOL:${LAMINA_HAS_AVX512}>>:|HWY_AVX3>")
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # The checks make huge functions, on which these analyses take a third of GCC's time.
    set_property(SOURCE ${kernel_sources} APPEND PROPERTY COMPILE_OPTIONS
      -fno-tree-pta -fira-region=one --param=ira-max-conflict-table-size=1)
  endif()
endif()
