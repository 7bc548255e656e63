#include <lamina/plateau_schedule.hpp>

#include <algorithm>
#include <cmath>
#include <limits>

#include "nn/config/training_json.hpp"

namespace lamina {

PlateauSchedule::PlateauSchedule(const ReduceOnPlateau& settings, const PlateauState& state)
    : settings_(settings), state_(state) {
  check_values(TrainingConfig{.reduce_on_plateau = settings}, "training");
}

double PlateauSchedule::update(double loss) {
  if (std::isfinite(loss) && (!state_.best || *state_.best - loss > settings_.min_delta)) {
    state_.best = loss;
    state_.epochs_without_gain = 0;
  } else if (++state_.epochs_without_gain >= settings_.patience) {
    // A thousand halvings would reach 0, which a network does not take for a factor.
    const double floor = std::max(settings_.min_factor, std::numeric_limits<double>::min());
    if (state_.factor > floor) state_.factor = std::max(state_.factor * settings_.factor, floor);
    state_.epochs_without_gain = 0;
  }
  return state_.factor;
}

}  // namespace lamina
