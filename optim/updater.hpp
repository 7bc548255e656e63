#pragma once

#include <limits>
#include <optional>
#include <span>
#include <string_view>

#include <lamina/updater.hpp>
#include "core/fields.hpp"

namespace lamina {

/// An updater at one iteration, with its schedule worked out. It starts from the gradient
/// g = clamp(gradient_scale * gradient, -gradient_limit, gradient_limit), which keeps a NaN.
struct UpdateRule {
  enum class Kind { sgd, nesterovs, adam, rmsprop };

  Kind kind = Kind::sgd;
  double rate = 0;
  /// How much of the velocity, or of Adam's mean gradient, stays.
  double momentum = 0;
  /// How much of the mean squared gradient stays.
  double square_decay = 0;
  double eps = 0;
  /// Adam's factors for the mean gradient, and for the root of the mean square.
  double mean_correction = 1;
  double root_correction = 1;
  /// Muon's, for its matrices. The rest of its rule is Adam's.
  double matrix_momentum = 0;
  Index matrix_steps = 0;
  double gradient_scale = 1;
  double gradient_limit = std::numeric_limits<double>::infinity();
};

/// The `skipped` of the earlier iterations left the updater's state as it was.
[[nodiscard]] UpdateRule update_rule(const Updater& updater, Index iteration, Index epoch,
                                     Index skipped = 0);

[[nodiscard]] const LearningRate& learning_rate_in(const Updater& updater);
/// Null unless the schedule is of the kind that has a length.
[[nodiscard]] const CosineSchedule* schedule_with_length(const Updater& updater);
/// 0 leaves it out. Any other kind of schedule stays as it is.
void set_schedule_length(Updater& updater, Index length);

/// The norm that the updater clips gradients to, if any.
[[nodiscard]] std::optional<double> clip_norm_of(const Updater& updater);
/// The `gradient_scale` that does so.
[[nodiscard]] double clipping_scale(double norm, double clip_norm);

/// The values that the updater keeps for each parameter, such as "velocity".
[[nodiscard]] std::span<const std::string_view> state_names(const Updater& updater);

void fields(Object& object, Updater& updater);

}  // namespace lamina
