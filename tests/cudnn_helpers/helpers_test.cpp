// The helpers from end to end, through the stand-in.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime_api.h>
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <future>
#include <set>

#include <catch2/catch.hpp>

#include "core/random.hpp"
#include "cpu_helpers/cpu_backend.hpp"
#include "nn/runtime/values.hpp"
#include "tests/cudnn_helpers/probes.hpp"
#include "tests/cudnn_helpers/questions.hpp"
#include "tests/cudnn_helpers/support.hpp"
#include "tests/support/random_networks.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;
using stand_in::ledger;

/// The parameters and the updater's state after three steps, of which the last is shorter.
NamedTensors train(TestEngine& engine) {
  for (const Index batch : {4, 4, 3}) engine.train(random_data(engine.graph().config(), batch));
  NamedTensors tensors;
  const Parameters& parameters = engine.parameters();
  for (const Parameters::Entry& entry : parameters.entries()) {
    tensors[entry.name] = parameters.value(entry);
    if (entry.role != Parameters::Role::trained) continue;
    for (std::size_t slot = 0; slot < parameters.state_names().size(); ++slot) {
      tensors[fmt::format("{}.{}", entry.name, parameters.state_names()[slot])] =
          parameters.state(entry, slot);
    }
  }
  return tensors;
}

std::string first_algorithm(const Plan& plan) {
  return std::ranges::find(plan.steps, StepKind::layers, &Step::kind)
      ->helper->requirements()
      .algorithm;
}

std::string algorithms_of(const NetworkConfig& config, const CudnnOptions& options) {
  const auto engine = make_engine(config, stand_in_backend(options));
  PlanKey key = PlanKey::training(2);
  key.feature_gradient = true;
  const DataSet data = random_data(config, 2);
  CHECK(mismatch(trace(*engine, data), trace(*make_engine(config, reference_backend()), data),
                 config.dtype == DType::float64 ? 1e-11 : 2e-5)
            .empty());
  return first_algorithm(*engine->plan(key));
}

TEST_CASE("random networks match the reference") {
  const auto draw = GENERATE(&random_network, &random_block_network);
  for (std::uint64_t seed = 0; seed < 80; ++seed) {
    const NetworkConfig config = draw(seed, DType::float64);
    const DataSet data = random_data(config, seed % 5 == 0 ? 1 : 5);
    const WorkspaceMode mode = seed % 2 == 0 ? WorkspaceMode::none : WorkspaceMode::enabled;
    INFO(config.to_json());
    CHECK_THAT(
        mismatch(trace(*make_engine(config, stand_in_backend(), {.workspace = {mode, mode}}), data),
                 trace(*make_engine(config, reference_backend()), data), 1e-9),
        Catch::Equals(""));
  }
}

TEST_CASE("sums over a channel cover a batch of many parts, in each layout and width") {
  const auto [tf32, storage, tolerance] =
      GENERATE(table<bool, Storage, double>({{false, Storage::full, 2e-5},
                                             {true, Storage::full, 0x1p-8},
                                             {false, Storage::float16, 0x1p-8}}));
  const Shape input = GENERATE(Shape{8, 20, 20}, Shape{3, 17, 19});
  const NetworkConfig config =
      network_of(input,
                 {Conv2D{.n_out = input[0], .kernel = 1, .activation = Activation::tanh},
                  BatchNorm{}, Pool2D{.mode = PoolMode::avg, .kernel = 2}},
                 DType::float32);
  const DataSet data = random_data(config, 3);
  CHECK_THAT(mismatch(trace(*make_engine(config, stand_in_backend({.tf32 = tf32}, storage)), data),
                      trace(*make_engine(config, reference_backend()), data), tolerance),
             Catch::Equals(""));
}

TEST_CASE("sums over a plane cover an example of many parts, in each layout and width") {
  const auto [storage, tolerance] =
      GENERATE(table<Storage, double>({{Storage::full, 2e-5}, {Storage::float16, 0x1p-8}}));
  const Shape input = GENERATE(Shape{8, 36, 32}, Shape{6, 17, 19});
  const LayerConfig first =
      GENERATE_COPY(as<LayerConfig>{}, Conv2D{.n_out = input[0], .kernel = 1}, ScaleLayer{});
  const NetworkConfig config = NetworkConfig::builder()
                                   .input(input)
                                   .layer(first)
                                   .layer(GroupNorm{.groups = 2}, {"norm"})
                                   .layer(GlobalPool{}, {"gate"})
                                   .layer(Multiply{}, {.inputs = {"norm", "gate"}})
                                   .layer(Output{.n_out = 3})
                                   .build();
  const DataSet data = random_data(config, 3);
  CHECK_THAT(mismatch(trace(*make_engine(config, stand_in_backend({}, storage)), data),
                      trace(*make_engine(config, reference_backend()), data), tolerance),
             Catch::Equals(""));
}

