#include <fmt/core.h>

#include <cmath>

#include <lamina/layers/lrn.hpp>
#include "converters/onnx/table.hpp"

namespace lamina::converters {
namespace {

// Runtimes take LRN only on images, and only with an alpha and a beta above 0.
std::string write_lrn(LayerWriter& writer) {
  const auto& [k, n, alpha, beta] = writer.layer().settings<LRN>();
  const std::string& x = writer.input();
  if (alpha == 0 || beta == 0) return writer.node("Mul", {x, writer.scalar(std::pow(k, -beta))});
  const Attributes attributes{{"size", n},
                              {"alpha", static_cast<float>(alpha * static_cast<double>(n))},
                              {"beta", static_cast<float>(beta)},
                              {"bias", static_cast<float>(k)}};
  const auto rank = static_cast<Index>(writer.layer().input_shape().rank());
  if (rank == 3) return writer.node("LRN", {x}, attributes);
  const std::string axes = writer.list(counting_from(rank + 1, 3 - rank));
  const std::string image = writer.node("LRN", {writer.node("Unsqueeze", {x, axes})}, attributes);
  return rank == 1 ? writer.node("Flatten", {image}) : writer.node("Squeeze", {image, axes});
}

Flow import_lrn(Translation& state, const Node& node) {
  const Index size = node.get<Index>("size", 0);
  require(size % 2 == 1, fmt::format("its size is {}, and Lamina's window has a centre", size));
  const LRN settings{.k = node.number("bias", 1),
                     .n = size,
                     .alpha = node.number("alpha", 1e-4F) / static_cast<double>(size),
                     .beta = node.number("beta", 0.75F)};
  return state.add_alike(node, settings, state.by_channel(node));
}

}  // namespace

void add_lrn(OnnxTable& table) {
  table.add_layer<LRN>(write_lrn);
  table.add_operator("LRN", import_lrn, {"alpha", "beta", "bias", "size"});
}

}  // namespace lamina::converters
