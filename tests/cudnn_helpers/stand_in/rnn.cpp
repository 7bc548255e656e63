// cuDNN's recurrent passes, by the equations of its manual.
//
// As in cuDNN, forward leaves the gates in the reserve, the data's backward pass replaces them with
// their gradients, and both backward passes take the hidden states from `y` and `hx`.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>

#include "tests/cudnn_helpers/stand_in/rnn_problem.hpp"

namespace stand_in {
namespace {

using Vector = std::vector<double>;

double sigmoid(double x) { return 0.5 + 0.5 * std::tanh(x / 2); }

/// A tensor that may be null. Then it reads as zeros, and what is written to it is dropped.
class OptionalArray {
 public:
  OptionalArray(const Dimensions& dimensions, const void* address) {
    if (address == nullptr) return;
    (void)resolve(address, dimensions.bytes(), 16);
    array_.emplace(dimensions, address);
  }

  [[nodiscard]] Vector read(long first, long count) const {
    return array_ ? Vector(&(*array_)[first], &(*array_)[first] + count) : Vector(count);
  }
  void write(long first, const Vector& values) {
    if (array_) std::ranges::copy(values, &(*array_)[first]);
  }
  /// It may be the same memory as no operand, and not even the state that it follows.
  void store(std::initializer_list<const Array*> operands, const OptionalArray& before) const {
    if (!array_) return;
    if (before.array_) array_->store({&*before.array_});
    array_->store(operands);
  }

 private:
  std::optional<Array> array_;
};

/// The memory that all three calls take besides their tensors.
struct RnnMemory {
  const std::int32_t* lengths;
  std::size_t work_bytes;
  void* work;
  std::size_t reserve_bytes;
  void* reserve;
};

/// One direction of one example. A turn is a step in the order of that direction.
struct Track {
  int direction;
  int example;
  int length;
  long state;         ///< its place among the states
  long first_record;  ///< in the reserve

  [[nodiscard]] int step_of(int turn) const { return direction == 0 ? turn : length - 1 - turn; }
};

/// What the three calls share.
class RnnPass {
 public:
  /// What the last call has left in the reserve.
  enum class Stage { gates = 1, gradients };

  RnnPass(const RnnProblem& problem, const RnnMemory& memory, cudnnForwardMode_t mode)
      : problem_(problem), rnn_(problem.rnn), units_(problem.rnn.units), memory_(memory) {
    const RnnSpaces needed(rnn_, problem.x, mode);
    require(memory.work_bytes >= needed.work_bytes, "the workspace is too small");
    require(memory.reserve_bytes >= needed.reserve_bytes, "the reserve is too small");
    require(std::ranges::equal(problem.x.lengths,
                               std::span(resolve_array(memory.lengths, problem.x.batch),
                                         problem.x.lengths.size())),
            "the lengths on the GPU are not the descriptor's");
    if (mode == CUDNN_FWD_MODE_INFERENCE) return;
    require_apart(memory.work, memory.work_bytes, memory.reserve, memory.reserve_bytes);
    reserve_ = static_cast<double*>(resolve(memory.reserve, memory.reserve_bytes, 16));
  }

 protected:
  void use_memory(std::initializer_list<const Array*> operands) const {
    use_workspace(memory_.work, memory_.work_bytes, operands);
    for (const Array* operand : operands) {
      if (reserve_ == nullptr) return;
      require_apart(memory_.reserve, memory_.reserve_bytes, operand->address(), operand->bytes());
    }
  }

  void mark_reserve(Stage stage) const {
    if (reserve_ == nullptr) return;
    reserve_[0] = static_cast<double>(stage);
    reserve_[1] = static_cast<double>(problem_.x.real_steps());
  }
  void require_reserve(Stage stage, std::string_view rule) const {
    require(reserve_[0] == static_cast<double>(stage) &&
                reserve_[1] == static_cast<double>(problem_.x.real_steps()),
            rule);
  }
  /// Four gates and then a cell. A GRU's fourth is what its reset gate multiplies.
  [[nodiscard]] double* record(const Track& track, int turn, int unit) const {
    if (reserve_ == nullptr) return nullptr;
    return reserve_ + RnnSpaces::header +
           RnnSpaces::record * ((track.first_record + turn) * units_ + unit);
  }
  /// Where a record has the gradient of a linear layer's result.
  [[nodiscard]] int slot_of(int id) const {
    return !rnn_.is_lstm() && id == 5 ? 3 : id % rnn_.gates();
  }

  [[nodiscard]] std::vector<Track> tracks() const {
    std::vector<Track> all;
    long records = 0;
    for (int direction = 0; direction < rnn_.directions; ++direction) {
      for (int example = 0; example < problem_.x.batch; ++example) {
        const int length = problem_.x.lengths[example];
        all.push_back({direction, example, length, std::ssize(all) * units_, records});
        records += length;
      }
    }
    return all;
  }

