#include "converters/onnx/simplify.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <set>
#include <utility>

#include <lamina/error.hpp>
#include "converters/onnx/folding.hpp"
#include "converters/onnx/patterns.hpp"
#include "converters/onnx/unrolled.hpp"
#include "core/dtype.hpp"

namespace lamina::converters {
namespace {

using Value = ValueName;

class Matcher : public Producers {
 public:
  using Producers::Producers;

  void rewrite(Node& node) {
    add(node);
    const Value y = node.outputs.front();
    if (const Value x = swish_input(y); !x.empty()) return replace(node, "Swish", x);
    if (const Value x = hard_swish_input(y); !x.empty()) return replace(node, "HardSwish", x);
    if (const Value x = shifted_relu6(dividend(y, 6)); !x.empty()) {
      return replace(node, "HardSigmoid", x, {{"alpha", 1.0F / 6}});
    }
    if (const Value x = gelu_input(y); !x.empty()) return replace(node, "Gelu", x);
    if (const Value x = softplus_input(y); !x.empty()) return replace(node, "Softplus", x);
    if (const Value x = input_of("Relu", beside(6, "Min", y)); !x.empty()) {
      return replace(node, "Clip", x, {{"min", 0.0F}, {"max", 6.0F}});
    }
    if (const Value x = guarded_softmax(y); !x.empty()) return replace(node, "Identity", x);
    rewrite_norm(node);
    rewrite_piece(node);
    rewrite_strides(node);
  }

 private:
  [[nodiscard]] bool equals(Value value, double wanted) const {
    return std::abs(constants().scalar(value).value_or(0) / wanted - 1) < 2e-7;
  }

  /// The other operand, if y is `op` of a constant and it, in either order.
  [[nodiscard]] Value beside(double constant, std::string_view op, Value y) const {
    if (equals(input_of(op, y, 0), constant)) return input_of(op, y, 1);
    return equals(input_of(op, y, 1), constant) ? input_of(op, y, 0) : Value();
  }

  /// x, if y is x / divisor.
  [[nodiscard]] Value dividend(Value y, double divisor) const {
    return equals(input_of("Div", y, 1), divisor) ? input_of("Div", y)
                                                  : beside(1 / divisor, "Mul", y);
  }

  /// x, if y is a product whose factors give the same x to `left` and to `right`.
  template <class Left, class Right>
  [[nodiscard]] Value shared_by_factors(Value y, const Left& left, const Right& right) const {
    for (const std::size_t i : {0, 1}) {
      const Value x = left(input_of("Mul", y, i));
      if (!x.empty() && x == right(input_of("Mul", y, 1 - i))) return x;
    }
    return {};
  }

  [[nodiscard]] Value swish_input(Value y) const {
    return shared_by_factors(y, std::identity{}, [&](Value v) { return input_of("Sigmoid", v); });
  }

  /// x, if y is relu6(x + 3).
  [[nodiscard]] Value shifted_relu6(Value y) const {
    const Node* clip = node_of("Clip", y);
    if (clip == nullptr) return {};
    const auto bound = [&](std::string_view key, std::size_t i) {
      return clip->input(i).empty() ? clip->get(key, -1.0F) : constants().scalar(clip->input(i));
    };
    return bound("min", 1) == 0 && bound("max", 2) == 6 ? beside(3, "Add", clip->input(0))
                                                        : Value();
  }

  /// x * relu6(x + 3) / 6, where the sixth may go with the gate or with the product.
  [[nodiscard]] Value hard_swish_input(Value y) const {
    const auto gate = [&](Value v) {
      const Node* hard = node_of("HardSigmoid", v);
      const bool is_ours = hard != nullptr && std::abs(6.0 * hard->get("alpha", 0.2F) - 1) < 2e-7 &&
                           hard->get("beta", 0.5F) == 0.5F;
      return is_ours ? hard->input(0) : Value();
    };
    const Value x = shared_by_factors(y, std::identity{}, gate);
    if (!x.empty()) return x;
    return shared_by_factors(dividend(y, 6), std::identity{},
                             [&](Value v) { return shifted_relu6(v); });
  }

