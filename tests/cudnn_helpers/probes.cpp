#include "tests/cudnn_helpers/probes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>
#include <utility>

#include "nn/model/model_file.hpp"
#include "nn/model/weights.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

enum class Features { uniform, negative, ties, corners, one_nan };

struct Question {
  std::string name;
  std::string claim;
  LayerConfig layer;
  Features features = Features::uniform;
  Shape input{3, 6, 5};
  Index batch = 2;
  /// What the layer reads, if not the features alone. It may name the `branch`.
  std::vector<std::string> inputs{};
  Updater updater{};
};

/// A layer that comes first if the question's own reads it. Its output has the features' shape.
const std::string branch = "branch";

Question joining(std::string name, std::string claim, LayerConfig layer,
                 std::vector<std::string> inputs) {
  return {.name = std::move(name),
          .claim = std::move(claim),
          .layer = std::move(layer),
          .inputs = std::move(inputs)};
}

Question updating(std::string name, std::string claim, const Updater& updater) {
  return {.name = std::move(name),
          .claim = std::move(claim),
          .layer = Dense{.n_out = 6, .l2 = 0.1, .weight_decay = 0.2},
          .updater = updater};
}

NetworkConfig network_for(const Question& question, DType dtype) {
  auto builder = NetworkConfig::builder().seed(7).dtype(dtype).input(question.input);
  builder.updater(question.updater);
  if (!question.inputs.empty())
    builder.layer(Conv2D{.n_out = question.input[0], .kernel = 1}, {branch});
  builder.layer(question.layer, {.inputs = question.inputs});
  if (question.layer.type() != Output::type) builder.layer(Output{.n_out = 3});
  return builder.build();
}

