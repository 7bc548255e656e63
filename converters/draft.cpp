#include "converters/draft.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <nlohmann/json.hpp>

#include <lamina/layers/batch_norm.hpp>
#include "core/dtype.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "nn/config/config_json.hpp"
#include "nn/config/layer_json.hpp"
#include "nn/plan/graph.hpp"
#include "nn/tasks/class_names.hpp"

namespace lamina::converters {
namespace {

constexpr std::size_t max_name_length = 100;

bool is_plain(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         c == '-';
}

/// "/layer1/conv/Conv" gives "layer1.conv.Conv".
std::string plain_name(std::string_view wanted, std::string_view type) {
  std::string name;
  for (const char c : wanted.substr(0, max_name_length)) {
    if (is_plain(c)) {
      name += c;
    } else if (!name.empty() && name.back() != '.') {
      name += '.';
    }
  }
  if (name.ends_with('.')) name.pop_back();
  if (name.empty()) return std::string(type);
  const bool is_reserved = name == "input" || (name + ".").starts_with("updater.");
  return is_reserved ? fmt::format("{}_{}", type, name) : name;
}

/// Shape rules trust their settings, and reading a layer's JSON is what checks those.
void resolve(Layer& layer) {
  const LayerType type = layer_type(layer.config.type());
  if (type.is_registered) {
    throw InputError(fmt::format(
        "it needs the built-in \"{}\", but this program has a type of its own by that name",
        type.name));
  }
  Json json;
  write_fields(LayerEntry{layer.config}, json);
  (void)read_fields<LayerEntry>(json, std::string(layer.config.type()));
  layer.parameters.clear();
  type.resolve(layer, {});
  check_example_size(layer.output_shape);
}

std::vector<bool> needed_for(const std::vector<Layer>& layers, Index output) {
  std::vector<bool> is_needed(layers.size());
  is_needed.at(output) = true;
  for (Index i = output; i >= 0; --i) {
    for (const Index input : layers[i].inputs) {
      if (is_needed[i] && input != network_input) is_needed[input] = true;
    }
  }
  return is_needed;
}

}  // namespace

void WeightBudget::spend(const Shape& shape, DType dtype) {
  const std::size_t bytes = bytes_of(shape.elements(), dtype);
  if (bytes > limits::imported_weight_bytes - bytes_) {
    throw InputError(fmt::format("with a tensor of {}, the weights are past the limit of {}",
                                 to_string(shape), format_bytes(limits::imported_weight_bytes)));
  }
  bytes_ += bytes;
}

std::vector<double> for_each_channel(std::vector<double> values, Index channels) {
  if (values.size() != 1) return values;
  if (channels > limits::scaled_channels) {
    throw InputError(fmt::format("scaling {} channels is past the limit of {}", channels,
                                 limits::scaled_channels));
  }
  values.resize(channels, double{values.front()});
  return values;
}

std::string UniqueNames::claim(const std::string& wanted) {
  std::string name = wanted;
  while (!uses_.emplace(name, 1).second) name = fmt::format("{}_{}", wanted, ++uses_[wanted]);
  return name;
}

Draft::Draft(const Shape& input, DType dtype) {
  if (input.rank() < 1 || input.rank() > 3 || input.elements() == 0) {
    throw InputError(
        fmt::format("the input {} is no image, sequence or row; give the input shape C,H,W or C,T",
                    to_string(input)));
  }
  check_example_size(input);
  model_.network.input = input;
  model_.network.dtype = dtype;
}

Index Draft::add(std::string_view name, const LayerConfig& settings,
                 const std::vector<Index>& inputs) {
  Layer layer{.name = names_.claim(plain_name(name, settings.type())),
              .index = last() + 1,
              .config = settings,
              .inputs = inputs};
  for (const Index input : inputs) {
    layer.input_names.push_back(name_of(input));
    layer.input_shapes.push_back(shape_of(input));
  }
  resolve(layer);
  for (const ParameterSpec& spec : layer.parameters)
    budget_.spend(spec.shape, model_.network.dtype);

  model_.network.layers.push_back({settings, {.name = layer.name}});
  layers_.push_back(std::move(layer));
  return last();
}

Index Draft::add_scaling(std::string_view name, Index input, const FixedScaling& scaling) {
  constexpr double eps = 0x1p-16;  // so that variance + eps is exactly 1
  const Index layer = add(name, BatchNorm{.eps = eps}, {input});
  freeze(layer);
  const auto fill = [&, channels = shape_of(input)[0]](std::string_view parameter,
                                                       std::vector<double> values) {
    values = for_each_channel(std::move(values), channels);
    set(layer, parameter, Tensor({std::ssize(values)}, values));
  };
  fill("weight", scaling.scale);
  fill("bias", scaling.shift);
  fill("running_mean", scaling.centre);
  fill("running_var", {1 - eps});
  return layer;
}

Index Draft::add_copy(Index original, std::string_view suffix, const LayerConfig& settings) {
  const Layer source = layers_[original];
  const Index copy = add(fmt::format("{}_{}", source.name, suffix), settings, source.inputs);
  for (const ParameterSpec& spec : source.parameters) {
    set(copy, spec.name, tensor(original, spec.name));
  }
  originals_[copy] = originals_.contains(original) ? originals_[original] : original;
  return copy;
}

Index Draft::add_stand_in(const Shape& shape) {
  layers_.push_back(
      {.name = "an earlier node", .index = last() + 1, .config = {}, .output_shape = shape});
  model_.network.layers.emplace_back();
  return last();
}

void Draft::change(Index layer, const LayerConfig& settings) {
  model_.network.layers[layer].config = layers_[layer].config = settings;
  resolve(layers_[layer]);
}

void Draft::set(Index layer, std::string_view parameter, Tensor values) {
  const Layer& owner = layers_[layer];
  const Shape& wanted = std::ranges::find(owner.parameters, parameter, &ParameterSpec::name)->shape;
  if (values.shape() != wanted) {
    throw InputError(fmt::format("its {} is {} in the file, but its input of {} needs {}",
                                 parameter, to_string(values.shape()),
                                 to_string(owner.input_shapes.front()), to_string(wanted)));
  }
  const DType dtype = model_.network.dtype;
  model_.tensors[fmt::format("{}.{}", owner.name, parameter)] =
      values.dtype() == dtype ? std::move(values) : Tensor(values, dtype);
}

const Tensor& Draft::tensor(Index layer, std::string_view parameter) const {
  return model_.tensors.at(fmt::format("{}.{}", layers_[layer].name, parameter));
}

void Draft::rescale(Index layer, std::string_view parameter, const FixedScaling& scaling) {
  std::vector<double> values = numbers_of(tensor(layer, parameter));
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto own = [i](const std::vector<double>& list) { return list[i % list.size()]; };
    values[i] = (values[i] - own(scaling.centre)) * own(scaling.scale) + own(scaling.shift);
  }
  set(layer, parameter, Tensor(tensor(layer, parameter).shape(), values));
}

