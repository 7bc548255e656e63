#include "converters/dl4j/training.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <utility>

#include <nlohmann/json.hpp>

#include <lamina/layers.hpp>
#include <lamina/network_config.hpp>
#include "layers/contract/layer.hpp"

namespace lamina::converters {
namespace {

PiecewiseSchedule pieces(const Settings& values, Unit unit) {
  std::map<Index, double> rates;
  for (const std::string& key : values.keys()) {
    Index start = -1;
    std::from_chars(key.data(), key.data() + key.size(), start);
    rates[start] = values.get<double>(key, non_negative);
  }
  if (rates.empty() || rates.begin()->first != 0) values.fail_as_unsupported("0");
  PiecewiseSchedule schedule{.unit = unit};
  for (const auto& [start, rate] : rates) {
    if (start > 0) schedule.boundaries.push_back(start);
    schedule.values.push_back(rate);
  }
  return schedule;
}

LearningRate schedule_of(const Settings& schedule) {
  const std::string kind = schedule.kind("schedule");
  if (kind == "FixedSchedule") return schedule.get<double>("value");
  const bool by_epoch = schedule.get_or<std::string>("scheduleType", "") == "EPOCH";
  const Unit unit = by_epoch ? Unit::epoch : Unit::iteration;
  if (kind == "MapSchedule") return pieces(schedule.at("values"), unit);
  if (kind == "ExponentialSchedule") {
    return ExponentialSchedule{unit, schedule.get<double>("initialValue"),
                               schedule.get<double>("gamma")};
  }
  if (kind != "StepSchedule") schedule.fail_as_unsupported("@class");
  const auto step = schedule.get<double>("step", size_from_one);
  if (step != std::floor(step)) schedule.fail_as_unsupported("step");
  return StepSchedule{unit, schedule.get<double>("initialValue"), schedule.get<double>("decayRate"),
                      static_cast<Index>(step)};
}

LearningRate rate_of(const Settings& updater) {
  if (updater.has("learningRateSchedule")) return schedule_of(updater.at("learningRateSchedule"));
  return updater.get<double>("learningRate");
}

double constant_of(const Settings& owner, std::string_view key) {
  const Settings schedule = owner.at(key);
  if (schedule.kind("schedule") != "FixedSchedule") owner.fail_as_unsupported(key);
  return schedule.get<double>("value", non_negative);
}

Updater updater_of(const Settings& updater) {
  const std::string kind = updater.kind("learning.config");
  if (kind == "Sgd") return Sgd{rate_of(updater)};
  if (kind == "Nesterovs") {
    const bool is_scheduled = updater.has("momentumISchedule");
    updater.forbid("momentumSchedule");
    return Nesterovs{rate_of(updater), is_scheduled ? constant_of(updater, "momentumISchedule")
                                                    : updater.get<double>("momentum")};
  }
  if (kind == "RmsProp") {
    return RmsProp{rate_of(updater), updater.get<double>("rmsDecay"),
                   updater.get<double>("epsilon")};
  }
  if (kind != "Adam") updater.fail_as_unsupported("@class");
  return Adam{rate_of(updater), updater.get<double>("beta1"), updater.get<double>("beta2"),
              updater.get<double>("epsilon")};
}

double* constant_rate(Updater& updater) {
  return std::visit([](auto& chosen) { return std::get_if<double>(&chosen.learning_rate); },
                    updater);
}

bool are_equal(const Updater& left, const Updater& right) {
  return NetworkConfig{.updater = left} == NetworkConfig{.updater = right};
}

Defaults penalties_of(const Settings& layer, Updater updater) {
  layer.forbid("regularizationBias");
  layer.require("l1Bias", 0.0);
  layer.require("l2Bias", 0.0);
  Defaults sum{.l1 = layer.get_or("l1", 0.0), .l2 = layer.get_or("l2", 0.0)};
  for (const Settings& rule : layer.list("regularization")) {
    const std::string kind = rule.kind("learning.regularization");
    if (kind == "L1Regularization") {
      sum.l1 += constant_of(rule, "l1");
    } else if (kind == "L2Regularization") {
      sum.l2 += constant_of(rule, "l2");
    } else if (kind != "WeightDecay") {
      rule.fail_as_unsupported("@class");
    } else if (rule.get_or("applyLR", true)) {
      sum.weight_decay += constant_of(rule, "coeff");
    } else {
      // Lamina always multiplies the decay by the rate, which only a constant rate can undo.
      const double* rate = constant_rate(updater);
      if (rate == nullptr || *rate == 0) rule.fail_as_unsupported("applyLR");
      sum.weight_decay += constant_of(rule, "coeff") / *rate;
    }
  }
  return sum;
}

/// Returns whether the layer has l1 or l2. Batch norm saves penalties, but never applies them.
bool set_penalties(SavedLayer& layer, const Updater& updater) {
  if (layer.is<BatchNorm>()) return false;
  const Defaults penalties = penalties_of(layer.source, updater);
  const auto set = [&](auto* settings) {
    if (settings == nullptr) return;
    if (penalties.l1 != 0) settings->l1 = penalties.l1;
    if (penalties.l2 != 0) settings->l2 = penalties.l2;
    if (penalties.weight_decay != 0) settings->weight_decay = penalties.weight_decay;
  };
  set(layer.config.get_if<Conv1D>());
  set(layer.config.get_if<Conv2D>());
  set(layer.config.get_if<ConvTranspose2D>());
  set(layer.config.get_if<DepthwiseConv2D>());
  set(layer.depthwise ? &*layer.depthwise : nullptr);
  set(layer.config.get_if<Embedding>());
  set(layer.config.get_if<LSTM>());
  set(layer.config.get_if<Dense>());
  set(layer.config.get_if<Output>());
  return penalties.l1 != 0 || penalties.l2 != 0;
}

/// Deeplearning4j clips before it adds a penalty's gradient, and Lamina clips after.
void set_clipping(const Settings& layer, bool is_penalised, Updater& updater) {
  constexpr std::string_view key = "gradientNormalization";
  const auto rule = layer.get_or<std::string>(key, "None");
  if (rule == "None") return;
  if (rule != "ClipElementWiseAbsoluteValue" || is_penalised) layer.fail_as_unsupported(key);
  const auto limit = layer.get<double>("gradientNormalizationThreshold", positive);
  std::visit([&](auto& chosen) { chosen.clip_value = limit; }, updater);
}

std::string loss_kind(const Settings& layer) {
  return layer.at("lossFn").kind("lossfunctions.impl");
}

/// L1 and L2 are sums over the outputs, where ours are their means.
bool sums_errors(const Settings& layer) {
  return loss_kind(layer) == "LossL1" || loss_kind(layer) == "LossL2";
}

Loss loss_of(const Settings& layer, Activation activation) {
  const std::string kind = loss_kind(layer);
  layer.at("lossFn").forbid("weights");
  if (kind == "LossMSE" || kind == "LossL2") return Loss::mse;
  if (kind == "LossMAE" || kind == "LossL1") return Loss::mae;
  const bool is_likelihood =
      kind == "LossMCXENT" || kind == "LossNegativeLogLikelihood" || kind == "LossSparseMCXENT";
  if (!is_likelihood && kind != "LossBinaryXENT") layer.at("lossFn").fail_as_unsupported("@class");
  if (activation != (is_likelihood ? Activation::softmax : Activation::sigmoid)) {
    throw InputError(fmt::format("Lamina has no {} after {}", kind, name_of(activation)));
  }
  return is_likelihood ? Loss::negative_log_likelihood : Loss::binary_cross_entropy;
}

void set_loss(const Settings& layer, Output& head) {
  head.loss = loss_of(layer, head.activation);
  if (!sums_errors(layer)) return;
  constexpr Index most_weights = 100'000;
  if (head.n_out > most_weights) layer.at("lossFn").fail_as_unsupported("@class");
  head.class_weights.assign(head.n_out, static_cast<double>(head.n_out));
}

void multiply_loss(Draft& draft, Index factor) {
  const Layer& last = draft.layer(draft.last());
  LossLayer settings = last.settings<LossLayer>();
  if (settings.class_weights.empty()) {
    settings.class_weights = for_each_channel({1}, last.output_shape[0]);
  }
  for (double& weight : settings.class_weights) weight *= static_cast<double>(factor);
  draft.change(last.index, settings);
}

/// Returns its updater, or `updater` if it names none.
Updater read_layer(SavedLayer& layer, Updater updater) {
  const Settings& source = layer.source;
  layer.conf.require("miniBatch", true);
  layer.conf.require("minimize", true);
  layer.conf.require<std::string>("optimizationAlgo", "STOCHASTIC_GRADIENT_DESCENT");
  source.forbid("constraints");
  source.forbid("weightNoise");
  if (source.has("iupdater")) updater = updater_of(source.at("iupdater"));
  if (source.has("biasUpdater") && !layer.is<BatchNorm>() &&
      !are_equal(updater_of(source.at("biasUpdater")), updater)) {
    source.fail_as_unsupported("biasUpdater");
  }
  set_clipping(source, set_penalties(layer, updater), updater);
  if (auto* head = layer.config.get_if<Output>()) set_loss(source, *head);
  return updater;
}

/// A network has one updater, so a layer's own may differ from it only by a constant rate.
double factor_between(Updater own, Updater shared) {
  double factor = 1;
  double* own_rate = constant_rate(own);
  const double* shared_rate = constant_rate(shared);
  if (own_rate != nullptr && shared_rate != nullptr && *shared_rate != 0) {
    factor = std::exchange(*own_rate, *shared_rate) / *shared_rate;
  }
  if (!are_equal(own, shared)) {
    throw InputError("its updater or clipping differs from the first layer's by more than a rate");
  }
  return factor;
}

double dropped_share(const Settings& layer) {
  if (!layer.has("idropout")) return 0;
  const Settings dropout = layer.at("idropout");
  if (dropout.kind("conf.dropout") != "Dropout") dropout.fail_as_unsupported("@class");
  dropout.forbid("pschedule");
  dropout.forbid("pSchedule");
  return 1 - dropout.get<double>("p", Bounds{.low = 0, .high = 1, .excludes_low = true});
}

Index part_steps(const Settings& network) {
  if (!truncates(network)) return 0;
  const auto steps = network.get<Index>("tbpttFwdLength", size_from_one);
  if (network.get_or("tbpttBackLength", steps, size_from_one) != steps) {
    network.fail_as_unsupported("tbpttBackLength");
  }
  return steps;
}

/// Training settings do not decide the outputs, so the user can do without them.
template <class Action>
void attempt_setting(std::string_view place, Findings& findings, const Action& action) {
  findings.attempt(place, [&] {
    try {
      action();
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}; a weights-only import leaves that out", error.what()));
    }
  });
}

}  // namespace