TEST_CASE(
    "factors, group norm and a transposed convolution take the sum and the activation after them") {
  const auto engine = make_engine(every_pixel_layer(), stand_in_backend());
  std::set<std::string_view> fusing;
  for (const Step& step : engine->plan(PlanKey::training(2))->steps) {
    if (step.layers.size() == 3)
      fusing.insert(engine->graph().layers()[step.layers.begin].config.type());
  }
  CHECK(fusing ==
        std::set{ConvTranspose2D::type, GroupNorm::type, Multiply::type, ScaleLayer::type});
}

TEST_CASE("norms are exact with a large offset, and with an outlier anywhere") {
  const LayerConfig norm = GENERATE(as<LayerConfig>{}, BatchNorm{}, GroupNorm{.groups = 1});
  const NetworkConfig config = network_of({GENERATE(1, 2), 16, 16}, {norm}, DType::float32);
  const auto [offset, outlier] =
      GENERATE(table<float, float>({{1e4F, 1e4F}, {0, -9999}, {0, 1e18F}}));
  Tensor features = random_data(config, 4).features;
  for (float& value : features.values<float>()) value += offset;
  features.values<float>()[GENERATE(0, 700)] = outlier;
  const auto output_of = [&](const Backend& backend) {
    return NamedTensors{
        {"output", first_output(*make_engine(config, backend), features, Mode::training)}};
  };
  CHECK_THAT(mismatch(output_of(stand_in_backend()), output_of(reference_backend()), 3e-7),
             Catch::Equals(""));
}

TEST_CASE("the host rounds to half storage as CUDA does") {
  const Storage storage = GENERATE(Storage::bfloat16, Storage::float16);
  std::vector<float> values{0,           65520,        65519,   0x1p-25F, 0x3p-25F,
                            1 + 0x1p-8F, 1 + 0x3p-11F, 3.4e38F, 1e-40F};
  Random random(1);
  while (values.size() < 4000) {
    const auto value = std::bit_cast<float>(static_cast<std::uint32_t>(random.bits()));
    if (!std::isnan(value)) values.push_back(value);
  }
  const Shape shape{1, std::ssize(values)};
  const Plan plan{.key = {},
                  .values = {{.shape = shape, .backend = &stand_in_backend(), .storage = storage}}};
  const Buffer memory(stand_in_backend().device(), plan.values[0].bytes());
  write_value(plan, 0, Tensor(shape, values), memory.data());
  for (float& value : values) {
    value = storage == Storage::bfloat16 ? float{__nv_bfloat16(value)} : float{__half(value)};
  }
  CHECK(values_of(read_value(plan, 0, memory.data())) == values_of(Tensor(shape, values)));
}

TEST_CASE("training matches the reference however the GPU and the CPU share the layers") {
  NetworkConfig config = every_layer();
  config.updater =
      GENERATE(as<Updater>{}, Nesterovs{.learning_rate = 0.05},
               Sgd{.learning_rate = 0.05, .clip_value = 0.02}, Adam{.eps = 1e-4, .clip_norm = 0.1},
               RmsProp{.eps = 1e-4, .clip_norm = 0.5, .clip_value = 0.02}, Muon{.eps = 1e-4});
  const auto trained = [&](const Preference& preference) {
    TestEngine engine(Blueprint(config, {.threads = 1}, preference));
    engine.parameters().initialise(config.seed);
    return train(engine);
  };
  const NamedTensors expected = trained([](const Layer&) { return std::vector<Candidate>{}; });

  // A bit for each layer: all on the GPU, each alone on either side, and some at random.
  constexpr std::uint64_t all = ~std::uint64_t{0};
  std::vector<std::uint64_t> splits{all};
  Random random(config.updater.index());
  for (std::size_t layer = 0; layer < config.layers.size(); ++layer) {
    const std::uint64_t alone = std::uint64_t{1} << layer;
    splits.insert(splits.end(), {alone, all - alone, random.bits(), random.bits()});
  }
  for (const std::uint64_t on_gpu : splits) {
    const NamedTensors actual = trained([&](const Layer& layer) {
      const bool chosen = (on_gpu >> layer.index & 1U) != 0;
      return std::vector<Candidate>{{chosen ? &stand_in_backend() : &cpu_backend()}};
    });
    CAPTURE(on_gpu, config.updater.index());
    CHECK_THAT(mismatch(actual, expected, 1e-11), Catch::Equals(""));
  }
}

