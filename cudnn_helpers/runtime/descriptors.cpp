#include "cudnn_helpers/runtime/descriptors.hpp"

#include <fmt/core.h>

#include <limits>

namespace lamina::cudnn {
namespace {

cudnnDataType_t data_type(DType dtype) {
  return dtype == DType::float64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
}

}  // namespace

void require_addressable(const Shape& shape) {
  if (shape.elements() > std::numeric_limits<int>::max()) {
    throw Unsupported(fmt::format(
        "a tensor of {} has more than the 2^31 - 1 values that cuDNN takes", to_string(shape)));
  }
}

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

ConvolutionDescriptor describe_convolution(const Window& window, Index groups) {
  const auto& [rows, columns] = window;
  ConvolutionDescriptor convolution(cudnnCreateConvolutionDescriptor, "create a descriptor");
  check(cudnnSetConvolution2dDescriptor(convolution, narrow(rows.before), narrow(columns.before),
                                        narrow(rows.stride), narrow(columns.stride),
                                        narrow(rows.dilation), narrow(columns.dilation),
                                        CUDNN_CROSS_CORRELATION, CUDNN_DATA_DOUBLE),
        "describe a convolution");
  check(cudnnSetConvolutionGroupCount(convolution, narrow(groups)), "group a convolution");
  return convolution;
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
