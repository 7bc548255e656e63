#include "validation/group.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <tuple>
#include <utility>

#include <lamina/error.hpp>
#include "core/half.hpp"
#include "validation/scales.hpp"

namespace lamina::validation {
namespace {

[[noreturn]] void fail_as_out_of_range(const Recording& recording, Precision precision) {
  if (precision == Precision::float16 && all_finite(recording.features)) {
    throw InputError(fmt::format(
        "the reference's {} leave float16's range, which ends at 65504; scale the features down, "
        "look for NaN in the labels and the weights, or use bfloat16",
        std::isfinite(recording.largest_forward) && std::isfinite(recording.loss)
            ? "gradients, even with no loss scale,"
            : "values"));
  }
  throw InputError(
      "the reference itself gives NaN, infinity or values too large to compare; look for them in "
      "the data and the weights");
}

}  // namespace

Group::Group(const Engine& network, std::vector<Trial*> trials, const ValidationOptions& options,
             std::vector<std::string>& notes, Index stages)
    : trials_(std::move(trials)),
      options_(options),
      notes_(notes),
      reference_(Snapshot(network).restore(reference_blueprint(
          network.graph().config(), options.threads, trials_.front()->blueprint().precision))),
      stages_(static_cast<double>(stages)) {}

bool Group::any_runs(Phase phase) const {
  return std::ranges::any_of(trials_, [&](const Trial* trial) { return trial->runs(phase); });
}

DataSet Group::prepare(DataSet batch) const {
  reference_->check(batch);
  if (storage() == Storage::full || graph().vocabulary() > 0) return batch;
  Tensor staging;
  batch.features = Tensor(stage_features(batch.features, graph().dtype(), staging));
  const bool was_finite = all_finite(batch.features);
  round_to(storage(), batch.features, reference_->blueprint().threads);
  if (was_finite && !all_finite(batch.features)) {
    throw InputError(
        fmt::format("the features leave {}'s range; scale them down", name_of(storage())));
  }
  return batch;
}

void Group::record(const PlanKey& key, const DataSet& batch) {
  ledger_.clear();
  recording_.earlier.clear();
  validation::record(*reference_, key, batch, storage(), recording_);
}

void Group::record_after(const Part& previous, const PlanKey& key, const DataSet& batch) {
  ledger_.clear();
  recording_.earlier.push_back(
      std::make_shared<const RecordedPart>(RecordedPart{previous, recording_}));
  validation::record(*reference_, key, batch, storage(), recording_);
}

void Group::require_range() const {
  if (!is_in_range(recording_)) fail_as_out_of_range(recording_, reference_->blueprint().precision);
}

void Group::require_evidence() {
  require_range();
  const std::span<const Layer> layers = graph().layers();
  std::vector<bool> is_alive;
  for (const Layer& layer : layers) {
    // A loss is judged by its input. Its output would mislead, since the softmax of zeros is not
    // zero, and that of a confident prediction nearly is.
    const Index source = layer.loss ? layer.inputs.front() : layer.index;
    is_alive.push_back(!is_nearly_all_zero(recording_.output_of(source),
                                           recording_.layers[layer.index].real_share));
  }
  for (const Trial* trial : trials_) {
    const auto is_evidence = [&](const Layer& l) { return trial->tests(l) && is_alive[l.index]; };
    if (std::ranges::any_of(layers, is_evidence)) continue;
    throw InputError(fmt::format(
        "{}: its values are nearly all zero, which proves nothing; use other data or weights",
        place_of(last_under_test(*trial).front())));
  }
  for (const Layer& layer : layers) {
    if (is_alive[layer.index]) continue;
    note(place_of(layer) + " is nearly all zero here, so its comparison proves little.");
  }
}

void Group::stage(std::string_view name, const std::function<void(Trial&)>& body,
                  WorkspaceMode first) {
  std::vector<Trial*> order = trials_;
  std::ranges::sort(order, std::greater(), [&](const Trial* trial) {
    const auto from_end = trials_.end() - std::ranges::find(trials_, trial);
    return std::tuple(trial->result().algorithms.size(), trial->test().workspace == first,
                      from_end);
  });
  for (std::size_t i = 0; i < order.size(); ++i) {
    if (options_.on_progress) {
      const double part = static_cast<double>(i) / static_cast<double>(order.size());
      options_.on_progress(fmt::format("{}: {}", name, order[i]->test().name),
                           (stages_done_ + stage_weight_ * part) / stages_);
    }
    body(*order[i]);
  }
  stages_done_ += stage_weight_;
}

Engine& Group::engine_for(const Trial& trial, const Snapshot& state) {
  if (engine_owner_ != &trial) {
    engine_.reset();  // first, so that the old and the new never exist together
    engine_ = std::make_unique<Engine>(trial.blueprint());
    engine_owner_ = &trial;
  }
  state.restore(*engine_);
  return *engine_;
}

bool Group::credit(Trial& trial, const PlanKey& key, const ReplayOptions& options,
                   std::vector<Check> others) {
  if (ledger_.is_empty()) return false;
  std::ranges::move(checks_of(make_plan(trial.blueprint(), key), options, trial),
                    std::back_inserter(others));
  return ledger_.credit(trial, others);
}

void Group::note(const std::string& text) {
  if (std::ranges::find(notes_, text) == notes_.end()) notes_.push_back(text);
}

bool is_in_range(const Recording& recording) {
  const double largest =
      worse(recording.largest_forward, recording.largest_backward / recording.loss_scale);
  // With half storage, a helper may overflow where the reference has summed in float32.
  const bool overflows =
      recording.storage == Storage::float16 && recording.largest_gradient > largest_float16;
  return largest <= tolerance_of(recording.dtype).largest_value && !overflows &&
         std::isfinite(recording.loss);
}

std::span<const Layer> last_under_test(const Trial& trial) {
  const auto layers = trial.blueprint().graph.layers();
  std::size_t index = layers.size() - 1;
  while (!trial.tests(layers[index])) --index;
  return layers.subspan(index, 1);
}

Verdict check_score(Trial& trial, Phase phase, const std::string& stage, double actual,
                    double expected, const Leeway& leeway) {
  return trial.check(
      {.phase = phase, .stage = stage, .layers = last_under_test(trial), .is_whole_network = true},
      "score", TensorView({}, &actual), TensorView({}, &expected), score_scale(std::abs(expected)),
      leeway);
}

}  // namespace lamina::validation