TEST_CASE("every built-in type of layer is in a test network, and has a helper") {
  std::set<std::string_view> missing;
  for (const LayerType& type : built_in_layer_types()) missing.insert(type.name);
  for (const NetworkConfig& config : {every_layer(), every_sequence_layer(), every_causal_layer(),
                                      every_pixel_layer(), every_patch_layer()}) {
    const auto engine = make_engine(config, stand_in_backend());
    for (const Layer& layer : engine->graph().layers()) missing.erase(layer.built_in_type());
  }
  CHECK(missing == std::set<std::string_view>{});
}

TEST_CASE("each loss matches the reference at every pixel, with weights and unlabelled pixels") {
  using enum Loss;
  const Loss loss = GENERATE(negative_log_likelihood, binary_cross_entropy, mse, mae, huber);
  LossLayer end{.loss = loss, .delta = loss == huber ? 0.3 : 1, .class_weights = {2, 0.5, 1}};
  if (measures_error(loss)) end.activation = Activation::tanh;
  const NetworkConfig config = network_of({2, 4, 3}, {Conv2D{.n_out = 3, .kernel = 2}, end});
  DataSet data = random_data(config, 3);
  data.labels.values<Index>()[4] = -1;
  data.weights = Tensor({3}, std::vector{2.0, 0.0, -0.5});
  CHECK_THAT(mismatch(trace(*make_engine(config, stand_in_backend()), data),
                      trace(*make_engine(config, reference_backend()), data), 1e-11),
             Catch::Equals(""));
}

TEST_CASE("backward from a given gradient matches the reference in both modes") {
  const NetworkConfig config = GENERATE(
      every_layer(), network_of({2, 4, 3}, {Conv2D{.n_out = 3, .kernel = 2}, LossLayer{}}));
  const PlanKey key{.batch = 3,
                    .mode = GENERATE(Mode::inference, Mode::training),
                    .backward = true,
                    .feature_gradient = true};
  const Tensor features = random_data(config, 3).features;
  const Tensor upstream = Random(5).uniform_tensor(Task(config).outputs().batched(3), config.dtype);
  const auto results_on = [&](const Backend& backend) {
    const BackwardResult result =
        make_engine(config, backend)
            ->backward(key, {.batch = {features}, .output_gradient = upstream});
    NamedTensors tensors{{"output", result.output}, {"features.grad", result.input_gradient}};
    for (const auto& [name, gradient] : result.gradients) tensors[name + ".grad"] = gradient;
    return tensors;
  };
  CHECK_THAT(mismatch(results_on(stand_in_backend()), results_on(reference_backend()), 1e-11),
             Catch::Equals(""));
}

TEST_CASE("a joining layer skips the inputs that need no gradient") {
  const LayerConfig join = GENERATE(as<LayerConfig>{}, Add{}, Concat{}, TileAssembly{3});
  const NetworkConfig config = NetworkConfig::builder()
                                   .dtype(DType::float64)
                                   .input({2, 3, 4})
                                   .layer(Conv2D{.n_out = 2, .kernel = 1}, {"branch"})
                                   .layer(join, {.inputs = {"input", "branch", "input"}})
                                   .layer(Output{.n_out = 3})
                                   .build();
  CHECK_THAT(mismatch(train(*make_engine(config, stand_in_backend())),
                      train(*make_engine(config, reference_backend())), 1e-11),
             Catch::Equals(""));
}

TEST_CASE("frozen layers pass gradients on, and a product skips the input that needs none") {
  NetworkConfig config = GENERATE(every_pixel_layer(), every_patch_layer());
  const auto check = [&] {
    CHECK_THAT(mismatch(train(*make_engine(config, stand_in_backend())),
                        train(*make_engine(config, reference_backend())), 1e-10),
               Catch::Equals(""));
  };
  for (std::size_t trained = 0; trained < config.layers.size(); ++trained) {
    CAPTURE(trained);
    for (LayerEntry& layer : config.layers) layer.wiring.frozen = &layer != &config.layers[trained];
    if (!Graph(config).layers()[trained].parameters.empty()) check();
  }
}

