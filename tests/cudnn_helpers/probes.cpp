#include "tests/cudnn_helpers/probes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "nn/model/model_file.hpp"
#include "nn/model/weights.hpp"
#include "tests/cudnn_helpers/questions.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

/// One way in which the helpers can compute.
struct Precision {
  std::string_view name;
  DType dtype;
  /// For a type that the helpers round to, this is eight of its roundings.
  double tolerance;
  bool tf32 = false;
  Storage storage = Storage::full;

  [[nodiscard]] bool rounds() const { return tf32 || storage != Storage::full; }
};

// In float32, TF32 would be off by some 1e-4.
constexpr Precision precisions[] = {
    {"float32", DType::float32, 2e-5},
    {"float64", DType::float64, 1e-11},
    {"tf32", DType::float32, 8 * 0x1p-11, true},
    {"bfloat16", DType::float32, 8 * 0x1p-8, false, Storage::bfloat16},
    {"float16", DType::float32, 8 * 0x1p-11, false, Storage::float16}};

/// Multiples of 1/4, whose products every type holds exactly. Otherwise rounding could change which
/// value is a maximum.
Tensor in_quarters(const Tensor& tensor) {
  std::vector<double> values = values_of(tensor);
  for (double& value : values) value = std::round(4 * value) / 4;
  return {Tensor(tensor.shape(), values), tensor.dtype()};
}

/// One question in one precision.
class Experiment {
 public:
  Experiment(const Question& question, const Precision& precision)
      : question_(question),
        precision_(precision),
        config_(network_for(question, precision.dtype)) {}

  [[nodiscard]] const Backend& backend_from(const BackendSource& source, bool graph = false) const {
    return source({.tf32 = precision_.tf32, .graph = graph}, precision_.storage);
  }

  [[nodiscard]] std::string name() const {
    return fmt::format("{}.{}", question_.name, precision_.name);
  }

  /// The recording stays small: in a type that rounds, only the libraries' products are unknown.
  [[nodiscard]] bool is_worth_keeping() const {
    constexpr std::array of_cudnn{Conv1D::type,          Conv2D::type, ConvTranspose2D::type,
                                  DepthwiseConv2D::type, GRU::type,    LSTM::type};
    return !precision_.rounds() || std::ranges::count(of_cudnn, question_.layer.type()) > 0 ||
           question_.name == "dense_exact";
  }

