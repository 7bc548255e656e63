#include "nn/plan/plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include <lamina/error.hpp>
#include "nn/plan/history.hpp"
#include "nn/plan/plan_memory.hpp"

namespace lamina {
namespace {

/// Moves a value between the host and a GPU, and its gradient back.
class Transfer final : public Helper {
 public:
  Transfer(const Device& from, const Device& to, std::size_t bytes)
      : from_(from), to_(to), bytes_(bytes) {
    needs_.algorithm = &to == &host_device() ? "to the host" : "to the GPU";
  }
  void run_forward(const StepMemory& memory) const override {
    move(from_, memory.inputs[0], to_, memory.output);
  }
  void run_backward(const StepMemory& memory) const override {
    move(to_, memory.output_gradient, from_, memory.input_gradients[0]);
  }

 private:
  void move(const Device& source, const void* from, const Device& destination, void* to) const {
    if (&source == &host_device()) {
      destination.upload(to, from, bytes_);
    } else {
      source.download(to, from, bytes_);
    }
  }

  const Device& from_;
  const Device& to_;
  std::size_t bytes_;
};

/// How a value lies in memory. The default is what devices exchange.
struct Form {
  Layout layout = Layout::nchw;
  Storage storage = Storage::full;
};

/// Lists the steps, and says which values need a gradient.
class StepBuilder {
 public:
  StepBuilder(const Blueprint& blueprint, Plan& plan)
      : blueprint_(blueprint),
        graph_(*plan.graph),
        layers_(
            graph_.layers().first(plan.key.last_layer.value_or(graph_.layers().back().index) + 1)),
        plan_(plan) {}

  void build() && {
    add_features();
    while (value_of_layer_.size() < layers_.size()) add_layers(layers_[value_of_layer_.size()]);
    insert_forks();
    declare_results();
  }

 private:
  [[nodiscard]] Shape batch_of(const Shape& example) const {
    return example.batched(plan_.key.batch);
  }

  Index add_value(Value value) {
    if (value.layout != Layout::nchw && !layout_matters(value.shape.example())) {
      value.layout = Layout::nchw;
    }
    value.origin = std::ssize(plan_.values);
    plan_.values.push_back(value);
    return value.origin;
  }

  Index add_input(PlanInput::Role role, const Value& value) {
    return plan_.inputs.emplace_back(PlanInput{role, add_value(value)}).value;
  }

  /// They go straight to the device of the first layer. On the host they are read in place, unless
  /// they are to be placed for its helper.
  void add_features() {
    const std::optional<Layout>& offered = plan_.key.offered_layout;
    const bool is_borrowed =
        !offered && graph_.inputs().size() == 1 && &backend_of(0).device() == &host_device();
    const bool are_ids = graph_.vocabulary() > 0;
    const auto steps = graph_.steps() > 0 ? std::optional(StepMap{}) : std::nullopt;
    for (const Shape& example : graph_.inputs()) {
      features_.push_back(
          add_input(PlanInput::Role::features,
                    {.dtype = are_ids ? DType::int64 : plan_.dtype,
                     .shape = batch_of(example),
                     .layout = offered.value_or(Layout::nchw),
                     .backend = is_borrowed ? &reference_backend() : &backend_of(0),
                     .needs_gradient = plan_.key.backward && plan_.key.feature_gradient && !are_ids,
                     .is_borrowed = is_borrowed,
                     .steps = steps}));
    }
  }

  void place_features(Layout layout) {
    for (const Index features : features_) {
      Value& value = plan_.values[features];
      if (layout_matters(value.shape.example())) value.layout = layout;
    }
  }

  [[nodiscard]] bool computes_loss(const Layer& layer) const {
    return plan_.key.loss && layer.loss;
  }

  /// They lie on the device of the values that the loss judges.
  LossValues add_loss_values(Value judged) {
    using enum PlanInput::Role;
    const auto beside = [&](const Shape& shape, Layout layout = Layout::nchw) {
      return Value{judged.dtype, shape, layout, judged.backend};
    };
    const Shape example = judged.shape.example();
    return {.targets = add_input(targets, beside(judged.shape, judged.layout)),
            .weights = add_input(weights, beside(batch_of({pixels_of(example)}))),
            .class_weights = add_input(class_weights, beside({example[0]})),
            .losses = add_value(beside(batch_of({})))};
  }