  /// x * (1 + erf(x / sqrt(2))) / 2, where the half may go with either factor or with the product.
  [[nodiscard]] Value gelu_input(Value y) const {
    const auto halved = [&](Value v) { return dividend(v, 2); };
    const auto gate = [&](Value v) {
      return dividend(input_of("Erf", beside(1, "Add", v)), std::numbers::sqrt2);
    };
    const auto halved_gate = [&](Value v) { return gate(halved(v)); };
    for (const Value x :
         {shared_by_factors(halved(y), std::identity{}, gate), shared_by_factors(y, halved, gate),
          shared_by_factors(y, std::identity{}, halved_gate)}) {
      if (!x.empty()) return x;
    }
    return {};
  }

  /// PyTorch gives x itself above 20, where float32 cannot tell the two apart.
  [[nodiscard]] Value softplus_input(Value y) const {
    const Value x = input_of("Where", y, 1);
    const Value is_large = input_of("Where", y, 0);
    const bool matches = input_of("Softplus", input_of("Where", y, 2)) == x &&
                         input_of("Greater", is_large) == x &&
                         constants().scalar(input_of("Greater", is_large, 1)) >= 20;
    return matches ? x : Value();
  }

  /// PyTorch turns the weights of a query that is masked throughout into zeros. A causal mask
  /// leaves none such.
  [[nodiscard]] Value guarded_softmax(Value y) const {
    const Value x = input_of("Where", y, 2);
    const bool matches = node_of("Softmax", x) != nullptr &&
                         input_of("IsNaN", input_of("Where", y)) == x &&
                         constants().scalar(input_of("Where", y, 1)) == 0;
    return matches ? x : Value();
  }

  /// x, if y is its mean over these axes, which it keeps.
  [[nodiscard]] Value averaged(Value y, const Sizes& axes) const {
    const Node* mean = node_of("ReduceMean", y);
    const bool matches =
        !axes.empty() && list(mean, "axes", 1) == axes && mean->get<Index>("keepdims", 1) != 0;
    return matches ? mean->input(0) : Value();
  }

  /// x, if y is x - mean(x).
  [[nodiscard]] Value centred(Value y, const Sizes& axes) const {
    const Value x = input_of("Sub", y);
    return averaged(input_of("Sub", y, 1), axes) == x ? x : Value();
  }

  [[nodiscard]] Value squared(Value y) const {
    if (equals(input_of("Pow", y, 1), 2)) return input_of("Pow", y);
    return input_of("Mul", y) == input_of("Mul", y, 1) ? input_of("Mul", y) : Value();
  }

  /// x, if y is 1 / x.
  [[nodiscard]] Value inverted(Value y) const {
    return equals(input_of("Div", y), 1) ? input_of("Div", y, 1) : input_of("Reciprocal", y);
  }

  /// (x - mean(x)) / sqrt(variance(x) + eps). The layer takes in the weight and the bias after it.
  void rewrite_norm(Node& node) const {
    if (node.op != "Div" && node.op != "Mul") return;
    const Value deviation = node.op == "Div" ? node.input(1) : inverted(node.input(1));
    const Value sum = input_of("Sqrt", deviation);
    const Value variance = input_of("Add", sum);
    const std::optional<double> eps = constants().scalar(input_of("Add", sum, 1));
    const Sizes axes = list(node_of("ReduceMean", variance), "axes", 1);
    const Value x = centred(node.input(0), axes);
    if (x.empty() || !eps || centred(squared(averaged(variance, axes)), axes) != x) return;
    replace(node, "LayerNormalization", x, {{"axes", axes}, {"epsilon", static_cast<float>(*eps)}});
  }

  /// An entry of a list of equal pieces is a Gather or a Slice of what was split.
  void rewrite_piece(Node& node) const {
    const Node* split =
        node.op == "SequenceAt" ? node_of("SplitToSequence", node.input(0)) : nullptr;
    const double index = constants().scalar(node.input(1)).value_or(-1);
    if (split == nullptr || !(index >= 0 && index < 0x1p30)) return;
    const Index axis = split->get<Index>("axis", 0);
    if (split->input(1).empty() && split->get<Index>("keepdims", 1) == 0) {
      node.op = "Gather";
      node.inputs[0] = split->input(0);
      node.attributes = {{"axis", axis}};
      return;
    }
    const double size =
        split->input(1).empty() ? 1 : constants().scalar(split->input(1)).value_or(0);
    if (!(size >= 1 && size < 0x1p30)) return;
    const Index start = static_cast<Index>(index) * static_cast<Index>(size);
    replace(node, "Slice", split->input(0),
            {{"starts", Sizes{start}},
             {"ends", Sizes{start + static_cast<Index>(size)}},
             {"axes", Sizes{axis}}});
  }

