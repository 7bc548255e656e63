#pragma once

// Lamina's shapes and settings in cuDNN's terms. None of this needs a GPU. What cuDNN cannot
// express is thrown as Unsupported.

#include <lamina/layers/lrn.hpp>
#include "cudnn_helpers/runtime/owned.hpp"
#include "layers/builtin/window.hpp"

namespace lamina::cudnn {

using TensorDescriptor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;
using FilterDescriptor = Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor>;
using ConvolutionDescriptor =
    Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor>;
using LrnDescriptor = Owned<cudnnLRNDescriptor_t, cudnnDestroyLRNDescriptor>;

/// The factors in result = alpha * operation + beta * result. cuDNN takes them as untyped pointers
/// and reads them as the tensor's type, so a double 1 with a float tensor would silently mean 0.
template <class T>
inline constexpr T one = 1;
template <class T>
inline constexpr T zero = 0;

[[nodiscard]] cudnnDataType_t data_type(DType dtype);

/// cuDNN and cuBLAS count in `int`.
[[nodiscard]] int narrow(Index size);

/// Past 2^31 - 1 values, cuDNN's strides and our kernels' positions wrap around.
void require_addressable(const Shape& shape);

/// [A, B, T] becomes [A, B, 1, T], and a shape with four sizes stays.
[[nodiscard]] Shape with_rows(const Shape& shape);

/// A batch in NCHW. Flat features are channels of one pixel, and a sequence is one row.
[[nodiscard]] TensorDescriptor describe_batch(DType dtype, Index batch, const Shape& example);
[[nodiscard]] FilterDescriptor describe_filter(DType dtype, const Shape& weight);

/// The legacy calls pad both ends of an axis alike. Where one end has more padding, the helper
/// adds that to the image itself, which gives this shape, and the descriptor covers the rest.
[[nodiscard]] Shape extended_shape(Index channels, const Window& window);
[[nodiscard]] Index padding_of_both_ends(const WindowAxis& axis);
[[nodiscard]] bool is_symmetric(const Window& window);

/// In float64.
[[nodiscard]] ConvolutionDescriptor describe_convolution(const Window& window, Index groups);
[[nodiscard]] LrnDescriptor describe_lrn(const LRN& settings);

}  // namespace lamina::cudnn