/// What cuDNN's documents leave open.
std::vector<Question> library_questions() {
  using enum Activation;
  const Padding same = Padding::same();
  return {
      {"conv", "a convolution is a cross-correlation, with rows before columns",
       Conv2D{.n_out = 4, .kernel = {3, 2}, .stride = {2, 1}, .padding = {1, 0}}},
      {"conv_same", "an extra row and column give `same` padding",
       Conv2D{.n_out = 2, .kernel = {3, 2}, .stride = 2, .padding = same}},
      {"conv_dilated", "dilation with a stride has deterministic algorithms",
       Conv2D{.n_out = 2, .kernel = 2, .stride = 2, .padding = 3, .dilation = {2, 3}}},
      {"conv_grouped",
       "each group of filters reads its own run of channels",
       Conv2D{.n_out = 4, .kernel = {3, 2}, .stride = 2, .padding = same, .groups = 2},
       Features::uniform,
       {6, 6, 5}},
      {"depthwise", "a group for each channel has deterministic algorithms",
       DepthwiseConv2D{.kernel = 3, .stride = 2, .padding = 1}},
      {"depthwise_multiplied", "output channel k reads input channel k / multiplier",
       DepthwiseConv2D{.multiplier = 2, .kernel = {2, 3}, .dilation = {2, 1}}},
      {"conv_exact",
       "FMA_MATH keeps TF32 out",
       Conv2D{.n_out = 32, .kernel = 1},
       Features::uniform,
       {32, 2, 2}},
      {"dense_exact",
       "cuBLAS uses no TF32 by default",
       Dense{.n_out = 32},
       Features::uniform,
       {32},
       16},
      {"max_ties", "the first maximum in row-major order takes the gradient",
       Pool2D{.kernel = 3, .stride = Size2D(2)}, Features::ties},
      {"max_tiled_ties", "so it does when windows do not overlap", Pool2D{.kernel = 2},
       Features::ties},
      {"max_padding", "padding never wins, even past half the kernel",
       Pool2D{.kernel = 3, .padding = 2}, Features::negative},
      {"max_same", "cells of minus infinity never win",
       Pool2D{.kernel = 3, .stride = Size2D(2), .padding = same}, Features::negative},
      {"max_nan", "NaN passes through a maximum", Pool2D{.kernel = 2}, Features::one_nan},
      {"avg", "EXCLUDE_PADDING divides by the cells inside",
       Pool2D{.mode = PoolMode::avg, .kernel = 3, .padding = 2}},
      {"avg_counting", "INCLUDE_PADDING divides by the whole window",
       Pool2D{.mode = PoolMode::avg, .kernel = 3, .padding = 1, .count_padding = true}},
      {"avg_same", "a mean can be corrected for `same` padding",
       Pool2D{.mode = PoolMode::avg, .kernel = 3, .stride = Size2D(2), .padding = same}},
      {"lrn",
       "alpha is divided by n, at the edges too, and the gradient is exact",
       LRN{.k = 1, .alpha = 0.5},
       Features::uniform,
       {7, 2, 2}},
      {"lrn_wide", "the window may be wider than the channels", LRN{.n = 15, .alpha = 0.5}},
      {"batch_norm",
       "the output uses the biased variance, and the running one is unbiased",
       BatchNorm{.eps = 1e-7},
       Features::uniform,
       {3, 2, 1},
       3},
      {"batch_norm_flat",
       "the spatial mode serves flat features",
       BatchNorm{},
       Features::uniform,
       {5},
       6},
      {"batch_norm_single",
       "inference takes the plain variance",
       BatchNorm{},
       Features::uniform,
       {5},
       1},
      {"relu", "ReLU's slope at 0 is 0", ActivationLayer{relu}, Features::ties},
      {"relu_in_place", "ReLU may overwrite x, and take y for x in backward",
       Dense{.n_out = 6, .activation = relu}},
      {"relu_nan", "NaN passes through ReLU", ActivationLayer{relu}, Features::one_nan},
      {"elu_nan", "NaN passes through ELU", ActivationLayer{elu}, Features::one_nan},
      {"elu", "ELU's gradient may overwrite dy", Dense{.n_out = 6, .activation = elu}},
      {"tanh", "tanh's gradient may overwrite dy", Dense{.n_out = 6, .activation = tanh}},
      {"sigmoid", "the sigmoid's gradient may overwrite dy",
       Dense{.n_out = 6, .activation = sigmoid}},
      {"softmax", "softmax spans a pixel's channels, and its gradient may overwrite dy",
       Conv2D{.n_out = 4, .kernel = 2, .activation = softmax}},
  };
}

/// Whether our own kernels compute on a GPU what they do on the host.
std::vector<Question> kernel_questions() {
  using enum Activation;
  const std::vector<double> weights{2, 0.5, 1};
  return {
      {"global_avg", "the mean of each plane", GlobalPool{PoolMode::avg}},
      {"global_max", "the first maximum of each plane", GlobalPool{PoolMode::max}, Features::ties},
      {"global_max_nan", "NaN passes through it", GlobalPool{PoolMode::max}, Features::one_nan},
      joining("add", "a sum, and the gradient of a value that is read twice", Add{},
              {branch, "input", branch}),
      joining("concat", "channels are joined in order", Concat{}, {"input", branch}),
      joining("tiles", "tiles are laid out row by row", TileAssembly{2},
              {branch, "input", "input", branch}),
      {"binary_cross_entropy", "with class weights and smoothing",
       Output{.n_out = 3,
              .activation = sigmoid,
              .loss = Loss::binary_cross_entropy,
              .label_smoothing = 0.1,
              .class_weights = weights}},
      {"mse", "with class weights, through an activation",
       Output{.n_out = 3, .activation = swish, .loss = Loss::mse, .class_weights = weights}},
      // With a tiny eps, these two would magnify the rounding of a gradient near zero.
      updating("adam", "Adam, and clipping by norm", Adam{.eps = 1e-3, .clip_norm = 0.1}),
      updating("rmsprop", "RMSProp, and clipping by value",
               RmsProp{.eps = 1e-3, .clip_value = 0.05}),
      {"dropout", "the GPU draws the host's mask", Dropout{}},
      {"update", "the penalty and the update match the host's",
       Dense{.n_out = 6, .l1 = 0.01, .l2 = 0.1, .weight_decay = 0.2}},
  };
}

