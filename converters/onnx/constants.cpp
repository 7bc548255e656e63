#include "converters/onnx/constants.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>

#include <lamina/error.hpp>
#include "core/dtype.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"

namespace lamina::converters {
namespace {

/// Exporters compute only short lists: sizes, axes, pads and empty biases.

void check_list_length(Index length) {
  if (length <= limits::onnx_list_length) return;
  throw InputError(
      fmt::format("a list of {} values is past the limit of {}", length, limits::onnx_list_length));
}

Sizes integers_of(const Tensor& tensor) {
  if (tensor.dtype() != DType::int64) throw InputError("it is computed only on whole numbers");
  check_list_length(tensor.size());
  const auto values = tensor.values<Index>();
  return {values.begin(), values.end()};
}

Sizes sizes_of(const Tensor& tensor) { return {tensor.shape().begin(), tensor.shape().end()}; }
Tensor list_of(const Sizes& values) { return {{std::ssize(values)}, values}; }

Index calculate(std::string_view op, Index left, Index right) {
  Index result = 0;
  if (op == "Div" && right > 0) return left / right;
  if ((op == "Add" && !__builtin_add_overflow(left, right, &result)) ||
      (op == "Sub" && !__builtin_sub_overflow(left, right, &result)) ||
      (op == "Mul" && !__builtin_mul_overflow(left, right, &result))) {
    return result;
  }
  throw InputError(fmt::format("the sizes {} and {} are out of range", left, right));
}

Index product(std::span<const Index> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Index{1},
                         [](Index left, Index right) { return calculate("Mul", left, right); });
}

Sizes reshaped_sizes(const Sizes& sizes, Sizes target, bool keeps_zero) {
  for (std::size_t i = 0; i < std::min(target.size(), sizes.size()); ++i) {
    if (target[i] == 0 && !keeps_zero) target[i] = sizes[i];
  }
  if (const auto open = std::ranges::find(target, -1); open != target.end()) {
    *open = 1;
    *open = product(sizes) / std::max<Index>(product(target), 1);
  }
  if (product(target) != product(sizes)) {
    throw InputError("its shape does not fit the number of values in one example of its input");
  }
  return target;
}

Sizes squeeze(Sizes sizes, const Sizes& axes) {
  constexpr Index dropped = -1;
  for (const Index axis : axes) {
    if (std::exchange(sizes[axis_among(axis, std::ssize(sizes))], dropped) != 1) {
      throw InputError(fmt::format("the size of axis {} is not 1", axis));
    }
  }
  std::erase(sizes, axes.empty() ? 1 : dropped);
  return sizes;
}

Sizes unsqueeze(Sizes sizes, Sizes axes) {
  const Index rank = std::ssize(sizes) + std::ssize(axes);
  for (Index& axis : axes) axis = axis_among(axis, rank);
  std::ranges::sort(axes);
  for (const Index axis : axes) {
    sizes.insert(sizes.begin() + axis_among(axis, std::ssize(sizes) + 1), 1);
  }
  return sizes;
}

/// Another way through the values of a tensor.
struct Walk {
  explicit Walk(const Tensor& tensor) : sizes(sizes_of(tensor)), strides(sizes.size(), 1) {
    for (std::size_t i = sizes.size(); i-- > 1;) strides[i - 1] = strides[i] * sizes[i];
  }

