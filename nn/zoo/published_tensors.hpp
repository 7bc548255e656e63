#pragma once

// How the tensors of another tool's file become the parameters of a network.

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <lamina/layer_config.hpp>
#include <lamina/tensor.hpp>

namespace lamina {

class Graph;

using NamedShapes = std::map<std::string, Shape, std::less<>>;

/// Replaces a part of a tensor's name, in which "^" and "$" stand for its ends. A name that becomes
/// empty is of a tensor that prediction does not use. Tensors whose names become "x#0", "x#1" and
/// so on are stacked, in that order, as "x".
struct Rename {
  std::string_view from;
  std::string_view to;
};

/// Thrown at the first thing in which a file is not as its family is, as in `it lacks "x"`.
struct Difference {
  std::string text;
};

/// A file's tensors under the names that Lamina gives their parameters.
class PublishedTensors {
 public:
  /// Applies each rule in turn.
  PublishedTensors(const NamedShapes& file, std::span<const Rename> rules);

  [[nodiscard]] bool has(std::string_view name) const { return sources_.contains(name); }
  /// A negative axis counts from the end. Throws Difference if there is none, or it is empty.
  [[nodiscard]] Index size(std::string_view name, Index axis) const;
  /// Whether one of the file's own names has this in it.
  [[nodiscard]] bool mentions(std::string_view part) const;
  /// The share of the words in the names that are among these, which spaces part.
  [[nodiscard]] double share_of_words_in(std::string_view words) const;
  /// Whether the network has some of these names, and no more of the file's own.
  [[nodiscard]] bool suits(const Graph& graph) const;

  /// Throws Difference unless it has just the network's parameters, in shapes that `take` can fit.
  void require_parameters_of(const Graph& graph) const;
  /// Renames and stacks the file's tensors. Those that the network has a place for get its shapes,
  /// if they differ only in axes of size 1, or are a table of positions for other patches. Such a
  /// table is that of a square, unless the network's input has the `own_size` that it was made for.
  [[nodiscard]] NamedTensors take(NamedTensors file, const Graph& graph,
                                  std::optional<Size2D> own_size) const;

 private:
  struct Source {
    /// From what follows "#" to the name in the file.
    std::map<std::string, std::string> parts{};
    Shape shape{};

    [[nodiscard]] const std::string& name() const { return parts.begin()->second; }
  };

  const NamedShapes& file_;
  std::map<std::string, Source, std::less<>> sources_;
};

}  // namespace lamina
