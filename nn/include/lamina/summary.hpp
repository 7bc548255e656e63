#pragma once

// What a network is made of and what it costs, as `lamina summary` prints it.

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <lamina/config.hpp>
#include <lamina/network.hpp>

namespace lamina {

struct LayerSummary {
  std::string name{};
  std::string type{};
  std::string activation{};
  /// Of one example.
  Shape output_shape{};
  /// The trained values, without running statistics.
  Index parameters = 0;
  /// Of one example's forward pass.
  double flops = 0;

  /// The back end that runs it, its algorithm there, and why each earlier candidate declined.
  std::string helper{};
  std::string algorithm{};
  std::vector<std::string> declined{};
};

/// In bytes, at the summary's batch size.
struct MemorySummary {
  std::size_t parameters = 0;
  /// The peak of a run, which includes its evaluations.
  std::size_t training = 0;
  std::size_t inference = 0;
  /// The most that this process has held so far.
  std::size_t program = 0;
};

struct NetworkSummary {
  Shape input{};
  DType dtype = DType::float32;
  Index batch_size = 0;
  Index threads = 0;
  /// The name and the description of each back end in use.
  std::vector<std::pair<std::string, std::string>> backends{};
  std::vector<LayerSummary> layers{};
  /// Sums over the layers.
  Index parameters = 0;
  double flops = 0;
  MemorySummary memory{};
  Precision precision = Precision::full;
  /// For each back end in use on which a half type is no faster than float32, a line that says why.
  std::vector<std::string> precision_notes{};

  /// Neither ends with a line break.
  [[nodiscard]] std::string to_text() const;
  [[nodiscard]] std::string to_json() const;
};

/// Plans the network, but allocates none of it, so it serves one that is too large to run.
[[nodiscard]] NetworkSummary summary_of(const Config& config);
[[nodiscard]] NetworkSummary summary_of(const MultiLayerNetwork& network,
                                        Index batch_size = TrainingConfig{}.batch_size);

/// Only what is the same on every machine: `helper`, `algorithm` and `declined` stay empty.
[[nodiscard]] std::vector<LayerSummary> layer_summaries(const NetworkConfig& network);
/// The same for one layer. For an unknown name, it throws an InputError that suggests another.
[[nodiscard]] LayerSummary layer_summary(const NetworkConfig& network, std::string_view name);

}  // namespace lamina
