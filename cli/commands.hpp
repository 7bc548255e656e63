#pragma once

// Each command returns the program's exit status, or throws.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/options.hpp"

namespace lamina::cli {

constexpr int exit_success = 0;
constexpr int exit_failed = 1;
constexpr int exit_bad_input = 2;
constexpr int exit_unavailable = 3;
constexpr int exit_signal_base = 128;  ///< plus the signal's number, as shells count

int info(const CommonOptions& options);
int schema(const CommonOptions& options);

struct TrainCommandOptions : CommonOptions {
  std::string config;
  std::string out;
  std::string weights;
  bool resume = false;
  bool tensorboard = false;
};
int train(const TrainCommandOptions& options);

/// For the commands that may run a model otherwise than it was trained to run.
struct ModelUseOptions : CommonOptions {
  std::string images;
  std::vector<double> thresholds;
  bool tiles = false;
};
/// `data` gives the thresholds, unless the options do.
void adjust_model(MultiLayerNetwork& model, const ModelUseOptions& options, const DataConfig& data);

struct EvalOptions : ModelUseOptions {
  std::string model;
  std::string data;
  Index top = 0;  ///< 0 leaves top-k accuracy out
  std::string masks;
  std::string targets;
  std::vector<std::string> unlabelled;
};
int eval(const EvalOptions& options);

struct PredictOptions : ModelUseOptions {
  std::string model;
  std::vector<std::string> inputs;
  Index top = 1;
  std::string out;
  std::string layer;
  std::string lengths;
  bool explain = false;
  std::vector<std::string> keep;
  bool keep_all = false;
  bool probabilities = false;
};
int predict(const PredictOptions& options);

struct InitOptions : CommonOptions {
  std::string data;
  std::string out;
  std::vector<std::string> labels;
  std::string task;
  std::string pretrained;
  std::vector<std::string> text;
  std::string sequence;
  Index forecast = 0;
  bool unfreeze = false;
  std::string masks;
  std::string targets;
  std::vector<std::string> unlabelled;
  bool tiles = false;
  std::string images;
  std::string group;
  std::string time;
  std::optional<double> minutes;
};
int init(const InitOptions& options);

/// What is unset keeps the library's default.
struct GenerateCommandOptions : CommonOptions {
  std::string model;
  std::string prompt;
  std::optional<Index> length;
  std::optional<double> temperature;
  std::uint64_t seed = 0;
};
int generate(const GenerateCommandOptions& options);

/// For the commands that take only a config or a model.
struct NetworkOptions : CommonOptions {
  std::string config;
};
int summary(const NetworkOptions& options);
int bench(const NetworkOptions& options);

struct TraceOptions : CommonOptions {
  std::string config;
  std::string weights;
  std::string features;
  std::string labels;
  std::string lengths;
  std::string out;
  bool activations = false;
};
int trace(const TraceOptions& options);

struct ValidateOptions : CommonOptions {
  std::string config;
  std::string weights;
  std::vector<std::string> layers;
  bool data = false;
  /// How the program was started, for the command that reproduces a failure.
  std::string program;
};
int validate(const ValidateOptions& options);

struct ConvertOptions : CommonOptions {
  std::string in;
  std::string out;
  std::string input;
  std::string task;
  std::string dtype;
  bool weights_only = false;
  bool with_preprocessing = false;
  bool mirrored = false;
};
int convert(const ConvertOptions& options);

/// What is unset keeps LayerTest's default.
struct TestLayerOptions : CommonOptions {
  std::string layer;
  std::vector<std::string> inputs;
  std::optional<Index> batch;
  std::optional<Index> trials;
  std::uint64_t seed = 0;
  std::vector<double> range;
  std::string dtype;
  std::string out = "layer-report";
};
int test_layer(const TestLayerOptions& options);

}  // namespace lamina::cli
