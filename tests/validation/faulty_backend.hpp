#pragma once

// The CPU helpers with a fault planted in one layer, and the means to validate them.

#include <deque>
#include <functional>

#include <catch2/catch.hpp>

#include "cpu_helpers/cpu_backend.hpp"
#include "tests/support/networks.hpp"
#include "validation/validator.hpp"

namespace lamina::test {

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
  bool ignores_precision = false;
};

class FaultyHelper final : public Helper {
 public:
  FaultyHelper(const Fault& fault, const HelperRequest& request, std::unique_ptr<Helper> correct)
      : fault_(fault), request_(request), correct_(std::move(correct)) {
    needs_ = correct_->requirements();
    needs_.forward_scratch_bytes.shared += sizeof(double);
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
    return cpu_backend({}, request.precision).make_helper(request);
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
  explicit FaultyBackend(Fault fault) : fault_(std::move(fault)) {}

  [[nodiscard]] HelperChoice make_helper(const HelperRequest& request) const override {
    if (request.layer->name != fault_.layer) return WrappedBackend::make_helper(request);
    HelperRequest changed = request;
    changed.layer = &misread_.emplace_back(*request.layer);
    if (fault_.misread) fault_.misread(misread_.back());
    if (fault_.ignores_precision) changed.precision = Precision::full;
    const Backend& base =
        fault_.wraps_the_reference ? reference_backend() : cpu_backend({}, changed.precision);
    return std::make_unique<FaultyHelper>(fault_, changed, std::get<0>(base.make_helper(changed)));
  }

 private:
  Fault fault_;
  mutable std::deque<Layer> misread_;
};

/// Runs the helper, then changes its output.
template <class T>
Action after_forward(const std::function<void(std::span<T>)>& change) {
  return [change](const Call& call) {
    call.run();
    change(call.output<T>());
  };
}

inline void enlarge_weight_gradient(const Call& call, float factor) {
  call.run();
  float* gradient = call.operands<float>().gradient(weight_name);
  for (Index i = 0; i < call.layer.parameters[0].shape.elements(); ++i) gradient[i] *= factor;
}

/// Two layers of each type that a fault is planted in. No ReLU comes before a pool, so real values
/// give no ties.
inline NetworkConfig victim(DType dtype = DType::float64) {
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

inline ValidationReport validate_with(const Backend& backend,
                                      const NetworkConfig& config = victim(),
                                      const TestCase& prototype = {.batch_size = batch_size},
                                      Precision precision = Precision::full) {
  const ValidationOptions options{.threads = 1, .precision = precision};
  std::vector<validation::Trial> trials;
  for (const TestCase& test : standard_cases(config, prototype)) {
    trials.emplace_back(test, backend, config, options);
  }
  return validation::run_trials(*make_engine(config, reference_backend()), trials, options);
}

inline void check_blame(const Fault& fault, const NetworkConfig& config,
                        const TestCase& prototype = {.batch_size = batch_size},
                        Precision precision = Precision::full) {
  const ValidationReport report = validate_with(FaultyBackend(fault), config, prototype, precision);
  INFO(fault.name << "\n" << report.to_text());
  int failures = 0;
  for (const CaseResult& result : report.cases) {
    REQUIRE(result.passed() != result.algorithms.contains(fault.layer));
    if (!result.failure) continue;
    ++failures;
    CHECK(result.failure->layer == fault.layer);
    CHECK(result.failure->phase == fault.phase);
    // A fused step has no output but that of its last layer.
    const std::vector<std::string>& fused = result.failure->fused_with;
    const bool is_hidden = !fused.empty() && fault.tensor == fault.layer + ".output";
    CHECK(result.failure->tensor == (is_hidden ? fused.back() + ".output" : fault.tensor));
  }
  CHECK(failures == 4);  // its type alone and all together, in both workspace modes
}

}  // namespace lamina::test