  [[nodiscard]] long input_at(const Track& track, int turn) const {
    return problem_.x.at(track.example, track.step_of(turn));
  }
  [[nodiscard]] long output_at(const Track& track, int turn) const {
    return problem_.y.at(track.example, track.step_of(turn)) + long{track.direction} * units_;
  }
  [[nodiscard]] Vector hidden_before(const Track& track, int turn, const Array& y,
                                     const OptionalArray& hx) const {
    if (turn == 0) return hx.read(track.state, units_);
    const double* first = &y[output_at(track, turn - 1)];
    return {first, first + units_};
  }

  const RnnProblem& problem_;
  const Rnn& rnn_;
  int units_;

 private:
  RnnMemory memory_;
  double* reserve_ = nullptr;
};

class RnnForward : public RnnPass {
 public:
  using RnnPass::RnnPass;

  struct Tensors {
    Array x;
    Array y;
    Array weights;
    OptionalArray hx;
    OptionalArray hy;
    OptionalArray cx;
    OptionalArray cy;
  };

  void run(Tensors tensors) const {
    auto& [x, y, weights, hx, hy, cx, cy] = tensors;
    use_memory({&x, &y, &weights});
    std::fill_n(&y[0], y.count(), problem_.y.padding);
    for (const Track& track : tracks()) {
      Vector hidden = hx.read(track.state, units_);
      Vector cells = cx.read(track.state, units_);
      if (track.direction == 1) run_into_padding(tensors, track, hidden, cells);
      for (int turn = 0; turn < track.length; ++turn) {
        advance(weights, track, &x[input_at(track, turn)], hidden, cells, record(track, turn, 0));
        std::ranges::copy(hidden, &y[output_at(track, turn)]);
      }
      hy.write(track.state, hidden);
      cy.write(track.state, cells);
    }
    mark_reserve(Stage::gates);
    y.store({&x, &weights});
    hy.store({&x, &y, &weights}, hx);
    cy.store({&x, &y, &weights}, cx);
  }

 private:
  /// The planted fault of a reverse direction that starts at the last step of the padding.
  void run_into_padding(const Tensors& tensors, const Track& track, Vector& hidden,
                        Vector& cells) const {
    if (controls().fault != PlantedFault::rnn_reverse) return;
    for (int step = problem_.x.steps - 1; step >= track.length; --step) {
      advance(tensors.weights, track, &tensors.x[problem_.x.at(track.example, step)], hidden, cells,
              nullptr);
    }
  }

  void advance(const Array& weights, const Track& track, const double* input, Vector& hidden,
               Vector& cells, double* records) const {
    const Vector before = hidden;
    for (int unit = 0; unit < units_; ++unit) {
      const auto linear = [&](int id) {
        const double* factors = id < rnn_.gates() ? input : before.data();
        const long row = rnn_.matrix_at(track.direction, id) + long{unit} * rnn_.columns_of(id);
        double sum = weights[rnn_.bias_at(track.direction, id) + unit];
        for (int k = 0; k < rnn_.columns_of(id); ++k) {
          sum += rnn_.operand(weights[row + k]) * rnn_.operand(factors[k]);
        }
        return id == 1 ? sum * factor_of(PlantedFault::rnn_gate) : sum;
      };
      const auto gates =
          rnn_.is_lstm() ? lstm(linear, hidden[unit], cells[unit]) : gru(linear, hidden[unit]);
      if (records != nullptr) std::ranges::copy(gates, records + unit * RnnSpaces::record);
    }
  }

  using Record = std::array<double, RnnSpaces::record>;

  static Record lstm(const auto& linear, double& h, double& c) {
    const double i = sigmoid(linear(0) + linear(4));
    const double f = sigmoid(linear(1) + linear(5));
    const double g = std::tanh(linear(2) + linear(6));
    const double o = sigmoid(linear(3) + linear(7));
    c = f * c + i * g;
    h = o * std::tanh(c);
    return {i, f, g, o, c};
  }

  static Record gru(const auto& linear, double& h) {
    const double r = sigmoid(linear(0) + linear(3));
    const double z = sigmoid(linear(1) + linear(4));
    const double recurrent = linear(5);
    const double n = std::tanh(linear(2) + r * recurrent);
    h = n + z * (h - n);
    return {r, z, n, recurrent, 0};
  }
};

class RnnBackwardData : public RnnPass {
 public:
  using RnnPass::RnnPass;

