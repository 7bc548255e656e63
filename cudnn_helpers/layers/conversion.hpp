#pragma once

#include <optional>
#include <utility>

#include "cudnn_helpers/layers/helpers.hpp"

namespace lamina::cudnn {

/// Changes the layout and the storage of a batch, or of a layer's weights, and changes them back.
template <class T>
class Converter {
 public:
  /// `new_layout` is unset if the order of the values stays.
  Converter(const Shape& shape, std::optional<Layout> new_layout, Storage storage,
            Storage new_storage)
      : values_(shape.elements()), storage_(storage), new_storage_(new_storage) {
    require_addressable(shape);
    if (!new_layout || !layout_matters(shape.example())) return;
    rows_ = shape[1];
    columns_ = pixels_of(shape.example());
    if (new_layout == Layout::nchw) std::swap(rows_, columns_);
  }

  [[nodiscard]] bool changes_nothing() const { return rows_ == 1 && storage_ == new_storage_; }

  void forward(const LockedQueue& queue, Source from, Target to) const {
    queue.launch(values_, Convert<T>{from, storage_, to, new_storage_, rows_, columns_});
  }
  void backward(const LockedQueue& queue, Source from, Target to) const {
    queue.launch(values_, Convert<T>{from, new_storage_, to, storage_, columns_, rows_});
  }

 private:
  Index values_;
  Storage storage_;
  Storage new_storage_;
  Position rows_ = 1;
  Position columns_ = 1;
};

/// A layer's weights in the form that its products take. If that is not the parameters' own,
/// forward makes a copy, which backward uses too.
template <class T>
class OperandWeights {
 public:
  OperandWeights(const HelperRequest& request, Requirements& needs,
                 std::string_view name = weight_name)
      : name_(name),
        shape_(request.layer->parameter(name).shape),
        converter_(shape_,
                   needs.input_layout == Layout::nhwc ? std::optional(Layout::nhwc) : std::nullopt,
                   Storage::full, needs.input_storage) {
    if (converter_.changes_nothing()) return;
    copy_ = stored_slot(needs.saved_bytes, shape_.elements(), request.dtype, needs.input_storage);
  }

  [[nodiscard]] const Converter<T>& converter() const { return converter_; }

  void convert(const LockedQueue& queue, Operands<T> step) const {
    if (converter_.changes_nothing()) return;
    converter_.forward(queue, step.parameter(name_), copy_.in(step.saved()));
  }
  [[nodiscard]] const void* in(Operands<T> step) const {
    if (converter_.changes_nothing()) return step.parameter(name_);
    return copy_.in(step.saved());
  }

 private:
  std::string_view name_;
  Shape shape_;
  Converter<T> converter_;
  Slot<std::byte> copy_;
};

}  // namespace lamina::cudnn
