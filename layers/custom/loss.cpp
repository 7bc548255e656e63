// Runs a user's loss, one position at a time.

#include <algorithm>

#include "core/limits.hpp"
#include "layers/builtin/reference_maths.hpp"
#include "layers/custom/adapters.hpp"

namespace lamina {
namespace {

template <class T>
class LossAdapter final : public reference::ReferenceHelper<T> {
 public:
  LossAdapter(const HelperRequest& request, const detail::LossMaths& maths)
      : reference::ReferenceHelper<T>(request),
        channels_(this->out_.channels),
        rows_(this->needs_.forward_scratch_bytes, channels_, /*copies=*/3) {
    this->needs_.backward_scratch_bytes = this->needs_.forward_scratch_bytes;
    if constexpr (std::is_same_v<T, float>) {
      functions_ = maths.float32;
    } else {
      functions_ = maths.float64;
    }
  }

 private:
  /// The channels of one position, side by side.
  struct Rows {
    std::span<T> outputs;
    std::span<T> targets;
    std::span<T> gradient;
  };

  void forward(Operands<T> step) const override {
    std::copy_n(step.input(), this->out_.size(), step.output());
    if (!this->request_.loss) return;
    custom::run_user_code(this->layer_, "loss", [&] {
      for (Index n = 0; n < this->out_.batch; ++n) {
        double sum = 0;
        for_labelled_positions(step, n, [&](Index /*pixel*/, double weight, const Rows& rows) {
          sum += weight * functions_.loss(this->layer_.config, rows.outputs, rows.targets);
        });
        step.losses()[n] = static_cast<T>(sum);
      }
    });
  }

  void backward(Operands<T> step) const override {
    if (!this->request_.loss) {
      std::copy_n(step.output_gradient(), this->out_.size(), step.input_gradient());
      return;
    }
    std::fill_n(step.input_gradient(), this->out_.size(), T{0});
    custom::run_user_code(this->layer_, "gradient", [&] {
      for (Index n = 0; n < this->out_.batch; ++n) backward_example(step, n);
    });
  }

  void backward_example(Operands<T> step, Index example) const {
    for_labelled_positions(step, example, [&](Index pixel, double weight, const Rows& rows) {
      std::ranges::fill(rows.gradient, T{0});
      functions_.gradient(this->layer_.config, rows.outputs, rows.targets, rows.gradient);
      for (Index c = 0; c < channels_; ++c) {
        step.input_gradient()[this->out_.at(example, c, pixel)] =
            static_cast<T>(weight * rows.gradient[c] / static_cast<double>(this->out_.batch));
      }
    });
  }

  template <class Visit>
  void for_labelled_positions(Operands<T> step, Index example, const Visit& visit) const {
    const auto row = [&](Index i) { return std::span(rows_.in(step.scratch(), i), channels_); };
    const Rows rows{row(0), row(1), row(2)};
    for (Index pixel = 0; pixel < this->out_.pixels; ++pixel) {
      const double weight = step.loss_weights()[example * this->out_.pixels + pixel];
      if (weight == 0) continue;
      for (Index c = 0; c < channels_; ++c) {
        rows.outputs[c] = step.input()[this->out_.at(example, c, pixel)];
        rows.targets[c] = step.targets()[this->out_.at(example, c, pixel)];
      }
      visit(pixel, weight, rows);
    }
  }

  Index channels_;
  Slot<T> rows_;
  detail::LossFunctions<T> functions_{};
};

}  // namespace

void custom::resolve_loss(const detail::SettingsType& type, Layer& layer,
                          const Defaults& /*defaults*/) {
  check_struct(type, layer.config);
  layer.output_shape = layer.input_shape();
  if (layer.output_shape[0] > limits::outputs) {
    throw InputError(
        fmt::format("its input's channel count is past the limit of {} outputs", limits::outputs));
  }
  layer.reach = StepReach::own_step;
  layer.loss = {.allows_unlabelled = true};
}

HelperChoice custom::adapt_loss(const detail::LossMaths& maths, const HelperRequest& request) {
  return make_helper<LossAdapter>(request, maths);
}

}  // namespace lamina
