#include <lamina/tensor.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <new>

#include <lamina/error.hpp>
#include "core/dtype.hpp"
#include "core/text.hpp"

namespace lamina {

std::string_view to_string(DType dtype) {
  switch (dtype) {
    case DType::float32: return "float32";
    case DType::float64: return "float64";
    case DType::int64: return "int64";
    case DType::uint8: return "uint8";
  }
  fail_as_unknown(dtype);
}

void fail_as_unknown(DType dtype) {
  throw InputError(fmt::format("{} is not a DType; use float32, float64, int64 or uint8",
                               static_cast<int>(dtype)));
}

void fail_as_not_floating(DType dtype) {
  throw InputError(fmt::format("cannot compute in {}; use float32 or float64", to_string(dtype)));
}

std::size_t size_of(DType dtype) {
  return with_type(dtype, []<class T>() { return sizeof(T); });
}

void cast_values(TensorView source, DType dtype, void* destination, double divisor) {
  with_type(source.dtype(), [&]<class From>() {
    with_float_type(dtype, [&]<class To>() {
      std::ranges::transform(
          source.values<From>(), static_cast<To*>(destination),
          [by = static_cast<To>(divisor)](From value) { return static_cast<To>(value) / by; });
    });
  });
}

bool all_finite(TensorView tensor) {
  return with_type(tensor.dtype(), [&]<class T>() {
    int has_fault = 0;  // with no early exit, so that the compiler can use vectors
    if constexpr (std::is_floating_point_v<T>) {
      for (const T value : tensor.values<T>()) has_fault |= std::isfinite(value) ? 0 : 1;
    }
    return has_fault == 0;
  });
}

std::span<const std::byte> TensorView::bytes() const { return {data_, bytes_of(size(), dtype_)}; }

double TensorView::at(Index position) const {
  if (position < 0 || position >= size()) {
    throw InputError(
        fmt::format("position {} is outside a tensor of shape {}", position, to_string(shape_)));
  }
  return with_type(dtype_, [&]<class T>() { return static_cast<double>(values<T>()[position]); });
}

TensorView TensorView::rows(Index first, Index count) const {
  const Shape row = shape_.example();
  if (first < 0 || count < 0 || count > shape_[0] - first) {
    throw InputError(fmt::format("{} rows from row {} are outside a tensor of shape {}", count,
                                 first, to_string(shape_)));
  }
  return {row.batched(count), dtype_, data_ + bytes_of(first * row.elements(), dtype_)};
}

void TensorView::require_dtype(DType wanted) const {
  if (wanted != dtype_) {
    throw InputError(
        fmt::format("the tensor holds {}, not {}; use at(), or cast it to a new Tensor",
                    to_string(dtype_), to_string(wanted)));
  }
}

Tensor::Tensor(const Shape& shape, DType dtype) { resize(shape, dtype); }

Tensor::Tensor(TensorView source) : Tensor(source.shape(), source.dtype()) {
  std::ranges::copy(source.bytes(), bytes_.begin());
}

Tensor::Tensor(TensorView source, DType dtype) : Tensor(source.shape(), dtype) {
  if (!is_floating(dtype)) {
    throw InputError(fmt::format("cannot cast to {}; use float32 or float64", to_string(dtype)));
  }
  cast_values(source, dtype, bytes_.data());
}

void Tensor::resize(const Shape& shape, DType dtype) {
  const std::size_t bytes = bytes_of(shape.elements(), dtype);
  try {
    bytes_.resize(bytes);
  } catch (const std::bad_alloc&) {
    throw Error(fmt::format("out of memory: a {} tensor of shape {} needs {}", to_string(dtype),
                            to_string(shape), format_bytes(bytes)));
  }
  shape_ = shape;
  dtype_ = dtype;
}

Tensor& Tensor::reshape(const Shape& shape) & {
  if (shape.elements() != size()) {
    throw InputError(fmt::format("a tensor of shape {} has {} values, but the shape {} takes {}",
                                 to_string(shape_), size(), to_string(shape), shape.elements()));
  }
  shape_ = shape;
  return *this;
}

std::shared_ptr<const void> Tensor::hand_over() {
  auto owner = std::make_shared<std::vector<std::byte>>();
  owner->swap(bytes_);
  shape_ = {0};
  return owner;
}

Shape Tensor::require_size(const Shape& shape, std::size_t count) {
  if (static_cast<std::size_t>(shape.elements()) != count) {
    throw InputError(fmt::format("the shape {} takes {} values, but {} were given",
                                 to_string(shape), shape.elements(), count));
  }
  return shape;
}

}  // namespace lamina