TEST_CASE("each activation matches the reference wherever it may stand") {
  const auto activation =
      static_cast<Activation>(GENERATE(range(std::size_t{0}, names_of(Activation{}).size())));
  const NetworkConfig config =
      network_of({2, 3, 3}, {Conv2D{.n_out = 3, .kernel = 2, .activation = activation},
                             DepthwiseConv2D{.kernel = 1, .activation = activation},
                             BatchNorm{.activation = activation}, ActivationLayer{activation},
                             Dense{.n_out = 5, .activation = activation},
                             Output{.n_out = 3, .activation = activation, .loss = Loss::mse}});
  const DataSet data = random_data(config, 4);
  CAPTURE(name_of(activation));
  CHECK_THAT(mismatch(trace(*make_engine(config, stand_in_backend()), data),
                      trace(*make_engine(config, reference_backend()), data), 1e-11),
             Catch::Equals(""));
}

TEST_CASE("the penalty and the norm cover a tensor that is longer than their partial sums") {
  NetworkConfig config = network_of({500}, {Dense{.n_out = 70, .l1 = 0.1, .l2 = 0.3}});
  config.updater = Sgd{.learning_rate = 1.0, .clip_norm = 1};
  const DataSet data = random_data(config, 2);
  const auto gpu = make_engine(config, stand_in_backend());
  const auto reference = make_engine(config, reference_backend());
  CHECK_THAT(mismatch(trace(*gpu, data), trace(*reference, data), 1e-11), Catch::Equals(""));
  CHECK_THAT(mismatch(train(*gpu), train(*reference), 1e-11), Catch::Equals(""));
}

TEST_CASE("convolutions that differ only in their groups do not share a choice of algorithm") {
  for (const Index groups : {1, 2}) {
    const long searches = ledger().estimated_searches;
    (void)algorithms_of(
        network_of({3 * groups, 7, 9}, {Conv2D{.n_out = 4, .kernel = 2, .groups = groups}}), {});
    CHECK(ledger().estimated_searches > searches);
  }
}

TEST_CASE("a training step allocates nothing, and moves only the batch and its losses") {
  const NetworkConfig config = network_of(
      {2, 8, 8}, {Conv2D{.n_out = 4, .kernel = 3}, BatchNorm{}, LRN{}, Pool2D{.kernel = 2},
                  Dropout{}, Dense{.n_out = 5}, ActivationLayer{Activation::relu}});
  const Backend& backend = stand_in_backend({.graph = false});
  const std::size_t in_use = ledger().bytes_in_use;
  {
    const auto engine = make_engine(config, backend);
    const DataSet data = random_data(config, 4);
    engine->train(data);
    const stand_in::Ledger before = ledger();
    constexpr std::size_t class_weights = 3;
    engine->train(data);
    CHECK(ledger().allocations == before.allocations);
    CHECK(ledger().bytes_uploaded - before.bytes_uploaded ==
          sizeof(double) * (4 * (2 * 8 * 8 + 3 + 1) + class_weights));
    CHECK(ledger().bytes_downloaded - before.bytes_downloaded == sizeof(double) * 4);
  }
  CHECK(ledger().bytes_in_use == in_use);
}

TEST_CASE("legacy algorithms follow the options, and are searched for once per shape") {
  const NetworkConfig config = network_of({2, 13, 11}, {Conv2D{.n_out = 3, .kernel = 3}});
  const long timed = ledger().timed_searches;
  CHECK(algorithms_of(config, {}) == "forward implicit_precomp_gemm, filter algo_1, data algo_1");
  const long estimated = ledger().estimated_searches;
  (void)algorithms_of(config, {});
  CHECK(ledger().estimated_searches == estimated);
  CHECK(ledger().timed_searches == timed);

  CHECK(algorithms_of(config, {.timed_search = true}) ==
        "forward winograd, filter algo_1, data algo_1");
  CHECK(ledger().timed_searches > timed);

  const ScopedControls lenient({.allows_non_deterministic = true});
  CHECK(algorithms_of(config, {.deterministic = false}) ==
        "forward implicit_precomp_gemm, filter algo_3, data algo_0");
}

