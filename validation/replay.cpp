#include "validation/replay.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <vector>

#include <lamina/layers.hpp>
#include "nn/config/config_json.hpp"
#include "nn/runtime/values.hpp"
#include "validation/parts.hpp"

namespace lamina::validation {
namespace {

/// What fills a helper's memory before each run, so that reading any of it first shows: NaN, a huge
/// number, and zero.
constexpr std::array<unsigned char, 3> poisons{0xff, 0x7f, 0x00};

/// One tensor that a call writes.
struct Product {
  std::string name;
  void* memory;
  TensorId id;
  /// Its value in the plan, unless it belongs to a parameter.
  Index value = -1;
};

bool rounds_operands(const Layer& layer) {
  constexpr std::array types{Conv1D::type,          Conv2D::type, ConvTranspose2D::type,
                             DepthwiseConv2D::type, Dense::type,  Output::type};
  return std::ranges::count(types, layer.built_in_type()) > 0;
}

/// Whether one product's operands are another's results, whose last bits decide how they round. A
/// fast attention also rounds its probabilities before it normalises them.
bool rounds_own_results(const Layer& layer) {
  return is_recurrent(layer) || layer.built_in_type() == Attention::type;
}

bool keeps_last_step(const Layer& layer) {
  return layer.input_steps.front() && !layer.output_steps;
}

/// `gradient` with zeros in each row where `expected` has only those.
Tensor with_zero_rows_of(const Tensor& expected, TensorView gradient) {
  Tensor result(gradient);
  const Index width = expected.shape()[1];
  for (Index row = 0; row < expected.shape()[0]; ++row) {
    if (largest_magnitude(expected.rows(row, 1)) != 0) continue;
    const std::size_t bytes = bytes_of(width, result.dtype());
    std::ranges::fill(result.bytes().subspan(row * bytes, bytes), std::byte{0});
  }
  return result;
}

/// Whether a gradient passes through it either unchanged or not at all.
bool has_exact_slope(const Layer& layer) {
  using enum Activation;
  return !layer.loss &&
         (layer.activation == identity || layer.activation == relu || layer.activation == relu6);
}

/// For a tensor of a step in half precision and full storage.
Roundings roundings_of(std::span<const Layer> layers, const TensorId& tensor) {
  using Kind = TensorId::Kind;
  const Layer& first = layers.front();
  if (rounds_own_results(first)) return Roundings::may_differ;
  if (!rounds_operands(first)) return Roundings::same;
  // A follower's parameters are folded into the weights, perhaps before those are rounded.
  const auto is_folded = [](const Layer& layer) { return !layer.parameters.empty(); };
  if (std::ranges::any_of(layers.subspan(1), is_folded)) return Roundings::may_differ;
  const bool multiplies_gradient =
      tensor.layer == first.index && tensor.kind != Kind::output &&
      (tensor.kind != Kind::parameter || first.parameters[tensor.position].name == weight_name);
  // The last bit of a slope decides which way a gradient near a tie is rounded.
  return multiplies_gradient && !std::ranges::all_of(layers, has_exact_slope)
             ? Roundings::may_differ
             : Roundings::same;
}

Phase phase_of(Direction direction, const ReplayOptions& options) {
  return direction == Direction::forward ? options.forward_phase : options.backward_phase;
}

Check check_of(const Plan& plan, const Step& step, Direction direction,
               const ReplayOptions& options, const Trial& trial) {
  const bool names_workspace = options.in_own_workspace && step.kind == StepKind::layers;
  return {phase_of(direction, options),
          fmt::format("{} {} {}", signature_of(plan, step), static_cast<int>(direction),
                      names_workspace ? name_of(trial.test().workspace) : "")};
}

/// None if the step is not under test.
std::vector<Check> checks_of(const Plan& plan, const Step& step, const ReplayOptions& options,
                             const Trial& trial) {
  std::vector<Check> checks;
  const bool is_checked =
      step.kind == StepKind::layers ? step.backend == &trial.backend() : options.check_conversions;
  if (is_checked && step.kind != StepKind::fork) {
    checks.push_back(check_of(plan, step, Direction::forward, options, trial));
  }
  if (is_checked && step.runs_backward) {
    checks.push_back(check_of(plan, step, Direction::backward, options, trial));
  }
  return checks;
}

class Replayer final : public StepRunner {
 public:
  Replayer(const Engine& engine, const Recording& recording, const ReplayOptions& options,
           Trial& trial)
      : layers_(engine.graph().layers()),
        precision_(engine.blueprint().precision),
        recording_(recording),
        options_(options),
        trial_(trial),
        scratch_(options.scratch != nullptr ? *options.scratch : own_scratch_) {}

