// Each module of the layer tester must fail on the fault that it is for, and on no other.

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include <lamina/lamina.hpp>
#include "core/json.hpp"
#include "layers/contract/layer.hpp"
#include "tests/support/files.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

enum Fault : int {
  none,
  second_input_gradient,
  one_value_of_a_gradient,
  parameter_gradient,
  missing_gradient,
  slope_below_the_kink,
  leak_in_training,
  leak_in_inference,
  leak_in_backward,
  batch_size_matters,
  throws,
  throws_a_number,
  not_a_number,
  helper_output,
  helper_in_inference,
  helper_in_float32,
  helper_input_gradient,
  helper_parameter_gradient,
  helper_as_first_layer,
  helper_throws,
  helper_declines,
};

/// y = scale * relu(a) * w[0] + b * w[1] + shift, with one planted fault.
struct Planted {
  static constexpr std::string_view type = "planted";
  int fault = none;
  bool admits_coupling = false;
  std::string label{};
  // The field list leaves these two out.
  double scale = 1;
  double initial_shift = 0;

  void fields(FieldList& list) {
    list.optional("fault", fault);
    list.optional("admits_coupling", admits_coupling);
    list.optional("label", label);
  }
  Shape setup(LayerSetup& layer) const {
    layer.add_weight("weight", {2}, InitialValues{.mean = 1});
    layer.add_parameter("shift", {1}, {.mean = initial_shift});
    if (admits_coupling) layer.couple_examples();
    return layer.inputs()[0];
  }

  /// How much of the next example's b each output gets.
  [[nodiscard]] double leak(Mode mode) const {
    return fault == (mode == Mode::training ? leak_in_training : leak_in_inference) ? 1e-4 : 0;
  }

  template <class T>
  void forward(const ForwardPass<T>& pass) const {
    if (fault == throws) throw std::runtime_error(label);
    if (fault == throws_a_number) throw 7;
    const auto a = pass.input(0), b = pass.input(1), w = pass.parameter(0);
    const auto y = pass.output();
    const Index width = a.size() / pass.batch_size();
    for (Index i = 0; i < a.size(); ++i) {
      y[i] = T(scale) * std::max<T>(a[i], 0) * w[0] + b[i] * w[1] + pass.parameter(1)[0] +
             T(leak(pass.mode())) * b[(i + width) % b.size()];
    }
    if (fault == not_a_number) y[0] = std::log(-std::abs(a[0]));
    if (fault == batch_size_matters) std::ranges::for_each(y, [&](T& v) { v += T(a.size()); });
  }

  template <class T>
  void backward(const BackwardPass<T>& pass) const {
    const auto a = pass.input(0), b = pass.input(1), w = pass.parameter(0);
    const auto dy = pass.output_gradient();
    const auto da = pass.input_gradient(0), db = pass.input_gradient(1);
    const auto dw = pass.parameter_gradient(0), dshift = pass.parameter_gradient(1);
    const Index width = a.size() / pass.batch_size();
    const T slope_below = fault == slope_below_the_kink ? T(0.01) : 0;
    for (Index i = 0; i < a.size(); ++i) {
      da[i] = T(scale) * dy[i] * w[0] * (a[i] > 0 ? 1 : slope_below);
      db[i] += dy[i] * w[1] * T(fault == second_input_gradient ? 1.01 : 1);
      db[(i + width) % b.size()] +=
          dy[i] * T(fault == leak_in_backward ? 1e-4 : leak(Mode::training));
      dw[0] += T(scale) * dy[i] * std::max<T>(a[i], 0);
      dw[1] += dy[i] * b[i];
      if (fault != missing_gradient) dshift[0] += dy[i];
    }
    if (fault == parameter_gradient) dw[1] *= T(1.01);
    if (fault == one_value_of_a_gradient) db[db.size() / 3] *= T(1.01);
  }
};

