#pragma once

// Lamina's shapes and settings in cuDNN's terms. None of this needs a GPU. What cuDNN cannot
// express is thrown as Unsupported.

#include <lamina/layers/lrn.hpp>
#include <lamina/layers/pool2d.hpp>
#include "cudnn_helpers/runtime/owned.hpp"
#include "layers/builtin/window.hpp"

namespace lamina::cudnn {

using TensorDescriptor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;
using FilterDescriptor = Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor>;
using ConvolutionDescriptor =
    Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor>;
using PoolingDescriptor = Owned<cudnnPoolingDescriptor_t, cudnnDestroyPoolingDescriptor>;
using ActivationDescriptor = Owned<cudnnActivationDescriptor_t, cudnnDestroyActivationDescriptor>;
using LrnDescriptor = Owned<cudnnLRNDescriptor_t, cudnnDestroyLRNDescriptor>;

/// The factors in result = alpha * operation + beta * result. cuDNN takes them as untyped pointers
/// and reads them as the tensor's type, so a double 1 with a float tensor would silently mean 0.
template <class T>
inline constexpr T one = 1;
template <class T>
inline constexpr T zero = 0;

/// cuDNN and cuBLAS count in `int`.
[[nodiscard]] int narrow(Index size);

/// A batch in NCHW. Flat features are channels of one pixel.
[[nodiscard]] TensorDescriptor describe_batch(DType dtype, Index batch, const Shape& example);
/// One value for each channel of `example`, such as a bias.
[[nodiscard]] TensorDescriptor describe_channels(DType dtype, const Shape& example);
[[nodiscard]] FilterDescriptor describe_filter(DType dtype, const Shape& weight);

/// cuDNN pads both ends of an axis alike. Where `same` padding has an odd cell, the helper adds it
/// to the image itself, which gives this shape, and the descriptors below cover the rest.
[[nodiscard]] Shape extended_shape(Index channels, const Window& window);
[[nodiscard]] bool is_symmetric(const Window& window);

[[nodiscard]] ConvolutionDescriptor describe_convolution(DType dtype, const Window& window,
                                                         Index groups, bool tf32);
/// The mean of a window that is not symmetric always counts the padding.
[[nodiscard]] PoolingDescriptor describe_pooling(const Pool2D& settings, const Window& window);
/// For `relu`, `elu`, `tanh` and `sigmoid`.
[[nodiscard]] ActivationDescriptor describe_activation(Activation activation);
[[nodiscard]] LrnDescriptor describe_lrn(const LRN& settings);

}  // namespace lamina::cudnn