TEST_CASE("engines follow the options, and are searched for once per shape") {
  const NetworkConfig config =
      network_of({2, 13, 11}, {Conv2D{.n_out = 3, .kernel = 3}}, DType::float32);
  const long launches = ledger().graph_launches;
  CHECK(algorithms_of(config, {}) == "forward engine 7 with bias, filter engine 7, data engine 7");
  const long searches = ledger().estimated_searches;
  (void)algorithms_of(config, {});
  CHECK(ledger().estimated_searches == searches);
  CHECK(ledger().graph_launches == launches);

  // Either of the two that it times may win.
  CHECK_THAT(algorithms_of(config, {.timed_search = true}),
             Catch::Matches("(\\w+ engine [57]( with bias)?(, )?){3}"));
  CHECK(ledger().graph_launches > launches);

  const ScopedControls lenient({.allows_non_deterministic = true});
  CHECK(algorithms_of(config, {.deterministic = false}) ==
        "forward engine 4 with bias, filter engine 4, data engine 4");
}

TEST_CASE("a convolution's engine takes its bias and its ReLU, and nothing else") {
  const auto forward_of = [](const std::vector<LayerConfig>& layers) {
    const std::string all = algorithms_of(network_of({2, 5, 4}, layers, DType::float32), {});
    return all.substr(0, all.find(','));
  };
  const Conv2D plain{.n_out = 4, .kernel = 2};
  CHECK(forward_of({plain}) == "forward engine 7 with bias");
  CHECK(forward_of({Conv2D{.n_out = 4, .kernel = 2, .activation = Activation::relu}}) ==
        "forward engine 7 with bias and ReLU");
  CHECK(forward_of({plain, ActivationLayer{Activation::relu}}) ==
        "forward engine 7 with bias and ReLU");
  CHECK(forward_of({Conv2D{.n_out = 4, .kernel = 2, .activation = Activation::elu}}) ==
        "forward engine 7");
  CHECK(forward_of({Conv2D{.n_out = 4, .kernel = 2, .bias = false}}) == "forward engine 7");
  CHECK(forward_of({Conv2D{.n_out = 4, .kernel = 2, .groups = 2}}) == "forward engine 7");
}

// Choices last, so each case has a shape of its own.
TEST_CASE("a fused engine is passed over if it drops NaN, or lacks the plain one's tensor cores") {
  const Storage storage = GENERATE(Storage::bfloat16, Storage::float16);
  const auto [controls, columns, algorithm] =
      GENERATE(table<stand_in::Controls, Index, std::string>({
          {stand_in::Controls{}, 21, "forward engine 6 with bias and ReLU"},
          {stand_in::Controls{.fused_relu_drops_nan = true}, 22, "forward engine 6"},
          {stand_in::Controls{.fuses_only_plainly = true}, 23, "forward engine 6"},
      }));
  const ScopedControls scope(controls);
  const NetworkConfig config =
      network_of({2, 1, columns}, {Conv2D{.n_out = 3, .kernel = 1, .activation = Activation::relu}},
                 DType::float32);
  const auto engine = make_engine(config, stand_in_backend({}, storage));
  CHECK(first_algorithm(*engine->plan({})) == algorithm);
  Tensor features = random_data(config, 1).features;
  features.values<float>()[0] = std::nanf("");
  const Tensor output = first_output(*engine, features);
  CHECK(std::isnan(output.at(0)));
  CHECK(output.at(1) >= 0);
}

TEST_CASE("a weight gradient past float16's range is not finite, though its terms are") {
  const NetworkConfig config = network_of(
      {1, 32, 32}, {Conv2D{.n_out = 1, .kernel = 1, .bias = false}, LossLayer{.loss = Loss::mse}},
      DType::float32);
  const auto engine = make_engine(config, stand_in_backend({}, Storage::float16),
                                  {.precision = Precision::float16});
  engine->parameters().set_value(engine->parameters().at("0.weight"), Tensor({1, 1, 1, 1}));
  const Tensor ones({1, 1, 32, 32}, std::vector(1024, 1.0F));
  // The gradient is -2, and so fits from a scale of 2^14 down.
  for (const Index skipped : {1, 2, 2}) {
    engine->train({ones, ones});
    CHECK(engine->progress().loss_scale.skipped_steps == skipped);
  }
  CHECK(engine->loss_scale() == 0x1p14);
}

TEST_CASE("a GPU that is too old for bfloat16 declines it, and takes float16") {
  const NetworkConfig config = every_layer(DType::float32);
  const Backend& brain = stand_in_backend({}, Storage::bfloat16);
  CHECK(brain.why_no_gain(Precision::bfloat16).empty());
  const ScopedControls turing({.compute_major = 7});
  CHECK_THAT(brain.why_no_gain(Precision::bfloat16), Contains("compute 8.0"));
  CHECK_THROWS_WITH(make_engine(config, brain), Contains("use float16"));
  CHECK_NOTHROW(make_engine(config, stand_in_backend({}, Storage::float16)));
}

