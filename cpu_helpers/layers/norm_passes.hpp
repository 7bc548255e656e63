#pragma once

// What batch norm and group norm do to a chunk, once they have a ColumnMap for it.

#include <optional>

#include "cpu_helpers/layers/column_totals.hpp"

namespace lamina::cpu {

template <class T>
class NormPasses {
 public:
  /// The epilogue must have `Sums::cheap`.
  NormPasses(const Kernels<T>& kernels, const Epilogue<T>& epilogue, const RowTasks& tasks,
             Requirements& needs)
      : kernels_(kernels),
        epilogue_(epilogue),
        clamp_(Clamp<T>::of(epilogue.fusion().activation)),
        sums_(tasks, needs.backward_scratch_bytes),
        products_(tasks, needs.backward_scratch_bytes) {
    needs.backward_reads_input = true;
    needs.forward_in_place = !epilogue.fusion().adds;
    needs.backward_in_place = true;
  }

  void normalise(Operands<T> step, const Chunk& chunk, ColumnMap<T> map,
                 const Finish<T>& finish) const {
    const Index at = chunk.offset();
    if (epilogue_.recomputes()) {
      kernels_.map_and_activate(finish.activation, step.input() + at, chunk.rows, map,
                                finish.output + at);
      return;
    }
    map.clamp = clamp_.value_or(Clamp<T>{});
    kernels_.column_affine(step.input() + at,
                           finish.addend == nullptr ? nullptr : finish.addend + at, chunk.rows, map,
                           finish.sums + at);
    if (!clamp_) finish.activate(at, chunk.rows);
  }

  /// Takes the output's gradient back through the epilogue, and adds it to `sums` and its products
  /// with x - centre to `products`.
  void sum_gradients(Operands<T> step, const Chunk& chunk, const ColumnMap<T>& map) const {
    const Activation activation = epilogue_.fusion().activation;
    const bool masks = clamp_ && activation != Activation::identity && !epilogue_.recomputes();
    const Scratch scratch = step.scratch();
    T* sums = sums_.chunk_sums(chunk, scratch);
    T* products = products_.chunk_sums(chunk, scratch);
    if (!clamp_ && !epilogue_.recomputes()) epilogue_.activation_backward(step, chunk);
    in_short_sums(chunk, [&](const Chunk& part) {
      const T* x = step.input() + part.offset();
      T* gradient = step.output_gradient() + part.offset();
      if (epilogue_.recomputes()) {
        kernels_.map_and_activate_backward(activation, x, part.rows, map, gradient);
      }
      kernels_.column_covariance(x, gradient, masks ? step.output() + part.offset() : nullptr,
                                 clamp_.value_or(Clamp<T>{}), part.rows, map.centre, sums,
                                 products);
      sums_.add(part, scratch);
      products_.add(part, scratch);
    });
    epilogue_.add_backward(step, chunk);
  }

  /// The same for an epilogue that is only the map's clamp, but it leaves the gradient as it is.
  void sum_clamped_gradients(Operands<T> step, const Chunk& chunk, const ColumnMap<T>& map) const {
    const Scratch scratch = step.scratch();
    in_short_sums(chunk, [&](const Chunk& part) {
      kernels_.clamped_covariance(
          step.input() + part.offset(), step.output_gradient() + part.offset(), part.rows, map,
          sums_.chunk_sums(part, scratch), products_.chunk_sums(part, scratch));
      sums_.add(part, scratch);
      products_.add(part, scratch);
    });
  }

  [[nodiscard]] const ColumnTotals<T>& sums() const { return sums_; }
  [[nodiscard]] const ColumnTotals<T>& products() const { return products_; }

 private:
  const Kernels<T>& kernels_;
  const Epilogue<T>& epilogue_;
  std::optional<Clamp<T>> clamp_;
  ColumnTotals<T> sums_;
  ColumnTotals<T> products_;
};

}  // namespace lamina::cpu
