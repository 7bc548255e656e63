#include "validation/replay.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <vector>

#include "nn/runtime/values.hpp"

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

/// 1, 2, 3 and so on times a small `step`, as far as float32 counts.
Tensor counting(const Shape& shape, DType dtype, Index step = 1) {
  Tensor tensor(shape, dtype);
  with_float_type(dtype, [&]<class T>() {
    Index count = 0;
    for (T& value : tensor.values<T>()) value = static_cast<T>(++count % (Index{1} << 22) * step);
  });
  return tensor;
}

class Replayer final : public StepRunner {
 public:
  Replayer(const Engine& engine, const Recording& recording, const ReplayOptions& options,
           Trial& trial)
      : layers_(engine.graph().layers()), recording_(recording), options_(options), trial_(trial) {}

  void call(const StepCall& call) override {
    const Range covered = call.step.layers;
    if (call.step.kind == StepKind::conversion) {
      if (options_.check_conversions) check_conversion(call);
    } else if (call.step.kind == StepKind::fork) {
      if (options_.check_conversions && call.direction == Direction::backward) check_fork(call);
    } else if (call.step.backend == &trial_.backend()) {
      check_step(call, site_of(call, layers_.subspan(covered.begin, covered.size())));
    } else if (call.direction == Direction::backward) {
      put_recorded_gradients(call, layers_[covered.begin]);
    }
  }

 private:
  using Kind = TensorId::Kind;

  [[nodiscard]] Site site_of(const StepCall& call, std::span<const Layer> layers) const {
    const bool forward = call.direction == Direction::forward;
    return {forward ? options_.forward_phase : options_.backward_phase, options_.stage, layers};
  }

  void check_step(const StepCall& call, const Site& site) {
    const bool forward = call.direction == Direction::forward;
    const std::vector<Product> products =
        forward ? forward_products(call, site.layers) : backward_products(call, site.layers);
    first_run_.resize(std::max(first_run_.size(), products.size()));
    const int runs = call.step.is_dropped() ? 1 : options_.runs;
    for (int run = 0; run < runs; ++run) {
      // The poison comes first, because a step that runs in place is given its input where it
      // writes.
      poison(call, products, poisons[run % poisons.size()]);
      if (forward) {
        give_inputs(call, site.layers, run);
      } else {
        give_upstream(call, site.layers.back());
      }
      call.run();
      for (std::size_t i = 0; i < products.size(); ++i) {
        check_product(call, site, products[i], run, first_run_[i]);
      }
    }
    for (const Product& product : products) put_expected(call, product);
  }

  void check_product(const StepCall& call, Site site, const Product& product, int run,
                     Tensor& first) {
    if (!trial_.runs(site.phase)) return;
    Tensor& actual = run == 0 ? first : later_run_;
    if (product.value >= 0) {
      read_value(call.plan, product.value, product.memory, actual);
    } else {
      actual.resize(recording_.at(product.id).values.shape(), call.plan.dtype);
      call.step.backend->device().download(actual.bytes().data(), product.memory,
                                           actual.bytes().size());
    }
    if (run == 0) {
      const auto& [expected, scale] = recording_.at(product.id);
      std::function<Exact()> exact;
      if (Rounding* rounding = options_.rounding) {
        exact = [&, rounding] { return rounding->of(call.step.layers, product.id); };
      }
      trial_.check(site, product.name, actual, expected, scale, exact);
    } else {
      site.stage += fmt::format(", run {} of the helper against its first", run + 1);
      trial_.check_identical(site, product.name, actual, first);
    }
  }

