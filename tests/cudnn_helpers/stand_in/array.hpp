#pragma once

#include <cudnn.h>

#include <initializer_list>
#include <vector>

#include "tests/cudnn_helpers/stand_in/streams.hpp"

namespace stand_in {

[[nodiscard]] std::size_t size_of(cudnnDataType_t type);
/// The i-th of the values at a place on the host.
[[nodiscard]] double read_value(cudnnDataType_t type, const void* values, long i);
void write_value(cudnnDataType_t type, void* values, long i, double value);

/// What a descriptor says about a packed tensor or filter.
struct Dimensions {
  Dimensions() = default;
  /// Values with no shape.
  Dimensions(cudnnDataType_t element, long values);
  explicit Dimensions(cudnnTensorDescriptor_t tensor);
  explicit Dimensions(cudnnFilterDescriptor_t filter);

  [[nodiscard]] bool is_double() const { return type == CUDNN_DATA_DOUBLE; }
  [[nodiscard]] long plane() const { return long{h} * w; }
  [[nodiscard]] long count() const { return plane() * n * c; }
  [[nodiscard]] std::size_t bytes() const { return count() * size_of(type); }
  [[nodiscard]] long channel_of(long position) const { return position / plane() % c; }
  /// From a position in NCHW order to the place in memory.
  [[nodiscard]] long place_of(long position) const {
    if (!is_channels_last) return position;
    return (position / plane() / c * plane() + position % plane()) * c + channel_of(position);
  }
  friend bool operator==(const Dimensions&, const Dimensions&) = default;

  cudnnDataType_t type{};
  int n = 0;
  int c = 0;
  int h = 0;
  int w = 0;
  bool is_channels_last = false;
};

/// An operand on the GPU, with a copy of its values in double and in NCHW order.
class Array : public Dimensions {
 public:
  /// An input.
  Array(const Dimensions& dimensions, const void* address);
  template <class Descriptor>
  Array(Descriptor* descriptor, const void* address) : Array(Dimensions(descriptor), address) {}

  /// A result that starts as zeros, or as what the GPU holds if beta is 1. The caller adds to it.
  template <class Descriptor>
  [[nodiscard]] static Array result(const Descriptor& descriptor, void* address, const void* alpha,
                                    const void* beta) {
    Array array(descriptor, address);
    if (!adds_to_result(alpha, beta, array.is_double())) array.values_.assign(array.count(), 0);
    return array;
  }

  double& operator[](long position) { return values_[position]; }
  const double& operator[](long position) const { return values_[position]; }
  [[nodiscard]] const void* address() const { return address_; }

  void round_all_to_tf32();
  /// Writes the values to the GPU. It refuses if they overlap any of `operands`.
  void store(std::initializer_list<const Array*> operands) const;

 private:
  const void* address_;
  std::vector<double> values_;
};

/// Submits the work of one call of cuDNN. In a graph it reads its descriptors and factors when it
/// runs, so unlike cuDNN's it needs them to last.
cudnnStatus_t enqueue(cudnnHandle_t handle, Work work);

void require_alike(std::initializer_list<Dimensions> tensors);
/// Leaves garbage in it. It refuses one that is too small, or overlaps an operand.
void use_workspace(void* workspace, std::size_t bytes,
                   std::initializer_list<const Array*> operands);
/// For the real library's functions that read descriptors.
void require_success(cudnnStatus_t status);

}  // namespace stand_in
