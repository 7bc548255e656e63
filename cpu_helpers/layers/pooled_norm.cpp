// Batch norm with the max pool that follows it. The normalised values and their gradient, which
// have the input's size, never reach memory.

#include <lamina/layers/pool2d.hpp>
#include "cpu_helpers/layers/batch_norm_base.hpp"
#include "layers/builtin/pooling.hpp"

namespace lamina::cpu {
namespace {

/// Only the winners have a gradient. So forward keeps their inputs, and the sums going back are a
/// pass over the output's size.
template <class T>
class PooledNormHelper final : public BatchNormBase<T> {
 public:
  PooledNormHelper(const HelperRequest& request, const InstructionSet& set, const Layer& pool)
      : BatchNormBase<T>(request, set),
        activation_(Fusion(request, Fusion::Reach::activation, this->needs_).activation),
        clamp_(Clamp<T>::of(activation_).value_or(Clamp<T>{})),
        pooling_{.window = window_of(pool), .channels = pool.output_shape[0]},
        batch_(request.batch),
        row_size_(pooling_.window.columns.input * pooling_.channels),
        output_size_(pool.output_shape.elements()),
        outputs_(pixel_tasks(request, pool.output_shape)),
        sums_(outputs_, this->needs_.backward_scratch_bytes),
        products_(outputs_, this->needs_.backward_scratch_bytes),
        row_gradient_(this->needs_.backward_scratch_bytes, row_size_),
        runs_backward_(request.backward) {
    ++this->needs_.fused_followers;
    this->needs_.backward_reads_input = true;
    this->needs_.backward_over_input = true;
    this->needs_.backward_reads_output = activation_ != Activation::identity;
    if (!runs_backward_) return;
    winners_ = Slot<std::byte>(this->needs_.saved_bytes,
                               pooling_.plan_winners<T>(this->kernels_.lanes), batch_);
    picked_ = Slot<T>(this->needs_.saved_bytes, batch_ * output_size_);
  }

 private:
  using Sums = typename BatchNormBase<T>::Sums;

  void normalise(Operands<T> step, ColumnMap<T> norm) const override {
    norm.clamp = clamp_;
    const Index height = pooling_.window.rows.input;
    for_rows(pooling_.window.rows.output, [&](Index image, Index row, int /*worker*/) {
      this->kernels_.max_pool_of_norm(
          pooling_, row, step.input() + image * height * row_size_, norm,
          step.output() + image * output_size_,
          runs_backward_ ? winners_.in(step.saved(), image) : nullptr,
          runs_backward_ ? picked_.in(step.saved()) + image * output_size_ : nullptr);
    });
  }

  [[nodiscard]] Sums sum_gradients(Operands<T> step, ColumnMap<T> norm) const override {
    const Scratch scratch = step.scratch();
    outputs_.run([&](const Chunk& chunk) {
      in_short_sums(chunk, [&](const Chunk& part) {
        const Index at = part.offset();
        this->kernels_.column_covariance(
            picked_.in(step.saved()) + at, step.output_gradient() + at,
            activation_ == Activation::identity ? nullptr : step.output() + at, clamp_, part.rows,
            norm.centre, sums_.chunk_sums(part, scratch), products_.chunk_sums(part, scratch));
        sums_.add(part, scratch);
        products_.add(part, scratch);
      });
    });
    return {sums_.finish(scratch), products_.finish(scratch)};
  }

  void pass_gradient_on(Operands<T> step, ColumnMap<T> /*norm*/, ColumnMap<T> map) const override {
    const auto [rows, columns] = pooling_.window;
    for_rows(rows.input, [&, height = rows.input, width = columns.input](Index image, Index row,
                                                                         int worker) {
      T* gradient = row_gradient_.in(step.scratch(), worker);
      this->kernels_.max_pool_backward(pooling_, row, step.output_gradient() + image * output_size_,
                                       winners_.in(step.saved(), image), gradient);
      const Index at = (image * height + row) * row_size_;
      this->kernels_.column_affine(step.input() + at, gradient, {width, pooling_.channels}, map,
                                   step.input_gradient() + at);
    });
  }

  template <class Body>
  void for_rows(Index height, const Body& body) const {
    for_image_rows(batch_, height, row_size_, outputs_.threads(), body);
  }

  Activation activation_;
  Clamp<T> clamp_;
  Pooling pooling_;
  Index batch_;
  Index row_size_;  ///< of the input
  Index output_size_;
  RowTasks outputs_;
  ColumnTotals<T> sums_;
  ColumnTotals<T> products_;
  WorkerSlot<T> row_gradient_;
  bool runs_backward_;
  Slot<std::byte> winners_;  ///< a copy for each image
  Slot<T> picked_;
};

}  // namespace

std::unique_ptr<Helper> make_pooled_norm(const HelperRequest& request, const InstructionSet& set) {
  Requirements taken;
  const Fusion fusion(request, Fusion::Reach::activation, taken);
  if (!Clamp<float>::of(fusion.activation) || taken.fused_followers == request.followers.size()) {
    return nullptr;
  }
  const Layer& pool = request.followers[taken.fused_followers];
  if (pool.built_in_type() != Pool2D::type || pool_rule_of(pool).mode != PoolMode::max ||
      !Pooling{window_of(pool)}.winners_are_bytes()) {
    return nullptr;
  }
  return std::get<std::unique_ptr<Helper>>(make_helper<PooledNormHelper>(request, set, pool));
}

}  // namespace lamina::cpu
