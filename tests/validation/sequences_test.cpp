// The validator on sequences: no false alarms, and faults in gates, masks, directions and states.

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include <catch2/catch.hpp>

#include "layers/sequences/recurrent.hpp"
#include "nn/config/config_json.hpp"
#include "tests/support/files.hpp"
#include "tests/support/random_networks.hpp"
#include "tests/validation/faulty_backend.hpp"

namespace lamina::test {
namespace {

struct Arithmetic {
  DType dtype;
  Precision precision;

  [[nodiscard]] std::string_view name() const {
    return precision == Precision::full ? to_string(dtype) : name_of(precision);
  }
};

constexpr std::array every_arithmetic{Arithmetic{DType::float64, Precision::full},
                                      Arithmetic{DType::float32, Precision::full},
                                      Arithmetic{DType::float32, Precision::bfloat16},
                                      Arithmetic{DType::float32, Precision::float16}};

/// Returns each network's largest error.
std::vector<double> errors_of_sequence_networks(Helpers helpers, Arithmetic arithmetic,
                                                std::uint64_t count) {
  std::vector<double> errors;
  for (std::uint64_t seed = 0; seed < count; ++seed) {
    const NetworkConfig config = random_sequence_network(seed, arithmetic.dtype);
    const TestCase all{.helpers = helpers, .batch_size = 1 + static_cast<Index>(seed % 7)};
    const std::vector cases = seed % 10 == 0 ? standard_cases(config, all) : std::vector{all};
    INFO("seed " << seed << " in " << arithmetic.name() << ": " << config.to_json());
    const ValidationReport report =
        validate(config, cases, {.threads = 1, .precision = arithmetic.precision});
    INFO(report.to_text());
    CHECK(report.passed());
    errors.push_back(report.cases.back().max_relative_error());
  }
  return errors;
}

TEST_CASE("random sequence networks raise no false alarm") {
  for (const Arithmetic arithmetic : every_arithmetic) {
    CHECK(std::ranges::max(errors_of_sequence_networks(Helpers::cpu, arithmetic, 40)) > 0);
  }
}

// The table in docs/validation.md. It takes minutes, so it runs only when it is named.
TEST_CASE("measure the errors on sequences", "[.sequences]") {
  for (const TestCase& test :
       standard_cases(network_of({2}, {}), {.helpers = Helpers::automatic})) {
    if (test.workspace != WorkspaceMode::enabled) continue;
    for (const Arithmetic arithmetic : every_arithmetic) {
      std::vector<double> errors = errors_of_sequence_networks(test.helpers, arithmetic, 500);
      std::ranges::sort(errors);
      const double limit = arithmetic.precision == Precision::full
                               ? validation::tolerance_of(arithmetic.dtype).limit
                               : validation::limit_of(arithmetic.precision);
      fmt::print(
          "{}, {}: median {:.1e}, 99th percentile {:.1e}, largest {:.1e}, {} past the limit\n",
          name_of(test.helpers), arithmetic.name(), errors[250], errors[495], errors.back(),
          errors.end() - std::ranges::upper_bound(errors, limit));
    }
  }
}

/// Two layers of each type that a fault is planted in.
NetworkConfig sequence_victim(DType dtype) {
  auto builder = NetworkConfig::builder().dtype(dtype).input({3, 21}).updater(Nesterovs{1e-3});
  for (const std::string number : {"1", "2"}) {
    builder.layer(Pool1D{.kernel = 3, .stride = 1, .padding = 1}, {"pool" + number})
        .layer(BatchNorm{}, {"norm" + number})
        .layer(LSTM{.n_out = 3, .bidirectional = true}, {"lstm" + number})
        .layer(GRU{.n_out = 3, .bidirectional = true}, {"gru" + number})
        .layer(Attention{.heads = 2, .causal = number == "1"}, {"attention" + number});
  }
  return builder.layer(GlobalPool{}, {"mean"}).layer(Output{.n_out = 3}).build();
}

NetworkConfig causal_victim(DType dtype, Index truncated_backprop = 0) {
  auto builder = NetworkConfig::builder().dtype(dtype).input({19}).updater(Nesterovs{1e-3});
  builder.layer(Embedding{.vocabulary = 40, .n_out = 4, .lazy = true}, {"tokens"})
      .layer(PositionEmbedding{}, {"positions"})
      .layer(Dropout{.rate = 0.3}, {"dropout"});
  for (const std::string number : {"1", "2"}) {
    builder.layer(LSTM{.n_out = 4}, {"lstm" + number})
        .layer(Conv1D{.n_out = 4, .kernel = 3, .padding = Padding1D::causal()}, {"conv" + number});
    if (truncated_backprop > 0) continue;
    builder.layer(Attention{.heads = 2, .causal = true}, {"attention" + number});
  }
  NetworkConfig config = builder.layer(GRU{.n_out = 5, .keep = Keep::last}, {"last"})
                             .layer(Output{.n_out = 3})
                             .build();
  config.truncated_backprop = truncated_backprop;
  return config;
}

std::span<std::byte> bytes_at(void* memory, const Call& call, Index first, Index count) {
  return {static_cast<std::byte*>(memory) + bytes_of(first, call.request.dtype),
          bytes_of(count, call.request.dtype)};
}

/// Runs the helper with the first two gates of one bias exchanged.
Action with_gates_exchanged(std::string_view bias) {
  return [bias](const Call& call) {
    const auto position = &call.layer.parameter(bias) - call.layer.parameters.data();
    const Index size = call.layer.parameter(bias).shape[0];
    const auto own = bytes_at(call.memory.parameters[position], call, 0, size);
    std::vector<std::byte> exchanged(own.begin(), own.end());
    const Index units = recurrence_of(call.layer).units;
    std::ranges::swap_ranges(bytes_at(exchanged.data(), call, 0, units),
                             bytes_at(exchanged.data(), call, units, units));
    std::vector parameters(call.memory.parameters.begin(), call.memory.parameters.end());
    parameters[position] = exchanged.data();
    StepMemory memory = call.memory;
    memory.parameters = parameters;
    call.run_correctly(memory);
  };
}

void drop_forget_gate_gradient(const Call& call) {
  call.run();
  const Index units = recurrence_of(call.layer).units;
  void* bias_hh = call.memory.parameter_gradients[3];
  std::ranges::fill(bytes_at(bias_hh, call, units, units), std::byte{0});
}

void ignore_lengths(const Call& call) {
  StepMemory memory = call.memory;
  memory.lengths = memory.device_lengths = nullptr;
  call.run_correctly(memory);
}

void ignore_first_step(const Call& call) {
  StepMemory memory = call.memory;
  memory.first_step = 0;
  call.run_correctly(memory);
}

/// For the reference, whose state has the hidden values first, and then the cells.
void forget_cells(const Call& call) {
  call.run();
  if (call.memory.state == nullptr) return;
  const std::size_t half =
      aligned(bytes_of(call.request.batch * recurrence_of(call.layer).units, call.request.dtype));
  std::fill_n(static_cast<std::byte*>(call.memory.state) + half, half, std::byte{0});
}

Action only_if(const std::function<bool(const Call&)>& condition, const Action& fault) {
  return [=](const Call& call) { condition(call) ? fault(call) : call.run(); };
}

void clear_first_output(const Call& call) {
  call.run();
  const Index size = call.layer.output_shape.elements();
  std::ranges::fill(bytes_at(call.memory.output, call, 0, size), std::byte{0});
}

Fault forward_fault(std::string name, const std::string& layer, Action action) {
  return {.name = std::move(name),
          .layer = layer,
          .tensor = layer + ".output",
          .forward = std::move(action)};
}

/// Both directions go wrong alike, as they would in a real helper.
Fault mask_fault(const std::string& layer) {
  Fault fault = forward_fault("lengths ignored in " + layer, layer, ignore_lengths);
  fault.backward = ignore_lengths;
  return fault;
}

void check_sequence_faults(const std::vector<Fault>& faults,
                           const std::function<NetworkConfig(DType)>& network) {
  for (const Arithmetic arithmetic : every_arithmetic) {
    INFO(arithmetic.name());
    const NetworkConfig config = network(arithmetic.dtype);
    for (const Fault& fault : faults) {
      // The training phase would only find the same again.
      check_blame(fault, config,
                  {.phases = {Phase::forward, Phase::backward}, .batch_size = batch_size},
                  arithmetic.precision);
    }
  }
}

TEST_CASE("the networks that sequence faults are planted in pass without them") {
  for (const auto [dtype, precision] : every_arithmetic) {
    for (const NetworkConfig& config :
         {sequence_victim(dtype), causal_victim(dtype), causal_victim(dtype, 4)}) {
      const ValidationReport report =
          validate_with(cpu_backend({}, precision), config, {.batch_size = batch_size}, precision);
      INFO(report.to_text());
      CHECK(report.passed());
    }
  }
}

TEST_CASE("a fault in a gate is blamed on its layer") {
  check_sequence_faults(
      {forward_fault("the input and forget gates", "lstm2", with_gates_exchanged("bias_ih")),
       forward_fault("the reset and update gates", "gru1", with_gates_exchanged("bias_hh")),
       {.name = "no gradient for the forget gate",
        .layer = "lstm1",
        .phase = Phase::backward,
        .tensor = "lstm1.bias_hh.grad",
        .backward = drop_forget_gate_gradient}},
      sequence_victim);
}

TEST_CASE("a fault in a mask is blamed on its layer") {
  Fault not_causal = forward_fault("no causal mask", "attention1", &Call::run);
  not_causal.misread = [](Layer& layer) { layer.config.get_if<Attention>()->causal = false; };
  check_sequence_faults({mask_fault("attention2"),
                         mask_fault("norm2"),
                         mask_fault("mean"),
                         mask_fault("pool1"),  // on features of which none is negative
                         not_causal,
                         {.name = "lengths ignored going back",
                          .layer = "mean",
                          .phase = Phase::backward,
                          .tensor = "mean.input.grad",
                          .backward = ignore_lengths}},
                        sequence_victim);
}

TEST_CASE("a fault in the reverse direction is blamed on its layer") {
  // Without lengths, the forward direction is still right at every real step.
  check_sequence_faults(
      {mask_fault("lstm2"), mask_fault("gru1"),
       forward_fault("its gates", "lstm1", with_gates_exchanged("bias_ih_reverse"))},
      sequence_victim);
}

TEST_CASE("a fault in only one kind of plan for sequences is blamed on its layer") {
  const auto fault_if = [](std::string name, const std::function<bool(const Call&)>& condition) {
    return forward_fault(std::move(name), "gru2", only_if(condition, clear_first_output));
  };
  check_sequence_faults(
      {fault_if("no lengths", [](const Call& call) { return call.memory.lengths == nullptr; }),
       fault_if("fewer steps", [](const Call& call) { return call.layer.output_shape[1] < 21; })},
      sequence_victim);
}

TEST_CASE("a fault in the state of a caller's steps is blamed on its layer") {
  Fault cells = forward_fault("the cells are not carried", "lstm2", forget_cells);
  cells.wraps_the_reference = true;
  const auto steps_alone = [](const Call& call) {
    return call.request.batch == 1 && call.memory.first_step > 0;
  };
  check_sequence_faults(
      {cells, forward_fault("the keys are overwritten", "attention2", ignore_first_step),
       forward_fault("the positions start again", "positions", ignore_first_step),
       forward_fault("one sequence alone", "last", only_if(steps_alone, clear_first_output))},
      [](DType dtype) { return causal_victim(dtype); });
}

TEST_CASE("a fault in the state of truncated backpropagation is blamed on its layer") {
  const auto learns = [](const Call& call) { return call.request.backward; };
  Fault cells = forward_fault("the cells are not carried", "lstm1", only_if(learns, forget_cells));
  cells.wraps_the_reference = true;
  const auto goes_on = [](const Call& call) { return call.memory.first_step > 0; };
  check_sequence_faults({cells,
                         forward_fault("each part has the same mask", "dropout", ignore_first_step),
                         {.name = "a later part's gradient",
                          .layer = "lstm2",
                          .phase = Phase::backward,
                          .tensor = "lstm2.bias_hh.grad",
                          .backward = only_if(goes_on, drop_forget_gate_gradient)}},
                        [](DType dtype) { return causal_victim(dtype, 4); });
}

TEST_CASE("a lazy embedding's unused rows must get no gradient at all") {
  const Fault fault{.layer = "tokens",
                    .phase = Phase::backward,
                    .tensor = "tokens.weight.grad",
                    .backward = [](const Call& call) {
                      call.run();
                      float* gradient = call.operands<float>().gradient(weight_name);
                      std::replace(gradient, gradient + 160, 0.0F, 1e-20F);
                    }};
  check_blame(fault, causal_victim(DType::float32));
}

TEST_CASE("an updater that is not lazy is caught, even with few ids") {
  class Eager final : public UpdateKernel {
    void update(const UpdateRule& rule, const FlatParameters& parameters) const override {
      std::vector segments(parameters.segments.begin(), parameters.segments.end());
      for (Segment& segment : segments) segment.lazy_row = 0;
      FlatParameters eager = parameters;
      eager.segments = segments;
      UpdateKernel::update(rule, eager);
    }
  };
  class Broken final : public WrappedBackend {
    [[nodiscard]] const UpdateKernel& update_kernel() const override { return kernel_; }
    Eager kernel_;
  };
  const NetworkConfig config =
      network_of({40}, {Embedding{.vocabulary = 3, .n_out = 4, .lazy = true}}, DType::float32);
  const ValidationReport report = validate_with(Broken(), config, {.batch_size = 16});
  const Failure failure = report.cases.back().failure.value_or(Failure{});
  CHECK(failure.phase == Phase::training);
  CHECK(failure.layer_type == "embedding");
}

TEST_CASE("a case's own sequences are validated, with or without lengths and at any length") {
  const Index steps = GENERATE(7, 21, 50);
  const bool has_lengths = GENERATE(false, true);
  const bool has_ids = GENERATE(false, true);
  std::vector<LayerConfig> layers{LSTM{.n_out = 4}, LossLayer{}};
  if (has_ids) layers.insert(layers.begin(), Embedding{.vocabulary = 70'001, .n_out = 1});
  const auto network_for = [&](Index own) {
    return network_of(has_ids ? Shape{own} : Shape{2, own}, layers, DType::float32);
  };
  const NetworkConfig other = network_for(steps);
  const auto data = std::make_shared<DataSet>(has_lengths ? random_sequences(other, 5, steps)
                                                          : random_data(other, 5));
  const TestCase test{.batch = data, .training = std::make_shared<InMemoryIterator>(*data)};
  const Precision precision = GENERATE(Precision::full, Precision::bfloat16);
  CHECK(validate(network_for(21), {test}, {.precision = precision}).passed());
  Fault fault = forward_fault("", has_ids ? "1" : "0", clear_first_output);
  fault.forward =
      only_if([](const Call& call) { return call.memory.lengths != nullptr; }, fault.forward);
  check_blame(fault, network_for(21), test, precision);
}

TEST_CASE("padding does not count as zeros that prove nothing") {
  const NetworkConfig config =
      network_of({1, 400}, {Conv1D{.n_out = 2, .kernel = 1}, GlobalPool{}}, DType::float32);
  const auto data = std::make_shared<DataSet>(random_data(config, 200));
  std::vector<Index> lengths(200, 1);
  lengths.back() = 400;
  data->lengths = Tensor({200}, lengths);
  CHECK(validate(config, {{.layer_types = {"conv1d"}, .phases = {Phase::forward}, .batch = data}})
            .passed());
}

TEST_CASE("random lengths suit branches that agree on only some lengths") {
  const NetworkConfig config = NetworkConfig::builder()
                                   .input({2, 30})
                                   .layer(Pool1D{.kernel = 2}, {"pairs"})
                                   .layer(Conv1D{.n_out = 2, .kernel = 1, .stride = 2},
                                          {.name = "skips", .inputs = {"input"}})
                                   .layer(Add{}, {.inputs = {"pairs", "skips"}})
                                   .layer(LossLayer{})
                                   .build();
  CHECK(validate(config, standard_cases(config)).passed());
}

TEST_CASE("a recurrent layer that magnifies rounding raises no false alarm, and hides no fault") {
  const DType dtype = GENERATE(DType::float64, DType::float32);
  const NetworkConfig config =
      network_of({2, dtype == DType::float64 ? 120 : 60}, {GRU{.n_out = 24}, LossLayer{}}, dtype);
  const auto engine = make_engine(config, reference_backend());
  const Parameters::Entry& recurrent = engine->parameters().at("0.weight_hh");
  engine->parameters().set_value(recurrent,
                                 Random(1).normal_tensor(recurrent.spec->shape, dtype, 0, 2));
  const auto report_of = [&](const Backend& backend) {
    validation::Trial trial({.batch_size = batch_size}, backend, config, {});
    return validation::run_trials(*engine, {&trial, 1}, {});
  };
  const ValidationReport report = report_of(cpu_backend());
  INFO(report.to_text());
  CHECK(report.passed());
  CHECK(report.cases[0].max_relative_error() > report.cases[0].limit);
  CHECK_THAT(report.to_text(), Catch::Contains("could hide"));
  CHECK(
      !report_of(FaultyBackend(forward_fault("", "0", with_gates_exchanged("bias_ih")))).passed());
}

TEST_CASE("gates that stay nearly open for many steps raise no false alarm, and hide no fault") {
  const DType dtype = GENERATE(DType::float64, DType::float32);
  const LayerConfig layer = GENERATE(LayerConfig(GRU{.n_out = 3, .keep = Keep::last}),
                                     LSTM{.n_out = 3, .keep = Keep::last});
  const double bias = GENERATE(6, 10, 12, 14);
  const NetworkConfig config = network_of({2, 400}, {layer}, dtype);
  const auto engine = make_engine(config, reference_backend());
  // The second gate of both keeps the state, and an LSTM's first lets little in.
  const Parameters::Entry& entry = engine->parameters().at("0.bias_ih");
  Tensor biases(engine->parameters().value(entry), DType::float64);
  std::ranges::fill(biases.values<double>().first(3), -bias);
  std::ranges::fill(biases.values<double>().subspan(3, 3), bias);
  engine->parameters().set_value(entry, biases);
  const auto data = std::make_shared<DataSet>(random_data(config, batch_size));
  data->features = Random(1).uniform_tensor(data->features.shape(), dtype, 4, 4.1);
  const auto report_of = [&](const Backend& backend) {
    validation::Trial trial({.phases = {Phase::backward}, .batch = data}, backend, config, {});
    return validation::run_trials(*engine, {&trial, 1}, {});
  };
  const ValidationReport report = report_of(cpu_backend());
  INFO(layer.type() << " with " << bias << "\n" << report.to_text());
  CHECK(report.passed());
  if (bias > 10) return;  // the gradients are then next to nothing
  CHECK(!report_of(FaultyBackend({.layer = "0", .backward = drop_forget_gate_gradient})).passed());
}

TEST_CASE("progress on sequences rises to nearly one") {
  std::vector<double> progress;
  const NetworkConfig config = causal_victim(DType::float32, GENERATE(0, 4));
  (void)validate(config, standard_cases(config, {.batch_size = 2}),
                 {.on_progress = [&](std::string_view, double done) { progress.push_back(done); }});
  CHECK((std::ranges::is_sorted(progress) && progress.back() > 0.9 && progress.back() < 1));
}

}  // namespace
}  // namespace lamina::test
