#include "nn/plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <lamina/error.hpp>

namespace lamina {
namespace {

/// Moves a value between the host and a card, and its gradient back.
class Transfer final : public Helper {
 public:
  Transfer(const Device& from, const Device& to, std::size_t bytes)
      : from_(from), to_(to), bytes_(bytes) {
    needs_.algorithm = &to == &host_device() ? "to the host" : "to the card";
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

/// Lists the steps, and says which values need a gradient.
class StepBuilder {
 public:
  StepBuilder(const Blueprint& blueprint, Plan& plan)
      : blueprint_(blueprint), layers_(blueprint.graph.layers()), plan_(plan) {}

  /// For each value, whether backward computes its gradient.
  std::vector<bool> build() && {
    add_value({.example = blueprint_.graph.input(), .backend = &reference_backend()},
              plan_.key.backward && plan_.key.feature_gradient);
    while (value_of_layer_.size() < layers_.size()) add_layers(layers_[value_of_layer_.size()]);
    return std::move(needs_gradient_);
  }

 private:
  Index add_value(Value value, bool needs_gradient) {
    if (!layout_matters(value.example)) value.layout = Layout::nchw;
    plan_.values.push_back(value);
    needs_gradient_.push_back(needs_gradient);
    return std::ssize(plan_.values) - 1;
  }

  [[nodiscard]] const Backend& backend_of(Index layer) const {
    return *blueprint_.assignments[layer].backend;
  }

  [[nodiscard]] std::span<const Layer> followers_of(const Layer& layer) const {
    constexpr Index most = 4;
    Index last = layer.index;
    while (plan_.key.fuse && last < layer.index + most && blueprint_.graph.readers_of(last) == 1 &&
           layers_[last + 1].inputs == std::vector{last} &&
           &backend_of(last + 1) == &backend_of(last)) {
      ++last;
    }
    return layers_.subspan(layer.index + 1, last - layer.index);
  }

  /// Adds the step that starts at `layer`, after any conversions that it needs.
  void add_layers(const Layer& layer) {
    Step step{.helper = nullptr, .backend = &backend_of(layer.index)};
    for (const Index source : layer.inputs) {
      step.inputs.push_back(source == network_input ? 0 : value_of_layer_[source]);
    }
    const bool input_gradient = std::ranges::any_of(
        step.inputs, [&](Index input) -> bool { return needs_gradient_[input]; });
    step.runs_backward = input_gradient || (plan_.key.backward && !layer.parameters.empty());
    step.helper = helper_for(layer, step, input_gradient);

    const Requirements& needs = step.helper->requirements();
    step.layers = {layer.index, layer.index + 1 + static_cast<Index>(needs.fused_followers)};
    if (step.is_dropped()) {
      step.output = step.inputs.front();
    } else {
      for (Index& input : step.inputs) input = deliver(input, *step.backend, needs.input_layout);
      step.output =
          add_value({layers_[step.layers.end - 1].output_shape, needs.output_layout, step.backend},
                    step.runs_backward);
    }
    value_of_layer_.resize(step.layers.end, step.output);
    plan_.steps.push_back(std::move(step));
  }

  [[nodiscard]] std::unique_ptr<Helper> helper_for(const Layer& layer, const Step& step,
                                                   bool input_gradient) const {
    const Value& input = plan_.values[step.inputs.front()];
    const bool stays = &input.backend->device() == &step.backend->device();
    HelperChoice choice =
        step.backend->make_helper({.layer = &layer,
                                   .followers = followers_of(layer),
                                   .dtype = plan_.dtype,
                                   .batch = plan_.key.batch,
                                   .mode = plan_.key.mode,
                                   .backward = step.runs_backward,
                                   .input_gradient = input_gradient,
                                   .input_layout = stays ? input.layout : Layout::nchw,
                                   .threads = blueprint_.threads,
                                   .seed = blueprint_.graph.config().seed});
    if (const auto* declined = std::get_if<Declined>(&choice)) {
      throw InputError(fmt::format(
          "{}: its {} helper cannot run a batch of {}: {}; use a smaller batch, or other helpers",
          place_of(layer), step.backend->name(), plan_.key.batch, declined->reason));
    }
    return std::get<std::unique_ptr<Helper>>(std::move(choice));
  }

  /// The value, on the reader's device and in `layout`. Devices exchange NCHW.
  Index deliver(Index value, const Backend& reader, Layout layout) {
    const Backend& writer = *plan_.values[value].backend;
    if (&writer.device() != &reader.device()) {
      value = convert(value, writer, Layout::nchw);
      value = add_conversion(value, reader, Layout::nchw,
                             std::make_unique<Transfer>(writer.device(), reader.device(),
                                                        plan_.bytes_of(plan_.values[value])));
    }
    return convert(value, layout == Layout::nchw ? writer : reader, layout);
  }

  Index convert(Index value, const Backend& backend, Layout layout) {
    const Shape example = plan_.values[value].example;
    if (plan_.values[value].layout == layout || !layout_matters(example)) return value;
    return add_conversion(value, backend, layout,
                          backend.make_conversion(
                              {example, layout, plan_.dtype, plan_.key.batch, blueprint_.threads}));
  }

  Index add_conversion(Index input, const Backend& backend, Layout layout,
                       std::unique_ptr<Helper> helper) {
    const bool backward = needs_gradient_[input];
    const Index output = add_value({plan_.values[input].example, layout, &backend}, backward);
    plan_.steps.push_back({.helper = std::move(helper),
                           .backend = &backend,
                           .inputs = {input},
                           .output = output,
                           .runs_backward = backward});
    return output;
  }

  const Blueprint& blueprint_;
  std::span<const Layer> layers_;
  Plan& plan_;
  std::vector<Index> value_of_layer_;
  std::vector<bool> needs_gradient_;
};

/// Works out when each block is alive, and lays the blocks out.
class MemoryBuilder {
 public:
  MemoryBuilder(Plan& plan, std::vector<bool> needs_gradient)
      : plan_(plan), needs_gradient_(std::move(needs_gradient)) {}

  void build() && {
    for (Index i = 0; i < std::ssize(plan_.steps); ++i) {
      if (!plan_.steps[i].is_dropped()) add_step(i);
    }
    add_results();
    plan_.expiring.resize(end_of_time() + 1);
    for (BlockId id = 0; id < std::ssize(plan_.blocks); ++id) {
      plan_.expiring[plan_.blocks[id].lifetime.last].push_back(id);
    }
    for (std::size_t arena = 0; arena < plan_.arenas.size(); ++arena) lay_out(arena);
  }

 private:
  [[nodiscard]] Index end_of_time() const { return 2 * std::ssize(plan_.steps); }

  /// Makes `id` a block that is alive at `time`, creating it if there is none yet.
  void use(BlockId& id, const Backend& backend, std::size_t bytes, Index time) {
    if (bytes == 0) return;
    if (id == no_block) {
      id = std::ssize(plan_.blocks);
      plan_.blocks.push_back({{bytes, time, time}, arena_of(backend.device())});
    }
    Lifetime& lifetime = plan_.blocks[id].lifetime;
    lifetime.first = std::min(lifetime.first, time);
    lifetime.last = std::max(lifetime.last, time);
  }

  void use_data(Index index, Index time) {
    Value& value = plan_.values[index];
    if (index != 0) use(value.data, *value.backend, plan_.bytes_of(value), time);
  }

  void use_gradient(Index index, Index time) {
    Value& value = plan_.values[index];
    if (needs_gradient_[index]) use(value.gradient, *value.backend, plan_.bytes_of(value), time);
  }

  std::size_t arena_of(const Device& device) {
    const std::size_t arena =
        std::ranges::find(plan_.arenas, &device, &Arena::device) - plan_.arenas.begin();
    if (arena == plan_.arenas.size()) plan_.arenas.push_back({&device});
    return arena;
  }

  void add_step(Index forward) {
    Step& step = plan_.steps[forward];
    const Requirements& needs = step.helper->requirements();
    for (const Index input : step.inputs) use_data(input, forward);
    use_data(step.output, forward);
    use(step.saved, *step.backend, needs.saved_bytes, forward);
    use(step.forward_scratch, *step.backend, needs.forward_scratch_bytes, forward);
    if (!step.runs_backward) return;

    const Index backward = plan_.backward_time(forward);
    for (const Index input : step.inputs) {
      if (needs.backward_reads_input) use_data(input, backward);
      use_gradient(input, backward);
    }
    if (needs.backward_reads_output) use_data(step.output, backward);
    // The output layer starts from its loss, and not from a gradient.
    if (&step != &plan_.steps.back()) use_gradient(step.output, backward);
    use(step.saved, *step.backend, needs.saved_bytes, backward);
    use(step.backward_scratch, *step.backend, needs.backward_scratch_bytes, backward);
  }

  /// What goes in before the first step and comes out after the last, so that a card is never
  /// waited for in between.
  void add_results() {
    const Step& last = plan_.steps.back();
    const std::size_t output_bytes = plan_.bytes_of(plan_.values[last.output]);
    for (const Index time : {Index{0}, end_of_time()}) {
      use(plan_.targets, *last.backend, output_bytes, time);
      use(plan_.losses, *last.backend, bytes_of(plan_.key.batch, plan_.dtype), time);
    }
    use_data(last.output, end_of_time());
    use_gradient(0, end_of_time());
  }

  void lay_out(std::size_t arena) {
    std::vector<Lifetime> lifetimes;
    lifetimes.reserve(plan_.blocks.size());
    for (const Block& block : plan_.blocks) {
      lifetimes.push_back(block.arena == arena ? block.lifetime : Lifetime{});
    }
    const ArenaLayout layout = plan_arena(lifetimes);
    plan_.arenas[arena].bytes = layout.bytes;
    for (std::size_t id = 0; id < plan_.blocks.size(); ++id) {
      if (plan_.blocks[id].arena == arena) plan_.blocks[id].offset = layout.offsets[id];
    }
  }

  Plan& plan_;
  std::vector<bool> needs_gradient_;
};

}  // namespace

std::size_t Plan::bytes_of(const Value& value) const {
  return lamina::bytes_of(value.example.batched(key.batch).elements(), dtype);
}

std::string algorithm_of(const Graph& graph, const Step& step, Index layer) {
  if (layer == step.layers.begin) return step.helper->requirements().algorithm;
  return "fused into " + graph.layers()[step.layers.begin].name;
}

Plan make_plan(const Blueprint& blueprint, const PlanKey& key) {
  // Refuses a vast batch before any helper sizes its memory from it.
  for (const Layer& layer : blueprint.graph.layers()) (void)layer.output_shape.batched(key.batch);
  Plan plan{.key = key, .dtype = blueprint.graph.dtype(), .threads = blueprint.threads};
  MemoryBuilder(plan, StepBuilder(blueprint, plan).build()).build();
  return plan;
}

}  // namespace lamina
