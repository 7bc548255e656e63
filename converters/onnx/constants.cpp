#include "converters/onnx/constants.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include <lamina/error.hpp>
#include "converters/onnx/folding.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"

namespace lamina::converters {
namespace {

/// Sizes, axes and pads are short.
void check_list_length(Index length) {
  if (length <= limits::onnx_list_length) return;
  throw InputError(
      fmt::format("a list of {} values is past the limit of {}", length, limits::onnx_list_length));
}

}  // namespace

Constants::Constants(NamedTensors initialisers) {
  for (auto& [name, tensor] : initialisers) {
    stored_bytes_ += tensor.bytes().size();
    add(name, std::move(tensor));
  }
}

const Tensor* Constants::find(std::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() || name.empty() ? nullptr : found->second.get();
}

const Tensor& Constants::at(std::string_view name) const {
  if (const Tensor* tensor = find(name)) return *tensor;
  throw InputError(fmt::format("its input \"{}\" must be a constant", name));
}

std::optional<double> Constants::scalar(std::string_view name) const {
  const Tensor* tensor = find(name);
  if (tensor == nullptr || tensor->size() != 1) return std::nullopt;
  return tensor->at(0);
}

Sizes Constants::list(const Node& node, std::string_view attribute, std::size_t input) const {
  if (node.input(input).empty()) {
    Sizes values = node.get<Sizes>(attribute, {});
    check_list_length(std::ssize(values));
    return values;
  }
  const Tensor& tensor = at(node.input(input));
  check_list_length(tensor.size());
  const std::span values = integers_of(tensor);
  return {values.begin(), values.end()};
}

void Constants::add(const std::string& name, Tensor values) {
  budget_.spend(values.shape(), values.dtype());
  values_[name] = std::make_shared<Tensor>(std::move(values));
}

bool Constants::has_all_inputs(const Node& node) const {
  return std::ranges::all_of(node.inputs, [&](const std::string& input) {
    return input.empty() || find(input) != nullptr;
  });
}

bool Constants::fold(const Node& node) {
  if (node.op == "Identity" && find(node.input(0)) != nullptr) {
    values_[node.outputs.front()] = values_.at(node.inputs.front());
    return true;
  }
  if (!can_fold(node.op)) return false;
  if (node.op != "Transpose") {
    compute_outputs(node);
    return true;
  }
  // A recurrent layer that is spelt out transposes its weights again at each step.
  auto& known = transposes_[{std::string(node.input(0)), node.get<Sizes>("perm", {})}];
  if (known == nullptr) {
    compute_outputs(node);
    known = values_.at(node.outputs.front());
  }
  values_[node.outputs.front()] = known;
  return true;
}

void Constants::compute_outputs(const Node& node) {
  std::vector<Tensor> results = compute(node, *this);
  for (std::size_t i = 0; i < results.size(); ++i) {
    (node.op == "Constant" ? stored_bytes_ : computed_bytes_) += results[i].bytes().size();
    add(node.outputs[i], std::move(results[i]));
  }
}

void Constants::check_growth() const {
  const std::size_t allowed = limits::folded_bytes + 4 * stored_bytes_;
  if (computed_bytes_ <= allowed) return;
  throw InputError(fmt::format(
      "the constants that the graph computes are past the limit of {} and four times those that it "
      "stores; export it with constant folding",
      format_bytes(limits::folded_bytes)));
}

}  // namespace lamina::converters
