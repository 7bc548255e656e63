// Plants one fault at a time in one layer's helper. The validator must catch it, and blame that
// layer and not another of its type.

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <deque>
#include <functional>

#include <catch2/catch.hpp>

#include "cpu_helpers/cpu_backend.hpp"
#include "layers/builtin/batch_norm.hpp"
#include "layers/builtin/window.hpp"
#include "tests/support/networks.hpp"
#include "tests/validation/offsets.hpp"
#include "validation/validator.hpp"

namespace lamina::test {
namespace {

constexpr Index batch_size = 4;

/// One call of the helper that has the fault.
struct Call {
  const Layer& layer;
  const HelperRequest& request;
  StepMemory memory;
  std::function<void(const StepMemory&)> run_correctly;

  void run() const { run_correctly(memory); }
  template <class T = double>
  [[nodiscard]] Operands<T> operands() const {
    return Operands<T>(memory);
  }
  template <class T = double>
  [[nodiscard]] std::span<T> output() const {
    return {operands<T>().output(),
            static_cast<std::size_t>(request.batch * layer.output_shape.elements())};
  }
};

using Action = std::function<void(const Call&)>;

struct Fault {
  std::string name{};
  std::string layer{};
  /// What the report must name.
  Phase phase = Phase::forward;
  std::string tensor{};
  /// Changes the layer that the helper believes it runs.
  std::function<void(Layer&)> misread{};
  Action forward = &Call::run;
  Action backward = &Call::run;
  /// For a fault that is written for NCHW.
  bool wraps_the_reference = false;
};

class FaultyHelper final : public Helper {
 public:
  FaultyHelper(const Fault& fault, const HelperRequest& request, std::unique_ptr<Helper> correct)
      : fault_(fault), request_(request), correct_(std::move(correct)) {
    needs_ = correct_->requirements();
    needs_.forward_scratch_bytes += sizeof(double);
  }

  void run_prepare(const StepMemory& memory) const override { correct_->run_prepare(memory); }
  void run_forward(const StepMemory& memory) const override {
    fault_.forward(
        {*request_.layer, request_, memory, [&](const auto& m) { correct_->run_forward(m); }});
  }
  void run_backward(const StepMemory& memory) const override {
    fault_.backward(
        {*request_.layer, request_, memory, [&](const auto& m) { correct_->run_backward(m); }});
  }

 private:
  const Fault& fault_;
  HelperRequest request_;
  std::unique_ptr<Helper> correct_;
};

/// The CPU helpers. Tests override what they break.
class WrappedBackend : public Backend {
 public:
  [[nodiscard]] std::string_view name() const override { return "cpu"; }
  [[nodiscard]] std::string description() const override { return "with a planted fault"; }
  [[nodiscard]] HelperChoice make_helper(const HelperRequest& request) const override {
    return cpu_backend().make_helper(request);
  }
  [[nodiscard]] std::unique_ptr<Helper> make_conversion(
      const ConversionRequest& request) const override {
    return cpu_backend().make_conversion(request);
  }
  [[nodiscard]] const UpdateKernel& update_kernel() const override {
    return cpu_backend().update_kernel();
  }
};

class FaultyBackend final : public WrappedBackend {
 public:
  explicit FaultyBackend(const Fault& fault) : fault_(fault) {}

  [[nodiscard]] HelperChoice make_helper(const HelperRequest& request) const override {
    if (request.layer->name != fault_.layer) return WrappedBackend::make_helper(request);
    HelperRequest changed = request;
    changed.layer = &misread_.emplace_back(*request.layer);
    if (fault_.misread) fault_.misread(misread_.back());
    const Backend& base = fault_.wraps_the_reference ? reference_backend() : cpu_backend();
    return std::make_unique<FaultyHelper>(fault_, changed, std::get<0>(base.make_helper(changed)));
  }

