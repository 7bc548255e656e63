// The pool1d, pool2d and global_pool layers.

#include <algorithm>

#include "cpu_helpers/helpers.hpp"
#include "cpu_helpers/layers/column_totals.hpp"
#include "layers/builtin/pooling.hpp"

namespace lamina::cpu {
namespace {

template <class T>
class PoolHelper final : public ChannelsLastHelper<T> {
 public:
  PoolHelper(const HelperRequest& request, const InstructionSet& set, const PoolRule& settings)
      : ChannelsLastHelper<T>(set),
        layer_(*request.layer),
        is_max_(settings.mode == PoolMode::max),
        pooling_{.window = window_of(*request.layer),
                 .channels = request.layer->output_shape[0],
                 .count_padding = settings.count_padding},
        batch_(request.batch),
        input_size_(request.layer->input_shape().elements()),
        output_size_(request.layer->output_shape.elements()),
        threads_(request.threads) {
    if (!is_max_ || !request.backward) return;
    winner_bytes_ = pooling_.plan_winners<T>(this->kernels_.lanes);
    this->needs_.saved_bytes = batch_ * winner_bytes_;
  }

 private:
  void forward(Operands<T> step) const override {
    for_rows(pooling_.window.rows.output, [&](Index image, Index row, int /*worker*/) {
      const T* input = step.input() + image * input_size_;
      T* output = step.output() + image * output_size_;
      if (is_max_) {
        this->kernels_.max_pool(pooling_of(step, image), row, input, output, winners(step, image));
      } else {
        this->kernels_.average_pool(pooling_of(step, image), row, input, output);
      }
    });
  }

  void backward(Operands<T> step) const override {
    for_rows(pooling_.window.rows.input, [&](Index image, Index row, int /*worker*/) {
      const T* upstream = step.output_gradient() + image * output_size_;
      T* gradient = step.input_gradient() + image * input_size_ +
                    row * (input_size_ / pooling_.window.rows.input);
      if (is_max_) {
        this->kernels_.max_pool_backward(pooling_of(step, image), row, upstream,
                                         winners(step, image), gradient);
      } else {
        this->kernels_.average_pool_backward(pooling_of(step, image), row, upstream, gradient);
      }
    });
  }

  template <class Body>
  void for_rows(Index height, const Body& body) const {
    for_image_rows(batch_, height, input_size_ / pooling_.window.rows.input, threads_, body);
  }

  [[nodiscard]] Pooling pooling_of(Operands<T> step, Index image) const {
    if (step.lengths() == nullptr) return pooling_;
    Pooling own = pooling_;
    own.window = window_of_example(layer_, step.lengths(), image);
    return own;
  }

  [[nodiscard]] void* winners(Operands<T> step, Index image) const {
    if (winner_bytes_ == 0) return nullptr;
    return static_cast<std::byte*>(step.saved()) + image * winner_bytes_;
  }

  const Layer& layer_;
  bool is_max_;
  Pooling pooling_;
  Index batch_;
  Index input_size_;
  Index output_size_;
  Index winner_bytes_ = 0;  ///< of one image
  int threads_;
};

/// It goes through an image in order, where one vast window would go down each channel in turn.
template <class T>
class GlobalMeanHelper final : public ChannelsLastHelper<T> {
 public:
  GlobalMeanHelper(const HelperRequest& request, const InstructionSet& set)
      : ChannelsLastHelper<T>(set),
        layer_(*request.layer),
        tasks_(RowTasks::by_example(request.batch, layer_.input_shape(), request.threads)),
        totals_(tasks_, this->needs_.forward_scratch_bytes) {}

 private:
  void forward(Operands<T> step) const override {
    tasks_.run([&](const Chunk& chunk) {
      totals_.add_rows(this->kernels_, step.input(), chunk, step.scratch());
    });
    for (Index n = 0; n < tasks_.examples(); ++n) {
      share_out(step, n, totals_.finish(step.scratch(), n), step.output() + n * tasks_.columns());
    }
  }

  void backward(Operands<T> step) const override {
    const Index channels = tasks_.columns();
    tasks_.run([&](const Chunk& chunk) {
      const Index example = tasks_.example_of(chunk);
      T* first = step.input_gradient() + chunk.offset();
      share_out(step, example, step.output_gradient() + example * channels, first);
      for (Index done = channels; done < chunk.size(); done *= 2) {
        this->kernels_.activate(Activation::identity, first,
                                {1, std::min(done, chunk.size() - done)}, first + done);
      }
    });
  }

  /// Divides a value for each channel by the example's number of positions.
  template <class Value>
  void share_out(Operands<T> step, Index example, const Value* from, T* to) const {
    const auto positions = static_cast<Value>(input_lengths(layer_, step.lengths())[example]);
    std::transform(from, from + tasks_.columns(), to,
                   [=](Value value) { return static_cast<T>(value / positions); });
  }

  const Layer& layer_;
  RowTasks tasks_;
  ColumnTotals<double> totals_;
};

}  // namespace

HelperChoice make_pool2d(const HelperRequest& request, const InstructionSet& set) {
  if (window_of(*request.layer).taps() > Index{1} << 24) {
    return Declined{"float32 cannot number the cells of a window past 2^24"};
  }
  return make_helper<PoolHelper>(request, set, pool_rule_of(*request.layer));
}

HelperChoice make_pool1d(const HelperRequest& request, const InstructionSet& set) {
  return make_pool2d(request, set);
}

HelperChoice make_global_pool(const HelperRequest& request, const InstructionSet& set) {
  if (pool_rule_of(*request.layer).mode == PoolMode::avg) {
    return make_helper<GlobalMeanHelper>(request, set);
  }
  return make_pool2d(request, set);
}

}  // namespace lamina::cpu
