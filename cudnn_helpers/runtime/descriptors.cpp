#include "cudnn_helpers/runtime/descriptors.hpp"

#include <fmt/core.h>

#include <limits>

namespace lamina::cudnn {
namespace {

cudnnDataType_t data_type(DType dtype) {
  return dtype == DType::float64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
}

/// Past this limit, cuDNN's strides wrap around.
void require_addressable(const Shape& shape) {
  if (shape.elements() > std::numeric_limits<int>::max()) {
    throw Unsupported(fmt::format(
        "a tensor of {} has more than the 2^31 - 1 values that cuDNN takes", to_string(shape)));
  }
}

cudnnPoolingMode_t pooling_mode(const Pool2D& settings, const Window& window) {
  if (settings.mode == PoolMode::max) return CUDNN_POOLING_MAX_DETERMINISTIC;
  return settings.count_padding || !is_symmetric(window)
             ? CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING
             : CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING;
}

cudnnActivationMode_t activation_mode(Activation activation) {
  switch (activation) {
    case Activation::relu: return CUDNN_ACTIVATION_RELU;
    case Activation::elu: return CUDNN_ACTIVATION_ELU;
    case Activation::tanh: return CUDNN_ACTIVATION_TANH;
    case Activation::sigmoid: return CUDNN_ACTIVATION_SIGMOID;
    default: throw Unsupported("cuDNN lacks this activation");
  }
}

}  // namespace

int narrow(Index size) {
  if (size > std::numeric_limits<int>::max()) {
    throw Unsupported(fmt::format("a size of {} is past the limit of 2^31 - 1", size));
  }
  return static_cast<int>(size);
}

TensorDescriptor describe_batch(DType dtype, Index batch, const Shape& example) {
  require_addressable(example.batched(batch));
  const auto size = [&](std::size_t axis) {
    return axis < example.rank() ? narrow(example[axis]) : 1;
  };
  TensorDescriptor tensor(cudnnCreateTensorDescriptor, "create a descriptor");
  check(cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NCHW, data_type(dtype), narrow(batch),
                                   size(0), size(1), size(2)),
        "describe a tensor");
  return tensor;
}

TensorDescriptor describe_channels(DType dtype, const Shape& example) {
  return describe_batch(dtype, 1, {example[0]});
}

FilterDescriptor describe_filter(DType dtype, const Shape& weight) {
  require_addressable(weight);
  FilterDescriptor filter(cudnnCreateFilterDescriptor, "create a descriptor");
  check(cudnnSetFilter4dDescriptor(filter, data_type(dtype), CUDNN_TENSOR_NCHW, narrow(weight[0]),
                                   narrow(weight[1]), narrow(weight[2]), narrow(weight[3])),
        "describe a filter");
  return filter;
}

Shape extended_shape(Index channels, const Window& window) {
  const auto extended = [](const WindowAxis& axis) {
    return axis.input + axis.after - axis.before;
  };
  return {channels, extended(window.rows), extended(window.columns)};
}

bool is_symmetric(const Window& window) {
  return window.rows.before == window.rows.after && window.columns.before == window.columns.after;
}

ConvolutionDescriptor describe_convolution(DType dtype, const Window& window, Index groups,
                                           bool tf32) {
  const auto& [rows, columns] = window;
  ConvolutionDescriptor convolution(cudnnCreateConvolutionDescriptor, "create a descriptor");
  check(cudnnSetConvolution2dDescriptor(convolution, narrow(rows.before), narrow(columns.before),
                                        narrow(rows.stride), narrow(columns.stride),
                                        narrow(rows.dilation), narrow(columns.dilation),
                                        CUDNN_CROSS_CORRELATION, data_type(dtype)),
        "describe a convolution");
  check(cudnnSetConvolutionGroupCount(convolution, narrow(groups)), "group a convolution");
  // cuDNN's default permits TF32, which touches float32 only.
  const bool forbid_tf32 = dtype == DType::float32 && !tf32;
  check(cudnnSetConvolutionMathType(convolution, forbid_tf32 ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH),
        "set a convolution's precision");
  return convolution;
}

PoolingDescriptor describe_pooling(const Pool2D& settings, const Window& window) {
  const auto& [rows, columns] = window;
  PoolingDescriptor pooling(cudnnCreatePoolingDescriptor, "create a descriptor");
  check(cudnnSetPooling2dDescriptor(pooling, pooling_mode(settings, window), CUDNN_PROPAGATE_NAN,
                                    narrow(rows.kernel), narrow(columns.kernel),
                                    narrow(rows.before), narrow(columns.before),
                                    narrow(rows.stride), narrow(columns.stride)),
        "describe a pooling");
  return pooling;
}

ActivationDescriptor describe_activation(Activation activation) {
  constexpr double elu_alpha = 1;  // the other functions ignore it
  ActivationDescriptor function(cudnnCreateActivationDescriptor, "create a descriptor");
  check(cudnnSetActivationDescriptor(function, activation_mode(activation), CUDNN_PROPAGATE_NAN,
                                     elu_alpha),
        "describe an activation");
  return function;
}

LrnDescriptor describe_lrn(const LRN& settings) {
  if (settings.n > CUDNN_LRN_MAX_N || settings.k < CUDNN_LRN_MIN_K ||
      settings.beta < CUDNN_LRN_MIN_BETA) {
    throw Unsupported(fmt::format("cuDNN's LRN needs n <= {}, k >= {} and beta >= {}",
                                  CUDNN_LRN_MAX_N, CUDNN_LRN_MIN_K, CUDNN_LRN_MIN_BETA));
  }
  // cuDNN divides alpha by n, and Lamina does not.
  const double alpha = settings.alpha * static_cast<double>(settings.n);
  LrnDescriptor lrn(cudnnCreateLRNDescriptor, "create a descriptor");
  check(cudnnSetLRNDescriptor(lrn, narrow(settings.n), alpha, settings.beta, settings.k),
        "describe an LRN");
  return lrn;
}

}  // namespace lamina::cudnn
