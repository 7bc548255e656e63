#pragma once

#include <span>
#include <string_view>

#include <lamina/updater.hpp>
#include "core/fields.hpp"

namespace lamina {

/// An updater at one iteration, with its schedule worked out.
struct UpdateRule {
  enum class Kind { sgd, nesterovs };

  Kind kind = Kind::sgd;
  double rate = 0;
  double momentum = 0;
};

[[nodiscard]] UpdateRule update_rule(const Updater& updater, Index iteration, Index epoch);

/// The values that the updater keeps for each parameter, such as "velocity".
[[nodiscard]] std::span<const std::string_view> state_names(const Updater& updater);

void fields(Object& object, Updater& updater);

}  // namespace lamina
