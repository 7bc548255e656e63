#include "converters/onnx/input_layouts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>

#include <lamina/error.hpp>
#include "converters/onnx/constants.hpp"
#include "core/text.hpp"
#include "nn/plan/graph.hpp"

namespace lamina::converters {
namespace {

Index batch_of(Index size) {
  return size == free_size || size > batch_marker ? batch_marker : size;
}

/// A sequence's axes as letters, where 1 is an axis of that size.
std::vector<std::string_view> sequence_orders(const Port& input) {
  const std::size_t rank = input.sizes.size();
  if (rank == 2 || (rank == 0 && !is_floating(input.type))) return {"NT", "TN"};
  if (!is_floating(input.type)) return {};
  if (rank == 3 || rank == 0) return {"NCT", "NTC", "TNC"};
  if (rank == 4 && input.sizes[1] == 1) return {"N1CT", "N1TC"};
  return {};
}

/// An example of another rank than an image's or a row's must be reshaped before any layer can read
/// it, so it may as well start as one of those.
std::optional<InputLayout> flat_layout(const Port& input, const std::optional<Shape>& given) {
  const std::span sizes = std::span(input.sizes).subspan(input.sizes.empty() ? 0 : 1);
  if (!is_floating(input.type) ||
      (!given && (sizes.empty() || std::ranges::count(sizes, free_size) > 0))) {
    return std::nullopt;
  }
  const Shape example = given ? *given : Shape(sizes);
  Shape flat = example.rank() == 2 ? example.batched(1) : example;
  if (flat.rank() != 3) flat = {example.elements()};
  check_example_size(flat);
  const Index batch = batch_of(input.sizes.empty() ? free_size : input.sizes.front());
  Sizes graph_sizes = sizes_of(example);
  graph_sizes.insert(graph_sizes.begin(), batch);
  return InputLayout{flat, View::of(flat, batch).resized(graph_sizes), true};
}

/// The file's size for an axis. One that the order lacks has the size 1.
Index size_at(const Port& input, std::string_view order, char axis) {
  const std::size_t place = order.find(axis);
  if (place == std::string_view::npos) return 1;
  return input.sizes.empty() ? free_size : input.sizes[place];
}

std::optional<InputLayout> sequence_layout(const Port& input, std::string_view order,
                                           const std::optional<Shape>& given) {
  Index channels = size_at(input, order, 'C');
  Index steps = size_at(input, order, 'T');
  if (given && given->rank() == 1) {
    steps = (*given)[0];
  } else if (given) {
    // The weights hold the file to its channels, so the other number is the steps.
    if (given->rank() != 2) return std::nullopt;
    if (channels == free_size) channels = (*given)[0];
    if (std::ranges::count(*given, channels) == 0) return std::nullopt;
    steps = (*given)[channels == (*given)[0] ? 1 : 0];
  }
  // A first axis of 1 is a batch of one, and not a single step.
  if (channels == free_size || steps == free_size || (steps == 1 && order.front() == 'T')) {
    return std::nullopt;
  }
  // Exporters write a fixed number of steps into pools and reshapes, so it cannot be changed.
  const Index fixed_steps = size_at(input, order, 'T');
  const bool passes_over_steps = fixed_steps != free_size && fixed_steps != steps;
  if (passes_over_steps) steps = fixed_steps;
  const bool are_ids = !is_floating(input.type);
  InputLayout layout{.example = are_ids ? Shape{steps} : Shape{channels, steps},
                     .view = {},
                     .has_free_steps = fixed_steps == free_size,
                     .passes_over_steps = passes_over_steps};
  check_example_size(layout.example);
  std::vector<Loops> axes(order.size());
  axes[order.find('N')] = {{Role::batch, batch_of(size_at(input, order, 'N'))}};
  axes[order.find('T')] = {{Role::position, steps}};
  if (order.size() > 2) axes[order.find('C')] = {{Role::channel, channels}};
  layout.view = View::of_axes(axes);
  if (const std::string_view ours = are_ids ? "NT" : "NCT"; order != ours) {
    layout.notice = fmt::format(
        "the graph takes [{}], and the model takes [{}], with the examples first and the steps "
        "last; rearrange arrays that were made for the graph",
        fmt::join(order, ", "), fmt::join(ours, ", "));
  }
  return layout;
}

}  // namespace

std::vector<InputLayout> input_layouts(const Port& input, const std::optional<Shape>& given) {
  // A reading under which the user overrules the file is the less likely.
  std::vector<InputLayout> agreeing;
  std::vector<InputLayout> overruling;
  const auto add = [&](const std::optional<InputLayout>& layout) {
    if (!layout) return;
    const bool agrees = std::ranges::equal(
        input.sizes, layout->view.sizes, [](Index a, Index b) { return a == free_size || a == b; });
    (agrees && !layout->passes_over_steps ? agreeing : overruling).push_back(*layout);
  };
  add(flat_layout(input, given));
  for (const std::string_view order : sequence_orders(input)) {
    add(sequence_layout(input, order, given));
  }
  agreeing.insert(agreeing.end(), overruling.begin(), overruling.end());
  if (!agreeing.empty()) return agreeing;
  if (is_floating(input.type)) {
    throw InputError(fmt::format(
        "the file does not give the size of one example of \"{}\"; give the input shape C,H,W, or "
        "C,T for a sequence of T steps",
        printable(input.name)));
  }
  throw InputError(
      sequence_orders(input).empty()
          ? "the graph's input is neither floating-point numbers nor [N, T] ids; export it with "
            "one "
            "of those"
          : fmt::format("the file does not give the number of ids in one example of \"{}\"; give "
                        "the input shape T",
                        printable(input.name)));
}

}  // namespace lamina::converters
