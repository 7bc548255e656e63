// Users' own layers. They are written against the public headers alone.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <stdexcept>
#include <thread>

#include <catch2/catch.hpp>

#include <lamina/lamina.hpp>
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

/// y = gain * (W a + b) * c, for two flat inputs a and c. It has no helper.
struct Gate {
  static constexpr std::string_view type = "gate";
  double gain = 1;
  std::optional<double> l2{};

  void fields(FieldList& list) {
    list.optional("gain", gain, {.above = 0, .at_most = 10});
    list.optional("l2", l2, {.at_least = 0});
  }
  Shape setup(LayerSetup& layer) const {
    if (layer.inputs().size() != 2) throw std::invalid_argument("a gate takes two inputs");
    const Index outputs = layer.inputs()[1].elements();
    if (l2) layer.defaults().l2 = *l2;
    layer.add_weight("weight", {outputs, layer.inputs()[0].elements()});
    layer.add_parameter("bias", {outputs}, {.mean = layer.defaults().bias_init});
    return {outputs};
  }

  template <class Pass>
  static auto sum_at(const Pass& pass, Index n, Index o) {
    const auto a = pass.input(0), weight = pass.parameter(0);
    const Index width = weight.shape()[1];
    auto sum = pass.parameter(1)[o];
    for (Index i = 0; i < width; ++i) sum += weight[o * width + i] * a[n * width + i];
    return sum;
  }
  template <class T>
  void forward(const ForwardPass<T>& pass) const {
    const auto y = pass.output();
    const Index outputs = y.shape()[1];
    for (Index k = 0; k < y.size(); ++k) {
      y[k] = T(gain) * sum_at(pass, k / outputs, k % outputs) * pass.input(1)[k];
    }
  }
  template <class T>
  void backward(const BackwardPass<T>& pass) const {
    const auto dy = pass.output_gradient(), weight = pass.parameter(0);
    const Index outputs = weight.shape()[0], width = weight.shape()[1];
    for (Index k = 0; k < dy.size(); ++k) {
      const Index n = k / outputs, o = k % outputs;
      const T inner = T(gain) * dy[k] * pass.input(1)[k];
      pass.input_gradient(1)[k] = T(gain) * dy[k] * sum_at(pass, n, o);
      pass.parameter_gradient(1)[o] += inner;
      for (Index i = 0; i < width; ++i) {
        pass.parameter_gradient(0)[o * width + i] += inner * pass.input(0)[n * width + i];
        pass.input_gradient(0)[n * width + i] += inner * weight[o * width + i];
      }
    }
  }
};

/// Doubles a random half of its values in training, and copies them in inference.
struct Flicker {
  static constexpr std::string_view type = "flicker";

  static Shape setup(LayerSetup& layer) { return layer.input(); }
  template <class T>
  static void apply(const LayerPass& pass, TensorSpan<const T> from, TensorSpan<T> to) {
    for (Index i = 0; i < from.size(); ++i) {
      const bool doubles = pass.mode() == Mode::training && ((pass.seed() >> (i % 64)) & 1U) != 0;
      to[i] = doubles ? 2 * from[i] : from[i];
    }
  }
  template <class T>
  static void forward(const ForwardPass<T>& pass) {
    apply(pass, pass.input(), pass.output());
  }
  template <class T>
  static void backward(const BackwardPass<T>& pass) {
    apply(pass, pass.output_gradient(), pass.input_gradient());
  }
};

struct FastFlicker {
  static inline std::atomic<int> calls = 0;
  static inline std::atomic<bool> is_wrong = false;

  static std::string decline(const Flicker& /*layer*/, const HelperQuery& query) {
    return query.inputs[0].elements() > 100 ? "it takes at most 100 values" : "";
  }
  template <class T>
  static void forward(const Flicker& /*layer*/, const ForwardPass<T>& pass) {
    ++calls;
    Flicker::forward(pass);
    if (is_wrong) pass.output()[0] += 1;
  }
  template <class T>
  static void backward(const Flicker& /*layer*/, const BackwardPass<T>& pass) {
    Flicker::backward(pass);
  }
};

/// Has a setting of each kind, and misbehaves on request.
struct Sampler : Flicker {
  static constexpr std::string_view type = "sampler";
  enum class Slip { none, rank, empty, twice, dots, flat_weight, overrun, index, throws, key };