 private:
  const Fault& fault_;
  mutable std::deque<Layer> misread_;
};

/// Two layers of each type that a fault is planted in. No ReLU comes before a pool, so real values
/// give no ties.
NetworkConfig victim(DType dtype = DType::float64) {
  auto builder = NetworkConfig::builder().dtype(dtype).input({2, 14, 14}).updater(Nesterovs{1e-3});
  for (const std::string number : {"1", "2"}) {
    builder
        .layer(Conv2D{.n_out = 5,
                      .kernel = {2, 3},
                      .padding = Padding::same(),
                      .activation = Activation::elu},
               {"conv" + number})
        .layer(LRN{.alpha = 0.1}, {"lrn" + number})
        .layer(BatchNorm{.decay = 0.1}, {"norm" + number})
        .layer(Pool2D{.kernel = 2}, {"pool" + number});
  }
  return builder.layer(ActivationLayer{Activation::relu}, {"relu"})
      .layer(Dense{.n_out = 7}, {"dense"})
      .layer(Output{.n_out = 3}, {"head"})
      .build();
}

ValidationReport validate_with(const Backend& backend, const NetworkConfig& config = victim(),
                               const TestCase& prototype = {.batch_size = batch_size}) {
  std::vector<validation::Trial> trials;
  for (const TestCase& test : standard_cases(config, prototype)) {
    trials.emplace_back(test, backend, config, 1);
  }
  return validation::run_trials(*make_engine(config, reference_backend()), trials, {.threads = 1});
}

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
  const T assumed_zero = *static_cast<const T*>(call.memory.scratch);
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

/// Runs the helper, then changes its output.
template <class T>
Action after_forward(const std::function<void(std::span<T>)>& change) {
  return [change](const Call& call) {
    call.run();
    change(call.output<T>());
  };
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

void check_blame(const Fault& fault, const NetworkConfig& config,
                 const TestCase& prototype = {.batch_size = batch_size}) {
  const ValidationReport report = validate_with(FaultyBackend(fault), config, prototype);
  INFO(fault.name << "\n" << report.to_text());
  int failures = 0;
  for (const CaseResult& result : report.cases) {
    REQUIRE(result.passed() != result.algorithms.contains(fault.layer));
    if (!result.failure) continue;
    ++failures;
    CHECK(result.failure->layer == fault.layer);
    CHECK(result.failure->phase == fault.phase);
    CHECK(result.failure->tensor == fault.tensor);
  }
  CHECK(failures == 4);  // its type alone and all together, in both workspace modes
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

/// As E[x^2] - E[x]^2 in float32 would, for the first channel.
void store_variance_about_zero(const Call& call) {
  const Operands<float> step = call.operands<float>();
  const Index pixels = pixels_of(call.layer.output_shape);
  const auto count = static_cast<float>(call.request.batch * pixels);
  float sum = 0;
  float squares = 0;
  for (Index i = 0; i < call.request.batch * pixels; ++i) {
    const float x = step.input()[i / pixels * call.layer.output_shape.elements() + i % pixels];
    sum += x;
    squares += x * x;
  }
  call.run();
  if (call.request.mode == Mode::inference) return;
  step.next_statistic(batch_norm::running_var)[0] =
      0.9F * step.parameter(batch_norm::running_var)[0] +
      0.1F * (squares - sum * sum / count) / (count - 1);
}

void enlarge_weight_gradient(const Call& call, float factor) {
  call.run();
  float* gradient = call.operands<float>().gradient(weight_name);
  for (Index i = 0; i < call.layer.parameters[0].shape.elements(); ++i) gradient[i] *= factor;
}

TEST_CASE("faults are caught in the very layers whose rounding an offset magnifies") {
  const NetworkConfig config =
      network_of({3, 12, 12}, {Conv2D{.n_out = 8, .kernel = 3}, BatchNorm{}}, DType::float32);
  const TestCase test = case_with_offset(config, 1e4, batch_size);
  const ValidationReport sound = validate_with(cpu_backend(), config, test);
  CHECK(sound.passed());
  CHECK(sound.cases.back().max_relative_error() > sound.cases.back().limit);
  CHECK_THAT(sound.to_text(), Catch::Contains("could hide in 0.weight.grad"));

  const Fault one_pass{.layer = "1",
                       .phase = Phase::forward,
                       .tensor = "1.running_var",
                       .forward = store_variance_about_zero,
                       .wraps_the_reference = true};
  CHECK(validate_with(FaultyBackend(one_pass), config).passed());  // only the offset shows it
  check_blame(one_pass, config, test);
  for (const auto& [layer, factor] : {std::pair("0", 1.1F), std::pair("1", 1.01F)}) {
    check_blame(
        {.layer = layer,
         .phase = Phase::backward,
         .tensor = layer + std::string(".weight.grad"),
         .backward = [by = factor](const Call& call) { enlarge_weight_gradient(call, by); }},
        config, test);
  }
}

/// How many random networks pass although one layer's largest output, or its weight's gradient, is
/// a hundredth too large.
std::pair<int, int> count_missed_faults(std::uint64_t networks, double offset) {
  int outputs = 0;
  int gradients = 0;
  for (std::uint64_t seed = 0; seed < networks; ++seed) {
    const NetworkConfig config = random_network(seed, DType::float32);
    std::vector<LayerSummary> layers = layer_summaries(config);
    std::erase_if(layers, [](const LayerSummary& layer) { return layer.parameters == 0; });
    const LayerSummary& target = layers[seed % layers.size()];
    TestCase test = case_with_offset(config, offset, 2 + static_cast<Index>(seed % 7));
    test.layer_types = {target.type};
    const auto misses = [&](const Fault& fault) {
      try {
        return validate_with(FaultyBackend(fault), config, test).passed() ? 1 : 0;
      } catch (const InputError&) {
        return 0;  // it refuses values that prove nothing, which is no pass
      }
    };
    outputs += misses({.layer = target.name, .forward = after_forward<float>([](auto values) {
                                               *std::ranges::max_element(values, {}, [](float x) {
                                                 return std::abs(x);
                                               }) *= 1.01F;
                                             })});
    gradients += misses({.layer = target.name, .backward = [](const Call& call) {
                           enlarge_weight_gradient(call, 1.01F);
                         }});
  }
  return {outputs, gradients};
}

// For docs/validation.md. It takes minutes, so it runs only when it is named.
TEST_CASE("count the faults that float32 misses in random networks", "[.missed]") {
  for (const double offset : {0.0, 1e2, 1e4}) {
    const auto [outputs, gradients] = count_missed_faults(300, offset);
    fmt::print("offset {}: of 300, missed {} outputs and {} gradients\n", offset, outputs,
               gradients);
    CHECK((offset > 0 || outputs == 0));
  }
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
