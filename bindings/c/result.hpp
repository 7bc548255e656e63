#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include <lamina/lamina.h>
#include <lamina/tensor.hpp>
#include "bindings/c/handles.hpp"

namespace lamina::c {

/// Text that is made when it is first asked for, since that of many predictions is large.
class LazyText {
 public:
  LazyText() = default;
  LazyText(std::string text) : text_(std::move(text)) {}
  explicit LazyText(std::function<std::string()> make) : make_(std::move(make)) {}

  /// Null if there is none.
  [[nodiscard]] const char* get();

 private:
  std::function<std::string()> make_;
  std::optional<std::string> text_;
};

struct ResultParts {
  std::optional<OwningView> array{};
  LazyText json{};
  LazyText text{};
};

struct Result final : Handled {
  using Handle = lamina_result;
  static constexpr std::string_view noun = "result";

  explicit Result(ResultParts own_parts) : parts(std::move(own_parts)) {}

  ResultParts parts;
  std::mutex text_mutex;
};

/// Where a call's result goes. Making one sets that place to null.
class ResultPlace {
 public:
  enum class Need { required, optional };

  explicit ResultPlace(lamina_result** place, Need need = Need::required);

  void give(ResultParts parts) const;
  void give(Tensor array) const { give(ResultParts{.array = std::move(array).view()}); }

 private:
  lamina_result** place_;
};

}  // namespace lamina::c
