#include "cudnn_helpers/runtime/descriptors.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

namespace lamina::cudnn {

cudnnDataType_t data_type(DType dtype) {
  return dtype == DType::float64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
}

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

Shape with_rows(const Shape& shape) {
  return shape.rank() == 3 ? Shape{shape[0], shape[1], 1, shape[2]} : shape;
}

TensorDescriptor describe_batch(DType dtype, Index batch, const Shape& example) {
  const Shape shape = with_rows(example.batched(batch));
  require_addressable(shape);
  const auto size = [&](std::size_t axis) { return axis < shape.rank() ? narrow(shape[axis]) : 1; };
  TensorDescriptor tensor(cudnnCreateTensorDescriptor, "create a descriptor");
  check(cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NCHW, data_type(dtype), size(0), size(1),
                                   size(2), size(3)),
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
    return axis.before + axis.input + axis.after - 2 * padding_of_both_ends(axis);
  };
  return {channels, extended(window.rows), extended(window.columns)};
}

Index padding_of_both_ends(const WindowAxis& axis) { return std::min(axis.before, axis.after); }

bool is_symmetric(const Window& window) {
  return window.rows.before == window.rows.after && window.columns.before == window.columns.after;
}

ConvolutionDescriptor describe_convolution(const Window& window, Index groups) {
  const auto& [rows, columns] = window;
  ConvolutionDescriptor convolution(cudnnCreateConvolutionDescriptor, "create a descriptor");
  check(cudnnSetConvolution2dDescriptor(
            convolution, narrow(padding_of_both_ends(rows)), narrow(padding_of_both_ends(columns)),
            narrow(rows.stride), narrow(columns.stride), narrow(rows.dilation),
            narrow(columns.dilation), CUDNN_CROSS_CORRELATION, CUDNN_DATA_DOUBLE),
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
