#pragma once

// What `lstm` and `gru` share, and what their helpers must agree on.
//
// In half precision, the operands of both matrices' products are rounded, in both directions. The
// states themselves, the gates and the biases' gradients are not.

#include <array>
#include <string_view>

#include "layers/contract/layer.hpp"

namespace lamina {

enum class CellKind { lstm, gru };

/// The geometry of a recurrent layer.
struct Recurrence {
  CellKind cell = CellKind::lstm;
  Index inputs = 0;
  /// Of one direction.
  Index units = 0;
  Index directions = 1;
  Index steps = 0;
  Keep keep = Keep::sequence;

  [[nodiscard]] Index gates() const { return cell == CellKind::lstm ? 4 : 3; }
};

[[nodiscard]] const Recurrence& recurrence_of(const Layer& layer);

/// The parameters of one direction. Each has a block of `units` rows for each gate.
struct RecurrentNames {
  std::string_view weight_ih;
  std::string_view weight_hh;
  std::string_view bias_ih;
  std::string_view bias_hh;
};

/// Forward, and then reverse.
constexpr std::array<RecurrentNames, 2> recurrent_names{
    {{"weight_ih", "weight_hh", "bias_ih", "bias_hh"},
     {"weight_ih_reverse", "weight_hh_reverse", "bias_ih_reverse", "bias_hh_reverse"}}};

template <class Settings>
void recurrent_fields(Object& object, Settings& settings) {
  object.required("n_out", settings.n_out, size_from_one);
  object.optional("bidirectional", settings.bidirectional);
  object.optional("keep", settings.keep);
  weight_fields(object, settings);
}

/// `recurrence` need not have its inputs or its steps.
void resolve_recurrent(Layer& layer, Recurrence recurrence, const Defaults& rules);

template <class Settings>
void resolve_recurrent(Layer& layer, CellKind cell, const Settings& settings,
                       const Defaults& defaults) {
  resolve_recurrent(layer,
                    {.cell = cell,
                     .units = settings.n_out,
                     .directions = settings.bidirectional ? 2 : 1,
                     .keep = settings.keep},
                    weight_rules(settings, defaults));
}

[[nodiscard]] HelperChoice make_reference_recurrent(const HelperRequest& request);

}  // namespace lamina
