#pragma once

#include <string_view>

#include <lamina/layers/activation.hpp>
#include <lamina/layers/add.hpp>
#include <lamina/layers/batch_norm.hpp>
#include <lamina/layers/scale.hpp>
#include "layers/contract/layer.hpp"

namespace lamina {

/// The parts that a step runs after its layer's own maths, in this order.
struct Fusion {
  /// Inference only. The helper folds it into its weights and bias.
  const Layer* batch_norm = nullptr;
  /// Likewise a `scale` layer, in its place.
  bool scales = false;
  /// An `add` layer, whose other input is the step's last.
  bool adds = false;
  Activation activation = Activation::identity;

  enum class Reach { none, activation, add, batch_norm, scale };

  /// Takes what it can of the request's followers, up to `reach`, and records that in `needs`.
  Fusion(const HelperRequest& request, Reach reach, Requirements& needs)
      : activation(request.layer->activation) {
    std::size_t& taken = needs.fused_followers;
    // An activation ends the chain.
    const auto take = [&](std::string_view type, std::size_t inputs) -> const Layer* {
      if (activation != Activation::identity || taken == request.followers.size()) return nullptr;
      const Layer& next = request.followers[taken];
      if (next.built_in_type() != type || next.inputs.size() != inputs) return nullptr;
      activation = next.activation;
      ++taken;
      return &next;
    };
    if (reach >= Reach::batch_norm && request.only_predicts()) {
      batch_norm = take(BatchNorm::type, 1);
    }
    if (reach >= Reach::scale && request.only_predicts() && batch_norm == nullptr) {
      scales = take(ScaleLayer::type, 1) != nullptr;
    }
    if (reach >= Reach::add) adds = take(Add::type, 2) != nullptr;
    if (reach >= Reach::activation) take(ActivationLayer::type, 1);
  }
};

}  // namespace lamina
