#include "converters/onnx/folding.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <map>
#include <numeric>

#include <lamina/error.hpp>
#include "converters/onnx/geometry.hpp"
#include "converters/onnx/resizing.hpp"
#include "core/dtype.hpp"

namespace lamina::converters {
namespace {

/// A node with the constants that it reads. Truth values are bytes.
struct Operands {
  const Node& node;
  const Constants& constants;

  const Tensor& operator[](std::size_t i) const { return constants.at(node.input(i)); }
  [[nodiscard]] Sizes sizes(std::size_t i) const { return sizes_of((*this)[i].shape()); }
  [[nodiscard]] Index axis() const {
    return axis_among(node.get<Index>("axis", 0), std::ssize(sizes(0)));
  }
  /// Input i, broadcast against all the others.
  [[nodiscard]] Tensor spread(std::size_t i) const {
    Shape shape;
    for (std::size_t j = 0; j < node.inputs.size(); ++j) {
      shape = common_shape(shape, (*this)[j].shape());
    }
    return broadcast((*this)[i], shape);
  }
  [[nodiscard]] double number(std::size_t i) const {
    if ((*this)[i].size() != 1) throw InputError(fmt::format("its input {} is not one number", i));
    return (*this)[i].at(0);
  }
};

template <class Function>
Tensor generate(const Shape& shape, DType dtype, const Function& value_at) {
  Tensor result(shape, dtype);
  with_type(dtype, [&]<class T>() {
    Index i = 0;
    for (T& value : result.values<T>()) value = static_cast<T>(value_at(i++));
  });
  return result;
}

/// All examples have the same constants, so a free batch size counts as 1 in their shapes.
Sizes for_one_example(Sizes sizes) {
  for (Index& size : sizes) {
    if (size % batch_marker == 0) size /= batch_marker;
  }
  return sizes;
}

Tensor fold_literal(const Operands& in) {
  if (in.node.attributes.size() == 1) {
    const Attribute& value = in.node.attributes.begin()->second;
    if (const auto* tensor = std::get_if<Tensor>(&value)) return *tensor;
    if (const auto* list = std::get_if<Sizes>(&value)) return list_of(*list);
    if (const auto* integer = std::get_if<Index>(&value)) return Tensor(TensorView({}, integer));
    if (const auto* number = std::get_if<float>(&value)) return Tensor(TensorView({}, number));
  }
  throw InputError("its value is of a type that Lamina does not read");
}

Tensor fold_fill(const Operands& in) {
  const Tensor value = in.node.get("value", Tensor(Shape{1}));
  if (value.size() != 1) throw InputError("its value is not one number");
  return broadcast(reshaped(value, {}), Shape(for_one_example(in.constants.list(in.node, "", 0))));
}

Tensor fold_expand(const Operands& in) {
  const Shape wanted(for_one_example(in.constants.list(in.node, "", 1)));
  return broadcast(in[0], common_shape(in[0].shape(), wanted));
}

Tensor fold_tile(const Operands& in) {
  const Sizes repeats = for_one_example(in.constants.list(in.node, "", 1));
  if (repeats.size() != in[0].shape().rank()) throw InputError("its repeats do not fit its input");
  Tensor result = in[0];
  for (Index axis = 0; axis < std::ssize(repeats); ++axis) {
    Sizes sizes = sizes_of(result.shape());
    const auto copies = sizes.insert(sizes.begin() + axis, 1);
    result.reshape(Shape(sizes));
    *copies = repeats[axis];
    result = broadcast(result, Shape(sizes));
    *(copies + 1) *= *copies;
    sizes.erase(copies);
    result.reshape(Shape(sizes));
  }
  return result;
}

Tensor fold_range(const Operands& in) {
  const double start = in.number(0);
  const double step = in.number(2);
  const double count = std::max(std::ceil((in.number(1) - start) / step), 0.0);
  if (!(count < 0x1p24 && std::abs(start) + count * std::abs(step) < 0x1p53) ||
      in[0].dtype() == DType::uint8 || in[0].dtype() != in[2].dtype()) {
    throw InputError("it counts the examples, or its bounds are out of range");
  }
  const Shape shape{static_cast<Index>(count)};
  check_computed_size(shape, in[0].dtype());
  return generate(shape, in[0].dtype(),
                  [&](Index i) { return start + static_cast<double>(i) * step; });
}

Tensor fold_cast(const Operands& in) {
  const Tensor& source = in[0];
  const auto type = static_cast<ElementType>(in.node.get<Index>("to", 0));
  const bool to_integers = type == ElementType::int64 || type == ElementType::int32;
  if (to_integers && source.dtype() == DType::int64) return source;
  const auto value_at = [&](Index i) { return source.at(i); };
  if (type == ElementType::boolean) {
    return generate(source.shape(), DType::uint8, [&](Index i) { return value_at(i) != 0; });
  }
  // A free batch size is among the large ones.
  bool is_exact = to_integers || is_floating(type);
  for (Index i = 0; (to_integers || !is_floating(source.dtype())) && i < source.size(); ++i) {
    is_exact = is_exact && std::abs(value_at(i)) <= 0x1p24;
  }
  if (!is_exact) throw InputError("the cast would change its values");
  const DType floats = type == ElementType::float64 ? DType::float64 : DType::float32;
  return generate(source.shape(), to_integers ? DType::int64 : floats, value_at);
}

Tensor fold_gather(const Operands& in) {
  return taken(in[0], in.axis(), integers_of(in[1]))
      .reshape(Shape(gathered_sizes(in.sizes(0), in.axis(), in[1].shape())));
}

Tensor fold_concat(const Operands& in) {
  std::vector<const Tensor*> parts{&in[0]};
  for (std::size_t i = 1; i < in.node.inputs.size(); ++i) parts.push_back(&in[i]);
  return joined(parts, in.axis());
}

Tensor fold_slice(const Operands& in) {
  return sliced(in[0], slice_cuts(in.node, in.constants, in.sizes(0)));
}

Tensor fold_transpose(const Operands& in) {
  return transposed(in[0], in.node.get<Sizes>("perm", {}));
}

Tensor fold_reshape(const Operands& in) {
  const Sizes list = for_one_example(reshaping_list(in.node, in.constants));
  return reshaped(in[0], Shape(sizes_after(in.node, in.sizes(0), list)));
}

Tensor fold_triangle(const Operands& in) {
  const Shape& shape = in[0].shape();
  const Index rows = shape[shape.rank() - 2];
  const Index columns = shape[shape.rank() - 1];
  const double diagonal = in.node.input(1).empty() ? 0 : in.number(1);
  const bool is_upper = in.node.get<Index>("upper", 1) != 0;
  Tensor result = in[0];
  const std::size_t width = size_of(result.dtype());
  for (Index i = 0, count = result.size(); i < count; ++i) {
    const auto offset = static_cast<double>(i % columns - i / columns % rows);
    if (is_upper ? offset < diagonal : offset > diagonal) {
      std::memset(&result.bytes()[i * width], 0, width);
    }
  }
  return result;
}

/// All three have one shape. `result` keeps its values where the condition is false.
Tensor chosen_by(const Tensor& condition, const Tensor& chosen, Tensor result) {
  if (chosen.dtype() != result.dtype()) throw InputError("its inputs do not fit");
  const std::size_t width = size_of(result.dtype());
  for (Index i = 0, count = result.size(); i < count; ++i) {
    if (condition.at(i) == 0) continue;
    std::memcpy(&result.bytes()[i * width], &chosen.bytes()[i * width], width);
  }
  return result;
}

Tensor fold_where(const Operands& in) {
  return chosen_by(in.spread(0), in.spread(1), in.spread(2));
}

/// PyTorch writes an assignment to a slice with it, as in a table of sines and cosines.
Tensor fold_scatter(const Operands& in) {
  Tensor result = in[0];
  const Sizes sizes = in.sizes(0);
  const std::span indices = integers_of(in[1]);
  const Index depth = in[1].shape()[in[1].shape().rank() - 1];
  const bool has_axes = depth >= 1 && depth <= std::ssize(sizes);
  const std::size_t width =
      has_axes ? bytes_of(product(std::span(sizes).subspan(depth)), result.dtype()) : 0;
  if (width == 0 || in[2].dtype() != result.dtype() || in[2].bytes().size() % width != 0 ||
      in[2].bytes().size() / width != indices.size() / depth ||
      in.node.get<std::string>("reduction", "none") != "none") {
    throw InputError("its inputs do not fit, or it does more than replace values");
  }
  for (std::size_t i = 0; i < indices.size() / depth; ++i) {
    Index entry = 0;
    for (Index axis = 0; axis < depth; ++axis) {
      entry = entry * sizes[axis] + axis_among(indices[i * depth + axis], sizes[axis]);
    }
    std::memcpy(&result.bytes()[entry * width], &in[2].bytes()[i * width], width);
  }
  return result;
}

/// Of each entry of the first axis, which is what weight normalisation divides by.
Tensor fold_norms(const Operands& in) {
  const Tensor& weight = in[0];
  const Index rank = std::ssize(in.sizes(0));
  Sizes axes = in.constants.list(in.node, "axes", 1);
  for (Index& axis : axes) axis = axis_among(axis, rank);
  if (rank < 2 || weight.size() == 0 || !is_floating(weight.dtype()) ||
      !std::ranges::is_permutation(axes, counting_from(1, rank - 1))) {
    throw InputError("it is computed only over all axes of a weight but the first");
  }
  Sizes sizes(in.node.get<Index>("keepdims", 1) != 0 ? rank : 1, 1);
  sizes[0] = weight.shape()[0];
  return generate(Shape(sizes), weight.dtype(), [&](Index row) {
    const std::vector<double> values = numbers_of(weight.rows(row, 1));
    return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
  });
}

/// Vision transformers fit their table of positions to the image with it.
Tensor fold_resize(const Operands& in) {
  return ResizeRule(in.node, in.constants, in.sizes(0)).resized(in[0]);
}

using Unary = double (*)(double);
using Binary = double (*)(double, double);

Tensor map_values(const Tensor& x, DType dtype, Unary function) {
  return generate(x.shape(), dtype, [&](Index i) { return function(x.at(i)); });
}

Tensor map_pairs(const Operands& in, DType dtype, Binary function) {
  const Tensor left = in.spread(0);
  const Tensor right = in.spread(1);
  return generate(left.shape(), dtype, [&](Index i) { return function(left.at(i), right.at(i)); });
}

Tensor map_sizes(const Operands& in) {
  const Tensor left = in.spread(0);
  const Tensor right = in.spread(1);
  const std::span a = integers_of(left);
  const std::span b = integers_of(right);
  return generate(left.shape(), DType::int64,
                  [&](Index i) { return calculate(in.node.op, a[i], b[i]); });
}

/// timm works out "same" padding with it.
Tensor fold_clip(const Operands& in) {
  const auto bound = [&](std::string_view key, std::size_t i, float none) {
    return in.node.input(i).empty() ? in.node.get(key, none) : in.number(i);
  };
  const double low = bound("min", 1, -std::numeric_limits<float>::infinity());
  const double high = bound("max", 2, std::numeric_limits<float>::infinity());
  return generate(in[0].shape(), in[0].dtype(), [&](Index i) {
    const double value = std::min(std::max(in[0].at(i), low), high);
    if (is_floating(in[0].dtype()) || (in[0].dtype() == DType::int64 && std::abs(value) < 0x1p53)) {
      return value;
    }
    throw InputError("its values are out of range");
  });
}

using Folder = std::function<Tensor(const Operands&)>;

Folder of_floats(Unary function) {
  return [=](const Operands& in) {
    if (!is_floating(in[0].dtype())) fail_as_not_floating(in[0].dtype());
    return map_values(in[0], in[0].dtype(), function);
  };
}

Folder arithmetic(Binary function) {
  return [=](const Operands& in) {
    return is_floating(in[0].dtype()) ? map_pairs(in, in[0].dtype(), function) : map_sizes(in);
  };
}

template <class Compare>
Tensor fold_comparison(const Operands& in) {
  return map_pairs(in, DType::uint8,
                   [](double a, double b) { return Compare{}(a, b) ? 1.0 : 0.0; });
}

template <class Compare>
Tensor fold_extreme(const Operands& in) {
  if (in.node.inputs.size() != 2 || in[0].dtype() != in[1].dtype()) {
    throw InputError("it is computed only for two inputs of one type");
  }
  return chosen_by(fold_comparison<Compare>(in), in.spread(0), in.spread(1));
}

Tensor fold_not(const Operands& in) {
  return map_values(in[0], DType::uint8, [](double x) { return x == 0 ? 1.0 : 0.0; });
}

Tensor fold_negation(const Operands& in) {
  if (is_floating(in[0].dtype())) return of_floats([](double x) { return -x; })(in);
  const std::span values = integers_of(in[0]);
  return generate(in[0].shape(), DType::int64,
                  [&](Index i) { return calculate("Sub", 0, values[i]); });
}

const std::map<std::string_view, Folder>& folders() {
  static const std::map<std::string_view, Folder> all{
      {"Add", arithmetic([](double a, double b) { return a + b; })},
      {"And", fold_comparison<std::logical_and<>>},
      {"Cast", fold_cast},
      {"Ceil", of_floats([](double x) { return std::ceil(x); })},
      {"Clip", fold_clip},
      {"Concat", fold_concat},
      {"Constant", fold_literal},
      {"ConstantOfShape", fold_fill},
      {"Cos", of_floats([](double x) { return std::cos(x); })},
      {"Div", arithmetic([](double a, double b) { return a / b; })},
      {"Equal", fold_comparison<std::equal_to<>>},
      {"Exp", of_floats([](double x) { return std::exp(x); })},
      {"Expand", fold_expand},
      {"Flatten", fold_reshape},
      {"Floor", of_floats([](double x) { return std::floor(x); })},
      {"Gather", fold_gather},
      {"Greater", fold_comparison<std::greater<>>},
      {"GreaterOrEqual", fold_comparison<std::greater_equal<>>},
      {"Less", fold_comparison<std::less<>>},
      {"LessOrEqual", fold_comparison<std::less_equal<>>},
      {"Log", of_floats([](double x) { return std::log(x); })},
      {"Max", fold_extreme<std::greater<>>},
      {"Min", fold_extreme<std::less<>>},
      {"Mod", map_sizes},
      {"Mul", arithmetic([](double a, double b) { return a * b; })},
      {"Neg", fold_negation},
      {"Not", fold_not},
      {"Or", fold_comparison<std::logical_or<>>},
      {"Pow", arithmetic([](double a, double b) { return std::pow(a, b); })},
      {"Range", fold_range},
      {"Reciprocal", of_floats([](double x) { return 1 / x; })},
      {"ReduceL2", fold_norms},
      {"Reshape", fold_reshape},
      {"Resize", fold_resize},
      {"ScatterND", fold_scatter},
      {"Sin", of_floats([](double x) { return std::sin(x); })},
      {"Slice", fold_slice},
      {"Sqrt", of_floats([](double x) { return std::sqrt(x); })},
      {"Squeeze", fold_reshape},
      {"Sub", arithmetic([](double a, double b) { return a - b; })},
      {"Tile", fold_tile},
      {"Transpose", fold_transpose},
      {"Trilu", fold_triangle},
      {"Unsqueeze", fold_reshape},
      {"Where", fold_where}};
  return all;
}

}  // namespace

std::span<const Index> integers_of(const Tensor& tensor) {
  if (tensor.dtype() != DType::int64) throw InputError("it is computed only on whole numbers");
  return tensor.values<Index>();
}

bool can_fold(std::string_view op) { return op == "Split" || folders().contains(op); }

std::vector<Tensor> compute(const Node& node, const Constants& constants) {
  const Operands in{node, constants};
  std::vector<Tensor> results;
  if (node.op != "Split") {
    results.push_back(folders().at(node.op)(in));
    return results;
  }
  for (const Cut& cut : split_cuts(node, constants, in.sizes(0))) {
    results.push_back(sliced(in[0], {&cut, 1}));
  }
  return results;
}

}  // namespace lamina::converters
