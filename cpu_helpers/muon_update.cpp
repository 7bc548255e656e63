#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "cpu_helpers/helpers.hpp"
#include "cpu_helpers/matrix_product.hpp"
#include "cpu_helpers/tasks.hpp"
#include "optim/muon.hpp"

namespace lamina::cpu {
namespace {

/// The step of one matrix. A tall one multiplies from the right, by the smaller X^T * X.
template <class T>
class MatrixStep {
 public:
  MatrixStep(const Kernels<T>& kernels, const Segment& matrix, int threads, ScratchBytes& bytes)
      : kernels_(kernels),
        is_tall_(matrix.rows > muon::columns_of(matrix)),
        side_(std::min(matrix.rows, muon::columns_of(matrix))),
        values_(RowTasks(matrix.range.size(), 1, threads).in_chunks_of(chunk_values)),
        directions_(bytes, matrix.range.size(), 2),
        squares_(bytes, side_ * side_, 2),
        gram_(kernels, {side_, side_, matrix.range.size() / side_, is_tall_, !is_tall_}, threads,
              bytes),
        square_(kernels, {side_, side_, side_}, threads, bytes),
        apply_(kernels, {matrix.rows, muon::columns_of(matrix), side_}, threads, bytes) {}

  void run(const UpdateRule& rule, const Segment& matrix, const FlatParameters& flat,
           Scratch scratch) const {
    const auto part_of = [&](void* buffer) { return advance<T>(buffer, matrix.range.begin); };
    T* x = directions_.in(scratch, 0);
    T* next = directions_.in(scratch, 1);
    normalise(x, add_momentum(rule, part_of(flat.gradients),
                              part_of(flat.state[muon::momentum_slot]), x));
    for (Index step = 0; step < rule.matrix_steps; ++step, std::swap(x, next)) {
      const T* factor = factor_for(x, scratch);
      apply_.run(is_tall_ ? x : factor, is_tall_ ? factor : x, next, scratch);
    }
    const UpdateRule descent{.rate = rule.rate * matrix.rate_factor,
                             .gradient_scale = muon::step_size(matrix)};
    values_.run([&](const Chunk& chunk) {
      kernels_.update(descent, {chunk.size(),
                                matrix.weight_decay,
                                x + chunk.offset(),
                                part_of(flat.values) + chunk.offset(),
                                {}});
    });
  }

 private:
  static constexpr Index chunk_values = 2048;

  /// Returns the norm of the direction that it writes.
  double add_momentum(const UpdateRule& rule, const T* gradients, T* means, T* direction) const {
    std::array<double, 2 * enough_tasks> squares{};
    values_.run([&](const Chunk& chunk) {
      const auto kept = static_cast<T>(rule.matrix_momentum);
      const auto taken = static_cast<T>(1 - rule.matrix_momentum);
      const auto scale = static_cast<T>(rule.gradient_scale);
      const auto limit = static_cast<T>(rule.gradient_limit);
      const Index end = chunk.offset() + chunk.size();
      for (Index i = chunk.offset(); i < end; ++i) {
        const T g = taken * std::min(std::max(scale * gradients[i], -limit), limit);
        means[i] = kept * means[i] + g;
        direction[i] = kept * means[i] + g;
      }
      squares[chunk.task] += sum_of_squares(kernels_, direction + chunk.offset(), chunk.size());
    });
    return std::sqrt(std::accumulate(squares.begin(), squares.end(), 0.0));
  }

  void normalise(T* x, double norm) const {
    values_.run([=](const Chunk& chunk) {
      const auto factor = static_cast<T>(1 / std::max(norm, muon::least_norm));
      for (T& value : std::span(x + chunk.offset(), chunk.size())) value *= factor;
    });
  }

  const T* factor_for(const T* x, Scratch scratch) const {
    T* gram = squares_.in(scratch, 0);
    T* factor = squares_.in(scratch, 1);
    gram_.run(x, x, gram, scratch);
    square_.run(gram, gram, factor, scratch);
    RowTasks(side_, side_, values_.threads()).run([&](const Chunk& chunk) {
      const Index end = chunk.offset() + chunk.size();
      for (Index i = chunk.offset(); i < end; ++i) {
        factor[i] = static_cast<T>(muon::b) * gram[i] + static_cast<T>(muon::c) * factor[i];
      }
      for (Index i = chunk.offset() + chunk.first_row; i < end; i += side_ + 1) {
        factor[i] += static_cast<T>(muon::a);
      }
    });
    return factor;
  }

  const Kernels<T>& kernels_;
  bool is_tall_;
  Index side_;
  RowTasks values_;
  Slot<T> directions_;
  Slot<T> squares_;
  MatrixProduct<T> gram_;
  MatrixProduct<T> square_;
  MatrixProduct<T> apply_;
};

template <class T>
class MuonUpdate final : public MatrixUpdate {
 public:
  MuonUpdate(const FlatParameters& matrices, const Kernels<T>& kernels) {
    for (const Segment& matrix : matrices.segments) {
      ScratchBytes own;
      steps_.emplace_back(kernels, matrix, matrices.threads, own);
      bytes_.cover(own);
    }
    memory_ = Buffer(host_device(), bytes_.shared + bytes_.per_worker * matrices.threads);
  }

  void update(const UpdateRule& rule, const FlatParameters& matrices) override {
    const Scratch scratch{memory_.data(), memory_.data() + bytes_.shared, bytes_.per_worker};
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      steps_[i].run(rule, matrices.segments[i], matrices, scratch);
    }
  }

 private:
  std::vector<MatrixStep<T>> steps_;
  ScratchBytes bytes_;
  Buffer memory_;
};

}  // namespace

std::unique_ptr<MatrixUpdate> make_muon_update(const FlatParameters& matrices,
                                               const InstructionSet& set) {
  return with_float_type(matrices.dtype, [&]<class T>() -> std::unique_ptr<MatrixUpdate> {
    return std::make_unique<MuonUpdate<T>>(matrices, set.kernels<T>());
  });
}

}  // namespace lamina::cpu