std::vector<Question> questions() {
  std::vector<Question> all = library_questions();
  std::ranges::move(kernel_questions(), std::back_inserter(all));
  using enum Activation;
  for (const Activation activation : {relu6, leaky_relu, selu, gelu, swish, softplus}) {
    const std::string name(name_of(activation));
    const ActivationLayer layer{activation};
    all.push_back({name, "its values and slopes, within a layer",
                   Dense{.n_out = 6, .activation = activation}});
    all.push_back({name + "_corners", "its slopes at 0 and 6", layer, Features::corners});
    all.push_back({name + "_nan", "NaN passes through it", layer, Features::one_nan});
  }
  return all;
}

double feature(Features kind, double uniform, Index position) {
  switch (kind) {
    case Features::negative: return uniform - 2;
    case Features::ties: return std::round(uniform);
    case Features::corners: return 3 * std::round(3 * uniform);
    case Features::one_nan:
      return position == 1 ? std::numeric_limits<double>::quiet_NaN() : uniform;
    default: return uniform;
  }
}

/// One question in one precision.
class Experiment {
 public:
  Experiment(const Question& question, DType dtype)
      : question_(question), config_(network_for(question, dtype)) {}

  [[nodiscard]] std::string name() const {
    return fmt::format("{}.{}", question_.name, to_string(config_.dtype));
  }

  /// "features", "labels" and the parameters.
  [[nodiscard]] NamedTensors inputs() const {
    const DataSet data = random_data(config_, question_.batch);
    std::vector<double> values = values_of(data.features);
    for (Index i = 0; i < std::ssize(values); ++i) {
      values[i] = feature(question_.features, values[i], i);
    }
    NamedTensors tensors{{"features", Tensor(Tensor(data.features.shape(), values), config_.dtype)},
                         {"labels", data.labels}};
    add_parameters(*make_engine(config_, reference_backend()), tensors);
    return tensors;
  }

  [[nodiscard]] NamedTensors results(const Backend& backend, const NamedTensors& given) const {
    // With an allocation for each value, compute-sanitizer can see an overrun.
    const auto engine =
        make_engine(config_, backend, {.workspace = {WorkspaceMode::none, WorkspaceMode::none}});
    for (const Parameters::Entry& entry : engine->parameters().entries()) {
      engine->parameters().set_value(entry, given.at(entry.name));
    }
    const DataSet data{given.at("features"), given.at("labels")};
    const Tensor layer = first_output(*engine, data.features, Mode::training);
    if (question_.features == Features::one_nan) return split_off_nan(layer);
    NamedTensors tensors = trace(*engine, data);
    tensors["layer"] = layer;
    for (int step = 0; step < 2; ++step) engine->train(data);
    add_parameters(*engine, tensors);
    return tensors;
  }

  /// The scores of some steps, in which NaN stands as -1, and then all that a model file holds.
  [[nodiscard]] NamedTensors training_run(TestEngine& engine) const {
    std::vector<double> scores;
    for (std::uint64_t step = 0; step < 5; ++step) {
      DataSet batch = random_data(config_, question_.batch, step);
      if (step == 3) std::ranges::fill(batch.features.bytes(), std::byte{0xff});
      try {
        scores.push_back(engine.train(batch).score);
      } catch (const DivergenceError&) {
        scores.push_back(-1);
      }
    }
    NamedTensors tensors = tensors_of(engine);
    tensors["scores"] = Tensor({std::ssize(scores)}, scores);
    return tensors;
  }

