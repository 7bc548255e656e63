#include "nn/plan/history.hpp"

#include <array>
#include <utility>

#include "layers/builtin/window.hpp"
#include "layers/contract/layer.hpp"

namespace lamina {
namespace {

/// The same layer on an input that starts with its history.
std::unique_ptr<const Layer> without_padding(Layer layer) {
  Window window = window_of(layer);
  window.columns.input += std::exchange(window.columns.before, 0);
  layer.geometry = window;
  layer.input_shapes.front() = {layer.input_shape()[0], window.columns.input};
  layer.input_steps.front().reset();
  return std::make_unique<const Layer>(std::move(layer));
}

class HistoryHelper final : public Helper {
 public:
  HistoryHelper(const HelperRequest& request, const Device& device,
                std::unique_ptr<const Layer> layer, std::unique_ptr<Helper> inner)
      : device_(device), layer_(std::move(layer)), inner_(std::move(inner)) {
    needs_ = inner_->requirements();
    const Index channels = layer_->input_shape()[0];
    const bool is_channels_last = needs_.input_layout == Layout::nhwc;
    const auto step_bytes = static_cast<Index>(
        bytes_of(is_channels_last ? channels : 1, request.dtype, needs_.input_storage));
    runs_ = request.batch * (is_channels_last ? 1 : channels);
    history_ = window_of(*request.layer).columns.before * step_bytes;
    own_ = request.layer->input_shape()[1] * step_bytes;

    needs_.saved_bytes = aligned(needs_.saved_bytes);
    needs_.backward_scratch_bytes.shared = aligned(needs_.backward_scratch_bytes.shared);
    joined_ = Slot<std::byte>(needs_.saved_bytes, runs_ * (history_ + own_));
    gradient_ = Slot<std::byte>(needs_.backward_scratch_bytes, runs_ * (history_ + own_));
    needs_.state_bytes = runs_ * history_;
    needs_.backward_reads_input = needs_.forward_in_place = needs_.backward_in_place = false;
    needs_.backward_over_input = false;
  }

  void run_prepare(const StepMemory& memory) const override { inner_->run_prepare(memory); }

  void run_forward(const StepMemory& memory) const override {
    std::byte* joined = joined_.in(memory.saved);
    copy_runs(memory.state, history_, joined, history_ + own_, history_);
    copy_runs(memory.inputs[0], own_, joined + history_, history_ + own_, own_);
    copy_runs(joined + own_, history_ + own_, memory.state, history_, history_);
    const Addresses inputs = with_first(memory.inputs, joined);
    StepMemory inner = memory;
    inner.inputs = std::span(inputs).first(memory.inputs.size());
    inner_->run_forward(inner);
  }

  void run_backward(const StepMemory& memory) const override {
    void* wanted = memory.input_gradients[0];
    std::byte* gradient = wanted == nullptr ? nullptr : gradient_.in(memory.scratch);
    const Addresses inputs = with_first(memory.inputs, joined_.in(memory.saved));
    const Addresses gradients = with_first(memory.input_gradients, gradient);
    StepMemory inner = memory;
    inner.inputs = std::span(inputs).first(memory.inputs.size());
    inner.input_gradients = std::span(gradients).first(memory.inputs.size());
    inner_->run_backward(inner);
    if (wanted != nullptr) copy_runs(gradient + history_, history_ + own_, wanted, own_, own_);
  }

 private:
  /// The convolution's input, and that of an `add` that it fuses.
  using Addresses = std::array<void*, 2>;

  static Addresses with_first(std::span<void* const> addresses, void* first) {
    return {first, addresses.size() > 1 ? addresses[1] : nullptr};
  }

  void copy_runs(const void* from, Index from_stride, void* to, Index to_stride,
                 Index bytes) const {
    for (Index run = 0; run < runs_; ++run) {
      device_.copy(static_cast<std::byte*>(to) + run * to_stride,
                   static_cast<const std::byte*>(from) + run * from_stride, bytes);
    }
  }

  const Device& device_;
  std::unique_ptr<const Layer> layer_;
  std::unique_ptr<Helper> inner_;
  /// A run is the steps of one example, or of one of its channels.
  Index runs_ = 0;
  // The bytes of a run's history, and of its own steps.
  Index history_ = 0;
  Index own_ = 0;
  Slot<std::byte> joined_;
  Slot<std::byte> gradient_;
};

}  // namespace

bool needs_history(const HelperRequest& request) {
  return request.state_steps > 0 && request.layer->reach == StepReach::earlier_steps &&
         request.layer->geometry.type() == typeid(Window);
}

HelperChoice make_with_history(const HelperRequest& request, const Backend& backend) {
  std::unique_ptr<const Layer> layer = without_padding(*request.layer);
  HelperRequest extended = request;
  extended.layer = layer.get();
  // All plans share the state, so its layout must not follow the one that happens to arrive.
  extended.input_layout = Layout::nhwc;
  HelperChoice choice = backend.make_helper(extended);
  auto* inner = std::get_if<std::unique_ptr<Helper>>(&choice);
  if (inner == nullptr) return choice;
  return std::make_unique<HistoryHelper>(request, backend.device(), std::move(layer),
                                         std::move(*inner));
}

}  // namespace lamina