  void call(const StepCall& call) override {
    const bool forward = call.direction == Direction::forward;
    // Backward needs what forward saved, so a step runs in both directions or in neither.
    if (forward) must_run_.push_back(must_run(call));
    const bool is_idle = forward && call.step.kind == StepKind::fork;
    if (must_run_[&call.step - call.plan.steps.data()] && !is_idle) {
      const Verdict verdict = check(call);
      if (Ledger* ledger = options_.ledger) {
        ledger->enter(trial_, check_of(call.plan, call.step, call.direction, options_, trial_),
                      verdict);
      }
    }
    if (options_.leaves_gradients && call.step.kind == StepKind::layers) put_parameters(call);
  }

 private:
  using Kind = TensorId::Kind;

  [[nodiscard]] bool must_run(const StepCall& call) const {
    const std::vector<Check> checks = checks_of(call.plan, call.step, options_, trial_);
    if (checks.empty()) return false;
    // The caller judges the loss, so that step always runs.
    return options_.ledger == nullptr || call.step.loss || !options_.ledger->credit(trial_, checks);
  }

  [[nodiscard]] Verdict check(const StepCall& call) {
    Site site{phase_of(call.direction, options_), options_.stage, {}};
    if (call.step.kind != StepKind::layers) {
      site.layers = layers_.subspan(served_layer(call), 1);
      return call.step.kind == StepKind::fork ? check_fork(call, site, trial_, scratch_)
                                              : check_conversion(call, site, trial_, scratch_);
    }
    site.layers = layers_.subspan(call.step.layers.begin, call.step.layers.size());
    if (recording_.is_unfinished && std::ranges::any_of(site.layers, keeps_last_step)) return {};
    if (call.direction == Direction::backward) site.loss_scale = recording_.loss_scale;
    return check_step(call, site);
  }

  [[nodiscard]] Verdict check_step(const StepCall& call, const Site& site) {
    const bool forward = call.direction == Direction::forward;
    const std::vector<Product> products =
        forward ? forward_products(call, site.layers) : backward_products(call, site.layers);
    if (call.step.is_dropped()) return check_dropped(call, site, products);
    scratch_.first_run.resize(std::max(scratch_.first_run.size(), products.size()));
    std::vector<std::byte> state;
    Verdict verdict;
    for (int run = 0; run < options_.runs; ++run) {
      // The poison comes first, because a step that runs in place is given its input where it
      // writes.
      poison(call, products, poisons[run % poisons.size()]);
      if (forward) {
        give_inputs(call, site.layers, run);
        if (options_.runs > 1) rewind_state(call, run, state);
      } else {
        give_upstream(call, site.layers.back());
        restore_input(call, site.layers.front());
      }
      call.run();
      for (std::size_t i = 0; i < products.size() && trial_.runs(site.phase); ++i) {
        verdict.add(check_run(call, site, products[i], run, scratch_.first_run[i]));
      }
    }
    if (forward) put_output(call, site.layers.back());
    return verdict;
  }

  /// Such a step passes on what it is given, so the reference must have done the same.
  [[nodiscard]] Verdict check_dropped(const StepCall& call, const Site& site,
                                      const std::vector<Product>& products) {
    const Tensor& given = call.direction == Direction::forward
                              ? recording_.output_of(site.layers.front().inputs.front())
                              : recording_.layers[site.layers.back().index].output_gradient;
    Verdict verdict;
    for (const Product& product : products) verdict.add(check_product(call, site, product, given));
    return verdict;
  }

