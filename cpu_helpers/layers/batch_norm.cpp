#include <optional>

#include "cpu_helpers/layers/batch_norm_base.hpp"
#include "cpu_helpers/layers/norm_passes.hpp"

namespace lamina::cpu {
namespace {

template <class T>
class BatchNormHelper final : public BatchNormBase<T> {
 public:
  BatchNormHelper(const HelperRequest& request, const InstructionSet& set)
      : BatchNormBase<T>(request, set),
        epilogue_(request, this->kernels_, Fusion::Reach::add, this->needs_,
                  Epilogue<T>::Sums::cheap),
        passes_(this->kernels_, epilogue_, this->tasks(), this->needs_),
        clamp_(epilogue_.recomputes() ? Clamp<T>::of(epilogue_.fusion().activation)
                                      : std::nullopt) {}

 private:
  using Sums = typename BatchNormBase<T>::Sums;

  void normalise(Operands<T> step, ColumnMap<T> norm) const override {
    epilogue_.forward(step, nullptr, [&](const Finish<T>& finish) {
      this->tasks().run([&](const Chunk& chunk) { passes_.normalise(step, chunk, norm, finish); });
    });
  }

  [[nodiscard]] Sums sum_gradients(Operands<T> step, ColumnMap<T> norm) const override {
    norm.clamp = clamp_.value_or(Clamp<T>{});
    this->tasks().run([&](const Chunk& chunk) {
      clamp_ ? passes_.sum_clamped_gradients(step, chunk, norm)
             : passes_.sum_gradients(step, chunk, norm);
    });
    return {passes_.sums().finish(step.scratch()), passes_.products().finish(step.scratch())};
  }

  void pass_gradient_on(Operands<T> step, ColumnMap<T> norm, ColumnMap<T> map) const override {
    norm.clamp = clamp_.value_or(Clamp<T>{});
    this->tasks().run([&](const Chunk& chunk) {
      const T* x = step.input() + chunk.offset();
      const T* gradient = step.output_gradient() + chunk.offset();
      T* to = step.input_gradient() + chunk.offset();
      clamp_ ? this->kernels_.clamped_affine(x, gradient, chunk.rows, norm, map, to)
             : this->kernels_.column_affine(x, gradient, chunk.rows, map, to);
    });
  }

  Epilogue<T> epilogue_;
  NormPasses<T> passes_;
  /// Both passes back work out where it holds, which costs less than storing the gradient between.
  std::optional<Clamp<T>> clamp_;
};

}  // namespace

HelperChoice make_batch_norm(const HelperRequest& request, const InstructionSet& set) {
  if (std::unique_ptr<Helper> pooled = make_pooled_norm(request, set)) return pooled;
  return make_helper<BatchNormHelper>(request, set);
}

}  // namespace lamina::cpu
