#pragma once

// Convolutions and dense layers on the instructions for bfloat16. These passes take float32, and
// round it as they pack it.

#include <memory>

#include "cpu_helpers/bfloat16/unit.hpp"
#include "cpu_helpers/convolution/convolution_passes.hpp"

namespace lamina::cpu {

/// The unit that is to run all passes of the layer with this forward sweep. It is null if there is
/// none for the request, or if the shape would leave too much of its tiles empty.
[[nodiscard]] inline const Bfloat16Unit* unit_for(const HelperRequest& request,
                                                  const InstructionSet& set, const Sweep& sweep) {
  const Bfloat16Unit* unit = set.bfloat16_unit;
  if (unit == nullptr || request.precision != Precision::bfloat16) return nullptr;
  const Index depth = sweep.columns.taps * sweep.source_channels;
  const Index padded_depth =
      round_up(sweep.columns.taps * round_up(sweep.source_channels, 2), 2 * tile_side);
  const Index columns = sweep.destination_channels;
  const double fill = static_cast<double>(depth * columns) /
                      static_cast<double>(padded_depth * round_up(columns, tile_side));
  return fill >= unit->least_fill ? unit : nullptr;
}

/// For a channels-last sweep that has at least one tap.
std::unique_ptr<Filter<float>> make_pair_filter(const PassRequest<float>& request,
                                                const Bfloat16Unit& unit);
std::unique_ptr<FilterGradient<float>> make_pair_gradient(const PassRequest<float>& request,
                                                          const Bfloat16Unit& unit);

}  // namespace lamina::cpu