  [[nodiscard]] Verdict check_run(const StepCall& call, Site site, const Product& product, int run,
                                  Tensor& first) {
    Tensor& actual = run == 0 && options_.runs > 1 ? first : scratch_.actual;
    if (product.value >= 0) {
      read_value(call.plan, product.value, product.memory, actual);
    } else {
      actual.resize(recording_.at(product.id).values.shape(), call.plan.dtype);
      call.step.backend->device().download(actual.bytes().data(), product.memory,
                                           actual.bytes().size());
    }
    if (run == 0) return check_product(call, site, product, actual);
    site.stage += fmt::format(", run {} of the helper against its first", run + 1);
    return trial_.check_identical(site, product.name, actual, first);
  }

  [[nodiscard]] Verdict check_product(const StepCall& call, const Site& site,
                                      const Product& product, TensorView actual) {
    Leeway leeway;
    if (recording_.storage != Storage::full) {
      leeway.roundings = Roundings::may_differ;
    } else if (precision_ != Precision::full) {
      leeway.roundings = roundings_of(site.layers, product.id);
    }
    if (Rounding* rounding = options_.rounding; rounding && rounding->covers(call.step.layers)) {
      leeway.exact = [&, rounding] {
        return rounding->of(call.step.layers, product.id, leeway.roundings);
      };
    }
    const auto& [expected, scale] = recording_.at(product.id);
    Verdict verdict = trial_.check(site, product.name, actual, expected, scale, leeway);
    // A lazy update moves a row whose gradient is not zero, however small that is.
    if (product.id.kind == Kind::parameter &&
        layers_[product.id.layer].parameters[product.id.position].is_lazy) {
      verdict.add(
          trial_.check_identical(site, product.name, actual, with_zero_rows_of(expected, actual)));
    }
    return verdict;
  }

  /// Each run must start from the state that the first found, which `first` keeps.
  static void rewind_state(const StepCall& call, int run, std::vector<std::byte>& first) {
    if (call.memory.state == nullptr) return;
    const Device& device = call.step.backend->device();
    if (run > 0) return device.upload(call.memory.state, first.data(), first.size());
    first.resize(call.step.helper->requirements().state_bytes);
    device.download(first.data(), call.memory.state, first.size());
  }

  void give_inputs(const StepCall& call, std::span<const Layer> layers, int run) {
    const std::vector<LayerInput> inputs = inputs_of(layers);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Index value = call.plan.values[call.step.inputs[i]].origin;
      // Borrowed features are the caller's, and must not be written. An input that is still intact
      // from an earlier run, or that the step before has just been given, needs no copy.
      const bool is_intact = call.memory.inputs[i] != call.memory.output;
      if (call.plan.values[value].is_borrowed || (is_intact && (run > 0 || value == last_put_)))
        continue;
      const Index source = layers_[inputs[i].layer].inputs[inputs[i].position];
      write_value(call.plan, value, recording_.output_of(source), call.memory.inputs[i]);
    }
  }

  void give_upstream(const StepCall& call, const Layer& last) const {
    if (last.loss) return;
    write_value(call.plan, call.step.output, recording_.layers[last.index].output_gradient,
                call.memory.output_gradient);
  }

  /// Where the input's gradient takes the input's place, the poison has just filled both.
  void restore_input(const StepCall& call, const Layer& first) const {
    // An input that backward does not read may lie where the upstream gradient now is.
    if (!call.step.helper->requirements().backward_over_input) return;
    void* input = call.memory.inputs.front();
    if (input == nullptr || input != call.memory.input_gradients.front()) return;
    write_value(call.plan, call.step.inputs.front(), recording_.output_of(first.inputs.front()),
                input);
  }

  /// Where backward reads the output, one flipped ReLU would change whole sums.
  void put_output(const StepCall& call, const Layer& last) {
    if (!call.step.runs_backward || !call.step.helper->requirements().backward_reads_output) return;
    write_value(call.plan, call.step.output, recording_.output_of(last.index), call.memory.output);
    last_put_ = call.step.output;
  }

  /// For every step, whether it ran or not: clipping by norm makes each update depend on all of the
  /// gradients.
  void put_parameters(const StepCall& call) const {
    std::vector<Product> products;
    add_parameters(call, layers_[call.step.layers.begin], products);
    for (const Product& product : products) {
      const std::span<const std::byte> bytes = recording_.at(product.id).values.bytes();
      call.step.backend->device().upload(product.memory, bytes.data(), bytes.size());
    }
  }