  [[nodiscard]] std::string graph_problem(const Backend& graphed, const Backend& ordinary) const {
    const auto engine = make_engine(config_, graphed);
    const NamedTensors actual = training_run(*engine);
    if (!engine->solver.captures_step(question_.batch)) return "its steps did not run as a graph";
    return mismatch(actual, training_run(*make_engine(config_, ordinary)), 0.0);
  }

  /// `compare` returns the problem. One that throws must not hide the other probes.
  template <class Compare>
  [[nodiscard]] Finding judge(const Compare& compare) const {
    // TF32 would be off by some 1e-4.
    const double tolerance = config_.dtype == DType::float64 ? 1e-11 : 2e-5;
    try {
      return {name(), question_.claim, compare(tolerance)};
    } catch (const std::exception& error) {
      return {name(), question_.claim, error.what()};
    }
  }

 private:
  static void add_parameters(const Engine& engine, NamedTensors& tensors) {
    for (const Parameters::Entry& entry : engine.parameters().entries()) {
      tensors[entry.name] = engine.parameters().value(entry);
    }
  }

  static NamedTensors split_off_nan(const Tensor& tensor) {
    std::vector<double> values = values_of(tensor);
    std::vector<double> is_nan;
    for (double& value : values) {
      is_nan.push_back(std::isnan(value) ? 1 : 0);
      if (std::isnan(value)) value = 0;
    }
    return {{"layer", Tensor(tensor.shape(), values)}, {"is_nan", Tensor(tensor.shape(), is_nan)}};
  }

  Question question_;
  NetworkConfig config_;
};

std::vector<Experiment> experiments() {
  std::vector<Experiment> all;
  for (const Question& question : questions()) {
    for (const DType dtype : {DType::float32, DType::float64}) all.emplace_back(question, dtype);
  }
  return all;
}

void store(const NamedTensors& tensors, const std::string& prefix, Safetensors& vectors) {
  for (const auto& [name, tensor] : tensors) vectors.tensors[prefix + name] = tensor;
}

NamedTensors load(const Safetensors& vectors, const std::string& prefix) {
  NamedTensors tensors;
  for (const auto& [name, tensor] : vectors.tensors) {
    if (name.starts_with(prefix)) tensors[name.substr(prefix.size())] = tensor;
  }
  return tensors;
}

}  // namespace

Recording record(const Backend& backend) {
  Recording recording;
  recording.vectors.metadata["source"] = backend.description();
  for (const Experiment& experiment : experiments()) {
    recording.findings.push_back(experiment.judge([&](double tolerance) -> std::string {
      const NamedTensors inputs = experiment.inputs();
      const NamedTensors results = experiment.results(backend, inputs);
      store(inputs, experiment.name() + ".in.", recording.vectors);
      store(results, experiment.name() + ".out.", recording.vectors);
      if (experiment.results(backend, inputs) != results) return "a second run gives other bits";
      return mismatch(results, experiment.results(reference_backend(), inputs), tolerance);
    }));
  }
  return recording;
}

std::vector<Finding> compare_graphs(const Backend& graphed, const Backend& ordinary) {
  std::vector<Finding> findings;
  for (const Experiment& experiment : experiments()) {
    findings.push_back(experiment.judge(
        [&](double /*tolerance*/) { return experiment.graph_problem(graphed, ordinary); }));
    findings.back().claim = "its graph gives the bits of the ordinary path";
  }
  return findings;
}

std::vector<Finding> replay(const Safetensors& vectors, const Backend& backend) {
  std::vector<Finding> findings;
  for (const Experiment& experiment : experiments()) {
    const NamedTensors recorded = load(vectors, experiment.name() + ".out.");
    if (recorded.empty()) continue;
    findings.push_back(experiment.judge([&](double tolerance) {
      const NamedTensors inputs = load(vectors, experiment.name() + ".in.");
      return mismatch(experiment.results(backend, inputs), recorded, tolerance);
    }));
  }
  return findings;
}

}  // namespace lamina::test