  /// All but the layers' outputs come out at the end, so that a GPU is never waited for in between.
  void declare_results() {
    using enum PlanOutput::Role;
    const PlanKey& key = plan_.key;
    for (Index i = 0; i < std::ssize(plan_.steps) && key.layer_outputs; ++i) {
      const Step& step = plan_.steps[i];
      if (step.kind == StepKind::layers) plan_.outputs.push_back({layer_output, step.output, i});
    }
    const Index result = value_of(layers_.back().index);
    plan_.outputs.push_back({output, result, plan_.end_time()});
    for (const Step& step : plan_.steps) {
      if (step.loss) plan_.outputs.push_back({losses, step.loss->losses, plan_.end_time()});
    }
    if (!key.backward) return;
    for (const Index features : features_) {
      if (!plan_.values[features].needs_gradient) continue;
      plan_.outputs.push_back({feature_gradient, features, plan_.end_time()});
    }
    if (!key.loss && plan_.values[result].needs_gradient) {
      plan_.inputs.push_back({PlanInput::Role::output_gradient, result});
    }
  }

  [[nodiscard]] Index value_of(Index source) const {
    return source >= 0 ? value_of_layer_[source] : features_[network_input - source];
  }

  [[nodiscard]] const Backend& backend_of(Index layer) const {
    return *blueprint_.assignments[layer].backend;
  }

  [[nodiscard]] static bool is_trained(const Layer& layer) {
    return !layer.parameters.empty() && !layer.is_frozen;
  }

  /// A frozen layer that passes no gradient on does in training just what it does in inference.
  [[nodiscard]] Mode mode_of(const Layer& layer, const Step& step) const {
    const bool is_fixed = layer.is_frozen && !layer.parameters.empty() && !step.runs_backward;
    return is_fixed ? Mode::inference : plan_.key.mode;
  }

  /// Whether the layer after `last` may join a step that runs from `first` to `last`.
  [[nodiscard]] bool may_follow(const Step& step, Index first, Index last) const {
    if (last + 1 == std::ssize(layers_) || graph_.readers_of(last) != 1) return false;
    const Layer& next = layers_[last + 1];
    // A step that does not run backward could not pass a gradient on to a follower's other input.
    const auto is_at_hand = [&](Index source) {
      return source == last || (source < first && (step.runs_backward ||
                                                   !plan_.values[value_of(source)].needs_gradient));
    };
    const bool is_fixed = mode_of(layers_[first], step) == Mode::inference && !step.runs_backward &&
                          (plan_.key.only_predicts() || next.is_frozen);
    return std::ranges::count(next.inputs, last) == 1 &&
           std::ranges::all_of(next.inputs, is_at_hand) && (next.parameters.empty() || is_fixed) &&
           &backend_of(next.index) == &backend_of(first);
  }

  [[nodiscard]] std::span<const Layer> followers_of(const Layer& layer, const Step& step) const {
    constexpr Index most = 4;
    Index last = layer.index;
    while (plan_.key.fuse && last < layer.index + most && may_follow(step, layer.index, last))
      ++last;
    return layers_.subspan(layer.index + 1, last - layer.index);
  }

  /// Adds the step that starts at `layer`, after any conversions that it needs.
  void add_layers(const Layer& layer) {
    Step step{.helper = nullptr, .backend = &backend_of(layer.index)};
    const bool input_gradient = std::ranges::any_of(
        layer.inputs, [&](Index source) { return plan_.values[value_of(source)].needs_gradient; });
    step.runs_backward = input_gradient || (plan_.key.backward && is_trained(layer));
    step.helper = helper_for(layer, step, input_gradient);
    const Requirements& needs = step.helper->requirements();
    if (layer.index == 0 && plan_.key.offered_layout) place_features(needs.input_layout);
    step.layers = {layer.index, layer.index + 1 + static_cast<Index>(needs.fused_followers)};
    step.is_fixed =
        std::ranges::none_of(layers_.subspan(layer.index, step.layers.size()), is_trained);

    if (step.is_dropped()) {
      step.output = value_of(layer.inputs.front());
      step.inputs = {step.output};
    } else {
      for (const auto [reader, position] :
           inputs_of(layers_.subspan(layer.index, step.layers.size()))) {
        const Form form = reader == layer.index ? Form{needs.input_layout, needs.input_storage}
                                                : Form{needs.output_layout, needs.output_storage};
        step.inputs.push_back(
            deliver(value_of(layers_[reader].inputs[position]), *step.backend, form));
      }
      const Layer& last = layers_[step.layers.end - 1];
      step.output = add_value({.dtype = plan_.dtype,
                               .shape = batch_of(last.output_shape),
                               .layout = needs.output_layout,
                               .backend = step.backend,
                               .needs_gradient = step.runs_backward,
                               .storage = needs.output_storage,
                               .steps = last.output_steps});
    }
    if (computes_loss(layer)) step.loss = add_loss_values(plan_.values[step.output]);
    value_of_layer_.resize(step.layers.end, step.output);
    plan_.steps.push_back(std::move(step));
  }