  void give_inputs(const StepCall& call, std::span<const Layer> layers, int run) {
    const std::vector<LayerInput> inputs = inputs_of(layers);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Index value = call.plan.values[call.step.inputs[i]].origin;
      // Borrowed features are the caller's, and must not be written. An input that is still intact
      // from an earlier run, or that the step before has just been given, needs no copy.
      const bool is_intact = call.memory.inputs[i] != call.memory.output || call.step.is_dropped();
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

  /// Replaces what the helper wrote with the recording. Backward may read the output, where one
  /// flipped ReLU would change whole sums, and the updater reads the gradients.
  void put_expected(const StepCall& call, const Product& product) {
    const Tensor& expected = recording_.at(product.id).values;
    if (product.value < 0) {
      const Tensor cast(expected, call.plan.dtype);
      call.step.backend->device().upload(product.memory, cast.bytes().data(), cast.bytes().size());
    } else if (call.direction == Direction::forward && !call.step.is_dropped()) {
      write_value(call.plan, product.value, expected, product.memory);
      last_put_ = product.value;
    }
  }

  /// A step that is not under test does not run, but its gradients are still needed: clipping by
  /// norm makes each update depend on all of them.
  void put_recorded_gradients(const StepCall& call, const Layer& layer) {
    std::vector<Product> gradients;
    add_parameters(call, layer, gradients);
    for (const Product& gradient : gradients) put_expected(call, gradient);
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
    if (call.step.is_dropped()) return;
    const Requirements& needs = call.step.helper->requirements();
    const bool forward = call.direction == Direction::forward;
    const auto fill = [&](void* memory, std::size_t bytes) {
      if (bytes > 0) call.step.backend->device().fill(memory, byte, bytes);
    };
    fill(call.memory.scratch, forward ? needs.forward_scratch_bytes : needs.backward_scratch_bytes);
    if (forward) fill(call.memory.saved, needs.saved_bytes);
    for (const Product& product : products) {
      fill(product.memory, bytes_of(recording_.at(product.id).values.size(), call.plan.dtype));
    }
  }

  /// A change of layout or device must move distinct numbers to the right places. It is blamed on
  /// the layer that it serves.
  void check_conversion(const StepCall& call) {
    const Plan& plan = call.plan;
    const bool forward = call.direction == Direction::forward;
    const Index from = forward ? call.step.inputs.front() : call.step.output;
    const Index to = forward ? call.step.output : call.step.inputs.front();
    void* source = forward ? call.memory.inputs.front() : call.memory.output_gradient;
    const Tensor original = read_value(plan, from, source);
    const bool is_borrowed = forward && plan.values[plan.values[from].origin].is_borrowed;
    const Tensor pattern = is_borrowed ? original : counting(original.shape(), plan.dtype);
    if (!is_borrowed) write_value(plan, from, pattern, source);
    call.run();
    read_value(plan, to, forward ? call.memory.output : call.memory.input_gradients.front(),
               later_run_);
    if (!is_borrowed) write_value(plan, from, original, source);  // backward may still read it
    trial_.check_identical(site_of(call, layers_.subspan(served_layer(call), 1)),
                           "its change of layout or device", later_run_, pattern);
  }

  /// Where branches meet, their gradients must add up.
  void check_fork(const StepCall& call) {
    const Plan& plan = call.plan;
    const Index value = call.step.output;
    const Shape shape = plan.values[value].shape;
    write_value(plan, value, counting(shape, plan.dtype), call.memory.output_gradient);
    write_value(plan, value, counting(shape, plan.dtype, 2), call.memory.input_gradients.front());
    call.run();
    read_value(plan, value, call.memory.input_gradients.front(), later_run_);
    trial_.check_identical(site_of(call, layers_.subspan(served_layer(call), 1)),
                           "the sum of its branches' gradients", later_run_,
                           counting(shape, plan.dtype, 3));
  }

  [[nodiscard]] Index served_layer(const StepCall& call) const {
    const Step* next = &call.step;
    while (next->layers.size() == 0) ++next;
    const Index reader = next->layers.begin;
    return next->backend == &trial_.backend() ? reader
                                              : std::max<Index>(layers_[reader].inputs.front(), 0);
  }

  std::span<const Layer> layers_;
  const Recording& recording_;
  const ReplayOptions& options_;
  Trial& trial_;
  Index last_put_ = -1;
  std::vector<Tensor> first_run_;
  Tensor later_run_;
};

}  // namespace

double replay(Engine& engine, const PlanKey& key, const DataSet& batch, const Recording& recording,
              const ReplayOptions& options, Trial& trial) {
  Replayer replayer(engine, recording, options, trial);
  const double loss = engine.run(key, {.batch = batch, .runner = &replayer});
  return trial.tests(engine.graph().layers().back()) ? loss : recording.loss;
}

}  // namespace lamina::validation
