#pragma once

#include <memory>

#include "cpu_helpers/layers/fusion.hpp"
#include "cpu_helpers/rounding.hpp"

namespace lamina::cpu {

/// x * weight^T + bias, and the gradients of x and the weight.
template <class T>
class Linear {
 public:
  Linear(const Linear&) = delete;
  Linear& operator=(const Linear&) = delete;
  virtual ~Linear() = default;

  /// Chooses the way to multiply, and adds what that takes to `needs`.
  [[nodiscard]] static std::unique_ptr<Linear> make(const HelperRequest& request,
                                                    const InstructionSet& set, Requirements& needs);

  [[nodiscard]] const RowTasks& examples() const { return examples_; }
  /// What the caller must apply to the gradient that it gives to `backward`.
  [[nodiscard]] const Rounding<T>& rounding() const { return rounding_; }

  virtual void prepare(Operands<T> /*step*/) const {}
  virtual void forward(Operands<T> step, const Finish<T>& finish) const = 0;
  virtual void backward(Operands<T> /*step*/, const T* /*upstream*/) const {}

 protected:
  Linear(const HelperRequest& request, const Rounding<T>& rounding)
      : examples_(request.batch, request.layer->output_shape[0], request.threads),
        rounding_(rounding) {}

 private:
  RowTasks examples_;
  Rounding<T> rounding_;
};

}  // namespace lamina::cpu