  /// PyTorch's default exporter follows a global pool of a channels-last image with as_strided,
  /// which it spells as a Gather from all values, by indices that a Loop works out. This makes that
  /// an AsStrided of the value, the sizes and the strides.
  void rewrite_strides(Node& node) const {
    const Node* flat = node.op == "Gather" ? node_of("Reshape", node.input(0)) : nullptr;
    if (list(flat, "shape", 1) != Sizes{-1}) return;
    Value indices = node.input(1);
    if (constants().scalar(input_of("Add", indices, 1)) == 0) indices = input_of("Add", indices);
    const Node* loop = node_of("Loop", indices);
    if (loop == nullptr) return;
    std::string outline;
    std::vector<std::string> inputs{std::string(flat->input(0))};
    for (const Node& inner : loop->body) {
      if (inner.op == "Gather") inputs.emplace_back(inner.input(0));
      if (inner.op == "Constant" || inner.op == "Identity" || inner.op.starts_with("Cast"))
        continue;
      outline += inner.op + " ";
    }
    if (outline !=
        "Sub Sub Reshape Gather Slice Gather Expand Range Mul Equal If Reshape Add "
        "SequenceInsert ") {
      return;
    }
    node = {"AsStrided", std::move(inputs), node.outputs, {}, node.name};
  }
};

/// The values that follow from the size of the graph's input alone. Those among them that CastLike
/// takes a type from are sizes.
using SizedValues = std::set<std::string, std::less<>>;

void name_type_of_cast(Node& node, const Constants& constants, const SizedValues& sized,
                       ElementType type) {
  if (node.op != "CastLike" || node.inputs.size() != 2) return;
  const Tensor* like = constants.find(node.inputs.back());
  if (like != nullptr ? !is_floating(like->dtype()) : sized.contains(node.inputs.back())) {
    type = ElementType::int64;
  }
  node.op = "Cast";
  node.inputs.pop_back();
  node.attributes["to"] = static_cast<Index>(type);
}

/// A node that fails stays, and is refused in its turn if the output needs it.
bool try_to_fold(const Node& node, Constants& constants) {
  try {
    return constants.has_all_inputs(node) && constants.fold(node);
  } catch (const InputError&) {
    return false;
  }
}

bool changes_nothing(const Node& node, const Constants& constants) {
  const Tensor* factor = constants.find(node.input(1));
  const bool is_one = factor != nullptr && factor->shape().rank() == 0 && factor->at(0) == 1;
  return node.op == "Identity" || ((node.op == "Mul" || node.op == "Div") && is_one);
}

}  // namespace

void simplify(std::vector<Node>& nodes, Constants& constants, const std::string& input,
              ElementType type) {
  std::map<std::string, std::string> originals;
  SizedValues sized;
  // These go first, since a layer that is rolled up needs the first states of both directions.
  std::vector<Node> on_sizes;
  std::vector<Node> on_values;
  for (Node& node : nodes) {
    for (std::string& name : node.inputs) {
      if (const auto found = originals.find(name); found != originals.end()) name = found->second;
    }
    constants.check_growth();
    name_type_of_cast(node, constants, sized, type);
    if (try_to_fold(node, constants)) continue;
    if (changes_nothing(node, constants)) {
      originals[node.outputs.front()] = node.input(0);
      replace(node, "Identity", node.input(0));  // it may be the graph's output
    }
    const bool is_sized = std::ranges::all_of(node.inputs, [&](const std::string& name) {
      return sized.contains(name) || (node.op == "Shape" && name == input) ||
             (can_fold(node.op) && constants.find(name) != nullptr);
    });
    if (is_sized) sized.insert(node.outputs.begin(), node.outputs.end());
    (is_sized ? on_sizes : on_values).push_back(std::move(node));
  }
  nodes = std::move(on_sizes);
  std::ranges::move(on_values, std::back_inserter(nodes));
  Matcher matcher(constants);
  for (Node& node : nodes) matcher.rewrite(node);
  roll_up_steps(nodes, constants);
}

}  // namespace lamina::converters
