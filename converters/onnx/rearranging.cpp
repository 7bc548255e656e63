// The operators that only move a computed value's numbers. They change its view, and leave most
// layers to the nodes that read it.

#include <algorithm>
#include <limits>
#include <utility>

#include "converters/onnx/folding.hpp"
#include "converters/onnx/geometry.hpp"
#include "converters/onnx/operators.hpp"
#include "converters/onnx/selection.hpp"

namespace lamina::converters {
namespace {

/// PyTorch's squeeze leaves a longer axis alone, but its default exporter writes a Squeeze of the
/// batch for a recurrent layer's final states.
bool squeezes_batch(const Node& node, const View& view, const Sizes& axes) {
  return node.op == "Squeeze" && axes.size() == 1 &&
         has_role(view.axes()[axis_among(axes[0], view.rank())], Role::batch);
}

Flow import_reshape(Translation& state, const Node& node) {
  Flow x = state.movable(node);
  state.require_inputs(node, 1);
  Sizes list = reshaping_list(node, state.constants);
  if (squeezes_batch(node, x.view, list)) {
    state.findings.notice(
        "a Squeeze of the batch lets the graph run only on single examples, so it is left out, as "
        "PyTorch would leave it");
    return x;
  }
  // An exporter may leave the batch size free, and yet write the 1 of its sample into a shape.
  const auto has_batch = [](Index size) { return size != 0 && size % batch_marker == 0; };
  if (node.op == "Reshape" && state.batch == batch_marker && x.view.starts_with_batch() &&
      !list.empty() && list[0] == 1 && std::ranges::none_of(list, has_batch)) {
    list[0] = batch_marker;
  }
  x.view = x.view.resized(sizes_after(node, x.view.sizes, std::move(list)));
  if (node.op != "Reshape") return x;
  x = with_shuffle_layer(state, node, x);
  return state.reshaping == Reshaping::all ? with_own_shape(state, node, x) : x;
}

/// It is no operator of ONNX's; see `simplify`. Only strides that make it a reshape are taken.
Flow import_strides(Translation& state, const Node& node) {
  Flow x = state.movable(node);
  state.require_inputs(node, 1);
  const Sizes sizes = state.constants.list(node, "", 1);
  const Sizes strides = state.constants.list(node, "", 2);
  bool is_reshape = strides.size() == sizes.size() && product(sizes) == product(x.view.sizes);
  for (std::size_t i = 0; is_reshape && i < sizes.size(); ++i) {
    is_reshape =
        sizes[i] == 1 || (sizes[i] > 1 && strides[i] == product(std::span(sizes).subspan(i + 1)));
  }
  require(is_reshape, "it is an as_strided that skips or reorders values; use permute or a slice");
  x.view = x.view.resized(sizes);
  return x;
}

Flow import_transpose(Translation& state, const Node& node) {
  Flow x = state.movable(node);
  x.view = x.view.transposed(node.get<Sizes>("perm", {}));
  return x;
}

Flow cut_out(Flow x, const Cut& cut) {
  View view = x.view.sliced(cut);
  require(!x.scores || view == x.view, "it takes a part of attention's scores");
  x.view = std::move(view);
  return x;
}

Flow import_slice(Translation& state, const Node& node) {
  Flow x = state.movable(node);
  state.require_inputs(node, 1);
  for (const Cut& cut : slice_cuts(node, state.constants, x.view.sizes)) x = cut_out(x, cut);
  return x;
}

std::vector<Flow> import_split(Translation& state, const Node& node) {
  Flow x = state.movable(node);
  state.require_inputs(node, 1);
  x.is_shared = x.is_shared || node.outputs.size() > 1;
  std::vector<Flow> pieces;
  for (const Cut& cut : split_cuts(node, state.constants, x.view.sizes)) {
    pieces.push_back(cut_out(x, cut));
  }
  return pieces;
}

/// The indices must be evenly spaced.
Cut cut_at(Index axis, Index size, std::span<const Index> indices) {
  require(!indices.empty(), "it keeps no values");
  Cut cut{axis, axis_among(indices[0], size), std::ssize(indices)};
  if (cut.count > 1) cut.step = axis_among(indices[1], size) - cut.start;
  for (Index i = 1; i < cut.count; ++i) {
    require(cut.step != 0 && axis_among(indices[i], size) == cut.start + i * cut.step,
            "its indices are not evenly spaced");
  }
  return cut;
}

Flow gather(Flow x, Index axis, const Tensor& indices, const Shape& places) {
  axis = axis_among(axis, x.view.rank());
  Sizes sizes = gathered_sizes(x.view.sizes, axis, places);
  x = cut_out(x, cut_at(axis, x.view.sizes[axis], integers_of(indices)));
  x.view = x.view.resized(std::move(sizes));
  return x;
}

Flow import_gather(Translation& state, const Node& node) {
  if (state.constants.find(node.input(0)) != nullptr) return import_embedding(state, node);
  state.require_inputs(node, 0);
  const Tensor& indices = state.constants.at(node.input(1));
  return gather(state.movable(node), node.get<Index>("axis", 0), indices, indices.shape());
}

/// PyTorch's default exporter indexes by a list with it, as in x[:, [-1]].
Flow import_gather_rows(Translation& state, const Node& node) {
  state.require_inputs(node, 0);
  const Tensor& indices = state.constants.at(node.input(1));
  Sizes places = sizes_of(indices.shape());
  require(!places.empty() && places.back() == 1 && node.get<Index>("batch_dims", 0) == 0,
          "it indexes more than the first axis");
  places.pop_back();
  return gather(state.movable(node), 0, indices, Shape(places));
}

}  // namespace

void add_rearranging_operators(OnnxTable& table) {
  table.add_operator("AsStrided", import_strides);
  table.add_operator("Flatten", import_reshape, {"axis"});
  table.add_operator("Gather", import_gather, {"axis"});
  table.add_operator("GatherND", import_gather_rows, {"batch_dims"});
  table.add_operator("Reshape", import_reshape, {"allowzero", "shape"});
  table.add_operator("Slice", import_slice, {"axes", "ends", "starts"});
  table.add_operator("Split", import_split, std::numeric_limits<std::size_t>::max(),
                     {"axis", "num_outputs", "split"});
  table.add_operator("Squeeze", import_reshape, {"axes"});
  table.add_operator("Transpose", import_transpose, {"perm"});
  table.add_operator("Unsqueeze", import_reshape, {"axes"});
}

}  // namespace lamina::converters
