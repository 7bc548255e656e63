// The helpers on sequences, through the stand-in.

#include <catch2/catch.hpp>

#include "cpu_helpers/cpu_backend.hpp"
#include "nn/model/weights.hpp"
#include "tests/cudnn_helpers/support.hpp"
#include "tests/support/random_networks.hpp"
#include "tests/support/sequences.hpp"

namespace lamina::test {
namespace {

using Catch::Equals;
using stand_in::ledger;

/// The padding holds NaN, or an id that is out of range.
DataSet with_lengths(const NetworkConfig& config, const std::vector<Index>& lengths,
                     std::uint64_t seed = 1) {
  return padded_data(config, lengths, Graph(config).steps(), seed);
}

/// The reference rounds to the same precision.
std::string fault_in_trace(const NetworkConfig& config, const DataSet& data,
                           double tolerance = 1e-11, const RuntimeConfig& runtime = {}) {
  return mismatch(
      trace(*make_engine(config, stand_in_backend({}, runtime.precision), runtime), data),
      trace(*make_engine(config, reference_backend(), runtime), data), tolerance);
}

/// The scores, and all that a model file would hold afterwards.
NamedTensors trained_on(TestEngine& engine, const std::vector<DataSet>& batches) {
  std::vector<double> scores;
  scores.reserve(batches.size());
  for (const DataSet& batch : batches) scores.push_back(engine.train(batch).score);
  NamedTensors tensors = tensors_of(engine);
  tensors["scores"] = Tensor({std::ssize(scores)}, scores);
  return tensors;
}

std::string fault_in_training(const NetworkConfig& config, const std::vector<DataSet>& batches) {
  return mismatch(trained_on(*make_engine(config, stand_in_backend()), batches),
                  trained_on(*make_engine(config, reference_backend()), batches), 1e-10);
}

/// The outputs of a network for sequences, when it takes so many steps at a time.
std::vector<Tensor> outputs_in_parts(Engine& engine, const Tensor& features, CarriedState& state,
                                     const std::vector<Index>& parts) {
  const Index steps = engine.graph().steps();
  std::vector<Tensor> outputs;
  for (const Index count : parts) {
    const Tensor part = steps_from(features, state.steps(), count);
    outputs.emplace_back(engine.output_shape(part), engine.graph().dtype());
    engine.run({.batch = features.shape()[0], .state_steps = steps},
               {.batch = {part}, .output = outputs.back().bytes().data(), .state = &state});
  }
  return outputs;
}

TEST_CASE("random networks for sequences match the reference, with and without lengths") {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    const NetworkConfig config = random_sequence_network(seed, DType::float64);
    const Index batch = seed % 5 == 0 ? 1 : 3;
    const DataSet padded = random_sequences(config, batch, Graph(config).steps(), seed);
    const WorkspaceMode mode = seed % 2 == 0 ? WorkspaceMode::none : WorkspaceMode::enabled;
    INFO(config.to_json());
    CHECK_THAT(fault_in_trace(config, seed % 3 == 0 ? random_data(config, batch) : padded, 1e-9,
                              {.workspace = {mode, mode}}),
               Equals(""));
  }
}

TEST_CASE("every layer for sequences matches the reference, whatever the padding holds") {
  const DType dtype = GENERATE(DType::float64, DType::float32);
  const NetworkConfig config =
      GENERATE_COPY(every_sequence_layer(dtype), every_causal_layer(dtype));
  const auto lengths = GENERATE(values<std::vector<Index>>({{10, 1, 7, 4}, {2, 3}, {10, 10}}));
  CHECK_THAT(
      fault_in_trace(config, with_lengths(config, lengths), dtype == DType::float64 ? 1e-11 : 2e-5),
      Equals(""));
}

// With 8 channels and 16 steps, a thread takes a pack of values in either layout.
TEST_CASE("the layers that take either layout heed lengths in both, in every storage") {
  const LayerConfig layer =
      GENERATE(as<LayerConfig>{}, BatchNorm{}, LayerNorm{}, Dropout{}, PositionEmbedding{},
               GroupNorm{.groups = 2}, ScaleLayer{}, ChannelShuffle{4}, Slice{.start = 4},
               LayerNorm{.activation = Activation::softmax}, GlobalPool{PoolMode::avg},
               Pool1D{.mode = PoolMode::avg, .kernel = 3, .stride = 2, .padding = 1},
               Pool1D{.mode = PoolMode::avg, .kernel = 4, .padding = 3, .count_padding = true});
  const auto [precision, tolerance] = GENERATE(table<Precision, double>(
      {{Precision::full, 2e-5}, {Precision::bfloat16, 0x1p-5}, {Precision::float16, 0x1p-8}}));
  std::vector<LayerConfig> layers{layer, LossLayer{.loss = Loss::mse}};
  if (GENERATE(false, true)) {
    layers.insert(layers.begin(), Conv1D{.n_out = 8, .kernel = 1, .bias = false});
  }
  const NetworkConfig config = network_of({8, 16}, layers, DType::float32);
  INFO(config.to_json());
  CHECK_THAT(fault_in_trace(config, with_lengths(config, {5, 16, 1, 10}), tolerance,
                            {.precision = precision}),
             Equals(""));
}

TEST_CASE("the zeros after a sequence never win a maximum") {
  const LayerConfig pool = GENERATE(as<LayerConfig>{}, GlobalPool{PoolMode::max},
                                    Pool1D{.kernel = 3, .stride = 2, .padding = 2});
  std::vector<LayerConfig> layers{pool, LossLayer{}};
  if (GENERATE(false, true)) layers.insert(layers.begin(), GRU{.n_out = 3, .bias_init = -2});
  const NetworkConfig config = network_of({3, 9}, layers);
  DataSet data = with_lengths(config, {4, 9, 1});
  for (double& value : data.features.values<double>()) value -= 2;
  CHECK_THAT(fault_in_trace(config, data), Equals(""));
}

TEST_CASE("batch norm takes its running statistics if lengths leave it one value") {
  const NetworkConfig config = network_of({2, 6}, {BatchNorm{}, LossLayer{}});
  const DataSet data = with_lengths(config, {1});
  CHECK_THAT(fault_in_trace(config, data), Equals(""));
  const auto engine = make_engine(config, stand_in_backend());
  CHECK(trace(*engine, data).at("0.running_var.next") ==
        engine->parameters().value(engine->parameters().at("0.running_var")));
}

TEST_CASE("layer norm takes images and flat features, and is exact with a large offset") {
  const NetworkConfig config = GENERATE(
      network_of({40, 3, 2}, {LayerNorm{}}), network_of({70}, {LayerNorm{}}),
      network_of({2, 20, 20}, {Conv2D{.n_out = 8, .kernel = 1}, LayerNorm{}}, DType::float32));
  DataSet data = random_data(config, 3);
  const bool is_double = config.dtype == DType::float64;
  if (is_double) {
    for (double& value : data.features.values<double>()) value += 1e4;
  }
  CHECK_THAT(fault_in_trace(config, data, is_double ? 1e-10 : 2e-5), Equals(""));
}

TEST_CASE("an embedding's gradient covers runs of any length, and rows that no id names") {
  const auto [vocabulary, steps] =
      GENERATE(table<Index, Index>({{1, 1}, {2, 128}, {3, 171}, {900, 100}}));
  const NetworkConfig config =
      network_of({steps}, {Embedding{.vocabulary = vocabulary, .n_out = 3}, LossLayer{}});
  CHECK_THAT(fault_in_trace(config, random_data(config, GENERATE(1, 3))), Equals(""));
}

TEST_CASE("a lazy embedding's unused rows keep their values, in a graph too") {
  NetworkConfig config =
      network_of({2}, {Embedding{.vocabulary = 5, .n_out = 35, .lazy = true, .weight_decay = 0.5},
                       Conv1D{.n_out = 3, .kernel = 1, .weight_decay = 0.5}, LossLayer{}});
  config.updater = GENERATE(as<Updater>{}, Nesterovs{.learning_rate = 0.1}, Adam{.eps = 1e-4});
  std::vector<DataSet> batches;
  for (const Index id : {0, 1, 2, 1}) {
    batches.push_back({Tensor({1, 2}, std::vector{id, id + 1}), Tensor({1, 2}, DType::int64)});
  }
  const long launches = ledger().graph_launches;
  CHECK_THAT(fault_in_training(config, batches), Equals(""));
  CHECK(ledger().graph_launches - launches == 3);

  const auto engine = make_engine(config, stand_in_backend());
  const Tensor first = tensors_of(*engine).at("0.weight");
  const Tensor last = trained_on(*engine, batches).at("0.weight");
  CHECK(values_of(last.rows(4, 1)) == values_of(first.rows(4, 1)));
  CHECK(values_of(last.rows(3, 1)) != values_of(first.rows(3, 1)));
}

TEST_CASE("attention over several blocks of queries matches the reference") {
  const NetworkConfig config =
      network_of({4, 260}, {Attention{.heads = 2, .causal = GENERATE(false, true)}, LossLayer{}});
  CHECK_THAT(fault_in_trace(config, with_lengths(config, {130, 260})), Equals(""));
}

TEST_CASE("attention stays finite when its scores are vast") {
  const NetworkConfig config =
      network_of({6, 40}, {Attention{.heads = 2}, LossLayer{}}, DType::float32);
  Tensor features = random_data(config, 2).features;
  for (float& value : features.values<float>()) value *= 1e8F;
  const auto output_of = [&](const Backend& backend) {
    return NamedTensors{{"output", first_output(*make_engine(config, backend), features)}};
  };
  CHECK_THAT(mismatch(output_of(stand_in_backend()), output_of(reference_backend()), 2e-5),
             Equals(""));
}

TEST_CASE("attention's memory grows with the steps, and not with their square") {
  const auto bytes_at = [](Index steps) {
    const NetworkConfig config = network_of({8, steps}, {Attention{.heads = 4}, LossLayer{}});
    const auto engine = make_engine(config, stand_in_backend());
    return static_cast<double>(engine->plan(PlanKey::training(2))->arenas.front().bytes);
  };
  CHECK(bytes_at(8192) < 8.1 * bytes_at(1024));
}

TEST_CASE("stepping gives the whole sequence's outputs, and allocates nothing the second time") {
  const auto [dtype, precision, tolerance] =
      GENERATE(table<DType, Precision, double>({{DType::float64, Precision::full, 1e-12},
                                                {DType::float32, Precision::full, 1e-5},
                                                {DType::float32, Precision::bfloat16, 0x1p-7},
                                                {DType::float32, Precision::float16, 0x1p-10}}));
  const NetworkConfig config = every_causal_layer(dtype);
  const auto engine =
      make_engine(config, stand_in_backend({}, precision), {.precision = precision});
  const Tensor features = random_data(config, 3).features;
  Tensor whole(engine->output_shape(features), dtype);
  engine->infer({.batch = {features}, .output = whole.bytes().data()});

  const std::vector<Index> parts{1, 1, 5, 1, 2};
  CarriedState state;
  const std::vector<Tensor> outputs = outputs_in_parts(*engine, features, state, parts);
  Index first = 0;
  for (std::size_t i = 0; i < parts.size(); first += parts[i++]) {
    const Tensor expected = steps_from(whole, first, parts[i]);
    CHECK_THAT(mismatch({{"part", outputs[i]}}, {{"part", expected}}, tolerance), Equals(""));
  }

  const long allocations = ledger().allocations;
  state.reset();
  CHECK(outputs_in_parts(*engine, features, state, parts) == outputs);
  CHECK(ledger().allocations == allocations);
}

TEST_CASE("truncated backpropagation matches the reference, past the end of some examples") {
  const Keep keep = GENERATE(Keep::sequence, Keep::last);
  const LayerConfig last = GENERATE_COPY(as<LayerConfig>{}, LSTM{.n_out = 3, .keep = keep},
                                         GRU{.n_out = 3, .keep = keep});
  // With one label for each sequence, batch norm cannot train on parts.
  const LayerConfig norm = keep == Keep::last ? LayerConfig(LayerNorm{}) : BatchNorm{};
  NetworkConfig config = network_of(
      {2, 11}, {Conv1D{.n_out = 4, .kernel = 3, .padding = Padding1D::causal()},
                PositionEmbedding{}, Dropout{}, LSTM{.n_out = 5}, norm, last, LossLayer{}});
  config.truncated_backprop = 4;
  config.updater = Sgd{.learning_rate = 0.1};
  CHECK_THAT(fault_in_training(config, {with_lengths(config, {2, 11, 5}), random_data(config, 3),
                                        with_lengths(config, {9, 1, 4}, 2)}),
             Equals(""));
}

TEST_CASE("sequences train as the reference does, however the GPU and the CPU share the layers") {
  NetworkConfig config = every_sequence_layer();
  config.layers[GENERATE(0, 1, 2, 3, 7)].wiring.frozen = true;
  const std::vector batches{with_lengths(config, {12, 3, 8}), random_data(config, 3),
                            random_data(config, 3, 2), with_lengths(config, {5, 6, 2}, 3)};
  const auto trained = [&](const Preference& preference) {
    TestEngine engine(Blueprint(config, {.threads = 1}, preference));
    engine.parameters().initialise(config.seed);
    return trained_on(engine, batches);
  };
  const NamedTensors expected = trained([](const Layer&) { return std::vector<Candidate>{}; });
  for (const std::uint64_t on_gpu : {0xffffU, 0x5555U, 0xaaaaU, 0x3333U, 0xccccU}) {
    const NamedTensors actual = trained([&](const Layer& layer) {
      const bool chosen = (on_gpu >> layer.index & 1U) != 0;
      return std::vector<Candidate>{{chosen ? &stand_in_backend() : &cpu_backend()}};
    });
    CAPTURE(on_gpu);
    CHECK_THAT(mismatch(actual, expected, 1e-10), Equals(""));
  }
}

TEST_CASE("sequences run as a graph only without lengths, and give the ordinary path's bits") {
  const Precision precision = GENERATE(Precision::full, Precision::bfloat16, Precision::float16);
  const NetworkConfig config =
      GENERATE(every_sequence_layer(DType::float32), every_causal_layer(DType::float32));
  const std::vector batches{random_data(config, 3),          random_data(config, 3, 2),
                            with_lengths(config, {9, 3, 8}), random_data(config, 3, 3),
                            with_lengths(config, {9, 9, 1}), random_data(config, 3, 4)};
  const auto trained = [&](bool graph) {
    const auto engine = make_engine(config, stand_in_backend({.graph = graph}, precision),
                                    {.precision = precision});
    engine->progress().loss_scale.value = 16;
    return trained_on(*engine, batches);
  };
  const long launches = ledger().graph_launches;
  CHECK_THAT(mismatch(trained(true), trained(false), 0.0), Equals(""));
  CHECK(ledger().graph_launches - launches == 3);
}

TEST_CASE("a recurrent layer rounds its weights only if it is told to, and never its biases") {
  const NetworkConfig config =
      network_of({1, 1}, {GRU{.n_out = 1, .keep = Keep::last}}, DType::float32);
  // The update gate is shut, so the output is tanh(weight * 1 + bias), and these two nearly cancel.
  const float weight = 1 + 0x1p-9F + 0x1p-13F;
  const float bias = -1 + 0x1p-14F;
  const auto [tf32, storage, operand] =
      GENERATE_COPY(table<bool, Storage, float>({{false, Storage::full, weight},
                                                 {true, Storage::full, 1 + 0x1p-9F},
                                                 {false, Storage::float16, 1 + 0x1p-9F},
                                                 {false, Storage::bfloat16, 1}}));
  const auto engine = make_engine(config, stand_in_backend({.tf32 = tf32}, storage));
  const auto set = [&](const char* name, const std::vector<float>& gates) {
    const Parameters::Entry& entry = engine->parameters().at(name);
    engine->parameters().set_value(entry, Tensor(entry.spec->shape, gates));
  };
  set("0.weight_ih", {0, 0, weight});
  set("0.bias_ih", {0, -50, bias});
  set("0.bias_hh", {0, 0, 0});
  CHECK(first_output(*engine, Tensor({1, 1, 1}, std::vector{1.0F})).at(0) ==
        Approx(operand + bias).epsilon(1e-3));
}

TEST_CASE("padding is cleared in one launch") {
  const NetworkConfig config = network_of({5, 8}, {LayerNorm{}, LossLayer{}});
  const auto calls_for = [&](Index examples) {
    const auto engine = make_engine(config, stand_in_backend());
    const long calls = ledger().plain_calls;
    engine->train(with_lengths(config, std::vector<Index>(examples, 3)));
    return ledger().plain_calls - calls;
  };
  CHECK(calls_for(9) == calls_for(2));
}

}  // namespace
}  // namespace lamina::test