  /// Channels-last if any input arrives so. Devices exchange NCHW.
  [[nodiscard]] Layout arriving_layout(const Layer& layer, const Backend& reader) const {
    const auto is_channels_last = [&](Index source) {
      const Value& input = plan_.values[value_of(source)];
      return input.layout == Layout::nhwc && &input.backend->device() == &reader.device();
    };
    return std::ranges::any_of(layer.inputs, is_channels_last) ? Layout::nhwc : Layout::nchw;
  }

  [[nodiscard]] std::unique_ptr<Helper> helper_for(const Layer& layer, const Step& step,
                                                   bool input_gradient) const {
    const HelperRequest request{.layer = &layer,
                                .followers = followers_of(layer, step),
                                .dtype = plan_.dtype,
                                .batch = plan_.key.batch,
                                .mode = mode_of(layer, step),
                                .loss = computes_loss(layer),
                                .backward = step.runs_backward,
                                .input_gradient = input_gradient,
                                .parameter_gradients = !layer.is_frozen,
                                .input_layout = arriving_layout(layer, *step.backend),
                                .threads = plan_.threads,
                                .seed = graph_.config().seed,
                                .shares_statistics = plan_.key.shares_statistics,
                                .precision = blueprint_.precision,
                                .state_steps = plan_.key.state_steps};
    HelperChoice choice = needs_history(request) ? make_with_history(request, *step.backend)
                                                 : step.backend->make_helper(request);
    if (const auto* declined = std::get_if<Declined>(&choice)) {
      throw DeclinedError(
          fmt::format("{}: its {} helper cannot run a batch of {}{}: {}; use {}other helpers",
                      place_of(layer), step.backend->name(), plan_.key.batch,
                      plan_.key.steps == 0 ? "" : fmt::format(" with {} steps", plan_.key.steps),
                      declined->reason, plan_.key.steps == 0 ? "a smaller batch, or " : ""),
          declined->reason);
    }
    return std::get<std::unique_ptr<Helper>>(std::move(choice));
  }

  /// The value, on the reader's device and in `form`.
  Index deliver(Index value, const Backend& reader, Form form) {
    const Backend& writer = *plan_.values[value].backend;
    if (&writer.device() == &reader.device()) {
      return convert(value, form.layout == Layout::nchw ? writer : reader, form);
    }
    value = convert(value, writer, {});
    value = add_conversion(
        value, reader, {},
        std::make_unique<Transfer>(writer.device(), reader.device(), plan_.values[value].bytes()));
    return convert(value, reader, form);
  }

  Index convert(Index value, const Backend& backend, Form form) {
    const ConversionRequest request = conversion_of(plan_.values[value], form);
    if (!request.changes_layout && request.storage == request.new_storage) return value;
    return add_conversion(value, backend, form, backend.make_conversion(request));
  }

  [[nodiscard]] ConversionRequest conversion_of(const Value& value, Form form) const {
    const Shape example = value.shape.example();
    return {.example = example,
            .to = form.layout,
            .dtype = value.dtype,
            .batch = value.shape[0],
            .threads = plan_.threads,
            .changes_layout = value.layout != form.layout && layout_matters(example),
            .storage = value.storage,
            .new_storage = form.storage};
  }

