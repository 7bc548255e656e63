#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <lamina/shape.hpp>

namespace lamina {

/// A network computes in `float32` or `float64`. Data may also be `int64` or `uint8`.
enum class DType { float32, float64, int64, uint8 };

[[nodiscard]] std::string_view to_string(DType dtype);
/// The bytes of one value.
[[nodiscard]] std::size_t size_of(DType dtype);

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>) {
    return DType::float32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::float64;
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    return DType::int64;
  } else {
    static_assert(std::is_same_v<T, std::uint8_t>, "use float, double, int64_t or uint8_t");
    return DType::uint8;
  }
}

/// Read-only, row-major values that something else owns.
class TensorView {
 public:
  TensorView(const Shape& shape, DType dtype, const void* data)
      : shape_(shape), dtype_(dtype), data_(static_cast<const std::byte*>(data)) {}
  template <class T>
  TensorView(const Shape& shape, const T* data) : TensorView(shape, dtype_of<T>(), data) {}

  [[nodiscard]] const Shape& shape() const& { return shape_; }
  [[nodiscard]] Shape shape() && { return shape_; }
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] Index size() const { return shape_.elements(); }
  [[nodiscard]] std::span<const std::byte> bytes() const;

  /// Throws InputError unless T is the tensor's type.
  template <class T>
  [[nodiscard]] std::span<const T> values() const {
    require_dtype(dtype_of<T>());
    return {reinterpret_cast<const T*>(data_), static_cast<std::size_t>(size())};
  }
  /// The value at a row-major position, whatever the tensor's type.
  [[nodiscard]] double at(Index position) const;
  /// `count` entries of the first axis, from `first` on.
  [[nodiscard]] TensorView rows(Index first, Index count) const;

 private:
  void require_dtype(DType wanted) const;

  Shape shape_;
  DType dtype_;
  const std::byte* data_;
};

/// A span that keeps its values alive. A temporary Tensor gives one, so that a loop such as
/// `for (float p : network.output(x).values<float>())` is safe.
template <class T>
class OwningSpan : public std::span<T> {
 public:
  OwningSpan(std::span<T> values, std::shared_ptr<const void> owner)
      : std::span<T>(values), owner_(std::move(owner)) {}
  using std::span<T>::operator=;

 private:
  std::shared_ptr<const void> owner_;
};

/// The same for a view.
class OwningView : public TensorView {
 public:
  OwningView(TensorView view, std::shared_ptr<const void> owner)
      : TensorView(view), owner_(std::move(owner)) {}
  using TensorView::operator=;

  [[nodiscard]] OwningSpan<const std::byte> bytes() const { return {TensorView::bytes(), owner_}; }
  template <class T>
  [[nodiscard]] OwningSpan<const T> values() const {
    return {TensorView::values<T>(), owner_};
  }
  [[nodiscard]] OwningView rows(Index first, Index count) const {
    return {TensorView::rows(first, count), owner_};
  }

 private:
  std::shared_ptr<const void> owner_;
};

/// Row-major values in host memory. Copying one copies its values.
class Tensor {
 public:
  /// Has the shape [0].
  Tensor() = default;
  /// Holds zeros.
  explicit Tensor(const Shape& shape, DType dtype = DType::float32);
  explicit Tensor(TensorView source);
  /// Copies `source`, casting each value to `dtype`, which must be float32 or float64.
  Tensor(TensorView source, DType dtype);
  template <class T>
  Tensor(const Shape& shape, const std::vector<T>& values)
      : Tensor(TensorView(require_size(shape, values.size()), values.data())) {}

  [[nodiscard]] const Shape& shape() const& { return shape_; }
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] Index size() const { return shape_.elements(); }
  [[nodiscard]] std::span<const std::byte> bytes() const& { return bytes_; }
  [[nodiscard]] std::span<std::byte> bytes() & { return bytes_; }

  /// Throws InputError unless T is the tensor's type.
  template <class T>
  [[nodiscard]] std::span<const T> values() const& {
    return view().values<T>();
  }
  template <class T>
  [[nodiscard]] std::span<T> values() & {
    return {reinterpret_cast<T*>(bytes_.data()), view().values<T>().size()};
  }
  [[nodiscard]] double at(Index position) const { return view().at(position); }
  [[nodiscard]] TensorView rows(Index first, Index count) const& {
    return view().rows(first, count);
  }
  [[nodiscard]] TensorView view() const& { return {shape_, dtype_, bytes_.data()}; }
  operator TensorView() const { return view(); }

  // A temporary hands its values over to the result, which may then outlive it.
  [[nodiscard]] Shape shape() && { return shape_; }
  [[nodiscard]] OwningSpan<std::byte> bytes() && { return {bytes(), hand_over()}; }
  template <class T>
  [[nodiscard]] OwningSpan<T> values() && {
    return {values<T>(), hand_over()};
  }
  [[nodiscard]] OwningView rows(Index first, Index count) && {
    return {rows(first, count), hand_over()};
  }
  [[nodiscard]] OwningView view() && { return {view(), hand_over()}; }

  /// Leaves the values unspecified. It allocates only to grow past its largest size so far.
  void resize(const Shape& shape, DType dtype);
  /// Keeps the values, in row-major order. Throws InputError unless `shape` has as many.
  Tensor& reshape(const Shape& shape) &;
  [[nodiscard]] Tensor reshape(const Shape& shape) && { return std::move(reshape(shape)); }

  /// The same shape, type and bits.
  friend bool operator==(const Tensor&, const Tensor&) = default;

 private:
  static Shape require_size(const Shape& shape, std::size_t count);
  /// Leaves the tensor empty, and its values where they are.
  std::shared_ptr<const void> hand_over();

  Shape shape_{0};
  DType dtype_ = DType::float32;
  std::vector<std::byte> bytes_;
};

using NamedTensors = std::map<std::string, Tensor, std::less<>>;

}  // namespace lamina

// As for a plain span, an algorithm may return an iterator into one that is a temporary.
template <class T>
inline constexpr bool std::ranges::enable_borrowed_range<lamina::OwningSpan<T>> = true;
