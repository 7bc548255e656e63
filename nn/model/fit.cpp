// The training loop, which `fit` and `lamina::train` both run.

#include "nn/model/fit.hpp"
#include "nn/model/class_balance.hpp"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "nn/model/batch_cursor.hpp"
#include "nn/model/frozen_body.hpp"
#include "nn/model/network_state.hpp"
#include "nn/model/schedule_length.hpp"
#include "nn/runtime/sequences.hpp"

namespace lamina {
namespace {

void require_listener(const std::shared_ptr<TrainingListener>& listener) {
  if (!listener) throw InputError("the listener is null; make one with std::make_shared");
}

/// Enough to tell one data set's batch from another's, at no cost to a step.
Index checksum_of(const DataSet& batch) {
  uLong sum = 0;
  for (const Tensor* part : {&batch.features, &batch.labels, &batch.lengths}) {
    const std::span<const std::byte> bytes = part->bytes();
    if (bytes.empty()) continue;
    sum = crc32_z(sum, reinterpret_cast<const Bytef*>(bytes.data()),
                  std::min<std::size_t>(bytes.size(), 1024));
  }
  return static_cast<Index>(sum);
}

void settle_task(NetworkState& state, const BatchView& batch) {
  if (state.task.kind() || batch.is_empty()) return;
  state.task = batch.lengths
                   ? state.task.settled_by(labels_without_padding(state.engine.graph(), batch))
                   : state.task.settled_by(batch.labels.value());
}

class TrainingLoop {
 public:
  TrainingLoop(MultiLayerNetwork& network, DataSetIterator& data, const FitOptions& options,
               SplitNetwork* split)
      : network_(network),
        state_(state_of(network)),
        progress_(state_.engine.progress()),
        data_(data),
        options_(options),
        split_(split) {}

  /// Returns false if it was stopped.
  bool run_epoch() {
    // Each epoch, so that processors that round differently cannot drift apart.
    split_ != nullptr ? split_->start_epoch() : network_.copy_from_leader();
    if (should_stop()) return false;
    const Index epoch = progress_.epoch;
    notify([&](TrainingListener& listener) { listener.on_epoch_begin(network_, epoch); });
    if (should_stop() || !run_batches()) return false;

    std::optional<Evaluation> validation;
    if (options_.validate) validation = options_.validate();
    progress_.end_epoch();
    notify([&](TrainingListener& listener) {
      if (validation) listener.on_evaluation(network_, {"validation", epoch, *validation});
    });
    notify([&](TrainingListener& listener) { listener.on_epoch_end(network_, epoch); });
    return true;
  }

 private:
  bool run_batches() {
    const Index done_before = progress_.batch;
    if (!run_remaining_batches()) return false;
    if (done_before > 0 && progress_.batch == done_before && !ends_with_last_batch()) {
      network_.restart_epoch();
      if (!run_remaining_batches()) return false;
    }
    if (progress_.batch == 0) fail_as_without_batches();
    return true;
  }

  bool run_remaining_batches() {
    go_to_batch(progress_.batch);
    for (BatchCursor cursor(data_, state_.team()); cursor.next();) {
      const std::optional<IterationReport> report = split_ != nullptr
                                                        ? split_->try_step(cursor.batch())
                                                        : state_.solver.try_step(cursor.batch());
      if (!report) break;
      // These come first, because a listener may save the network.
      ++progress_.batch;
      state_.last_batch = checksum_of(cursor.batch());
      settle_task(state_, cursor.batch());
      notify([&](TrainingListener& listener) { listener.on_iteration(network_, *report); });
      if (should_stop()) return false;
    }
    return true;
  }

  void go_to_batch(Index batch) {
    data_.reset(progress_.epoch);
    if (batch > 0) data_.skip(batch);
  }

  /// Whether an epoch that has no batch left was interrupted just after its last one. If not, it
  /// began on other data.
  bool ends_with_last_batch() {
    go_to_batch(progress_.batch - 1);
    DataSet batch;
    const bool is_same =
        data_.next(batch) && (!state_.last_batch || state_.last_batch == checksum_of(batch));
    return on_any_rank(state_.team(), "the end of an epoch", is_same);
  }

