// The rules for the descriptors of cuDNN's recurrent calls, and the calls that only give sizes.

#include "tests/cudnn_helpers/stand_in/rnn_problem.hpp"

#include <cuda_fp16.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>

namespace stand_in {
namespace {

constexpr long weight_gap = 3;

long values_of_a_direction(const Rnn& rnn) {
  return long{rnn.gates()} * rnn.units * (rnn.inputs + rnn.units + 2) +
         2 * weight_gap * rnn.gates();
}

void describe_matrix(cudnnTensorDescriptor_t tensor, cudnnDataType_t type, int rows, int columns) {
  const std::array sizes{1, rows, columns};
  const std::array strides{rows * columns, columns, 1};
  require_success(cudnnSetTensorNdDescriptor(tensor, type, 3, sizes.data(), strides.data()));
}

}  // namespace

Rnn::Rnn(cudnnRNNDescriptor_t descriptor) {
  cudnnRNNAlgo_t algorithm{};
  cudnnRNNBiasMode_t biases{};
  cudnnDirectionMode_t direction{};
  cudnnRNNInputMode_t input_mode{};
  cudnnDataType_t arithmetic{};
  int projection = 0;
  int layers = 0;
  cudnnDropoutDescriptor_t dropout = nullptr;
  std::uint32_t flags = 0;
  require_success(cudnnGetRNNDescriptor_v8(descriptor, &algorithm, &cell, &biases, &direction,
                                           &input_mode, &type, &arithmetic, &math, &inputs, &units,
                                           &projection, &layers, &dropout, &flags));
  directions = direction == CUDNN_BIDIRECTIONAL ? 2 : 1;
  takes_padding = (flags & CUDNN_RNN_PADDED_IO_ENABLED) != 0;
  require(algorithm == CUDNN_RNN_ALGO_STANDARD, "only the standard algorithm takes lengths");
  require((cell == CUDNN_LSTM || cell == CUDNN_GRU) && biases == CUDNN_RNN_DOUBLE_BIAS &&
              input_mode == CUDNN_LINEAR_INPUT && projection == units && layers == 1 &&
              dropout == nullptr,
          "only one plain layer of LSTM or GRU cells, with two biases");
  require(type == CUDNN_DATA_FLOAT || (type == CUDNN_DATA_DOUBLE && math == CUDNN_DEFAULT_MATH),
          "only float, or double with the default math type");
}

// Each direction has its biases, last gate first and with gaps, and then its matrices.
long Rnn::bias_at(int direction, int id) const {
  return (directions - 1 - direction) * values_of_a_direction(*this) +
         (2 * gates() - 1 - id) * (units + weight_gap);
}

long Rnn::matrix_at(int direction, int id) const {
  const long first = bias_at(direction, -1);
  if (id < gates()) return first + long{id} * units * inputs;
  return first + long{units} * (gates() * inputs + (2 * gates() - 1 - id) * units);
}

long Rnn::weight_count() const { return directions * values_of_a_direction(*this); }

double Rnn::operand(double value) const {
  if (type == CUDNN_DATA_DOUBLE || math == CUDNN_FMA_MATH) return value;
  if (math != CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION) return round_to_tf32(value);
  return static_cast<double>(__half(value));
}

Sequences::Sequences(cudnnRNNDataDescriptor_t descriptor) {
  cudnnRNNDataLayout_t layout{};
  alignas(double) std::array<char, sizeof(double)> fill{};
  const auto read = [&] {
    require_success(cudnnGetRNNDataDescriptor(
        descriptor, &type, &layout, &steps, &batch, &width, static_cast<int>(lengths.size()),
        lengths.empty() ? nullptr : lengths.data(), fill.data()));
  };
  read();
  lengths.resize(batch);
  read();
  padding = read_value(type, fill.data(), 0);
  require(layout == CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED, "only padded, batch-major data");
  // The descriptor takes one, but the backward calls are reported to fail on it.
  require(std::ranges::min(lengths) > 0, "a sequence with no steps");
}

long Sequences::real_steps() const { return std::accumulate(lengths.begin(), lengths.end(), 0L); }

RnnSpaces::RnnSpaces(const Rnn& rnn, const Sequences& x, cudnnForwardMode_t mode) {
  require(rnn.takes_padding, "padded data without CUDNN_RNN_PADDED_IO_ENABLED");
  require(x.type == rnn.type && x.width == rnn.inputs, "the input does not fit the layer");
  const bool trains = mode == CUDNN_FWD_MODE_TRAINING;
  const long records = rnn.directions * x.real_steps() * rnn.units;
  work_bytes = (trains ? 2000 : 1000) + 4 * x.real_steps();
  reserve_bytes = trains ? (header + record * records) * sizeof(double) : 0;
}

RnnProblem::RnnProblem(cudnnRNNDescriptor_t layer, cudnnRNNDataDescriptor_t input,
                       cudnnRNNDataDescriptor_t output, std::size_t weight_bytes)
    : rnn(layer), x(input), y(output) {
  require(y.type == rnn.type && y.width == rnn.directions * rnn.units,
          "the output does not fit the layer");
  require(x.steps == y.steps && x.lengths == y.lengths,
          "the input and the output differ in length");
  require(weight_bytes >= weights().bytes(), "the weight space is too small");
}

void RnnProblem::require_states(cudnnTensorDescriptor_t descriptor) const {
  cudnnDataType_t type{};
  int rank = 0;
  std::array<int, 3> sizes{};
  std::array<int, 3> strides{};
  require_success(
      cudnnGetTensorNdDescriptor(descriptor, 3, &type, &rank, sizes.data(), strides.data()));
  require(type == rnn.type && rank == 3 &&
              sizes == std::array{rnn.directions, x.batch, rnn.units} &&
              strides == std::array{x.batch * rnn.units, rnn.units, 1},
          "the states are not a packed [directions, batch, units]");
}

}  // namespace stand_in