  int count = 0;
  Index size = 1;
  bool flag = false;
  std::string label{};
  std::vector<Index> sizes{};
  std::vector<double> rates{};
  std::optional<Index> depth{};
  Slip slip = Slip::none;

  void fields(FieldList& list) {
    list.required("count", count, {.at_least = 0, .below = 5});
    list.optional(std::string("a_key_that_is_") + "a_temporary", size);
    list.optional("flag", flag);
    list.optional("label", label);
    list.optional("sizes", sizes, {.at_least = 1});
    list.optional("rates", rates);
    list.optional("depth", depth);
    list.choice("slip", slip,
                {"none", "rank", "empty", "twice", "dots", "flat_weight", "overrun", "index",
                 "throws", "key"});
    if (slip == Slip::key) list.optional("name", label);
  }
  Shape setup(LayerSetup& layer) const {
    switch (slip) {
      case Slip::rank: return {2, 3, 1, 1};
      case Slip::empty: return {0};
      case Slip::overrun: return {1};
      case Slip::twice: layer.add_parameter("p", {1}), layer.add_parameter("p", {2}); break;
      case Slip::dots: layer.add_parameter("a.b", {1}); break;
      case Slip::flat_weight: layer.add_weight("w", {4}); break;
      default: break;
    }
    return layer.input();
  }
  template <class T>
  void forward(const ForwardPass<T>& pass) const {
    if (slip == Slip::index) (void)pass.parameter(0);
    if (slip == Slip::throws && pass.input()[0] < 0) throw std::domain_error("a negative input");
    Flicker::forward(pass);
  }
};

Sampler slipping(Sampler::Slip slip) {
  Sampler sampler;
  sampler.slip = slip;
  return sampler;
}

void register_all() {
  [[maybe_unused]] static const bool once = [] {
    register_layer<Gate>();
    register_layer<Flicker>();
    register_helper<Flicker, FastFlicker>();
    register_layer<Sampler>();
    return true;
  }();
}

/// The gate's first input is the features, whose gradient nobody reads.
NetworkConfig gated_network(DType dtype = DType::float64, const Gate& gate = {}) {
  register_all();
  return NetworkConfig::builder()
      .dtype(dtype)
      .updater(Nesterovs{.learning_rate = 0.02})
      .input({2, 2, 3})
      .layer(Dense{.n_out = 6, .activation = Activation::tanh}, {.name = "side"})
      .layer(gate, {.name = "gate", .inputs = {"input", "side"}})
      .layer(Flicker{}, {.name = "flicker"})
      .layer(Output{.n_out = 3})
      .build();
}

std::string json_with(std::string_view layer) {
  register_all();
  return std::string(R"({"input": [4], "layers": [)").append(layer) +
         R"(, {"type": "output", "n_out": 2}]})";
}

std::string error_in(std::string_view layer) {
  return input_error_of([&] { (void)NetworkConfig::from_json(json_with(layer)); });
}

std::string error_building(const LayerConfig& layer) {
  register_all();
  return input_error_of([&] { (void)network_of({4}, {layer}); });
}

// Names that cannot be registered.
struct SecondDense : Flicker {
  static constexpr std::string_view type = "dense";
};
struct SecondFlicker : Flicker {};
struct Default : Flicker {
  static constexpr std::string_view type = "default";
};
struct Spaced : Flicker {
  static constexpr std::string_view type = "two words";
};
// A name that was free when programs could first register types.
struct OwnLayerNorm : Flicker {
  static constexpr std::string_view type = "layer_norm";
};
// Never registered, and registered late.
struct Stranger : Flicker {
  static constexpr std::string_view type = "stranger";
};
struct Latecomer : Flicker {
  static constexpr std::string_view type = "latecomer";
};

TEST_CASE("a program's type keeps a name that a built-in layer took later") {
  const Tensor features({1, 2}, std::vector{1.0, 5.0});
  const auto first_output_of = [&](const LayerConfig& layer) {
    const MultiLayerNetwork network(network_of({2}, {layer}));
    return MultiLayerNetwork::from_bytes(network.to_bytes()).output(features, "0");
  };
  register_layer<OwnLayerNorm>();
  CHECK(first_output_of(OwnLayerNorm{}) == features);
  unregister_layer_type(OwnLayerNorm::type);
  CHECK(first_output_of(LayerNorm{}).at(1) == Approx(1));
}

