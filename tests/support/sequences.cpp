#include "tests/support/sequences.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/random.hpp"
#include "nn/runtime/batch.hpp"

namespace lamina::test {
namespace {

template <class T>
void spoil_padding(Tensor& tensor, const std::vector<Index>& lengths, StepMap map, T filler) {
  const Index steps = tensor.shape()[tensor.shape().rank() - 1];
  const Index example_size = tensor.shape().example().elements();
  const std::span values = tensor.values<T>();
  for (Index i = 0; i < tensor.size(); ++i) {
    if (i % steps >= map(lengths[i / example_size])) values[i] = filler;
  }
}

}  // namespace

NetworkConfig sequence_network(const std::string& input, const std::string& layers,
                               const std::string& more_keys) {
  return NetworkConfig::from_json(fmt::format(
      R"({{"seed": 3, "dtype": "float64", "defaults": {{"bias_init": 0.1}}, {}{} "input": {}, "layers": [{}]}})",
      more_keys, more_keys.empty() ? "" : ",", input, layers));
}

DataSet padded_data(const NetworkConfig& config, const std::vector<Index>& lengths, Index steps,
                    std::uint64_t seed) {
  const Graph graph = Graph(config).at_steps(steps);
  const Index examples = std::ssize(lengths);
  Random random(seed);
  DataSet data{.features = random_features(graph, examples, random),
               .labels = random_labels(graph, examples, random),
               .lengths = Tensor({examples}, lengths)};
  if (graph.vocabulary() > 0) {
    spoil_padding<Index>(data.features, lengths, {}, -7);
  } else {
    with_float_type(config.dtype,
                    [&]<class T>() { spoil_padding<T>(data.features, lengths, {}, NAN); });
  }
  if (const auto& map = graph.layers().back().output_steps) {
    spoil_padding<Index>(data.labels, lengths, *map, 1000);
  }
  return data;
}

Tensor steps_from(TensorView values, Index first, Index count) {
  std::vector<Index> sizes(values.shape().begin(), values.shape().end());
  const Index steps = std::exchange(sizes.back(), count);
  Tensor part(Shape(sizes), values.dtype());
  std::byte* to = part.bytes().data();
  for (Index start = first; start < values.size(); start += steps) {
    to = std::ranges::copy(values.bytes().subspan(bytes_of(start, values.dtype()),
                                                  bytes_of(count, values.dtype())),
                           to)
             .out;
  }
  return part;
}

}  // namespace lamina::test