  bool should_stop() {
    bool wants_to_stop = options_.stop.stop_requested();
    notify([&](const TrainingListener& listener) { wants_to_stop |= listener.wants_to_stop(); });
    return on_any_rank(state_.team(), "whether to stop", wants_to_stop);
  }

  template <class Tell>
  void notify(const Tell& tell) const {
    for (const auto& listener : state_.listeners) tell(*listener);
    for (const auto& listener : options_.listeners) tell(*listener);
  }

  MultiLayerNetwork& network_;
  NetworkState& state_;
  NetworkProgress& progress_;
  DataSetIterator& data_;
  const FitOptions& options_;
  SplitNetwork* split_;
};

}  // namespace

double fit_one_batch(MultiLayerNetwork& network, const BatchView& batch) {
  NetworkState& state = state_of(network);
  IterationReport report;
  together(state.team(), [&] {
    require_learnable(network);
    require_given_schedule_length(network);
    report = state.solver.step(batch);
    settle_task(state, batch);
    for (const auto& listener : state.listeners) listener->on_iteration(network, report);
  });
  return report.score;
}

void require_learnable(const MultiLayerNetwork& network) {
  require_counted_classes(engine_of(network).graph());
  for (const Layer& layer : engine_of(network).graph().layers()) {
    const bool has_softmax = layer.activation == Activation::softmax ||
                             (layer.loss && layer.loss->kind == Loss::negative_log_likelihood);
    if (!has_softmax || layer.output_shape[0] > 1) continue;
    throw InputError(fmt::format(
        "{}: a softmax over one value is always 1, so nothing would be learnt; {}", place_of(layer),
        layer.loss ? R"(for a number, set "activation": "identity" and "loss": "mse"; for two )"
                     R"(classes, "activation": "sigmoid" and "loss": "binary_cross_entropy")"
                   : R"(set another "activation")"));
  }
}

Index count_batches(const MultiLayerNetwork& network, DataSetIterator& data) {
  Team* team = network.team();
  Index count = 0;
  data.reset(network.epoch());
  for (BatchCursor cursor(data, team); cursor.next(); ++count) {
    const bool has_examples = cursor.batch().size() > 0;
    if (team != nullptr && !on_any_rank(team, "an epoch's batches", has_examples)) break;
  }
  return count;
}

bool fit_epochs(MultiLayerNetwork& network, DataSetIterator& data, const FitOptions& options,
                SplitNetwork* split) {
  bool goes_on = true;
  together(network.team(), [&] {
    if (options.epochs < 0) {
      throw InputError(fmt::format("cannot train for {} epochs; give 0 or more", options.epochs));
    }
    std::ranges::for_each(options.listeners, require_listener);
    require_learnable(network);
    const Index most_epochs = std::numeric_limits<std::int32_t>::max();  // as a length can hold
    settle_schedule_length(network, network.epoch() + std::min(options.epochs, most_epochs),
                           [&] { return count_batches(network, data); });
    TrainingLoop loop(network, data, options, split);
    for (Index done = 0; done < options.epochs && goes_on; ++done) goes_on = loop.run_epoch();
  });
  return goes_on;
}

double MultiLayerNetwork::fit(const DataSet& batch) { return fit_one_batch(*this, batch); }

double MultiLayerNetwork::fit(TensorView features, TensorView labels,
                              const std::optional<TensorView>& weights) {
  return fit_one_batch(*this, {features, labels, weights});
}

void MultiLayerNetwork::fit(DataSetIterator& data, Index epochs) {
  fit(data, FitOptions{.epochs = epochs});
}

bool MultiLayerNetwork::fit(DataSetIterator& data, const FitOptions& options) {
  return fit_epochs(*this, data, options, nullptr);
}

void MultiLayerNetwork::add_listener(std::shared_ptr<TrainingListener> listener) {
  require_listener(listener);
  state_->listeners.push_back(std::move(listener));
}

void MultiLayerNetwork::end_epoch() {
  state_->engine.progress().end_epoch();
  for (const auto& listener : state_->listeners) listener->on_epoch_end(*this, epoch() - 1);
}

void MultiLayerNetwork::restart_epoch() { state_->engine.progress().batch = 0; }

}  // namespace lamina
