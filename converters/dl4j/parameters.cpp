#include "converters/dl4j/parameters.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include <lamina/layers.hpp>
#include "converters/arrays.hpp"
#include "converters/dl4j/stream.hpp"
#include "converters/dl4j/training.hpp"
#include "layers/sequences/recurrent.hpp"
#include "nn/model/weights.hpp"
#include "optim/updater.hpp"

namespace lamina::converters {
namespace {

/// One tensor in the row of all parameters.
struct Part {
  const SavedLayer* layer;
  std::string_view name;
  Shape shape;
  bool is_statistic = false;
  /// Whether it belongs to the first half of a separable convolution.
  bool is_first_half = false;

  [[nodiscard]] Index index() const { return layer->index - (is_first_half ? 1 : 0); }
  [[nodiscard]] bool is_embedding_bias() const { return layer->is<Embedding>() && name == "bias"; }
};

/// Our lstm has a second bias in each direction, which the file lacks. Empty for any other part.
std::string_view second_bias_of(std::string_view name) {
  const auto found = std::ranges::find(recurrent_names, name, &RecurrentNames::bias_ih);
  return found == recurrent_names.end() ? "" : found->bias_hh;
}

std::vector<Part> parts_of(std::span<const SavedLayer> layers, const Draft& draft) {
  std::vector<Part> parts;
  for (const SavedLayer& layer : layers) {
    const std::size_t first = parts.size();
    for (const ParameterSpec& spec : draft.layer(layer.index).parameters) {
      if ((spec.is_statistic || is_trained(layer)) && !spec.name.starts_with("bias_hh")) {
        parts.push_back({&layer, spec.name, spec.shape, spec.is_statistic});
      }
    }
    // A convolution's bias comes before its weight.
    if (is_convolution(layer)) std::ranges::reverse(std::span(parts).subspan(first));
    if (layer.depthwise) {
      const ParameterSpec& spec = draft.layer(layer.index - 1).parameters.front();
      parts.insert(parts.end() - 1, {&layer, spec.name, spec.shape, false, true});
    }
    if (has_embedding_bias(layer)) parts.push_back({&layer, "bias", {parts.back().shape[1]}});
  }
  return parts;
}

Index count_values(std::span<const Part> parts) {
  Index count = 0;
  for (const Part& part : parts) count += part.shape.elements();
  return count;
}

Tensor read_row(const Archive& archive, const char* entry, Index count) {
  const std::string bytes = archive.read(entry, array_bytes(count));
  return naming(entry, [&] {
    Tensor row = JavaStream(bytes).row();
    if (row.size() != count) {
      throw InputError(fmt::format("it has {} values, but the layers need {}; save the model again",
                                   row.size(), count));
    }
    return row;
  });
}

/// The filters of a depthwise layer are [rows, columns, in, multiplier] in the file, and those of a
/// separable one [multiplier, in, rows, columns].
Tensor depthwise_filters(const Part& part, TensorView values) {
  const Shape& shape = part.shape;
  if (!part.is_first_half) {
    return transposed(reshaped(values, {shape[2], shape[3], shape[0], 1}), {2, 3, 0, 1});
  }
  const Index multiplier = part.layer->depthwise->multiplier;
  const Shape saved{multiplier, shape[0] / multiplier, shape[2], shape[3]};
  return reshaped(transposed(reshaped(values, saved), {1, 0, 2, 3}), shape);
}

/// Hands out a row a tensor at a time, in our order. Matrices are [in, out] by columns, which is
/// our [out, in].
class Cutter {
 public:
  explicit Cutter(TensorView row) : row_(row) {}

  Tensor next(const Part& part) {
    const Shape& shape = part.shape;
    const TensorView values =
        row_.rows(std::exchange(done_, done_ + shape.elements()), shape.elements());
    if (part.is_first_half || (part.layer->is<DepthwiseConv2D>() && part.name == "weight")) {
      return depthwise_filters(part, values);
    }
    // The file's gates are the new value, forget, output and input.
    if (part.layer->is<LSTM>()) return with_blocks_in(reshaped(values, shape), {3, 1, 0, 2});
    if (!part.layer->is<Embedding>() && !has_kernel_first(*part.layer))
      return reshaped(values, shape);
    Sizes reversed = sizes_of(shape);
    std::ranges::reverse(reversed);
    return transposed(reshaped(values, Shape(reversed)), {});
  }