  struct Tensors {
    Array y;
    Array dy;
    Array dx;
    Array weights;
    OptionalArray hx;
    OptionalArray dhy;
    OptionalArray dhx;
    OptionalArray cx;
    OptionalArray dcy;
    OptionalArray dcx;
  };

  void run(Tensors tensors) const {
    auto& [y, dy, dx, weights, hx, dhy, dhx, cx, dcy, dcx] = tensors;
    require_reserve(Stage::gates, "the reserve is not as a forward pass for training left it");
    use_memory({&y, &dy, &dx, &weights});
    // The manual promises nothing about the padding of dx.
    std::fill_n(&dx[0], dx.count(), std::numeric_limits<double>::quiet_NaN());
    for (int n = 0; n < problem_.x.batch; ++n) {
      std::fill_n(&dx[problem_.x.at(n, 0)], problem_.x.lengths[n] * rnn_.inputs, 0.0);
    }
    for (const Track& track : tracks()) {
      Vector dh = dhy.read(track.state, units_);
      Vector dc = dcy.read(track.state, units_);
      for (int turn = track.length - 1; turn >= 0; --turn) {
        through_cells(tensors, track, turn, dh, dc);
        through_matrices(weights, track, turn, &dx[input_at(track, turn)], dh.data());
      }
      dhx.write(track.state, dh);
      dcx.write(track.state, dc);
    }
    mark_reserve(Stage::gradients);
    dx.store({&y, &dy, &weights});
    dhx.store({&y, &dy, &dx, &weights}, dhy);
    dcx.store({&y, &dy, &dx, &weights}, dcy);
  }

 private:
  void through_cells(const Tensors& tensors, const Track& track, int turn, Vector& dh,
                     Vector& dc) const {
    const Vector hidden = hidden_before(track, turn, tensors.y, tensors.hx);
    const Vector first_cells = tensors.cx.read(track.state, units_);
    for (int unit = 0; unit < units_; ++unit) {
      double* gates = record(track, turn, unit);
      dh[unit] += tensors.dy[output_at(track, turn) + unit];
      if (rnn_.is_lstm()) {
        lstm(gates, turn == 0 ? first_cells[unit] : record(track, turn - 1, unit)[4], dh[unit],
             dc[unit]);
      } else {
        gru(gates, hidden[unit], dh[unit]);
      }
    }
  }

  static void lstm(double* gates, double c_before, double& dh, double& dc) {
    const auto [i, f, g, o] = std::array{gates[0], gates[1], gates[2], gates[3]};
    const double tanh_c = std::tanh(gates[4]);
    dc += dh * o * (1 - tanh_c) * (1 + tanh_c);
    gates[0] = dc * g * (i - i * i);
    gates[1] = dc * c_before * (f - f * f);
    gates[2] = dc * i * (1 - g) * (1 + g);
    gates[3] = dh * tanh_c * (o - o * o);
    dc *= f;
    dh = 0;
  }

  static void gru(double* gates, double h_before, double& dh) {
    const auto [r, z, n, recurrent] = std::array{gates[0], gates[1], gates[2], gates[3]};
    gates[2] = (dh - dh * z) * (1 - n) * (1 + n);
    gates[0] = gates[2] * recurrent * (r - r * r);
    gates[1] = dh * (h_before - n) * (z - z * z);
    gates[3] = gates[2] * r;
    dh *= z;
  }

  void through_matrices(const Array& weights, const Track& track, int turn, double* dx,
                        double* dh) const {
    for (int id = 0; id < 2 * rnn_.gates(); ++id) {
      double* result = id < rnn_.gates() ? dx : dh;
      const double* weight = &weights[rnn_.matrix_at(track.direction, id)];
      for (int unit = 0; unit < units_; ++unit) {
        const double gradient = rnn_.operand(record(track, turn, unit)[slot_of(id)]);
        for (int k = 0; k < rnn_.columns_of(id); ++k)
          result[k] += gradient * rnn_.operand(*weight++);
      }
    }
  }
};

class RnnBackwardWeights : public RnnPass {
 public:
  using RnnPass::RnnPass;

  void run(const Array& x, const OptionalArray& hx, const Array& y, Array gradients) const {
    require_reserve(Stage::gradients, "the weights' backward pass must follow the data's");
    use_memory({&x, &y, &gradients});
    for (const Track& track : tracks()) {
      for (int turn = 0; turn < track.length; ++turn) {
        const Vector hidden = hidden_before(track, turn, y, hx);
        for (int id = 0; id < 2 * rnn_.gates(); ++id) {
          add_step(gradients, track, turn, id,
                   id < rnn_.gates() ? &x[input_at(track, turn)] : hidden.data());
        }
      }
    }
    gradients.store({&x, &y});
  }