TEST_CASE("a user's layer trains, and comes back from a model file") {
  const NetworkConfig config = gated_network(GENERATE(DType::float32, DType::float64), {.gain = 2});
  const WorkspaceMode workspace = GENERATE(WorkspaceMode::enabled, WorkspaceMode::none);
  MultiLayerNetwork network(config, {.workspace = {workspace, workspace}});
  const DataSet data = random_data(config, 16);
  const double first_score = network.score(data);
  const Tensor first_weight = network.parameter("gate.weight");
  for (int step = 0; step < 60; ++step) network.fit(data);
  CHECK(network.score(data) < first_score / 2);
  CHECK(network.parameter("gate.weight") != first_weight);

  const TempFolder folder;
  network.save(folder / "model.safetensors");
  const auto loaded = MultiLayerNetwork::load(folder / "model.safetensors");
  CHECK(loaded.config().layers[1].config.get_if<Gate>()->gain == 2);
  CHECK(loaded.output(data.features) == network.output(data.features));
}

TEST_CASE("a user's layer passes the tester, with one input or several") {
  register_all();
  for (const LayerTest& test : {LayerTest{.layer = Gate{.gain = 3}, .inputs = {{2, 2, 3}, {5}}},
                                LayerTest{.layer = Flicker{}, .inputs = {{3, 2, 2}}}}) {
    const LayerTestReport report = test_layer(test);
    INFO(report.to_text());
    CHECK(report.passed());
    CHECK(report.result_of(TestModule::helpers).verdict() ==
          (test.layer.type() == Gate::type ? Verdict::skipped : Verdict::passed));
  }
}

TEST_CASE("a user's layer may read one source twice") {
  register_all();
  const NetworkConfig config = NetworkConfig::builder()
                                   .dtype(DType::float64)
                                   .input({3})
                                   .layer(Dense{.n_out = 4}, {.name = "a"})
                                   .layer(Gate{}, {.inputs = {"a", "a"}})
                                   .layer(Output{.n_out = 2})
                                   .build();
  MultiLayerNetwork network(config);
  const DataSet data = random_data(config, 3);
  const double slope = network.gradients(data).parameters.at("a.bias").at(0);
  const auto score_at = [&](double bias) {
    network.set_parameter("a.bias", Tensor({4}, std::vector<double>{bias, 0, 0, 0}));
    return network.score(data);
  };
  CHECK(slope == Approx((score_at(1e-6) - score_at(-1e-6)) / 2e-6).epsilon(1e-6));
}

TEST_CASE("a user's weights follow the defaults, and other parameters have no penalty") {
  NetworkConfig config = gated_network();
  config.input = {400};
  config.defaults = {.weight_init = WeightInit::he, .bias_init = 0.5};
  const MultiLayerNetwork plain(config);
  double squares = 0;
  for (const double w : values_of(plain.parameter("gate.weight"))) squares += w * w;
  CHECK(squares / (6 * 400) == Approx(2.0 / 400).epsilon(0.1));
  CHECK(values_of(plain.parameter("gate.bias")) == std::vector<double>(6, 0.5));

  const DataSet data = random_data(config, 2);
  config.layers[1].config = Gate{.l2 = 0.1};
  CHECK(MultiLayerNetwork(config).score(data) - plain.score(data) == Approx(0.05 * squares));

  config.defaults.l1 = 0.25;
  config.defaults.weight_decay = 0.75;
  const std::vector<ParameterSpec> specs = Graph(config).layers()[1].parameters;
  CHECK(std::tuple(specs[0].l1, specs[0].l2, specs[0].weight_decay) == std::tuple(0.25, 0.1, 0.75));
  CHECK(std::tuple(specs[1].l1, specs[1].l2, specs[1].weight_decay) == std::tuple(0.0, 0.0, 0.0));
}

TEST_CASE("a user's layer knows its mode, and gets a new seed at each step") {
  register_all();
  const NetworkConfig config = network_of({64}, {Flicker{}});
  MultiLayerNetwork network(config);
  const DataSet data = random_data(config, 1);
  const auto output_in = [&](Mode mode) {
    return network.activations(data.features, mode).at("0");
  };
  CHECK(output_in(Mode::inference) == data.features);
  const Tensor first = output_in(Mode::training);
  CHECK(first != data.features);
  CHECK(output_in(Mode::training) == first);
  network.fit(data);
  CHECK(output_in(Mode::training) != first);
}

