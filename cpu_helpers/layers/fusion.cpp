#include "cpu_helpers/layers/fusion.hpp"

#include <lamina/layers/activation.hpp>
#include <lamina/layers/add.hpp>
#include <lamina/layers/batch_norm.hpp>

namespace lamina::cpu {

Fusion::Fusion(const HelperRequest& request, Reach reach, Requirements& needs)
    : activation(request.layer->activation) {
  std::size_t& taken = needs.fused_followers;
  // An activation ends the chain.
  const auto take = [&](std::string_view type, std::size_t inputs) -> const Layer* {
    if (activation != Activation::identity || taken == request.followers.size()) return nullptr;
    const Layer& next = request.followers[taken];
    if (next.config.type() != type || next.inputs.size() != inputs) return nullptr;
    activation = next.activation;
    ++taken;
    return &next;
  };
  if (reach >= Reach::batch_norm && request.only_predicts()) {
    batch_norm = take(BatchNorm::type, 1);
  }
  if (reach >= Reach::add) adds = take(Add::type, 2) != nullptr;
  take(ActivationLayer::type, 1);
}

}  // namespace lamina::cpu