  [[nodiscard]] std::vector<Product> forward_products(const StepCall& call,
                                                      std::span<const Layer> layers) const {
    const Layer& last = layers.back();
    std::vector<Product> products{
        {last.name + ".output", call.memory.output, {Kind::output, last.index}, call.step.output}};
    if (call.plan.key.mode == Mode::training) add_parameters(call, layers.front(), products);
    return products;
  }

  [[nodiscard]] std::vector<Product> backward_products(const StepCall& call,
                                                       std::span<const Layer> layers) const {
    std::vector<Product> products;
    add_parameters(call, layers.front(), products);
    const std::vector<LayerInput> inputs = inputs_of(layers);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (call.memory.input_gradients[i] == nullptr) continue;
      const auto [index, position] = inputs[i];
      const Layer& layer = layers_[index];
      products.push_back({fmt::format("{}.input{}.grad", layer.name,
                                      layer.inputs.size() > 1 ? fmt::format("[{}]", position) : ""),
                          call.memory.input_gradients[i],
                          {Kind::input_gradient, index, static_cast<std::size_t>(position)},
                          call.step.inputs[i]});
    }
    return products;
  }

  /// Forward gives the next running statistics, and backward the gradients.
  void add_parameters(const StepCall& call, const Layer& layer,
                      std::vector<Product>& products) const {
    if (layer.is_frozen) return;
    for (std::size_t i = 0; i < layer.parameters.size(); ++i) {
      const ParameterSpec& spec = layer.parameters[i];
      if (spec.is_statistic != (call.direction == Direction::forward)) continue;
      products.push_back(
          {fmt::format("{}.{}{}", layer.name, spec.name, spec.is_statistic ? "" : ".grad"),
           call.memory.parameter_gradients[i],
           {Kind::parameter, layer.index, i}});
    }
  }

  void poison(const StepCall& call, const std::vector<Product>& products,
              unsigned char byte) const {
    const Requirements& needs = call.step.helper->requirements();
    const bool forward = call.direction == Direction::forward;
    const auto fill = [&](void* memory, std::size_t bytes) {
      if (bytes > 0) call.step.backend->device().fill(memory, byte, bytes);
    };
    const auto [shared, workers, worker_stride] = call.memory.scratch;
    const ScratchBytes& bytes =
        forward ? needs.forward_scratch_bytes : needs.backward_scratch_bytes;
    fill(shared, bytes.shared);
    for (int worker = 0; worker < call.plan.threads; ++worker) {
      fill(workers + worker * worker_stride, bytes.per_worker);
    }
    if (forward) fill(call.memory.saved, needs.saved_bytes);
    for (const Product& product : products) {
      fill(product.memory,
           product.value >= 0 ? call.plan.values[product.value].bytes()
                              : bytes_of(recording_.at(product.id).values.size(), call.plan.dtype));
    }
  }

  /// The layer to blame for a conversion or a fork.
  [[nodiscard]] Index served_layer(const StepCall& call) const {
    const Step* next = &call.step;
    while (next->layers.size() == 0) ++next;
    const Index reader = next->layers.begin;
    return next->backend == &trial_.backend() ? reader
                                              : std::max<Index>(layers_[reader].inputs.front(), 0);
  }

  std::span<const Layer> layers_;
  Precision precision_;
  const Recording& recording_;
  const ReplayOptions& options_;
  Trial& trial_;
  SpareTensors own_scratch_;
  SpareTensors& scratch_;
  std::vector<bool> must_run_;  ///< for each step
  Index last_put_ = -1;
};

}  // namespace

double replay(Engine& engine, const PlanKey& key, const DataSet& batch, const Recording& recording,
              const ReplayOptions& options, Trial& trial) {
  Replayer replayer(engine, recording, options, trial);
  const double loss = run_after_earlier_parts(
      engine, recording, key,
      {.batch = batch, .runner = &replayer, .loss_scale = recording.loss_scale}, &trial.backend());
  return trial.tests(engine.graph().layers().back()) ? loss : recording.loss;
}

std::vector<Check> checks_of(const Plan& plan, const ReplayOptions& options, const Trial& trial) {
  std::vector<Check> checks;
  for (const Step& step : plan.steps) {
    std::ranges::move(checks_of(plan, step, options, trial), std::back_inserter(checks));
  }
  return checks;
}

}  // namespace lamina::validation
