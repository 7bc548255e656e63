#pragma once

// What the descriptors of a recurrent call say. They are read at the call, as cuDNN reads them.

#include <vector>

#include "tests/cudnn_helpers/stand_in/array.hpp"

namespace stand_in {

/// One layer of LSTM or GRU cells, and our layout of its weight space. That differs from cuDNN's,
/// and has gaps, so that a caller who does not ask for it goes wrong.
struct Rnn {
  explicit Rnn(cudnnRNNDescriptor_t descriptor);

  [[nodiscard]] bool is_lstm() const { return cell == CUDNN_LSTM; }
  [[nodiscard]] int gates() const { return is_lstm() ? 4 : 3; }
  /// A linear layer's id counts the gates of the input, and then those of the state.
  [[nodiscard]] int columns_of(int id) const { return id < gates() ? inputs : units; }
  // These three count values.
  [[nodiscard]] long matrix_at(int direction, int id) const;
  [[nodiscard]] long bias_at(int direction, int id) const;
  [[nodiscard]] long weight_count() const;
  /// A factor of a product, rounded as far as the math type permits.
  [[nodiscard]] double operand(double value) const;

  cudnnRNNMode_t cell{};
  cudnnDataType_t type{};
  cudnnMathType_t math{};
  int inputs = 0;
  int units = 0;
  int directions = 0;
  bool takes_padding = false;
};

/// Padded sequences, as [batch, steps, width].
struct Sequences {
  explicit Sequences(cudnnRNNDataDescriptor_t descriptor);

  [[nodiscard]] Dimensions dimensions() const { return {type, long{batch} * steps * width}; }
  [[nodiscard]] long at(int example, int step) const {
    return (long{example} * steps + step) * width;
  }
  [[nodiscard]] long real_steps() const;

  cudnnDataType_t type{};
  int steps = 0;
  int batch = 0;
  int width = 0;
  std::vector<int> lengths;
  double padding = 0;
};

/// The sizes that `cudnnGetRNNTempSpaceSizes` gives. As cuDNN's do, they depend on the lengths.
struct RnnSpaces {
  /// The reserve starts with two numbers that say what it holds, and then has this many for each
  /// direction, real step and unit.
  static constexpr long header = 2;
  static constexpr long record = 5;

  RnnSpaces(const Rnn& rnn, const Sequences& x, cudnnForwardMode_t mode);

  std::size_t work_bytes;
  std::size_t reserve_bytes;
};

/// It refuses descriptors that do not fit each other.
struct RnnProblem {
  RnnProblem(cudnnRNNDescriptor_t layer, cudnnRNNDataDescriptor_t input,
             cudnnRNNDataDescriptor_t output, std::size_t weight_bytes);

  void require_states(cudnnTensorDescriptor_t descriptor) const;
  [[nodiscard]] Dimensions states() const {
    return {rnn.type, long{rnn.directions} * x.batch * rnn.units};
  }
  [[nodiscard]] Dimensions weights() const { return {rnn.type, rnn.weight_count()}; }

  Rnn rnn;
  Sequences x;
  Sequences y;
};

}  // namespace stand_in