// The validator relies on this: it puts the reference's output in place before backward, so that a
// ReLU which rounding has flipped is no fault.
TEST_CASE("a ReLU's slope comes from its output, with no copy of its input") {
  const auto engine = make_engine(
      network_of({4}, {Dense{.n_out = 6, .activation = Activation::relu}}), stand_in_backend());
  const Requirements& needs = engine->plan(PlanKey::training(2))->steps[0].helper->requirements();
  CHECK(needs.backward_reads_output);
  CHECK(needs.saved_bytes == 0);
}

TEST_CASE("TF32 is opt-in") {
  const LayerConfig layer = GENERATE(LayerConfig(Conv2D{.n_out = 64, .kernel = 1, .bias = false}),
                                     LayerConfig(Dense{.n_out = 64, .bias = false}));
  const float value = 1 + 0x1p-12F;
  const auto through_identity = [&](const CudnnOptions& options) {
    const auto engine =
        make_engine(network_of({64, 1, 1}, {layer}, DType::float32), stand_in_backend(options));
    const Parameters::Entry& weight = engine->parameters().at("0.weight");
    Tensor identity(weight.spec->shape);
    for (Index i = 0; i < 64; ++i) identity.values<float>()[i * 65] = 1;
    engine->parameters().set_value(weight, identity);
    return first_output(*engine, Tensor({1, 64, 1, 1}, std::vector(64, value))).at(5);
  };
  CHECK(through_identity({.tf32 = true}) == 1);
  CHECK(through_identity({}) == value);
}

TEST_CASE("running out of GPU memory gives the size, and leaves the network sound") {
  const NetworkConfig config = every_layer();
  const auto engine = make_engine(config, stand_in_backend());
  const ScopedControls small({.capacity = ledger().bytes_in_use + (std::size_t{1} << 20)});
  CHECK_THROWS_MATCHES(
      Buffer(stand_in_backend().device(), std::size_t{3} << 20), Error,
      Catch::Predicate<Error>([](const Error& error) {
        return std::string_view(error.what()).starts_with("out of GPU memory: 3.0 MiB");
      }));
  CHECK_THROWS_WITH(engine->train(random_data(config, 2000)), Contains("smaller batch size"));
  CHECK(cudaGetLastError() == cudaSuccess);
  CHECK(train(*engine) == train(*make_engine(config, stand_in_backend())));
}

TEST_CASE("threads predict at once, and each keeps its own current GPU") {
  const NetworkConfig config = every_layer(DType::float32);
  const auto engine = make_engine(config, stand_in_backend());
  const DataSet data = random_data(config, 6);
  const auto predict = [&](int gpu) {
    cudaSetDevice(gpu);
    Tensor output({6, 3});
    for (int i = 0; i < 50; ++i) {
      engine->infer({.batch = {data.features}, .output = output.bytes().data()});
    }
    cudaGetDevice(&gpu);
    return std::pair(output, gpu);
  };
  const Tensor expected = predict(0).first;
  std::vector<std::future<std::pair<Tensor, int>>> results;
  for (const int gpu : {0, 1, 0, 1}) {
    results.push_back(std::async(std::launch::async, predict, gpu));
  }
  for (int i = 0; i < 4; ++i) CHECK((results[i].get() == std::pair(expected, i % 2)));
}

TEST_CASE("the probes hold on the stand-in, and a replay notices one changed value") {
  Recording recording = record(stand_in_backend);
  CHECK_THAT(failures(recording.findings), Catch::Equals(std::vector<std::string>{}));
  recording.vectors.tensors.at("lrn.float64.out.layer").values<double>()[3] += 1e-8;
  const std::vector<Finding> findings = replay(recording.vectors, reference_for_all);
  CHECK(findings.size() > 2 * questions().size());
  REQUIRE(failures(findings).size() == 1);
  CHECK_THAT(failures(findings).front(), Contains("lrn.float64"));
}

TEST_CASE("the probes would notice TF32") {
  const auto always_tf32 = [](const CudnnOptions& /*options*/, Storage storage) -> const Backend& {
    return stand_in_backend({.tf32 = true}, storage);
  };
  const auto lines = failures(record(always_tf32).findings);
  for (const char* probe : {"conv_exact.float32", "dense_exact.float32"}) {
    CHECK(std::ranges::any_of(lines,
                              [&](const std::string& line) { return line.starts_with(probe); }));
  }
}

}  // namespace
}  // namespace lamina::test