  [[nodiscard]] bool can_run_as_graph() const { return question_.truncated_backprop == 0; }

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
    for (auto& [name, tensor] : tensors) {
      if (precision_.rounds() && name != "labels") tensor = in_quarters(tensor);
    }
    return tensors;
  }

  [[nodiscard]] NamedTensors results(const Backend& backend, const NamedTensors& given) const {
    // With an allocation for each value, compute-sanitizer can see an overrun.
    const auto engine =
        make_engine(config_, backend, {.workspace = {WorkspaceMode::none, WorkspaceMode::none}});
    for (const Parameters::Entry& entry : engine->parameters().entries()) {
      engine->parameters().set_value(entry, given.at(entry.name));
    }
    DataSet data{given.at("features"), given.at("labels")};
    if (!question_.lengths.empty()) data.lengths = Tensor({question_.batch}, question_.lengths);
    const Tensor layer = first_output(*engine, data.features, Mode::training);
    if (question_.features == Features::one_nan) return split_off_nan(layer);
    NamedTensors tensors = trace(*engine, data);
    tensors["layer"] = layer;
    for (int step = 0; step < 2; ++step) engine->train(data);
    add_parameters(*engine, tensors);
    return tensors;
  }

  /// The scores of some steps, in which NaN stands as -1, and then all that a model file holds.
  /// In float16 the last step's gradients overflow.
  [[nodiscard]] NamedTensors training_run(TestEngine& engine) const {
    std::vector<double> scores;
    for (std::uint64_t step = 0; step < 6; ++step) {
      DataSet batch = random_data(config_, question_.batch, step);
      engine.progress().loss_scale.value = step == 5 ? LossScale::ceiling : 16;
      if (step == 3 && engine.graph().vocabulary() == 0) {
        std::ranges::fill(batch.features.bytes(), std::byte{0xff});
      }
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
    const RuntimeConfig runtime{.precision = precision_.storage};
    const auto engine = make_engine(config_, graphed, runtime);
    const NamedTensors actual = training_run(*engine);
    if (!engine->solver.captures_step(question_.batch)) return "its steps did not run as a graph";
    return mismatch(actual, training_run(*make_engine(config_, ordinary, runtime)), 0.0);
  }

  /// `compare` returns the problem. One that throws must not hide the other probes.
  template <class Compare>
  [[nodiscard]] Finding judge(const Compare& compare) const {
    try {
      return {name(), question_.claim, compare(precision_.tolerance)};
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
  Precision precision_;
  NetworkConfig config_;
};

std::vector<Experiment> experiments() {
  std::vector<Experiment> all;
  for (const Question& question : questions()) {
    for (const Precision& precision : precisions) all.emplace_back(question, precision);
  }
  return all;
}

Finding probe_pixels(const Backend& backend, DType dtype) {
  Tensor pixels({1, 256}, DType::uint8);
  std::iota(pixels.values<std::uint8_t>().begin(), pixels.values<std::uint8_t>().end(), 0);
  const auto engine = make_engine(network_of({256}, {Dropout{}}, dtype), backend);
  Tensor on_the_host;
  (void)stage_features(pixels, dtype, on_the_host);
  return {fmt::format("pixels.{}", to_string(dtype)), "the GPU scales bytes to the host's bits",
          mismatch({{"pixels", first_output(*engine, pixels)}}, {{"pixels", on_the_host}}, 0.0)};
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

const Backend& reference_for_all(const CudnnOptions& /*options*/, Storage /*storage*/) {
  return reference_backend();
}

Recording record(const BackendSource& source) {
  Recording recording;
  recording.vectors.metadata["source"] = source({}, Storage::full).description();
  for (const Experiment& experiment : experiments()) {
    recording.findings.push_back(experiment.judge([&](double tolerance) -> std::string {
      const Backend& backend = experiment.backend_from(source);
      const NamedTensors inputs = experiment.inputs();
      const NamedTensors results = experiment.results(backend, inputs);
      if (experiment.is_worth_keeping()) {
        store(inputs, experiment.name() + ".in.", recording.vectors);
        store(results, experiment.name() + ".out.", recording.vectors);
      }
      if (experiment.results(backend, inputs) != results) return "a second run gives other bits";
      return mismatch(results, experiment.results(reference_backend(), inputs), tolerance);
    }));
  }
  for (const DType dtype : {DType::float32, DType::float64}) {
    recording.findings.push_back(probe_pixels(source({}, Storage::full), dtype));
  }
  return recording;
}

std::vector<Finding> compare_graphs(const BackendSource& source) {
  std::vector<Finding> findings;
  for (const Experiment& experiment : experiments()) {
    if (!experiment.can_run_as_graph()) continue;
    findings.push_back(experiment.judge([&](double /*tolerance*/) {
      return experiment.graph_problem(experiment.backend_from(source, true),
                                      experiment.backend_from(source));
    }));
    findings.back().claim = "its graph gives the bits of the ordinary path";
  }
  return findings;
}

std::vector<Finding> replay(const Safetensors& vectors, const BackendSource& source) {
  std::vector<Finding> findings;
  for (const Experiment& experiment : experiments()) {
    const NamedTensors recorded = load(vectors, experiment.name() + ".out.");
    if (recorded.empty()) continue;
    findings.push_back(experiment.judge([&](double tolerance) {
      const NamedTensors inputs = load(vectors, experiment.name() + ".in.");
      return mismatch(experiment.results(experiment.backend_from(source), inputs), recorded,
                      tolerance);
    }));
  }
  return findings;
}

}  // namespace lamina::test