TEST_CASE("one field list reads and writes every kind of setting") {
  const NetworkConfig config = NetworkConfig::from_json(json_with(
      R"({"type": "sampler", "count": 4, "a_key_that_is_a_temporary": -5000000000, "flag": true,
          "label": "é", "sizes": [1, 2], "rates": [0.5], "depth": 7, "slip": "throws"})"));
  const NetworkConfig again = NetworkConfig::from_json(config.to_json());
  const Sampler& read = *again.layers[0].config.get_if<Sampler>();
  CHECK(std::tuple(read.count, read.size, read.flag) == std::tuple(4, -5000000000, true));
  CHECK(read.label == "é");
  CHECK(read.sizes == std::vector<Index>{1, 2});
  CHECK(read.rates == std::vector{0.5});
  CHECK(read.depth == 7);
  CHECK(read.slip == Sampler::Slip::throws);
  CHECK_THAT(network_of({4}, {Sampler{}}).to_json(), !Contains("depth"));
}

TEST_CASE("errors in a user's settings give the path and the remedy") {
  CHECK_THAT(error_in(R"({"type": "gate", "gian": 2})"),
             Contains("network.layers[0].gian") && Contains("did you mean \"gain\""));
  CHECK_THAT(error_in(R"({"type": "gate", "gain": 0})"),
             Contains("layers[0].gain") && Contains("above 0 and at most 10"));
  CHECK(error_building(Gate{.gain = 0.0}) == error_in(R"({"type": "gate", "gain": 0.0})"));
  CHECK_THAT(error_in(R"({"type": "gat"})"), Contains("did you mean \"gate\""));
  CHECK_THAT(error_in(R"({"type": "sampler"})"), Contains("\"count\" is missing"));
  CHECK_THAT(error_in(R"({"type": "sampler", "count": 5})"), Contains("below 5"));
  CHECK_THAT(error_in(R"({"type": "sampler", "count": 1.5})"), Contains("a whole number"));
  CHECK_THAT(error_in(R"({"type": "sampler", "count": 1, "sizes": [1, 0]})"),
             Contains("layers[0].sizes[1]"));
  CHECK_THAT(error_in(R"({"type": "sampler", "count": 1, "slip": "nome"})"),
             Contains("layers[0].slip") && Contains("did you mean \"none\""));
}

TEST_CASE("a slip in a user's setup is an error that names the layer") {
  using enum Sampler::Slip;
  CHECK_THAT(error_building(Gate{}), Contains("layers[0] (gate): a gate takes two inputs"));
  CHECK_THAT(error_building(slipping(rank)),
             Contains("layers[0] (sampler)") && Contains("[2, 3, 1, 1]"));
  CHECK_THAT(error_building(slipping(empty)), Contains("output shape [0]"));
  CHECK_THAT(error_building(slipping(twice)), Contains("two parameters named \"p\""));
  CHECK_THAT(error_building(slipping(dots)), Contains("\"a.b\" cannot name a parameter"));
  CHECK_THAT(error_building(slipping(flat_weight)), Contains("give it initial values"));
  CHECK_THAT(error_building(slipping(key)), Contains("\"name\", which is taken"));
}

TEST_CASE("a slip in a user's pass is an error that names the layer") {
  register_all();
  const Tensor ones({1, 4}, std::vector<double>(4, 1));
  const auto network_with = [](Sampler::Slip slip) {
    return MultiLayerNetwork(network_of({4}, {slipping(slip)}));
  };
  CHECK_THROWS_WITH(
      network_with(Sampler::Slip::overrun).output(ones),
      Contains("layer \"0\" (sampler), in forward: position 1 is outside the output"));
  CHECK_THROWS_WITH(network_with(Sampler::Slip::index).output(ones), Contains("no parameter 0"));

  MultiLayerNetwork network = network_with(Sampler::Slip::throws);
  const NamedTensors before = parameters_of(network);
  DataSet batch{Tensor({1, 4}, std::vector<double>(4, -1)), Tensor({1}, DType::int64)};
  try {
    network.fit(batch);
    FAIL("it did not throw");
  } catch (const Error& error) {
    CHECK_THAT(error.what(), Contains("(sampler), in forward: a negative input"));
    CHECK_THROWS_AS(std::rethrow_if_nested(error), std::domain_error);
  }
  CHECK(parameters_of(network) == before);
  batch.features = ones;
  CHECK(std::isfinite(network.fit(batch)));
}