struct PlantedHelper {
  static std::string decline(const Planted& layer, const HelperQuery& /*query*/) {
    return layer.fault == helper_declines ? "not today" : "";
  }
  template <class T>
  static void forward(const Planted& layer, const ForwardPass<T>& pass) {
    if (layer.fault == helper_throws) throw std::runtime_error("out of order");
    layer.forward(pass);
    if (layer.fault == helper_output) pass.output()[5] += T(1e-6);
    if ((layer.fault == helper_in_inference && pass.mode() == Mode::inference) ||
        (layer.fault == helper_in_float32 && std::is_same_v<T, float>)) {
      pass.output()[5] += T(0.1);
    }
  }
  template <class T>
  static void backward(const Planted& layer, const BackwardPass<T>& pass) {
    if (layer.fault == helper_as_first_layer && !pass.needs_input_gradient()) return;
    layer.backward(pass);
    if (layer.fault == helper_input_gradient) pass.input_gradient(1)[5] += T(0.01);
    if (layer.fault == helper_parameter_gradient) pass.parameter_gradient(0)[1] += T(0.1);
  }
};

/// A ReLU whose helper differs from it only at exactly zero.
struct Hinge {
  static constexpr std::string_view type = "hinge";

  static Shape setup(LayerSetup& layer) { return layer.input(); }
  template <class T>
  static void forward(const ForwardPass<T>& pass) {
    std::ranges::transform(pass.input(), pass.output().data(),
                           [](T x) { return std::max<T>(x, 0); });
  }
  template <class T>
  static void backward(const BackwardPass<T>& pass) {
    std::ranges::transform(pass.input(), pass.output_gradient(), pass.input_gradient().data(),
                           [](T x, T dy) { return x > 0 ? dy : 0; });
  }
};

struct HingeHelper {
  template <class T>
  static void forward(const Hinge& /*layer*/, const ForwardPass<T>& pass) {
    Hinge::forward(pass);
  }
  template <class T>
  static void backward(const Hinge& /*layer*/, const BackwardPass<T>& pass) {
    std::ranges::transform(pass.input(), pass.output_gradient(), pass.input_gradient().data(),
                           [](T x, T dy) { return x >= 0 ? dy : 0; });
  }
};

LayerTestReport run(LayerTest test) {
  [[maybe_unused]] static const bool once = [] {
    register_layer<Planted>();
    register_helper<Planted, PlantedHelper>();
    register_layer<Hinge>();
    register_helper<Hinge, HingeHelper>();
    return true;
  }();
  test.helpers = Helpers::cpu;
  return test_layer(test);
}

LayerTestReport run(const Planted& layer, const Shape& shape = {3, 4, 5}, std::uint64_t seed = 0) {
  return run({.layer = layer, .inputs = {shape, shape}, .trials = 1, .seed = seed});
}

/// Each as "module: check".
std::vector<std::string> failures_of(const LayerTestReport& report) {
  std::vector<std::string> failures;
  const Json record = parse_json(report.to_json());
  for (const Json& module : record["modules"]) {
    for (const Json& check : module["checks"]) {
      if (check["result"] != "failed") continue;
      failures.push_back(module["name"].get<std::string>().append(": ").append(check["name"]));
    }
  }
  CHECK(report.passed() == failures.empty());
  return failures;
}

void expect_failures(const Planted& layer, const std::vector<std::string>& expected) {
  const LayerTestReport report = run(layer);
  INFO(report.to_text());
  CHECK(failures_of(report) == expected);
}

TEST_CASE("the tester passes every module on a correct layer, at any seed") {
  const LayerTestReport report = run({}, {3, 4, 5}, GENERATE(range(0, 8)));
  INFO(report.to_text());
  REQUIRE(report.modules.size() == 5);
  for (const ModuleResult& result : report.modules) CHECK(result.verdict() == Verdict::passed);
}

TEST_CASE("the tester passes on six tiles in two columns") {
  const LayerTestReport report =
      run({.layer = TileAssembly{.columns = 2},
           .inputs =
               {{25, 50, 50}, {25, 50, 25}, {25, 50, 50}, {25, 50, 25}, {25, 25, 50}, {25, 25, 25}},
           .batch_size = 5,
           .trials = 5});
  INFO(report.to_text());
  CHECK(report.output == Shape{25, 125, 75});
  CHECK(report.passed());
  CHECK(report.result_of(TestModule::gradients).checks.size() == 6);
  CHECK(report.result_of(TestModule::helpers).verdict() == Verdict::passed);
  CHECK_THAT(report.to_text(), Contains("Batch size 5, 5 trials, float32, inputs [25, 50, 50], ["));
}

