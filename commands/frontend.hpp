#pragma once

#include <string>
#include <string_view>

#include <lamina/config.hpp>
#include <lamina/network.hpp>

namespace lamina::commands {

/// The program or the C API, as the code that they share sees it.
class Frontend {
 public:
  virtual ~Frontend() = default;

  virtual void notice(std::string_view message) = 0;
  virtual void warning(std::string_view message) = 0;
  /// An option such as "weights_only", as this front end's user writes it.
  [[nodiscard]] virtual std::string option(std::string_view name) const = 0;
};

/// `name` is that of the config's file, or empty.
void report_config(Frontend& frontend, const Config& config, const std::string& name);
/// For a command that runs the network. It warns of a default that is seldom meant.
void report_network(Frontend& frontend, const NetworkConfig& network, const std::string& name);

/// Counts the tensors that were taken from `path`, and warns of any skipped or left fresh.
void report_weights(Frontend& frontend, const WeightReport& report, const std::string& path);
/// Loads `path`, which must fit, or else what `training` starts from, if anything, and reports
/// that.
void load_weights(Frontend& frontend, MultiLayerNetwork& network, const TrainingConfig& training,
                  const std::string& path = "");

}  // namespace lamina::commands
