// Tensors, and cuDNN's handle.

#include "tests/cudnn_helpers/stand_in/array.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace stand_in {
namespace {

void require_floating(cudnnDataType_t type) {
  require(type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_DOUBLE, "only float and double");
}

/// Calls `function` with a zero of the type.
template <class Function>
auto with_type(cudnnDataType_t type, const Function& function) {
  switch (type) {
    case CUDNN_DATA_DOUBLE: return function(double{});
    case CUDNN_DATA_FLOAT: return function(float{});
    case CUDNN_DATA_BFLOAT16: return function(__nv_bfloat16{});
    case CUDNN_DATA_HALF: return function(__half{});
    default: refuse("a type that is not floating");
  }
}

}  // namespace

std::size_t size_of(cudnnDataType_t type) {
  return with_type(type, [](auto zero) { return sizeof(zero); });
}

double read_value(cudnnDataType_t type, const void* values, long i) {
  return with_type(
      type, [&]<class T>(T) { return static_cast<double>(static_cast<const T*>(values)[i]); });
}

void write_value(cudnnDataType_t type, void* values, long i, double value) {
  with_type(type, [&]<class T>(T) { static_cast<T*>(values)[i] = static_cast<T>(value); });
}

Dimensions::Dimensions(cudnnDataType_t element, long values)
    : type(element), n(static_cast<int>(values)), c(1), h(1), w(1) {
  require(values > 0, "an empty tensor");
}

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
  const void* stored = resolve(address, bytes(), size_of(type));
  for (long i = 0; i < count(); ++i) values_[i] = read_value(type, stored, place_of(i));
}

void Array::round_all_to_tf32() { std::ranges::transform(values_, values_.begin(), round_to_tf32); }

void Array::store(std::initializer_list<const Array*> operands) const {
  for (const Array* operand : operands) {
    require_apart(address_, bytes(), operand->address_, operand->bytes());
  }
  void* stored = resolve(address_, bytes(), size_of(type));
  for (long i = 0; i < count(); ++i) write_value(type, stored, place_of(i), values_[i]);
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

void use_workspace(void* workspace, std::size_t bytes,
                   std::initializer_list<const Array*> operands) {
  if (bytes == 0) return;
  for (const Array* operand : operands) {
    require_apart(workspace, bytes, operand->address(), operand->bytes());
  }
  std::memset(resolve(workspace, bytes, 16), 0xff, bytes);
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
