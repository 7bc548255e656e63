#pragma once

#include <memory>
#include <span>

#include "core/arithmetic.hpp"
#include "optim/updater.hpp"

namespace lamina {

/// Where one trained tensor lies in the flat buffers, and how it is updated.
struct Segment {
  Range range;
  double l1 = 0;
  double l2 = 0;
  double weight_decay = 0;
  double rate_factor = 1;
  /// Unless it is 0, the tensor has rows of this many values, and an update passes over each row
  /// whose gradients are all zero.
  Index lazy_row = 0;
  /// For a MatrixUpdate, which takes the rest of the tensor's axes as its columns.
  Index rows = 1;

  [[nodiscard]] bool is_penalised() const { return l1 != 0 || l2 != 0; }
};

/// All that an updater sees of a network. The buffers are on the kernel's device.
struct FlatParameters {
  DType dtype = DType::float32;
  /// In order of position. The gaps between them hold zeros in every buffer.
  std::span<const Segment> segments{};
  void* values = nullptr;
  void* gradients = nullptr;
  /// One buffer for each of the updater's `state_names`.
  std::span<void* const> state{};
  int threads = 1;
};

/// `count` values into a flat buffer. Null stays null.
template <class T>
T* advance(void* buffer, Index count) {
  return buffer == nullptr ? nullptr : static_cast<T*>(buffer) + count;
}

/// Muon's step for some matrices, with the memory that it takes.
class MatrixUpdate {
 public:
  MatrixUpdate() = default;
  MatrixUpdate(const MatrixUpdate&) = delete;
  MatrixUpdate& operator=(const MatrixUpdate&) = delete;
  virtual ~MatrixUpdate() = default;

  /// The segments are those that it was made for. It uses only the second state, Adam's mean.
  virtual void update(const UpdateRule& rule, const FlatParameters& matrices) = 0;
};

/// The arithmetic of training that does not belong to a layer. The base class is the reference.
class UpdateKernel {
 public:
  UpdateKernel() = default;
  UpdateKernel(const UpdateKernel&) = delete;
  UpdateKernel& operator=(const UpdateKernel&) = delete;
  virtual ~UpdateKernel() = default;

  /// Returns the l1 and l2 penalty, and adds its gradient to `gradients` unless that is null.
  [[nodiscard]] virtual double regularize(const FlatParameters& parameters) const;
  /// Multiplies the gradients by `factor`.
  virtual void scale_gradients(const FlatParameters& parameters, double factor) const;
  /// The sum of the gradients' squares.
  [[nodiscard]] virtual double squared_norm(const FlatParameters& parameters) const;
  /// Applies the gradients and the weight decay.
  virtual void update(const UpdateRule& rule, const FlatParameters& parameters) const;
  /// It works on the host's memory. It reads only the segments, the type and the threads.
  [[nodiscard]] virtual std::unique_ptr<MatrixUpdate> make_matrix_update(
      const FlatParameters& matrices) const;
};

}  // namespace lamina