 private:
  TensorView row_;
  Index done_ = 0;
};

Tensor variance_from_log_std(TensorView logarithms) {
  Tensor variances(logarithms, DType::float64);
  for (double& value : variances.values<double>()) value = std::pow(10, 2 * value);
  return variances;
}

Tensor filled(const Shape& shape, double value) {
  return {shape, std::vector<double>(shape.elements(), value)};
}

void set_parameters(std::span<const Part> parts, TensorView row, Draft& draft) {
  Cutter cutter(row);
  for (const Part& part : parts) {
    const auto& [layer, name, shape, is_statistic, is_first_half] = part;
    Tensor values = cutter.next(part);
    if (part.is_embedding_bias()) {
      draft.rescale(layer->index, "weight", {.shift = numbers_of(values)});
      continue;
    }
    if (!second_bias_of(name).empty()) draft.set(layer->index, second_bias_of(name), Tensor(shape));
    if (name == "running_var" && layer->source.get_or("useLogStd", false)) {
      values = variance_from_log_std(values);
    }
    draft.set(part.index(), name, std::move(values));
    if (is_trained(*layer)) continue;
    draft.set(layer->index, "weight", filled(shape, layer->source.get_or("gamma", 1.0)));
    draft.set(layer->index, "bias", filled(shape, layer->source.get_or("beta", 0.0)));
  }
}

/// Runs of neighbouring parameters with equal updaters. Statistics have none, and so end a run.
std::vector<std::vector<Part>> blocks_of(std::span<const Part> parts, const Draft& draft) {
  const auto factor = [&](const Part& part) {
    return draft.model().network.layers[part.layer->index].wiring.learning_rate_factor;
  };
  std::vector<std::vector<Part>> blocks;
  const Part* before = nullptr;
  for (const Part& part : parts) {
    const bool goes_on =
        before != nullptr && !before->is_statistic && factor(*before) == factor(part);
    before = &part;
    if (part.is_statistic) continue;
    if (!goes_on) blocks.emplace_back();
    blocks.back().push_back(part);
  }
  return blocks;
}

/// An lstm's two biases have one gradient, and so one state.
void set_state(const Part& part, std::string_view slot, const Tensor& values, Draft& draft) {
  for (const std::string_view parameter : {part.name, second_bias_of(part.name)}) {
    if (parameter.empty() || part.is_embedding_bias()) continue;
    const std::string name = fmt::format("{}.{}", draft.layer(part.index()).name, parameter);
    Model& model = draft.model();
    model.tensors[state_name({.name = name}, slot)] = {values, model.network.dtype};
  }
}

}  // namespace

void read_parameters(const Archive& archive, std::span<const SavedLayer> layers, Draft& draft) {
  const std::vector<Part> parts = parts_of(layers, draft);
  const Tensor coefficients = read_row(archive, "coefficients.bin", count_values(parts));
  Model& model = draft.model();
  model.network.dtype = coefficients.dtype();
  for (auto& item : model.tensors) item.second = Tensor(item.second, model.network.dtype);
  set_parameters(parts, coefficients, draft);
}

void read_updater_state(const Archive& archive, std::span<const SavedLayer> layers, Draft& draft) {
  const Model& model = draft.model();
  // Adam keeps a block's means, and then its mean squares.
  const auto names = state_names(model.network.updater);
  const std::vector<std::string_view> slots(names.rbegin(), names.rend());
  const std::vector<std::vector<Part>> blocks = blocks_of(parts_of(layers, draft), draft);
  Index count = 0;
  for (const auto& block : blocks) count += count_values(block) * std::ssize(slots);

  const auto* rms_prop = std::get_if<RmsProp>(&model.network.updater);
  const bool is_saved = archive.has("updaterState.bin");
  if (count == 0 || (!is_saved && rms_prop == nullptr)) return;
  // Deeplearning4j's RmsProp starts from epsilon, and not from zero.
  const Tensor row =
      is_saved ? read_row(archive, "updaterState.bin", count) : filled({count}, rms_prop->eps);
  Cutter cutter(row);
  for (const auto& block : blocks) {
    for (const std::string_view slot : slots) {
      for (const Part& part : block) set_state(part, slot, cutter.next(part), draft);
    }
  }
}

}  // namespace lamina::converters