bool truncates(const Settings& network) {
  return network.get_or<std::string>("backpropType", "") == "TruncatedBPTT";
}

bool is_trained(const SavedLayer& layer) {
  return is_convolution(layer) || layer.is<Dense, Embedding, LSTM, Output>() ||
         (layer.is<BatchNorm>() && !layer.source.get_or("lockGammaBeta", false));
}

void read_dropout(std::span<SavedLayer> layers, Findings& findings, bool weights_only) {
  Findings ignored;
  for (SavedLayer& layer : layers) {
    // The other layers save the network's dropout, but never apply it.
    if (!is_convolution(layer) &&
        !layer.is<Dense, LSTM, Output, ActivationLayer, Dropout, Upsample2D>()) {
      continue;
    }
    attempt_setting(layer.place, weights_only ? ignored : findings,
                    [&] { layer.dropout = dropped_share(layer.source); });
    if (layer.is<Dropout>()) layer.config = Dropout{std::exchange(layer.dropout, 0)};
  }
}

SavedTraining read_training(const Settings& network, std::span<SavedLayer> layers,
                            Findings& findings) {
  std::optional<Updater> shared;
  std::vector<double> factors;
  factors.reserve(layers.size());
  for (SavedLayer& layer : layers) {
    // A batch norm that is locked still moves its statistics, so it is not frozen.
    double& factor = factors.emplace_back(layer.is<BatchNorm>() ? 0 : 1);
    if (auto* last = layer.config.get_if<LossLayer>()) {
      attempt_setting(layer.place, findings,
                      [&] { last->loss = loss_of(layer.source, *last->activation); });
    }
    if (!is_trained(layer)) continue;
    attempt_setting(layer.place, findings, [&] {
      network.require("legacyBatchScaledL2", false);
      const Updater own = read_layer(layer, shared.value_or(Updater{}));
      if (!shared) shared = own;
      factor = factor_between(own, *shared);
    });
  }
  if (layers.back().source.has("l2") && !network.has("legacyBatchScaledL2")) {
    findings.notice(
        "releases before 1.0.0-beta3 updated with a batch's summed gradient, and Lamina uses its "
        "mean; if the file is that old, convert it with a weights-only import");
  }
  if (shared && std::holds_alternative<Adam>(*shared)) {
    findings.notice(
        "Deeplearning4j's Adam adds epsilon before the bias correction, and Lamina's after it; "
        "early steps differ where a gradient is about as small as epsilon");
  }
  if (std::ranges::any_of(layers, &SavedLayer::is<LSTM>)) {
    findings.notice(
        "Lamina's lstm has two biases for each gate, where Deeplearning4j's has one; both train, "
        "so their sum moves twice as fast");
  }
  SavedTraining training{shared.value_or(Updater{}), std::move(factors)};
  attempt_setting("the network", findings,
                  [&] { training.truncated_backprop = part_steps(network); });
  return training;
}

void sum_loss_over_steps(Draft& draft, Findings& findings) {
  const Layer& last = draft.layer(draft.last());
  const Index part = draft.model().network.truncated_backprop;
  const Index steps = part > 0 ? part : last.output_shape[1];
  multiply_loss(draft, steps);
  findings.notice(fmt::format(
      "Deeplearning4j adds up the steps' losses, and Lamina takes their mean, so class_weights "
      "multiply it by {0}; the two agree wherever an update covers {0} labelled steps",
      steps));
}

void sum_loss_over_pixels(const SavedLayer& layer, Draft& draft, Findings& findings) {
  const Shape shape = draft.shape_of(layer.index);
  multiply_loss(draft, sums_errors(layer.source) ? shape.elements() : pixels_of(shape));
  findings.notice(fmt::format(
      "Deeplearning4j adds up the pixels' losses, and Lamina takes their mean, so class_weights "
      "multiply it by {0}; the two agree on images with {0} labelled pixels",
      pixels_of(shape)));
}

}  // namespace lamina::converters