TEST_CASE("registration refuses names that are taken or unusable") {
  register_all();
  CHECK_THAT(input_error_of(register_layer<Gate>), Contains("already") && Contains("\"gate\""));
  CHECK_THAT(input_error_of(register_layer<SecondDense>), Contains("already"));
  CHECK_THAT(input_error_of(register_layer<Default>), Contains("runtime.helpers"));
  CHECK_THAT(input_error_of(register_layer<Spaced>), Contains("cannot name a layer type"));
  CHECK_THAT(error_building(SecondFlicker{}), Contains("another struct is registered"));

  CHECK_THAT(input_error_of(register_helper<Flicker, FastFlicker>), Contains("already has"));
  for (const auto action :
       {register_helper<Stranger, FastFlicker>, register_helper<SecondDense, FastFlicker>,
        register_helper<SecondFlicker, FastFlicker>}) {
    CHECK_THAT(input_error_of(action), Contains("call lamina::register_layer for it first"));
  }
}

TEST_CASE("an unregistered type is named, with the way to register it") {
  const auto says_how = Catch::Matches(R"(.*"stranger".*lamina::register_layer.*)");
  CHECK_THAT(error_in(R"({"type": "stranger"})"), Contains("layers[0].type") && says_how);
  CHECK_THAT(error_building(Stranger{}), says_how);
  CHECK_THAT(input_error_of([] { (void)test_layer({.layer = Stranger{}, .inputs = {{4}}}); }),
             says_how);

  const TempFolder folder;
  MultiLayerNetwork(gated_network()).save(folder / "model.safetensors");
  const Outcome outcome = folder.lamina("summary model.safetensors");
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, Contains("model.safetensors") && Contains("\"gate\"") &&
                              Contains("lamina::register_layer"));
}

TEST_CASE("a type may be registered while other threads read configs") {
  const std::string json = gated_network().to_json();
  std::atomic<int> read = 0;
  {
    const std::jthread reader([&] {
      for (int i = 0; i < 20; ++i) read += NetworkConfig::from_json(json).to_json() == json ? 1 : 0;
    });
    register_layer<Latecomer>();
  }
  CHECK(read == 20);
  CHECK(error_in(R"({"type": "latecomer"})") == "no error");
}

TEST_CASE("runtime.helpers chooses a user's helper by type, unless it declines") {
  register_all();
  const auto helper_runs = [](Index width, std::string_view helpers) {
    const NetworkConfig network = network_of({width}, {Flicker{}});
    const Config config = Config::from_json(std::string(R"({"network": )") + network.to_json() +
                                            R"(, "runtime": {"helpers": )" + helpers.data() + "}}");
    const int before = FastFlicker::calls;
    (void)MultiLayerNetwork(network, config.runtime).output(random_data(network, 1).features);
    return FastFlicker::calls > before;
  };
  CHECK(helper_runs(4, R"("auto")"));
  CHECK(helper_runs(4, R"({"default": "reference", "flicker": "cpu"})"));
  CHECK_FALSE(helper_runs(4, R"({"flicker": "reference"})"));
  CHECK_FALSE(helper_runs(101, R"("cpu")"));
}

TEST_CASE("the validator passes over a user's layer that has no helper, and says so") {
  const NetworkConfig config = gated_network(GENERATE(DType::float32, DType::float64));
  for (const std::vector<TestCase>& cases : {standard_cases(config), std::vector{TestCase{}}}) {
    const ValidationReport report = validate(config, cases);
    INFO(report.to_text());
    CHECK(report.passed());
    CHECK(report.cases.back().layer_types ==
          std::vector<std::string>{"dense", "flicker", "output"});
    CHECK_THAT(report.to_text(), Contains("note: The layer type gate has no cpu helper"));
  }
  const TestCase by_name{.layer_types = {"gate"}};
  CHECK_THAT(input_error_of([&] { (void)validate(config, {by_name}); }), Contains("(gate"));
  CHECK_THAT(input_error_of([&] { (void)validate(config, standard_cases(config, by_name)); }),
             Contains("(gate"));
}

TEST_CASE("the validator finds a user's wrong helper") {
  const NetworkConfig config = gated_network();
  FastFlicker::is_wrong = true;
  const ValidationReport report = validate(config, {TestCase{}});
  FastFlicker::is_wrong = false;
  REQUIRE(report.cases[0].failure);
  CHECK(report.cases[0].failure->tensor == "flicker.output");
}

}  // namespace
}  // namespace lamina::test