 private:
  void add_step(Array& gradients, const Track& track, int turn, int id,
                const double* factors) const {
    double* of_weight = &gradients[rnn_.matrix_at(track.direction, id)];
    for (int unit = 0; unit < units_; ++unit) {
      const double gradient = record(track, turn, unit)[slot_of(id)];
      gradients[rnn_.bias_at(track.direction, id) + unit] += gradient;
      for (int k = 0; k < rnn_.columns_of(id); ++k) {
        *of_weight++ += rnn_.operand(gradient) * rnn_.operand(factors[k]);
      }
    }
  }
};

void require_cells(const RnnProblem& problem, cudnnTensorDescriptor_t shape,
                   std::initializer_list<const void*> cells) {
  if (problem.rnn.is_lstm()) return problem.require_states(shape);
  require(std::ranges::count(cells, nullptr) == std::ssize(cells), "a GRU has no cells");
}

}  // namespace
}  // namespace stand_in

using namespace stand_in;

cudnnStatus_t cudnnRNNForward(cudnnHandle_t handle, cudnnRNNDescriptor_t descriptor,
                              cudnnForwardMode_t mode, const int32_t lengths[],
                              cudnnRNNDataDescriptor_t x_shape, const void* x,
                              cudnnRNNDataDescriptor_t y_shape, void* y,
                              cudnnTensorDescriptor_t h_shape, const void* hx, void* hy,
                              cudnnTensorDescriptor_t c_shape, const void* cx, void* cy,
                              size_t weight_bytes, const void* weights, size_t work_bytes,
                              void* work, size_t reserve_bytes, void* reserve) {
  const RnnProblem problem(descriptor, x_shape, y_shape, weight_bytes);
  problem.require_states(h_shape);
  require_cells(problem, c_shape, {cx, cy});
  return enqueue(handle, [=] {
    const Dimensions states = problem.states();
    RnnForward(problem, {lengths, work_bytes, work, reserve_bytes, reserve}, mode)
        .run({{problem.x.dimensions(), x},
              {problem.y.dimensions(), y},
              {problem.weights(), weights},
              {states, hx},
              {states, hy},
              {states, cx},
              {states, cy}});
  });
}

cudnnStatus_t cudnnRNNBackwardData_v8(cudnnHandle_t handle, cudnnRNNDescriptor_t descriptor,
                                      const int32_t lengths[], cudnnRNNDataDescriptor_t y_shape,
                                      const void* y, const void* dy,
                                      cudnnRNNDataDescriptor_t x_shape, void* dx,
                                      cudnnTensorDescriptor_t h_shape, const void* hx,
                                      const void* dhy, void* dhx, cudnnTensorDescriptor_t c_shape,
                                      const void* cx, const void* dcy, void* dcx,
                                      size_t weight_bytes, const void* weights, size_t work_bytes,
                                      void* work, size_t reserve_bytes, void* reserve) {
  const RnnProblem problem(descriptor, x_shape, y_shape, weight_bytes);
  problem.require_states(h_shape);
  require_cells(problem, c_shape, {cx, dcy, dcx});
  return enqueue(handle, [=] {
    const Dimensions states = problem.states();
    RnnBackwardData(problem, {lengths, work_bytes, work, reserve_bytes, reserve},
                    CUDNN_FWD_MODE_TRAINING)
        .run({{problem.y.dimensions(), y},
              {problem.y.dimensions(), dy},
              {problem.x.dimensions(), dx},
              {problem.weights(), weights},
              {states, hx},
              {states, dhy},
              {states, dhx},
              {states, cx},
              {states, dcy},
              {states, dcx}});
  });
}

cudnnStatus_t cudnnRNNBackwardWeights_v8(cudnnHandle_t handle, cudnnRNNDescriptor_t descriptor,
                                         cudnnWgradMode_t mode, const int32_t lengths[],
                                         cudnnRNNDataDescriptor_t x_shape, const void* x,
                                         cudnnTensorDescriptor_t h_shape, const void* hx,
                                         cudnnRNNDataDescriptor_t y_shape, const void* y,
                                         size_t weight_bytes, void* gradients, size_t work_bytes,
                                         void* work, size_t reserve_bytes, void* reserve) {
  require(mode == CUDNN_WGRAD_MODE_ADD, "weight gradients can only be added to");
  const RnnProblem problem(descriptor, x_shape, y_shape, weight_bytes);
  problem.require_states(h_shape);
  return enqueue(handle, [=] {
    RnnBackwardWeights(problem, {lengths, work_bytes, work, reserve_bytes, reserve},
                       CUDNN_FWD_MODE_TRAINING)
        .run({problem.x.dimensions(), x}, {problem.states(), hx}, {problem.y.dimensions(), y},
             {problem.weights(), gradients});
  });
}
