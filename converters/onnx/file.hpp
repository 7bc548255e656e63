#pragma once

// An ONNX file as plain structs, which keeps protobuf out of all other sources.

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "converters/arrays.hpp"

namespace lamina::converters {

/// Among the sizes of a graph's input or output, one that the file leaves open.
constexpr Index free_size = -1;

/// Numbered as in the format.
enum class ElementType {
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  int32 = 6,
  int64 = 7,
  boolean = 9,
  float16 = 10,
  float64 = 11,
  bfloat16 = 16
};

[[nodiscard]] bool is_floating(ElementType type);

/// A setting as its author wrote it: 0.9, and not 0.89999998. Throws InputError for NaN.
[[nodiscard]] double as_written(float stored);

/// Empty if it is of a kind that no operator of ours has, such as a graph. Several strings are
/// joined by commas.
using Attribute = std::variant<std::monostate, Index, float, std::string, Sizes, Tensor>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct Node {
  std::string op;
  std::vector<std::string> inputs{};
  std::vector<std::string> outputs{};
  Attributes attributes{};
  std::string name{};
  /// The nodes inside a Loop, without any that lie inside those.
  std::vector<Node> body{};

  /// Empty if that optional input is left out.
  [[nodiscard]] std::string_view input(std::size_t i) const {
    return i < inputs.size() ? inputs[i] : std::string_view();
  }
  /// An attribute, or `fallback` if it is absent. Throws InputError if it is not a T.
  template <class T>
  [[nodiscard]] T get(std::string_view key, const T& fallback) const {
    const auto found = attributes.find(key);
    if (found == attributes.end()) return fallback;
    if (!std::holds_alternative<T>(found->second)) fail_as_mistyped(key);
    return std::get<T>(found->second);
  }
  [[nodiscard]] double number(std::string_view key, float fallback) const {
    return as_written(get(key, fallback));
  }

  friend bool operator==(const Node&, const Node&) = default;

 private:
  [[noreturn]] static void fail_as_mistyped(std::string_view key);
};

/// An input or an output of the graph.
struct Port {
  std::string name;
  ElementType type = ElementType::float32;
  /// With the batch, which is the first of them in an export.
  Sizes sizes{};

  friend bool operator==(const Port&, const Port&) = default;
};

struct OnnxModel {
  Index opset = 0;
  /// Without those that have an initialiser.
  std::vector<Port> inputs{};
  std::vector<Port> outputs{};
  /// An operator of another domain has that domain before its name.
  std::vector<Node> nodes{};
  /// Without those of a type that ElementType lacks.
  NamedTensors initialisers{};
  std::map<std::string, std::string> metadata{};
};

/// Its errors leave the path out.
[[nodiscard]] OnnxModel read_onnx(const std::filesystem::path& path);
/// Replaces the file whole or not at all.
void write_onnx(const std::filesystem::path& path, OnnxModel model);

}  // namespace lamina::converters
