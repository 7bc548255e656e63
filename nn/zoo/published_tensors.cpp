#include "nn/zoo/published_tensors.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>
#include <vector>

#include "core/dtype.hpp"
#include "core/text.hpp"
#include "nn/plan/graph.hpp"
#include "nn/zoo/positions.hpp"

namespace lamina {
namespace {

/// What PyTorch's and transformers' wrappers put before every name.
constexpr std::array<Rename, 3> wrappers{
    {{"^module.", "^"}, {"^_orig_mod.", "^"}, {"^timm_model.", "^"}}};

std::string renamed(const std::string& name, std::span<const Rename> rules) {
  std::string text = "^" + name + "$";
  for (const std::span<const Rename> list : {std::span<const Rename>(wrappers), rules}) {
    for (const auto& [from, to] : list) {
      const std::size_t at = text.find(from);
      if (at != std::string::npos) text.replace(at, from.size(), to);
    }
  }
  return text.size() < 2 ? "" : text.substr(1, text.size() - 2);
}

std::vector<std::string_view> words_of(std::string_view text, char separator) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    words.push_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(words.back().size() + 1, text.size()));
  }
  return words;
}

bool is_in_every_family(std::string_view word) {
  return word.find_first_not_of("0123456789") == std::string_view::npos || word == "weight" ||
         word == "bias" || word.starts_with("running_");
}

/// Vectors are joined end to end, and anything else as rows.
Shape stacked_shape(const Shape& first, const Shape& second) {
  const Index values = first.elements() + second.elements();
  if (first.rank() < 2 || second.rank() < 2) return {values};
  const Index width = first[first.rank() - 1];
  if (width == 0 || second[second.rank() - 1] != width) return {values};
  return {values / width, width};
}

Shape without_ones(const Shape& shape) {
  std::vector<Index> sizes(shape.begin(), shape.end());
  std::erase(sizes, 1);
  return Shape(sizes);
}

std::string parameter_name(const Layer& layer, const ParameterSpec& spec) {
  return fmt::format("{}.{}", layer.name, spec.name);
}

}  // namespace

PublishedTensors::PublishedTensors(const NamedShapes& file, std::span<const Rename> rules)
    : file_(file) {
  for (const auto& [name, shape] : file) {
    const std::string ours = renamed(name, rules);
    if (ours.empty()) continue;
    const std::size_t mark = std::min(ours.find('#'), ours.size());
    Source& source = sources_[ours.substr(0, mark)];
    if (!source.parts.emplace(ours.substr(mark), name).second) {
      sources_["another " + name] = {{{"", name}}, shape};  // which no network has a place for
      continue;
    }
    source.shape = source.parts.size() == 1 ? shape : stacked_shape(source.shape, shape);
  }
}

Index PublishedTensors::size(std::string_view name, Index axis) const {
  const auto found = sources_.find(name);
  if (found == sources_.end()) throw Difference{fmt::format("it lacks \"{}\"", name)};
  const Shape& shape = found->second.shape;
  const auto rank = static_cast<Index>(shape.rank());
  if (axis < -rank || axis >= rank || shape.elements() == 0) {
    throw Difference{
        fmt::format("its \"{}\" is {}", printable(found->second.name()), to_string(shape))};
  }
  return shape[(axis + rank) % rank];
}

bool PublishedTensors::mentions(std::string_view part) const {
  return std::ranges::any_of(
      file_, [&](const auto& item) { return item.first.find(part) != std::string::npos; });
}

double PublishedTensors::share_of_words_in(std::string_view words) const {
  const std::vector<std::string_view> known = words_of(words, ' ');
  double all = 0;
  double found = 0;
  for (const auto& item : sources_) {
    for (const std::string_view word : words_of(item.first, '.')) {
      if (is_in_every_family(word)) continue;
      ++all;
      if (std::ranges::count(known, word) > 0) ++found;
    }
  }
  return all == 0 ? 0 : found / all;
}

bool PublishedTensors::suits(const Graph& graph) const {
  Index ours = 0;
  Index theirs = 0;
  for (const Layer& layer : graph.layers()) {
    for (const ParameterSpec& spec : layer.parameters) {
      const std::string name = parameter_name(layer, spec);
      if (has(name)) ++ours;
      if (file_.contains(name)) ++theirs;
    }
  }
  return ours > 0 && ours >= theirs;
}

void PublishedTensors::require_parameters_of(const Graph& graph) const {
  std::set<std::string> wanted;
  for (const Layer& layer : graph.layers()) {
    for (const ParameterSpec& spec : layer.parameters) {
      const std::string& name = *wanted.insert(parameter_name(layer, spec)).first;
      const auto found = sources_.find(name);
      if (found == sources_.end()) throw Difference{fmt::format("it lacks \"{}\"", name)};
      const Shape& shape = found->second.shape;
      if (without_ones(shape) == without_ones(spec.shape)) continue;
      if (PositionResizer::between(without_ones(shape), layer, graph)) continue;
      throw Difference{fmt::format("its \"{}\" is {} and not {}", printable(found->second.name()),
                                   to_string(shape), to_string(spec.shape))};
    }
  }
  for (const auto& [name, source] : sources_) {
    if (wanted.contains(name)) continue;
    throw Difference{fmt::format("it also has \"{}\"", printable(source.name()))};
  }
}

NamedTensors PublishedTensors::take(NamedTensors file, const Graph& graph,
                                    std::optional<Size2D> own_size) const {
  const Shape& input = graph.input();
  const bool has_own_size =
      own_size && input.rank() == 3 && input[1] == own_size->rows && input[2] == own_size->columns;
  NamedTensors tensors;
  for (const auto& [name, source] : sources_) {
    if (source.parts.size() == 1) {
      tensors[name] = std::move(file.at(source.name()));
      continue;
    }
    Tensor& stack = tensors[name] = Tensor(source.shape, graph.dtype());
    std::byte* place = stack.bytes().data();
    for (const auto& part : source.parts) {
      const Tensor values = std::move(file.at(part.second));
      cast_values(values, stack.dtype(), place);
      place += bytes_of(values.size(), stack.dtype());
    }
  }
  for (const Layer& layer : graph.layers()) {
    for (const ParameterSpec& spec : layer.parameters) {
      const auto found = tensors.find(parameter_name(layer, spec));
      if (found == tensors.end()) continue;
      Tensor& tensor = found->second;
      const Shape shape = without_ones(tensor.shape());
      const bool fits = shape == without_ones(spec.shape);
      const auto resizer = PositionResizer::between(shape, layer, graph);
      if (resizer && resizer->changes_grid() && !(fits && has_own_size)) {
        tensor = resizer->resize(tensor);
      } else if (fits) {
        tensor.reshape(spec.shape);
      }
    }
  }
  return tensors;
}

}  // namespace lamina