Model Draft::finish(Index output, Findings& findings) && {
  const std::vector<bool> is_needed = needed_for(layers_, output);
  std::vector<LayerEntry> entries;
  std::map<Index, Index> first_copies;
  Index previous = network_input;
  for (const Layer& layer : layers_) {
    if (!is_needed[layer.index]) {
      for (const ParameterSpec& spec : layer.parameters) {
        model_.tensors.erase(fmt::format("{}.{}", layer.name, spec.name));
      }
      continue;
    }
    Wiring& wiring = entries.emplace_back(model_.network.layers[layer.index]).wiring;
    if (layer.inputs != std::vector{previous}) wiring.inputs = layer.input_names;
    previous = layer.index;
    const Index original = originals_.emplace(layer.index, layer.index).first->second;
    if (const auto [first, is_new] = first_copies.emplace(original, layer.index); !is_new) {
      findings.notice(fmt::format(
          "the layers \"{}\" and \"{}\" are one in the file; each gets a copy of its weights, and "
          "they train apart",
          name_of(first->second), layer.name));
    }
  }
  model_.network.layers = std::move(entries);
  model_.class_names = numbered_classes(Task(model_.network).classes());
  return std::move(model_);
}

std::vector<double> numbers_of(TensorView tensor) {
  std::vector<double> numbers(tensor.size());
  for (Index i = 0; i < tensor.size(); ++i) numbers[i] = tensor.at(i);
  return numbers;
}

}  // namespace lamina::converters
