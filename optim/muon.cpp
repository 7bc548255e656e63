// The reference for Muon's matrices, in double whatever their type.

#include "optim/muon.hpp"

#include <numeric>
#include <vector>

#include "core/dtype.hpp"
#include "core/threads.hpp"

namespace lamina {
namespace {

struct Matrix {
  Matrix(Index rows, Index columns) : rows(rows), columns(columns), values(rows * columns) {}

  [[nodiscard]] double& at(Index i, Index j) { return values[i * columns + j]; }
  [[nodiscard]] double at(Index i, Index j) const { return values[i * columns + j]; }

  Index rows;
  Index columns;
  std::vector<double> values;
};

Matrix transposed(const Matrix& matrix) {
  Matrix result(matrix.columns, matrix.rows);
  for (Index i = 0; i < matrix.rows; ++i) {
    for (Index j = 0; j < matrix.columns; ++j) result.at(j, i) = matrix.at(i, j);
  }
  return result;
}

Matrix product(const Matrix& left, const Matrix& right, int threads) {
  Matrix result(left.rows, right.columns);
  parallel_for(threads, left.rows, Denormals::keep, [&](Index i, int /*worker*/) {
    for (Index k = 0; k < left.columns; ++k) {
      const double factor = left.at(i, k);
      for (Index j = 0; j < right.columns; ++j) result.at(i, j) += factor * right.at(k, j);
    }
  });
  return result;
}

Matrix orthogonalised(Matrix x, Index steps, int threads) {
  const bool is_tall = x.rows > x.columns;
  if (is_tall) x = transposed(x);
  const double norm =
      std::sqrt(std::inner_product(x.values.begin(), x.values.end(), x.values.begin(), 0.0));
  for (double& value : x.values) value /= std::max(norm, muon::least_norm);
  for (Index step = 0; step < steps; ++step) {
    const Matrix gram = product(x, transposed(x), threads);
    Matrix factor = product(gram, gram, threads);
    for (Index i = 0; i < x.rows; ++i) {
      for (Index j = 0; j < x.rows; ++j) {
        factor.at(i, j) =
            (i == j ? muon::a : 0) + muon::b * gram.at(i, j) + muon::c * factor.at(i, j);
      }
    }
    x = product(factor, x, threads);
  }
  return is_tall ? transposed(x) : x;
}

template <class T>
void update_matrix(const UpdateRule& rule, const Segment& matrix, const FlatParameters& flat) {
  const T* gradients = advance<T>(flat.gradients, matrix.range.begin);
  T* means = advance<T>(flat.state[muon::momentum_slot], matrix.range.begin);
  T* values = advance<T>(flat.values, matrix.range.begin);
  const double kept = rule.matrix_momentum;
  Matrix direction(matrix.rows, muon::columns_of(matrix));
  for (Index i = 0; i < matrix.range.size(); ++i) {
    const double g =
        std::clamp(rule.gradient_scale * gradients[i], -rule.gradient_limit, rule.gradient_limit);
    means[i] = static_cast<T>(kept * means[i] + (1 - kept) * g);
    direction.values[i] = kept * means[i] + (1 - kept) * g;
  }
  direction = orthogonalised(std::move(direction), rule.matrix_steps, flat.threads);
  for (Index i = 0; i < matrix.range.size(); ++i) {
    const double change =
        muon::step_size(matrix) * direction.values[i] + matrix.weight_decay * values[i];
    values[i] = static_cast<T>(values[i] - rule.rate * matrix.rate_factor * change);
  }
}

class ReferenceMatrixUpdate final : public MatrixUpdate {
 public:
  void update(const UpdateRule& rule, const FlatParameters& flat) override {
    for (const Segment& matrix : flat.segments) {
      with_float_type(flat.dtype, [&]<class T>() { update_matrix<T>(rule, matrix, flat); });
    }
  }
};

}  // namespace

std::unique_ptr<MatrixUpdate> UpdateKernel::make_matrix_update(
    const FlatParameters& /*matrices*/) const {
  return std::make_unique<ReferenceMatrixUpdate>();
}

}  // namespace lamina
