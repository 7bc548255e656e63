#include "nn/runtime/lone_layer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "nn/runtime/batch.hpp"
#include "nn/runtime/values.hpp"

namespace lamina {

std::vector<Layer> resolve_alone(const std::vector<LayerConfig>& chain,
                                 const std::vector<Shape>& inputs, const Defaults& defaults) {
  std::vector<Layer> layers;
  for (const LayerConfig& config : chain) {
    const Index index = std::ssize(layers);
    Layer layer{.name = std::to_string(index), .index = index, .config = config};
    layer.input_shapes = layers.empty() ? inputs : std::vector{layers.back().output_shape};
    for (const Shape& input : layer.input_shapes) {
      check_example_size(input);
      layer.input_names.push_back(fmt::format("input {}", layer.inputs.size()));
      layer.inputs.push_back(layers.empty() ? network_input : index - 1);
    }
    layer_type(config.type()).resolve(layer, defaults);
    check_example_size(layer.output_shape);
    layers.push_back(std::move(layer));
  }
  return layers;
}

LoneLayer::LoneLayer(std::vector<Layer> layers, const Backend& backend, HelperRequest request)
    : layers_(std::move(layers)),
      backend_(backend),
      request_(request),
      values_{.key = {.batch = request.batch}, .dtype = request.dtype, .threads = request.threads} {
  request_.layer = layers_.data();
  request_.loss = layers_.front().loss.has_value();
  request_.followers = std::span(layers_).subspan(1);
  HelperChoice choice = backend.make_helper(request_);
  if (const auto* refusal = std::get_if<Declined>(&choice)) {
    declined_ = refusal->reason;
    return;
  }
  helper_ = std::get<std::unique_ptr<Helper>>(std::move(choice));
  allocate_values();
  allocate_parameters();
  const Requirements& needs = requirements();
  memory_.prepared = allocate(needs.prepared_bytes);
  memory_.saved = allocate(needs.saved_bytes);
  memory_.scratch = allocate(
      std::max(needs.forward_scratch_bytes, request.backward ? needs.backward_scratch_bytes : 0));
}

std::span<const Layer> LoneLayer::layers() const {
  return std::span(layers_).first(1 + requirements().fused_followers);
}

void* LoneLayer::allocate(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  void* memory = buffers_.emplace_back(backend_.device(), bytes).data();
  backend_.device().zero(memory, bytes);
  return memory;
}

void LoneLayer::allocate_values() {
  const Requirements& needs = requirements();
  for (const Shape& example : layers_.front().input_shapes) {
    const std::size_t bytes =
        values_.values
            .emplace_back(Value{request_.dtype, example.batched(request_.batch), needs.input_layout,
                                &backend_})
            .bytes();
    inputs_.push_back(allocate(bytes));
    input_gradients_.push_back(request_.input_gradient ? allocate(bytes) : nullptr);
  }
  memory_.inputs = inputs_;
  memory_.input_gradients = input_gradients_;
  const std::size_t bytes =
      values_.values
          .emplace_back(Value{request_.dtype, layers().back().output_shape.batched(request_.batch),
                              needs.output_layout, &backend_})
          .bytes();
  memory_.output = needs.is_identity ? inputs_.front() : allocate(bytes);
  if (!request_.backward || request_.loss) return;
  memory_.output_gradient =
      needs.is_identity && request_.input_gradient ? input_gradients_.front() : allocate(bytes);
}

void LoneLayer::allocate_parameters() {
  for (const Layer& layer : layers()) {
    for (const ParameterSpec& spec : layer.parameters) {
      const std::size_t bytes = bytes_of(spec.shape.elements(), request_.dtype);
      parameters_.push_back(allocate(bytes));
      if (request_.mode == Mode::training) parameter_gradients_.push_back(allocate(bytes));
    }
  }
  const std::size_t own = layers_.front().parameters.size();
  memory_.parameter_specs = layers_.front().parameters;
  for (const Layer& follower : layers().subspan(1)) {
    if (!follower.parameters.empty()) memory_.follower_specs = follower.parameters;
  }
  memory_.parameters = std::span(parameters_).first(own);
  memory_.follower_parameters = std::span(parameters_).subspan(own);
  memory_.parameter_gradients = parameter_gradients_;
}

void LoneLayer::set_input(std::size_t i, TensorView values) {
  write_value(values_, static_cast<Index>(i), values, inputs_[i]);
}

void LoneLayer::set_parameter(std::size_t i, TensorView values) {
  const Tensor cast(values, request_.dtype);
  backend_.device().upload(parameters_[i], cast.bytes().data(), cast.bytes().size());
  is_prepared_ = false;
}

void LoneLayer::set_output(TensorView values) {
  write_value(values_, output_value(), values, memory_.output);
}

void LoneLayer::set_output_gradient(TensorView values) {
  write_value(values_, output_value(), values, memory_.output_gradient);
}

void LoneLayer::set_labels(TensorView labels) {
  LossInputs staged;
  staged.stage(layers_.front(), request_.dtype, labels);
  LossMemory& loss = memory_.loss;
  if (loss.targets == nullptr) {
    loss = {allocate(staged.targets.bytes().size()), allocate(staged.weights.bytes().size()),
            allocate(staged.class_weights.bytes().size()),
            allocate(bytes_of(request_.batch, request_.dtype))};
  }
  // They are const only to the helper.
  write_value(values_, output_value(), staged.targets, const_cast<void*>(loss.targets));
  const auto upload = [&](const void* to, TensorView from) {
    backend_.device().upload(const_cast<void*>(to), from.bytes().data(), from.bytes().size());
  };
  upload(loss.weights, staged.weights);
  upload(loss.class_weights, staged.class_weights);
}

void LoneLayer::forward() {
  if (!is_prepared_ && memory_.prepared != nullptr) helper_->run_prepare(memory_);
  is_prepared_ = true;
  helper_->run_forward(memory_);
  backend_.device().synchronize();
}

void LoneLayer::backward() {
  helper_->run_backward(memory_);
  backend_.device().synchronize();
}

Tensor LoneLayer::output() const { return read_value(values_, output_value(), memory_.output); }

Tensor LoneLayer::losses() const {
  Tensor losses({request_.batch}, request_.dtype);
  backend_.device().download(losses.bytes().data(), memory_.loss.losses, losses.bytes().size());
  return losses;
}

double LoneLayer::mean_loss() const { return mean_of(losses()); }

Tensor LoneLayer::input_gradient(std::size_t i) const {
  return read_value(values_, static_cast<Index>(i), input_gradients_[i]);
}

Tensor LoneLayer::parameter_gradient(std::size_t i) const {
  Tensor gradient(layers_.front().parameters[i].shape, request_.dtype);
  backend_.device().download(gradient.bytes().data(), parameter_gradients_[i],
                             gradient.bytes().size());
  return gradient;
}

}  // namespace lamina
