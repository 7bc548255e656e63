// Training a network on the caller's arrays.

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "bindings/c/arguments.hpp"
#include "bindings/c/arrays_for_network.hpp"
#include "bindings/c/boundary.hpp"
#include "bindings/c/result.hpp"
#include "bindings/c/run_relay.hpp"
#include "core/dtype.hpp"
#include "core/text.hpp"
#include "loaders/array_source.hpp"
#include "loaders/split.hpp"
#include "nn/config/input_kind.hpp"
#include "nn/model/fit.hpp"
#include "nn/runtime/engine.hpp"
#include "training/figures.hpp"
#include "training/run.hpp"

namespace lamina::c {
namespace {

struct FitSettings {
  TrainingConfig training;
  /// Whether an unfinished epoch goes on, which is right only for the same data and batches.
  bool resume = false;
};

FitSettings fit_settings_of(const char* options) {
  FitSettings settings;
  read_options(options, [&](Object& object) {
    object.optional("epochs", settings.training.epochs, size_from_zero);
    object.optional("batch_size", settings.training.batch_size, size_from_one);
    object.optional("shuffle", settings.training.shuffle);
    object.optional("resume", settings.resume);
  });
  return settings;
}

void require_finite_values(const MultiLayerNetwork& network, const BatchView& data) {
  const std::vector<Index> rows = all_rows(data.features.shape()[0]);
  require_finite(data.features, rows, network.config().dtype, "features");
  require_finite(data.labels.value(), rows, network.config().dtype, "labels");
}

/// Before the first step, so that a fault in the last batch leaves the network as it was.
Index check_for_training(const MultiLayerNetwork& network, const BatchView& data) {
  const Index examples = check_examples(network, data);
  if (!data.lengths) {
    require_finite_values(network, data);
  } else if (!all_finite(data.features) || !all_finite(data.labels.value())) {
    DataSet copy{Tensor(data.features), Tensor(*data.labels), {}, Tensor(*data.lengths)};
    clear_padding(engine_of(network).graph(), copy);  // which may hold anything
    require_finite_values(network, copy);
  }
  return examples;
}

void warn_of_flags_as_bytes(Call& call, const MultiLayerNetwork& network, TensorView features) {
  if (features.dtype() != DType::uint8 || takes_ids(network.config())) return;
  if (std::ranges::any_of(features.values<std::uint8_t>(), [](auto byte) { return byte > 1; }))
    return;
  call.warning(
      "the features are bytes of 0 and 1, but bytes are pixels and are divided by 255; give them "
      "as another type");
}

/// Gives the relay the epochs that a whole run would, and lets other calls in between steps.
class EpochRecorder final : public TrainingListener {
 public:
  EpochRecorder(RunRelay& relay, Changing& network) : relay_(relay), network_(network) {}

  void on_iteration(const MultiLayerNetwork& /*network*/, const IterationReport& report) override {
    network_.epoch_scores().total += report.score * static_cast<double>(report.examples);
    network_.epoch_scores().examples += report.examples;
    network_.make_way([] {});
  }

  void on_evaluation(const MultiLayerNetwork& /*network*/,
                     const EvaluationReport& report) override {
    epoch_.validation = training::run_figures(report.evaluation, {});
    epoch_.is_best = report.evaluation.score() < best_score_;
    if (epoch_.is_best) best_score_ = report.evaluation.score();
  }

  void on_epoch_end(const MultiLayerNetwork& /*network*/, Index epoch) override {
    epoch_.epoch = epoch;
    // There are none if the epoch's last step came before the network was loaded or copied.
    const auto [total, examples] = std::exchange(network_.epoch_scores(), {});
    epoch_.score = total / static_cast<double>(examples);
    history_.push_back(json_of(epoch_));
    relay_.on_epoch(epoch_);
  }