TEST_CASE("finite differences name the one gradient that is wrong by 1%") {
  expect_failures({second_input_gradient}, {"gradients: input 1"});
  expect_failures({parameter_gradient}, {"gradients: weight"});
  expect_failures({missing_gradient}, {"gradients: shift"});
  expect_failures({slope_below_the_kink}, {"gradients: input 0"});
}

TEST_CASE("finite differences find one wrong value among thousands") {
  CHECK(failures_of(run({.layer = Planted{one_value_of_a_gradient},
                         .inputs = std::vector(2, Shape{GENERATE(2000, 40'000)}),
                         .modules = {TestModule::gradients}})) ==
        std::vector<std::string>{"gradients: input 1"});
}

TEST_CASE("finite differences hold where most steps cross a kink, and still fail there") {
  const auto gradients_of = [](const LayerConfig& layer, const std::vector<Shape>& inputs) {
    return run({.layer = layer,
                .inputs = inputs,
                .range = InputRange{-1e-5, 1e-5},
                .modules = {TestModule::gradients}});
  };
  const Shape shape{2, 6, 6};
  CHECK(gradients_of(Pool2D{.kernel = 3, .stride = 1}, {shape}).passed());
  CHECK(gradients_of(Planted{}, {shape, shape}).passed());
  CHECK_FALSE(gradients_of(Planted{slope_below_the_kink}, {shape, shape}).passed());
}

TEST_CASE("a layer that gives only zeros is skipped, and not passed") {
  const LayerTestReport report = run({.layer = ActivationLayer{Activation::relu},
                                      .inputs = {{8}},
                                      .range = InputRange{-2, -1},
                                      .modules = {TestModule::gradients, TestModule::helpers}});
  for (const ModuleResult& result : report.modules) CHECK(result.verdict() == Verdict::skipped);
  CHECK_FALSE(report.passed());
}

TEST_CASE("independence fails on examples that leak, unless the layer says that they do") {
  const std::string training = "independence: training mode, forward and backward";
  const std::string alone = "independence: inference mode, one example alone";
  expect_failures({leak_in_training}, {training});
  expect_failures({leak_in_backward}, {"gradients: input 1", training});
  expect_failures({batch_size_matters}, {alone});
  expect_failures({.fault = leak_in_training, .admits_coupling = true}, {});
  expect_failures({.fault = leak_in_inference, .admits_coupling = true},
                  {"independence: inference mode", alone});
}

TEST_CASE("the round trip fails on a setting that the field list leaves out") {
  expect_failures({.scale = 2}, {"round_trip: the same parameters and results"});
  expect_failures({.initial_shift = 2}, {"round_trip: the same parameters and results"});
}

TEST_CASE("a wrong helper fails in the precisions and modes in which it is wrong") {
  const std::string inference32 = "helpers: cpu, float32, inference mode";
  const std::string training32 = "helpers: cpu, float32, training mode";
  const std::string inference64 = "helpers: cpu, float64, inference mode";
  const std::string training64 = "helpers: cpu, float64, training mode";
  expect_failures({helper_output}, {inference64, training64});
  expect_failures({helper_in_inference}, {inference32, inference64});
  expect_failures({helper_in_float32}, {inference32, training32});
  expect_failures({helper_input_gradient}, {training32, training64});
  expect_failures({helper_parameter_gradient}, {training32, training64});
  expect_failures({helper_as_first_layer}, {training32, training64});
  expect_failures({helper_throws},
                  {inference32, training32, inference64, training64, "performance: cpu"});
  CHECK_THAT(run({helper_input_gradient}).to_text(),
             Contains("the gradient of input 1 at [0, 0, 1, 0]"));
  CHECK(failures_of(run({.layer = Hinge{}, .inputs = {{20}}})) ==
        std::vector{training32, training64});
}

/// Takes the place of a built-in type for sequences, with a fault in what its helpers are told.
class Misinformed {
 public:
  using Change = void (*)(StepMemory&);

  Misinformed(std::string_view type, Change in_reference, Change in_helper) : type_(type) {
    LayerType changed = layer_type(type);
    changed.cpu_helper = wrap(changed.reference, in_helper);
    changed.reference = wrap(changed.reference, in_reference);
    register_layer_type(std::move(changed));
  }
  Misinformed(const Misinformed&) = delete;
  Misinformed& operator=(const Misinformed&) = delete;
  ~Misinformed() { unregister_layer_type(type_); }

  static void nothing(StepMemory& /*memory*/) {}
  static void no_lengths(StepMemory& memory) { memory.lengths = nullptr; }
  static void no_state(StepMemory& memory) { memory.state = nullptr; }

 private:
  class Wrapper final : public Helper {
   public:
    Wrapper(std::unique_ptr<Helper> inner, Change change)
        : inner_(std::move(inner)), change_(change) {
      needs_ = inner_->requirements();
    }
    void run_forward(const StepMemory& memory) const override { inner_->run_forward(told(memory)); }
    void run_backward(const StepMemory& memory) const override {
      inner_->run_backward(told(memory));
    }

   private:
    [[nodiscard]] StepMemory told(StepMemory memory) const {
      change_(memory);
      return memory;
    }

    std::unique_ptr<Helper> inner_;
    Change change_;
  };

  static HelperFactory wrap(const HelperFactory& correct, Change change) {
    return [=](const HelperRequest& request) -> HelperChoice {
      return std::make_unique<Wrapper>(std::get<0>(correct(request)), change);
    };
  }

  std::string_view type_;
};

std::vector<std::string> failures_on_sequences(const LayerConfig& layer,
                                               Misinformed::Change in_reference,
                                               Misinformed::Change in_helper) {
  const Misinformed type(layer.type(), in_reference, in_helper);
  return failures_of(run({.layer = layer, .inputs = {{4, 9}}, .trials = 1}));
}

TEST_CASE("the tester fails a reference or a helper that ignores lengths") {
  const LayerConfig layer =
      GENERATE(LayerConfig(Attention{.heads = 2}), GRU{.n_out = 3, .bidirectional = true},
               Pool1D{.mode = PoolMode::avg, .kernel = 3, .stride = 1, .padding = 1});
  using Failures = std::vector<std::string>;
  CHECK(failures_on_sequences(layer, Misinformed::nothing, Misinformed::nothing).empty());
  CHECK(failures_on_sequences(layer, Misinformed::no_lengths, Misinformed::no_lengths) ==
        Failures{"independence: inference mode, with lengths",
                 "independence: training mode, with lengths"});
  CHECK(failures_on_sequences(layer, Misinformed::nothing, Misinformed::no_lengths) ==
        Failures{"helpers: cpu, float32, inference mode, with lengths",
                 "helpers: cpu, float32, training mode, with lengths",
                 "helpers: cpu, float64, inference mode, with lengths",
                 "helpers: cpu, float64, training mode, with lengths"});
}

TEST_CASE("the tester fails a reference or a helper that does not carry its state") {
  const LSTM layer{.n_out = 3, .keep = GENERATE(Keep::sequence, Keep::last)};
  using Failures = std::vector<std::string>;
  CHECK(failures_on_sequences(layer, Misinformed::no_state, Misinformed::nothing) ==
        Failures{"independence: step by step"});
  CHECK(failures_on_sequences(layer, Misinformed::nothing, Misinformed::no_state) ==
        Failures{"helpers: cpu, float32, step by step", "helpers: cpu, float64, step by step"});
}

TEST_CASE("an embedding is tested on ids, which have no gradient") {
  const LayerTestReport report =
      run({.layer = Embedding{.vocabulary = 70'001, .n_out = 2}, .inputs = {{6}}, .trials = 1});
  INFO(report.to_text());
  CHECK(report.passed());
  REQUIRE(report.result_of(TestModule::gradients).checks.size() == 1);
  CHECK(report.result_of(TestModule::gradients).checks[0].name == "weight");
}

TEST_CASE("a helper that declines is skipped, with its reason, and is not timed") {
  const LayerTestReport report = run({helper_declines});
  CHECK(report.passed());
  CHECK(report.result_of(TestModule::helpers).verdict() == Verdict::skipped);
  CHECK(report.result_of(TestModule::helpers).checks[0].detail == "not today");
  REQUIRE(report.performance.size() == 1);
  CHECK(report.performance[0].helper == "reference");
}

TEST_CASE("a layer that throws or gives NaN fails, and still has a report") {
  const auto [fault, cause] = GENERATE(table<Fault, std::string>({
      {throws, "in forward: on fire"},
      {throws_a_number, "not a std::exception"},
      {not_a_number, "NaN or infinity in the output"},
  }));
  const LayerTestReport report = run({.fault = fault, .label = "on fire"});
  CHECK(report.result_of(TestModule::gradients).verdict() == Verdict::failed);
  CHECK(report.result_of(TestModule::helpers).verdict() == Verdict::failed);
  const TempFolder folder;
  report.save(folder / "new/folder");
  CHECK_THAT(read_file(folder / "new/folder/report.md"), Contains("FAILED") && Contains(cause));
  CHECK(read_json(folder / "new/folder/report.json")["passed"] == false);
}

TEST_CASE("a user's text stays text in the Markdown report") {
  const std::string markdown =
      run({.fault = throws, .label = "<b>|`c` *d* _e_ [f](g)\n# h"}).to_markdown();
  CHECK_THAT(markdown, Contains(R"(\<b\>\|\`c\` \*d\* \_e\_ [f]\(g)?# h)"));
  CHECK_THAT(markdown, !Contains("<b>") && !Contains("\n# h"));
}

TEST_CASE("the seed decides the tester's data") {
  const auto error_at = [](std::uint64_t seed) {
    return run({}, {6}, seed).result_of(TestModule::gradients).checks[0].error;
  };
  CHECK(error_at(1) == error_at(1));
  CHECK(error_at(1) != error_at(2));
}

TEST_CASE("the tester refuses settings that it cannot run") {
  const auto error_with = [](const std::function<void(LayerTest&)>& change) {
    LayerTest test{.layer = Dense{.n_out = 2}, .inputs = {{3}}};
    change(test);
    return input_error_of([&] { (void)test_layer(test); });
  };
  CHECK_THAT(error_with([](LayerTest& t) { t.layer = {}; }), Contains("no layer"));
  CHECK_THAT(error_with([](LayerTest& t) { t.layer = Dense{}; }), Contains("n_out"));
  CHECK_THAT(error_with([](LayerTest& t) { t.inputs = {}; }), Contains("no input"));
  CHECK_THAT(error_with([](LayerTest& t) { t.inputs = {{2, 3, 4, 5}}; }), Contains("[2, 3, 4, 5]"));
  CHECK_THAT(error_with([](LayerTest& t) { t.inputs = {{0}}; }), Contains("[0]"));
  CHECK_THAT(error_with([](LayerTest& t) { t.inputs = {{3}, {3}}; }), Contains("one input"));
  CHECK_THAT(error_with([](LayerTest& t) { t.batch_size = 0; }), Contains("batch size"));
  CHECK_THAT(error_with([](LayerTest& t) {
               t.inputs = {{1'000'000}};
               t.batch_size = 2'000'000'000;
             }),
             Contains("GiB"));
  CHECK_THAT(error_with([](LayerTest& t) { t.trials = 0; }), Contains("trials"));
  CHECK_THAT(error_with([](LayerTest& t) { t.range = {1, 1}; }), Contains("range"));
  CHECK_THAT(error_with([](LayerTest& t) { t.dtype = DType::int64; }), Contains("int64"));
  CHECK_THAT(error_with([](LayerTest& t) { t.threads = 0; }), Contains("threads"));
  CHECK_THAT(error_with([](LayerTest& t) { t.modules = {}; }), Contains("no module"));
}

}  // namespace
}  // namespace lamina::test
