// Plants one fault at a time in one layer's helper. The validator must catch it, and blame that
// layer and not another of its type.

#include <algorithm>
#include <bit>
#include <cmath>

#include <catch2/catch.hpp>

#include "layers/builtin/batch_norm.hpp"
#include "layers/builtin/window.hpp"
#include "tests/validation/faulty_backend.hpp"
#include "tests/validation/offsets.hpp"

namespace lamina::test {
namespace {

template <class T>
void flip_kernel(const Call& call) {
  const Index taps = window_of(call.layer).taps();
  const T* weight = call.operands<T>().parameter(weight_name);
  std::vector<T> flipped(weight, weight + call.layer.parameters[0].shape.elements());
  for (auto filter = flipped.begin(); filter != flipped.end(); filter += taps) {
    std::reverse(filter, filter + taps);
  }
  const std::vector<void*> parameters{flipped.data(), call.memory.parameters[1]};
  StepMemory memory = call.memory;
  memory.parameters = parameters;
  call.run_correctly(memory);
}

template <class T>
void store_biased_variance(const Call& call) {
  call.run();
  if (call.request.mode == Mode::inference) return;
  const auto count = static_cast<double>(call.request.batch * pixels_of(call.layer.output_shape));
  for (Index c = 0; c < call.layer.output_shape[0]; ++c) {
    const double kept = call.layer.settings<BatchNorm>().decay *
                        call.operands<T>().parameter(batch_norm::running_var)[c];
    T& next = call.operands<T>().next_statistic(batch_norm::running_var)[c];
    next = static_cast<T>(kept + (next - kept) * (count - 1) / count);
  }
}

/// For 2x2 windows that do not overlap.
template <class T>
void send_gradient_to_every_maximum(const Call& call) {
  call.run();
  const auto& [rows, columns] = window_of(call.layer);
  const Operands<T> step = call.operands<T>();
  for (Index o = 0; o < std::ssize(call.output<T>()); ++o) {
    const Index plane = o / columns.output / rows.output;
    const Index corner =
        (plane * rows.input + o / columns.output % rows.output * 2) * columns.input +
        o % columns.output * 2;
    for (const Index i : {corner, corner + 1, corner + columns.input, corner + columns.input + 1}) {
      if (step.input()[i] == step.output()[o]) step.input_gradient()[i] = step.output_gradient()[o];
    }
  }
}

template <class T>
void accumulate_bias_gradient(const Call& call) {
  const T old = call.operands<T>().gradient(bias_name)[2];
  call.run();
  call.operands<T>().gradient(bias_name)[2] += old;
}

template <class T>
void read_stale_scratch(const Call& call) {
  const T assumed_zero = *static_cast<const T*>(call.memory.scratch.shared);
  call.run();
  call.output<T>()[0] += assumed_zero;
}

template <class T>
void give_relu_a_slope_at_zero(const Call& call) {
  call.run();
  for (Index i = 0; i < std::ssize(call.output<T>()); ++i) {
    if (call.operands<T>().input()[i] == 0) {
      call.operands<T>().input_gradient()[i] = call.operands<T>().output_gradient()[i];
    }
  }
}

/// Those that can be small are as small as T can show.
template <class T>
std::vector<Fault> faults() {
  static constexpr bool is_wide = std::is_same_v<T, double>;
  static constexpr T slip = is_wide ? 1e-6 : 1e-2;
  static constexpr T factor = is_wide ? 1.0001 : 1.05;
  using enum Phase;
  const Action correct = &Call::run;
  return {
      {"a flipped kernel", "conv2", forward, "conv2.output", {}, flip_kernel<T>},
      {"same padding shifted by one", "conv2", forward, "conv2.output",
       [](Layer& layer) {
         WindowAxis& rows = std::any_cast<Window&>(layer.geometry).rows;
         std::swap(rows.before, rows.after);
       }},
      {"LRN's alpha divided by n", "lrn2", forward, "lrn2.output",
       [](Layer& layer) { layer.config.get_if<LRN>()->alpha /= 5; }},
      {"a biased running variance",
       "norm2",
       forward,
       "norm2.running_var",
       {},
       store_biased_variance<T>},
      {"a tie's gradient sent to every maximum",
       "pool2",
       backward,
       "pool2.input.grad",
       {},
       correct,
       send_gradient_to_every_maximum<T>,
       true},
      {"a gradient accumulated and not overwritten",
       "conv1",
       backward,
       "conv1.bias.grad",
       {},
       correct,
       accumulate_bias_gradient<T>},
      {"a stale workspace read", "pool1", forward, "pool1.output", {}, read_stale_scratch<T>},
      {"one NaN", "norm1", forward, "norm1.output", {}, after_forward<T>([](auto values) {
         values[17] = std::numeric_limits<T>::quiet_NaN();
       })},
      {"an all-zero output", "lrn1", forward, "lrn1.output", {}, after_forward<T>([](auto values) {
         std::ranges::fill(values, 0);
       })},
      {"arithmetic in a narrower type",
       "dense",
       forward,
       "dense.output",
       {},
       after_forward<T>([](auto values) {
         for (T& value : values) {
           const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(value));
           value = std::bit_cast<float>(is_wide ? bits : bits & 0xffff0000);  // or bfloat16
         }
       })},
      {"one element slightly off",
       "conv2",
       forward,
       "conv2.output",
       {},
       after_forward<T>([](auto values) { values.back() += slip; })},
      {"a fault in inference mode only",
       "norm2",
       forward,
       "norm2.output",
       {},
       [](const Call& call) {
         call.run();
         if (call.request.mode == Mode::inference) call.output<T>()[3] *= factor;
       }},
      {"a slope for ReLU at zero",
       "relu",
       backward,
       "relu.input.grad",
       {},
       correct,
       give_relu_a_slope_at_zero<T>,
       true},
      {"a last bit that varies from run to run",
       "lrn2",
       training,
       "lrn2.output",
       {},
       after_forward<T>([calls = std::make_shared<int>()](auto values) {
         if (++*calls % 2 == 0) values[0] = std::nextafter(values[0], T{9});
       })},
      {"a fault in prediction only, which has no labels",
       "head",
       forward,
       "head.output",
       {},
       [](const Call& call) {
         call.run();
         if (!call.request.loss) call.output<T>()[3] *= factor;
       }},
      {"a fault in evaluation only",
       "head",
       forward,
       "head.output",
       {},
       [](const Call& call) {
         call.run();
         if (call.request.loss && call.request.only_predicts()) call.output<T>()[3] *= factor;
       }},
      {"a wrong loss",
       "head",
       score,
       "score",
       {},
       [](const Call& call) {
         call.run();
         if (call.request.loss) call.operands<T>().losses()[0] *= factor;
       }},
  };
}

TEST_CASE("with no fault planted, every case passes") {
  const Fault none{.name = "none", .layer = "conv2", .phase = Phase::forward, .tensor = ""};
  CHECK(validate_with(FaultyBackend(none)).passed());
}

TEST_CASE("a planted fault is caught, and blamed on its own layer") {
  for (const Fault& fault : faults<double>()) check_blame(fault, victim());
}

TEST_CASE("the same faults are caught in float32, also with an offset in the features") {
  const NetworkConfig config = victim(DType::float32);
  const TestCase test = case_with_offset(config, GENERATE(0, 1e4), batch_size);
  CHECK(validate_with(cpu_backend(), config, test).passed());
  for (const Fault& fault : faults<float>()) check_blame(fault, config, test);
}

TEST_CASE("the same faults are caught in half precision") {
  const Precision precision = GENERATE(Precision::bfloat16, Precision::float16);
  for (const Fault& fault : faults<float>()) {
    check_blame(fault, victim(DType::float32), {.batch_size = batch_size}, precision);
  }
}

TEST_CASE("one run finds every faulty layer, and a layer that is left out is not tested") {
  class Broken final : public WrappedBackend {
    [[nodiscard]] HelperChoice make_helper(const HelperRequest& request) const override {
      return (request.layer->name == "conv1" ? first_ : second_).make_helper(request);
    }
    Fault flipped_{.layer = "conv1", .forward = flip_kernel<double>};
    Fault slope_{.layer = "relu",
                 .backward = give_relu_a_slope_at_zero<double>,
                 .wraps_the_reference = true};
    FaultyBackend first_{flipped_};
    FaultyBackend second_{slope_};
  };
  const Broken backend;
  const auto faulty_without = [&](const std::set<Index>& left_out) {
    validation::Trial trial({.batch_size = batch_size}, backend, victim(), {}, left_out);
    (void)validation::run_trials(*make_engine(victim(), reference_backend()), {&trial, 1}, {});
    return trial.faulty_layers();
  };
  CHECK(faulty_without({}) == std::set<Index>{0, 8});
  CHECK(faulty_without({0}) == std::set<Index>{8});
  CHECK(faulty_without({0, 8}).empty());
}

TEST_CASE("cases share the steps that they have in common") {
  int calls = 0;
  const Fault counting{.layer = "conv2", .backward = [&](const Call& call) {
                         ++calls;
                         call.run();
                       }};
  CHECK(validate_with(FaultyBackend(counting), victim(DType::float32)).passed());
  // Four cases test it, and each would make twelve calls: two on the batch, and ten in training.
  CHECK(calls >= 12);
  CHECK(calls <= 24);
}

TEST_CASE("a fault in the gradient of a loss over images is blamed on the loss") {
  const Loss loss = GENERATE(Loss::negative_log_likelihood, Loss::binary_cross_entropy, Loss::mse,
                             Loss::mae, Loss::huber);
  const NetworkConfig config = NetworkConfig::builder()
                                   .dtype(DType::float64)
                                   .input({2, 7, 6})
                                   .layer(Conv2D{.n_out = 3, .kernel = 3})
                                   .layer(LossLayer{.loss = loss}, {"loss"})
                                   .build();
  check_blame({.name = "one gradient off by a thousandth",
               .layer = "loss",
               .phase = Phase::backward,
               .tensor = "loss.input.grad",
               .backward =
                   [](const Call& call) {
                     call.run();
                     call.operands().input_gradient()[7] *= 1.001;
                   }},
              config);
}

TEST_CASE("an error that is within the limit at each step is caught as it builds up") {
  const Fault fault{"", "dense", Phase::training, "", {}, after_forward<double>([](auto values) {
                      for (double& value : values) value *= 1 + 9e-10;
                    })};
  const ValidationReport report = validate_with(FaultyBackend(fault));
  const auto dense =
      std::ranges::find(report.cases, "cpu dense, workspace none", &CaseResult::name);
  REQUIRE(dense != report.cases.end());
  CHECK(dense->phases.at(Phase::forward).passed);
  const Failure failure = dense->failure.value_or(Failure{});
  CHECK_THAT(failure.stage, Catch::Contains("free-running"));
  CHECK(failure.layer == "dense");
}

TEST_CASE("a failure gives the index and both values") {
  const Fault fault{"", "dense", Phase::forward,
                    "", {},      after_forward<double>([](auto values) { values[9] += 0.25; })};
  const ValidationReport report = validate_with(FaultyBackend(fault));
  const Failure failure = report.cases.back().failure.value_or(Failure{});
  CHECK(failure.index == std::vector<Index>{1, 2});
  CHECK(failure.actual - failure.expected == Approx(0.25));
  CHECK_THAT(report.to_text(),
             Catch::Contains("dense.output at [1, 2]") && Catch::Contains("FAILED: "));
}

TEST_CASE("a wrong updater is caught in the training phase") {
  class HeavyMomentum final : public UpdateKernel {
    void update(const UpdateRule& rule, const FlatParameters& parameters) const override {
      UpdateKernel::update({rule.kind, rule.rate, rule.momentum + 1e-5}, parameters);
    }
  };
  class Broken final : public WrappedBackend {
    [[nodiscard]] const UpdateKernel& update_kernel() const override { return kernel_; }
    HeavyMomentum kernel_;
  };
  const ValidationReport report = validate_with(Broken());
  CHECK(report.cases.back().phases.at(Phase::backward).passed);
  CHECK(!report.cases.back().phases.at(Phase::training).passed);
}

TEST_CASE("a wrong change of layout is caught") {
  class Broken final : public WrappedBackend {
    [[nodiscard]] std::unique_ptr<Helper> make_conversion(
        const ConversionRequest& request) const override {
      ConversionRequest backwards = request;
      backwards.to = request.to == Layout::nchw ? Layout::nhwc : Layout::nchw;
      return WrappedBackend::make_conversion(backwards);
    }
  };
  const Failure failure = validate_with(Broken()).cases.front().failure.value_or(Failure{});
  CHECK(failure.layer == "conv1");
  CHECK_THAT(failure.tensor, Catch::Contains("layout"));
}

}  // namespace
}  // namespace lamina::test