  [[nodiscard]] ResultParts result(bool has_finished) const {
    const TrainingProgress progress = network_->progress();
    Json json{
        {"finished", has_finished}, {"epochs", progress.epoch}, {"iterations", progress.iteration}};
    std::string text = fmt::format("{} after {} ({})", has_finished ? "finished" : "stopped",
                                   counted(progress.iteration, "iteration"),
                                   counted(progress.epoch, "whole epoch"));
    if (!history_.empty()) {
      json["score"] = epoch_.score;
      text += fmt::format(": score {:.4g}", epoch_.score);
    }
    if (!epoch_.validation.empty()) {
      json["validation"] = history_.back()["validation"];
      text += ", " + epoch_.validation_text();
    }
    json["history"] = history_;
    return {.json = dump_json(json), .text = text};
  }

 private:
  RunRelay& relay_;
  Changing& network_;
  double best_score_ = std::numeric_limits<double>::infinity();
  EpochReport epoch_;
  Json history_ = Json::array();
};

ResultParts fit_examples(Changing& network, const BatchView& data,
                         const std::optional<Arrays>& validation, const FitSettings& settings,
                         Call& call) {
  const TrainingConfig& training = settings.training;
  const Index examples = check_for_training(*network, data);
  if (validation) naming("validation", [&] { check_for_training(*network, validation->view()); });
  warn_of_raw_features(call, *network, data.features);
  warn_of_flags_as_bytes(call, *network, data.features);
  ViewIterator batches(data.features, data.labels.value(),
                       {training.batch_size, training.shuffle, network->config().seed},
                       data.weights, data.lengths);
  if (!settings.resume) network->restart_epoch();
  if (network->progress().batch == 0) network.epoch_scores() = {};
  const TrainingProgress start = network->progress();
  RunRelay relay(call);
  relay.on_start({start.epoch + training.epochs, examples,
                  start.epoch * examples + std::min(start.batch * training.batch_size, examples)});
  EpochRecorder recorder(relay, network);
  FitOptions options{.epochs = training.epochs,
                     .listeners = {training::borrowed<TrainingListener>(&recorder),
                                   training::borrowed<TrainingListener>(&relay)}};
  if (validation) {
    options.validate = [&] {
      // It may take long, and the next call can repeat it, so a cancellation need not wait.
      call.defer_cancellation(false);
      Evaluation evaluation = evaluate_examples(*network, validation->view());
      call.defer_cancellation();
      return evaluation;
    };
  }
  bool has_finished = false;
  try {
    has_finished = network->fit(batches, options);
  } catch (const Cancelled&) {
    has_finished = false;
  }
  // Each step checks the one before it, so nothing has looked at the last update.
  if (network->has_finite_parameters()) return recorder.result(has_finished);
  throw DivergenceError(
      "the last step has left weights that are not finite; lower the learning "
      "rate, and start from new or saved weights");
}

}  // namespace
}  // namespace lamina::c

using namespace lamina;
using namespace lamina::c;

lamina_status lamina_network_fit(lamina_network* network, const lamina_data* data,
                                 const lamina_data* validation, const char* options,
                                 lamina_monitor* monitor, lamina_result** result) {
  return guarded([&] {
    const ResultPlace place(result, ResultPlace::Need::optional);
    const FitSettings settings = fit_settings_of(options);
    const Arrays examples(data, "data", Arrays::Labels::required);
    std::optional<Arrays> held_out;
    if (validation != nullptr) {
      naming("validation",
             [&] { held_out.emplace(validation, "validation", Arrays::Labels::required); });
    }
    Changing changing(network, Changing::Purpose::epochs);
    Call call(monitor, "training");
    call.make_way_in(changing);
    place.give(fit_examples(changing, examples.view(), held_out, settings, call));
  });
}

lamina_status lamina_network_fit_batch(lamina_network* network, const lamina_data* batch,
                                       double* score) {
  return guarded([&] {
    const Arrays examples(batch, "batch", Arrays::Labels::required);
    const double before =
        fit_one_batch(*Changing(network, Changing::Purpose::step), examples.view());
    if (score != nullptr) *score = before;
  });
}
