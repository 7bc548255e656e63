// The class_token, crop2d, pad2d, slice and upsample2d layers.

#include <algorithm>

#include <lamina/layers/upsample2d.hpp>
#include "cudnn_helpers/layers/helpers.hpp"
#include "layers/builtin/excerpt.hpp"

namespace lamina::cudnn {
namespace {

/// With axes that have only their sizes.
Resampling unmapped(const HelperRequest& request, const Context& context, Index first_channel) {
  const Layer& layer = *request.layer;
  const auto grid_for = [&](const Shape& example) {
    return grid_of(example.batched(request.batch), request.dtype, request.input_layout,
                   context.storage_of(request.dtype));
  };
  Grid output = grid_for(layer.output_shape);
  Grid input = grid_for(layer.input_shape());
  // Only channels share their sources.
  const bool takes_packs = !output.is_planar() && !input.is_planar() &&
                           output.width == input.width && first_channel % output.width == 0;
  if (!takes_packs) output.width = input.width = 1;
  const Coordinates from = sizes_of(layer.input_shape());
  const Coordinates to = sizes_of(layer.output_shape);
  return {output,
          input,
          {narrow(from.row), narrow(to.row)},
          {narrow(from.column), narrow(to.column)},
          static_cast<Position>(first_channel)};
}

Resampling resampling_of(const Excerpt& box, const HelperRequest& request, const Context& context) {
  Resampling result = unmapped(request, context, box.corner.channel);
  result.rows.offset = box.corner.row;
  result.columns.offset = box.corner.column;
  result.rows.outside = result.columns.outside = box.outside;
  return result;
}

void enlarge(const Upsample2D& settings, AxisMap& axis) {
  const Index scale = axis.outputs / axis.inputs;
  axis.blends = settings.mode == UpsampleMode::bilinear;
  if (!axis.blends) {
    axis.divisor = scale;
  } else if (settings.align_corners) {
    axis.step = axis.inputs - 1;
    axis.divisor = std::max(axis.outputs - 1, 1);
  } else {  // (o + 1/2) / scale - 1/2
    axis.step = 2;
    axis.offset = 1 - scale;
    axis.divisor = 2 * scale;
  }
}

template <class T>
class ResamplingHelper : public GpuHelper<T> {
 public:
  ResamplingHelper(const HelperRequest& request, const Context& context,
                   const Resampling& resampling)
      : GpuHelper<T>(context, request.dtype, request.input_layout), resampling_(resampling) {}

 protected:
  void forward(const LockedQueue& queue, Operands<T> step) const override {
    queue.launch(resampling_.grid.packs(), Resample<T>{resampling_, step.input(), step.output()});
  }

  void backward(const LockedQueue& queue, Operands<T> step) const override {
    if (step.input_gradient() == nullptr) return;
    queue.launch(resampling_.input.packs(),
                 ResampleBackward<T>{resampling_, step.output_gradient(), step.input_gradient()});
  }

  Resampling resampling_;
};

/// Pads the start of each sequence, and writes the tokens there.
template <class T>
class ClassTokenHelper final : public ResamplingHelper<T> {
 public:
  ClassTokenHelper(const HelperRequest& request, const Context& context)
      : ResamplingHelper<T>(request, context,
                            resampling_of({{.column = -tokens_of(request)}}, request, context)),
        request_(request) {}

 private:
  [[nodiscard]] static Index tokens_of(const HelperRequest& request) {
    return request.layer->parameter(weight_name).shape[0];
  }
  [[nodiscard]] const Grid& grid() const { return this->resampling_.grid; }
  [[nodiscard]] Position steps() const { return this->resampling_.columns.outputs; }

  void forward(const LockedQueue& queue, Operands<T> step) const override {
    ResamplingHelper<T>::forward(queue, step);
    const auto tokens = static_cast<Position>(tokens_of(request_));
    queue.launch(
        request_.batch * tokens * grid().channels,
        PlaceTokens<T>{grid(), steps(), tokens, step.parameter(weight_name), step.output()});
  }

  void backward(const LockedQueue& queue, Operands<T> step) const override {
    ResamplingHelper<T>::backward(queue, step);
    if (!request_.parameter_gradients) return;
    queue.launch(
        tokens_of(request_) * grid().channels,
        SumOverExamples<T>{grid(), steps(), 0, step.output_gradient(), step.gradient(weight_name)});
  }

  HelperRequest request_;
};

}  // namespace

HelperChoice make_class_token(const HelperRequest& request, const Context& context) {
  return make_helper<ClassTokenHelper>(request, context);
}

HelperChoice make_slice(const HelperRequest& request, const Context& context) {
  return make_helper<ResamplingHelper>(request, context,
                                       resampling_of(excerpt_of(*request.layer), request, context));
}

HelperChoice make_crop2d(const HelperRequest& request, const Context& context) {
  return make_slice(request, context);
}

HelperChoice make_pad2d(const HelperRequest& request, const Context& context) {
  return make_slice(request, context);
}

HelperChoice make_upsample2d(const HelperRequest& request, const Context& context) {
  Resampling resampling = unmapped(request, context, 0);
  enlarge(request.layer->settings<Upsample2D>(), resampling.rows);
  enlarge(request.layer->settings<Upsample2D>(), resampling.columns);
  return make_helper<ResamplingHelper>(request, context, resampling);
}

}  // namespace lamina::cudnn