using namespace stand_in;

cudnnStatus_t cudnnGetRNNWeightSpaceSize(cudnnHandle_t handle, cudnnRNNDescriptor_t descriptor,
                                         size_t* bytes) {
  const LibraryCall call(handle);
  const Rnn rnn(descriptor);
  *bytes = rnn.weight_count() * size_of(rnn.type);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNTempSpaceSizes(cudnnHandle_t handle, cudnnRNNDescriptor_t descriptor,
                                        cudnnForwardMode_t mode, cudnnRNNDataDescriptor_t x_shape,
                                        size_t* work_bytes, size_t* reserve_bytes) {
  const LibraryCall call(handle);
  const RnnSpaces spaces(Rnn(descriptor), Sequences(x_shape), mode);
  *work_bytes = spaces.work_bytes;
  *reserve_bytes = spaces.reserve_bytes;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNWeightParams(cudnnHandle_t handle, cudnnRNNDescriptor_t descriptor,
                                      int32_t direction, size_t bytes, const void* space,
                                      int32_t id, cudnnTensorDescriptor_t matrix_shape,
                                      void** matrix, cudnnTensorDescriptor_t bias_shape,
                                      void** bias) {
  const LibraryCall call(handle);
  const Rnn rnn(descriptor);
  const std::size_t size = size_of(rnn.type);
  require(direction >= 0 && direction < rnn.directions && id >= 0 && id < 2 * rnn.gates(),
          "no such linear layer");
  require(bytes >= rnn.weight_count() * size, "the weight space is too small");
  (void)resolve(space, bytes, size);
  describe_matrix(matrix_shape, rnn.type, rnn.units, rnn.columns_of(id));
  describe_matrix(bias_shape, rnn.type, rnn.units, 1);
  char* start = static_cast<char*>(const_cast<void*>(space));
  *matrix = start + rnn.matrix_at(direction, id) * size;
  *bias = start + rnn.bias_at(direction, id) * size;
  return CUDNN_STATUS_SUCCESS;
}
