// Tensors, and cuDNN's handle.

#include "tests/cudnn_helpers/stand_in/array.hpp"

#include <algorithm>
#include <utility>

namespace stand_in {
namespace {

void require_floating(cudnnDataType_t type) {
  require(type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_DOUBLE, "only float and double");
}

template <class T>
T* values_at(const void* address, long count) {
  return resolve_array(static_cast<const T*>(address), count);
}

}  // namespace

Dimensions::Dimensions(cudnnTensorDescriptor_t tensor) {
  int strides[4] = {};
  require_success(cudnnGetTensor4dDescriptor(tensor, &type, &n, &c, &h, &w, &strides[0],
                                             &strides[1], &strides[2], &strides[3]));
  require_floating(type);
  require(strides[0] == c * plane() && strides[1] == plane() && strides[2] == w && strides[3] == 1,
          "only packed NCHW tensors");
}

Dimensions::Dimensions(cudnnFilterDescriptor_t filter) {
  cudnnTensorFormat_t format{};
  require_success(cudnnGetFilter4dDescriptor(filter, &type, &format, &n, &c, &h, &w));
  require_floating(type);
  require(format == CUDNN_TENSOR_NCHW, "only KCRS filters");
}

Array::Array(const Dimensions& dimensions, const void* address)
    : Dimensions(dimensions), address_(address), values_(count()) {
  if (is_double()) {
    std::copy_n(values_at<double>(address, count()), count(), values_.begin());
  } else {
    std::copy_n(values_at<float>(address, count()), count(), values_.begin());
  }
}

void Array::round_all_to_tf32() { std::ranges::transform(values_, values_.begin(), round_to_tf32); }

void Array::store(std::initializer_list<const Array*> operands) const {
  for (const Array* operand : operands) {
    require(operand->type == type, "operands of different types");
    require_apart(address_, bytes(), operand->address_, operand->bytes());
  }
  if (is_double()) {
    std::ranges::copy(values_, values_at<double>(address_, count()));
  } else {
    std::ranges::copy(values_, values_at<float>(address_, count()));
  }
}

cudnnStatus_t enqueue(cudnnHandle_t handle, Work work) {
  submit(handle, std::move(work));
  return CUDNN_STATUS_SUCCESS;
}

void require_alike(std::initializer_list<Dimensions> tensors) {
  for (const Dimensions& tensor : tensors) {
    require(tensor == *tensors.begin(), "tensors that must match differ in shape or type");
  }
}

void require_per_channel(const Dimensions& channels, const Dimensions& tensor) {
  require(channels.c == tensor.c && channels.count() == tensor.c && channels.type == tensor.type,
          "a tensor is not 1 x C x 1 x 1 in the type of the data");
}

void require_success(cudnnStatus_t status) {
  require(status == CUDNN_STATUS_SUCCESS, "cuDNN rejects a descriptor");
}

}  // namespace stand_in

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = reinterpret_cast<cudnnHandle_t>(new stand_in::Handle);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  delete reinterpret_cast<stand_in::Handle*>(handle);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  reinterpret_cast<stand_in::Handle*>(handle)->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}