  Index add_conversion(Index input, const Backend& backend, Form form,
                       std::unique_ptr<Helper> helper) {
    const Value source = plan_.values[input];
    const bool backward = source.needs_gradient;
    const Index output = add_value({.dtype = source.dtype,
                                    .shape = source.shape,
                                    .layout = form.layout,
                                    .backend = &backend,
                                    .needs_gradient = backward,
                                    .storage = form.storage,
                                    .steps = source.steps});
    plan_.steps.push_back({.kind = StepKind::conversion,
                           .helper = std::move(helper),
                           .backend = &backend,
                           .inputs = {input},
                           .output = output,
                           .runs_backward = backward});
    return output;
  }

  /// A helper overwrites its input's gradient. So only a value's last reader, which runs backward
  /// first, reads the value itself, and each of the others reads it through a fork.
  void insert_forks() {
    std::vector<bool> has_later_reader(plan_.values.size());
    std::vector<Step> reversed;
    for (Index at = std::ssize(plan_.steps) - 1; at >= 0; --at) {
      Step& step = plan_.steps[at];
      std::vector<Step> forks;
      for (Index& input : step.inputs) {
        if (step.is_dropped() || !plan_.values[input].needs_gradient) continue;
        const bool is_shared = has_later_reader[input];
        has_later_reader[input] = true;
        if (is_shared) input = forks.emplace_back(fork_of(input)).output;
      }
      reversed.push_back(std::move(step));
      std::ranges::move(forks, std::back_inserter(reversed));
    }
    std::ranges::reverse(reversed);
    plan_.steps = std::move(reversed);
  }

  Step fork_of(Index input) {
    const Value value = plan_.values[input];
    plan_.values.push_back(value);
    return {.kind = StepKind::fork,
            .helper = value.backend->make_fork(conversion_of(value, {value.layout, value.storage})),
            .backend = value.backend,
            .inputs = {input},
            .output = std::ssize(plan_.values) - 1,
            .runs_backward = true};
  }

  const Blueprint& blueprint_;
  const Graph& graph_;
  std::span<const Layer> layers_;
  Plan& plan_;
  std::vector<Index> features_;
  std::vector<Index> value_of_layer_;
};

template <class Port>
Index first_with_role(const std::vector<Port>& ports, typename Port::Role role) {
  const auto found = std::ranges::find(ports, role, &Port::role);
  if (found == ports.end()) throw Error("the plan was asked for a value that it does not declare");
  return found->value;
}

}  // namespace

Index Plan::value_of(PlanInput::Role role) const { return first_with_role(inputs, role); }
Index Plan::value_of(PlanOutput::Role role) const { return first_with_role(outputs, role); }

PlanKey training_key(const Graph& graph, Index batch) {
  PlanKey key = PlanKey::training(batch);
  key.steps = std::min(graph.config().truncated_backprop, graph.steps());
  key.state_steps = key.steps > 0 ? 1 : 0;
  return key;
}

std::vector<LayerInput> inputs_of(std::span<const Layer> layers) {
  std::vector<LayerInput> inputs;
  for (const Layer& layer : layers) {
    for (std::size_t i = 0; i < layer.inputs.size(); ++i) {
      if (layer.inputs[i] < layers.front().index) inputs.push_back({layer.index, i});
    }
  }
  return inputs;
}

std::string algorithm_of(const Graph& graph, const Step& step, Index layer) {
  if (layer == step.layers.begin) return step.helper->requirements().algorithm;
  return "fused into " + graph.layers()[step.layers.begin].name;
}

Plan make_plan(const Blueprint& blueprint, const PlanKey& key) {
  Plan plan{.key = key,
            .graph = &blueprint.graph,
            .dtype = blueprint.graph.dtype(),
            .threads = key.on_one_thread ? 1 : blueprint.threads};
  if (key.steps != 0) {
    plan.resized_graph = std::make_unique<const Graph>(blueprint.graph.at_steps(key.steps));
    plan.graph = plan.resized_graph.get();
  }
  // Refuses a vast batch before any helper sizes its memory from it.
  for (const Layer& layer : plan.graph->layers()) (void)layer.output_shape.batched(key.batch);
  StepBuilder(blueprint, plan).build();
  plan_memory(plan);
  return plan;
}

}  // namespace lamina
