#pragma once

// The equations of one recurrent unit at one step, for the reference.

#include <array>
#include <cmath>

namespace lamina::reference {

/// Each gate's two sums, with their biases. A GRU has no fourth gate.
struct GateSums {
  std::array<double, 4> of_input{};
  std::array<double, 4> of_hidden{};

  [[nodiscard]] double both(int gate) const { return of_input[gate] + of_hidden[gate]; }
};

/// A GRU has no cell.
struct UnitState {
  double hidden = 0;
  double cell = 0;
};

struct UnitGradient {
  GateSums sums;
  /// Of the state before, apart from what reaches it through the sums.
  UnitState before;
};

// A gate is computed in the network's type, as in any helper. Near 1 that costs its slope most of
// its digits, and the validator learns from the reference how much of that to allow.
template <class T>
[[nodiscard]] double logistic(double x) {
  return 1 / (1 + std::exp(-static_cast<T>(x)));
}
template <class T>
[[nodiscard]] double squash(double x) {
  return std::tanh(static_cast<T>(x));
}

template <class T>
class LstmUnit {
 public:
  LstmUnit(const GateSums& sums, UnitState before)
      : input_(logistic<T>(sums.both(0))),
        forget_(logistic<T>(sums.both(1))),
        candidate_(squash<T>(sums.both(2))),
        output_(logistic<T>(sums.both(3))),
        old_cell_(before.cell),
        cell_(forget_ * old_cell_ + input_ * candidate_) {}

  [[nodiscard]] UnitState after() const { return {output_ * squash<T>(cell_), cell_}; }

  [[nodiscard]] UnitGradient backward(UnitState upstream) const {
    const double squashed = squash<T>(cell_);
    const double cell = upstream.cell + upstream.hidden * output_ * (1 - squashed * squashed);
    const std::array gates{cell * candidate_ * input_ * (1 - input_),
                           cell * old_cell_ * forget_ * (1 - forget_),
                           cell * input_ * (1 - candidate_ * candidate_),
                           upstream.hidden * squashed * output_ * (1 - output_)};
    return {{gates, gates}, {0, cell * forget_}};
  }

 private:
  double input_;
  double forget_;
  double candidate_;
  double output_;
  double old_cell_;
  double cell_;
};

template <class T>
class GruUnit {
 public:
  GruUnit(const GateSums& sums, UnitState before)
      : reset_(logistic<T>(sums.both(0))),
        update_(logistic<T>(sums.both(1))),
        recalled_(sums.of_hidden[2]),
        candidate_(squash<T>(sums.of_input[2] + reset_ * recalled_)),
        old_hidden_(before.hidden) {}

  [[nodiscard]] UnitState after() const {
    return {(1 - update_) * candidate_ + update_ * old_hidden_};
  }

  [[nodiscard]] UnitGradient backward(UnitState upstream) const {
    const double candidate = upstream.hidden * (1 - update_) * (1 - candidate_ * candidate_);
    const double reset = candidate * recalled_ * reset_ * (1 - reset_);
    const double update = upstream.hidden * (old_hidden_ - candidate_) * update_ * (1 - update_);
    return {{{reset, update, candidate}, {reset, update, candidate * reset_}},
            {upstream.hidden * update_}};
  }

 private:
  double reset_;
  double update_;
  double recalled_;
  double candidate_;
  double old_hidden_;
};

}  // namespace lamina::reference