  Sizes sizes;
  Sizes strides;
  Index start = 0;
};

Tensor collect(const Tensor& source, const Walk& walk) {
  Tensor result(Shape(walk.sizes), source.dtype());
  const std::size_t width = size_of(source.dtype());
  Sizes position(walk.sizes.size());
  const Index count = result.size();
  for (Index to = 0, from = walk.start; to < count; ++to) {
    std::memcpy(&result.bytes()[to * width], &source.bytes()[from * width], width);
    for (std::size_t axis = position.size(); axis-- > 0;) {
      from += walk.strides[axis];
      if (++position[axis] < walk.sizes[axis]) break;
      from -= walk.strides[axis] * std::exchange(position[axis], 0);
    }
  }
  return result;
}

void narrow(Walk& walk, Index axis, Index start, Index end, Index step) {
  const Index size = walk.sizes[axis];
  if (step == 0) throw InputError("its step is 0");
  if (size == 0) return;
  step = std::clamp(step, -size, size);
  const Index last = step > 0 ? size : size - 1;
  start = std::clamp<Index>(start < 0 ? start + size : start, 0, last);
  end = std::clamp<Index>(end < 0 ? end + size : end, step > 0 ? 0 : -1, last);
  walk.sizes[axis] = std::max<Index>((end - start + step - (step > 0 ? 1 : -1)) / step, 0);
  walk.start += start * walk.strides[axis];
  if (walk.sizes[axis] > 1) walk.strides[axis] *= step;
}

Tensor slice(const Node& node, const Constants& constants) {
  const Tensor& source = constants.at(node.input(0));
  const Sizes starts = constants.list(node, "starts", 1);
  const Sizes ends = constants.list(node, "ends", 2);
  const Sizes axes = constants.list(node, "axes", 3);
  const Sizes steps = constants.list(node, "steps", 4);
  if (ends.size() != starts.size()) throw InputError("its starts and ends differ in number");
  Walk walk(source);
  for (Index i = 0; i < std::ssize(starts); ++i) {
    narrow(walk, axis_among(i < std::ssize(axes) ? axes[i] : i, std::ssize(walk.sizes)), starts[i],
           ends[i], i < std::ssize(steps) ? steps[i] : 1);
  }
  return collect(source, walk);
}

Sizes list_in(const Tensor& tensor) {
  if (tensor.shape().rank() != 1) throw InputError("it is computed only on lists");
  return integers_of(tensor);
}

Tensor gather(const Tensor& list, const Tensor& indices) {
  const Sizes values = list_in(list);
  Sizes chosen = integers_of(indices);
  for (Index& index : chosen) index = values[axis_among(index, std::ssize(values))];
  return {indices.shape(), chosen};
}

Tensor concatenate(const Node& node, const Constants& constants) {
  Sizes all;
  for (const std::string& input : node.inputs) {
    for (const Index value : list_in(constants.at(input))) all.push_back(value);
    check_list_length(std::ssize(all));
  }
  return list_of(all);
}

Tensor fold_arithmetic(std::string_view op, const Tensor& left, const Tensor& right) {
  if (left.shape() != right.shape() && left.size() != 1 && right.size() != 1) {
    throw InputError("it is computed only on lists of one length");
  }
  const bool right_is_wider =
      right.size() != 1 || (left.size() == 1 && right.shape().rank() > left.shape().rank());
  const Shape& shape = (right_is_wider ? right : left).shape();
  const Sizes a = integers_of(left);
  const Sizes b = integers_of(right);
  Sizes results(shape.elements());
  for (std::size_t i = 0; i < results.size(); ++i) {
    results[i] = calculate(op, a[i % a.size()], b[i % b.size()]);
  }
  return {shape, results};
}

Tensor fold_cast(const Tensor& source, ElementType type) {
  const bool from_integers = !is_floating(source.dtype());
  if (from_integers && (type == ElementType::int64 || type == ElementType::int32)) return source;
  const auto is_large = [](double value) { return std::abs(value) > 0x1p24; };
  if (!is_floating(type) || (from_integers && std::ranges::any_of(numbers_of(source), is_large))) {
    throw InputError("the cast would change its values");
  }
  return {source, type == ElementType::float64 ? DType::float64 : DType::float32};
}

Tensor literal(const Node& node) {
  if (node.attributes.size() == 1) {
    const Attribute& value = node.attributes.begin()->second;
    if (const auto* tensor = std::get_if<Tensor>(&value)) return *tensor;
    if (const auto* list = std::get_if<Sizes>(&value)) return list_of(*list);
    if (const auto* integer = std::get_if<Index>(&value)) return Tensor(TensorView({}, integer));
    if (const auto* number = std::get_if<float>(&value)) return Tensor(TensorView({}, number));
  }
  throw InputError("its value is of a type that Lamina does not read");
}

Tensor filled(const Shape& shape, const Tensor& value) {
  check_list_length(shape.elements());
  if (value.size() != 1) throw InputError("its value is not one number");
  Walk walk(value);
  walk.sizes.assign(shape.begin(), shape.end());
  walk.strides.assign(shape.rank(), 0);
  return collect(value, walk);
}

Tensor expand(const Tensor& value, Sizes sizes) {
  while (sizes.size() < value.shape().rank()) sizes.insert(sizes.begin(), 1);
  return filled(Shape(sizes), value);
}

std::optional<Tensor> compute(const Node& node, const Constants& constants) {
  const std::string& op = node.op;
  const auto input = [&](std::size_t i) -> const Tensor& { return constants.at(node.input(i)); };
  if (op == "Constant") return literal(node);
  if (op == "ConstantOfShape") {
    return filled(Shape(integers_of(input(0))), node.get("value", Tensor(Shape{1})));
  }
  if (op == "Expand") return expand(input(0), integers_of(input(1)));
  if (op == "Cast") return fold_cast(input(0), static_cast<ElementType>(node.get<Index>("to", 0)));
  if (op == "Gather") return gather(input(0), input(1));
  if (op == "Concat") return concatenate(node, constants);
  if (op == "Slice") return slice(node, constants);
  if (op == "Transpose") return transposed(input(0), node.get<Sizes>("perm", {}));
  if (op == "Add" || op == "Sub" || op == "Mul" || op == "Div") {
    return fold_arithmetic(op, input(0), input(1));
  }
  if (op == "Reshape" || op == "Flatten" || op == "Squeeze" || op == "Unsqueeze") {
    const Sizes list = constants.list(node, op == "Reshape" ? "shape" : "axes", 1);
    return reshaped(input(0), Shape(sizes_after(node, sizes_of(input(0)), list)));
  }
  return std::nullopt;
}

}  // namespace

