#include <fmt/core.h>

#include <algorithm>

#include "core/random.hpp"
#include "layers/custom/adapters.hpp"

namespace lamina {
namespace custom {

/// What stays the same for all calls of one helper.
struct PassPlan {
  HelperRequest request;
  std::vector<Shape> inputs{};
  Shape output{};
  /// Where in the scratch memory each input's gradient goes if nobody reads it.
  std::vector<Slot<std::byte>> unread_gradients{};
};

}  // namespace custom

struct detail::PassState {
  const custom::PassPlan& plan;
  const StepMemory& memory;
};

namespace {

void check_index(std::string_view kind, std::size_t index, std::size_t count) {
  if (index < count) return;
  throw Error(fmt::format("there is no {} {}: it has {}, counted from 0", kind, index, count));
}

template <class T>
class Adapter final : public Helper {
 public:
  Adapter(const HelperRequest& request, const detail::Maths& maths, bool is_fast)
      : plan_{.request = request, .output = request.layer->output_shape.batched(request.batch)},
        is_fast_(is_fast) {
    if constexpr (std::is_same_v<T, float>) {
      passes_ = maths.float32;
    } else {
      passes_ = maths.float64;
    }
    needs_.backward_reads_input = true;
    needs_.backward_reads_output = true;
    if (is_fast) needs_.algorithm = "registered helper";
    // With several inputs, the request does not say which of their gradients are read.
    const bool all_are_read = request.input_gradient && layer().input_shapes.size() == 1;
    for (const Shape& example : layer().input_shapes) {
      const Shape& shape = plan_.inputs.emplace_back(example.batched(request.batch));
      const bool needs_room = request.backward && !all_are_read;
      plan_.unread_gradients.emplace_back(needs_.backward_scratch_bytes,
                                          needs_room ? shape.elements() * Index{sizeof(T)} : 0);
    }
  }

  void run_forward(const StepMemory& memory) const override {
    const detail::PassState state{plan_, memory};
    const ForwardPass<T> pass(state);
    std::ranges::fill(pass.output(), T{0});
    custom::run_user_code(layer(), is_fast_ ? "its helper's forward" : "forward",
                          [&] { passes_.forward(layer().config, pass); });
  }

  void run_backward(const StepMemory& memory) const override {
    const detail::PassState state{plan_, memory};
    const BackwardPass<T> pass(state);
    for (std::size_t i = 0; i < pass.input_count(); ++i) {
      std::ranges::fill(pass.input_gradient(i), T{0});
    }
    for (std::size_t i = 0; i < layer().parameters.size(); ++i) {
      std::ranges::fill(pass.parameter_gradient(i), T{0});
    }
    custom::run_user_code(layer(), is_fast_ ? "its helper's backward" : "backward",
                          [&] { passes_.backward(layer().config, pass); });
  }

 private:
  [[nodiscard]] const Layer& layer() const { return *plan_.request.layer; }

  custom::PassPlan plan_;
  detail::Passes<T> passes_{};
  bool is_fast_;
};

}  // namespace

void detail::fail_as_outside(std::string_view tensor, const Shape& shape, Index position) {
  throw Error(fmt::format("position {} is outside {} of shape {}; check the shapes in its setup",
                          position, tensor, to_string(shape)));
}

Index LayerPass::batch_size() const { return state_->plan.request.batch; }
std::size_t LayerPass::input_count() const { return state_->plan.inputs.size(); }
Mode LayerPass::mode() const { return state_->plan.request.mode; }
int LayerPass::threads() const { return state_->plan.request.threads; }

std::uint64_t LayerPass::seed() const {
  const HelperRequest& request = state_->plan.request;
  return derive_key(stream_key(request.seed, Stream::dropout, request.layer->index),
                    state_->memory.iteration);
}

bool LayerPass::is_read(std::size_t input) const {
  check_index("input", input, input_count());
  const std::span<void* const> gradients = state_->memory.input_gradients;
  return input < gradients.size() && gradients[input] != nullptr;
}

LayerPass::Located LayerPass::locate(Role role, std::size_t index) const {
  const auto& [plan, memory] = *state_;
  const std::vector<ParameterSpec>& parameters = plan.request.layer->parameters;
  switch (role) {
    case Role::input:
      check_index("input", index, input_count());
      return {memory.inputs[index], &plan.inputs[index], "an input"};
    case Role::input_gradient:
      return {is_read(index) ? memory.input_gradients[index]
                             : plan.unread_gradients[index].in(memory.scratch),
              &plan.inputs[index], "an input's gradient"};
    case Role::parameter:
      check_index("parameter", index, parameters.size());
      return {memory.parameters[index], &parameters[index].shape, "a parameter"};
    case Role::parameter_gradient:
      check_index("parameter", index, parameters.size());
      return {memory.parameter_gradients[index], &parameters[index].shape,
              "a parameter's gradient"};
    case Role::output_gradient:
      return {memory.output_gradient, &plan.output, "the output's gradient"};
    case Role::output: break;
  }
  return {memory.output, &plan.output, "the output"};
}

HelperChoice custom::adapt(const detail::Maths& maths, const HelperRequest& request, bool is_fast) {
  const Layer& layer = *request.layer;
  std::string reason = custom::run_user_code(layer, "its helper's decline", [&] {
    return maths.decline(layer.config, {layer.input_shapes, request.dtype});
  });
  if (!reason.empty()) return Declined{std::move(reason)};
  return make_helper<Adapter>(request, maths, is_fast);
}

}  // namespace lamina