Index axis_among(Index axis, Index rank) {
  if (axis < -rank || axis >= rank) {
    throw InputError(fmt::format("it asks for position {} among only {}", axis, rank));
  }
  return axis < 0 ? axis + rank : axis;
}

Sizes sizes_after(const Node& node, Sizes sizes, Sizes list) {
  check_list_length(std::ssize(list));
  if (node.op == "Squeeze") return squeeze(std::move(sizes), list);
  if (node.op == "Unsqueeze") return unsqueeze(std::move(sizes), std::move(list));
  if (node.op == "Reshape") {
    return reshaped_sizes(sizes, std::move(list), node.get<Index>("allowzero", 0) != 0);
  }
  const Index axis = axis_among(node.get<Index>("axis", 1), std::ssize(sizes));
  return {product(std::span(sizes).first(axis)), product(std::span(sizes).subspan(axis))};
}

Tensor transposed(const Tensor& tensor, const Sizes& order) {
  const Walk before(tensor);
  Sizes axes(before.sizes.size());
  std::iota(axes.rbegin(), axes.rend(), 0);
  if (!order.empty() && !std::ranges::is_permutation(order, axes)) {
    throw InputError("its perm does not name each axis once");
  }
  Walk after = before;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Index axis = order.empty() ? axes[i] : order[i];
    after.sizes[i] = before.sizes[axis];
    after.strides[i] = before.strides[axis];
  }
  return collect(tensor, after);
}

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
  return node.input(input).empty() ? node.get<Sizes>(attribute, {})
                                   : integers_of(at(node.input(input)));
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
  std::optional<Tensor> result = compute(node, *this);
  if (!result) return false;
  (node.op == "Constant" ? stored_bytes_ : computed_bytes_) += result->bytes().size();
  add(node.outputs.front(), std::move(*result));
  return true;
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
