#include "nn/runtime/engine.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include <lamina/error.hpp>
#include "core/team.hpp"
#include "nn/plan/memory_need.hpp"
#include "nn/runtime/batch.hpp"

namespace lamina {
namespace {

constexpr std::size_t cached_plans = 32;

}  // namespace

Index inference_batch(const Graph& graph) {
  Index largest = graph.input().elements();
  for (const Layer& layer : graph.layers()) {
    largest = std::max(largest, layer.output_shape.elements());
  }
  return std::clamp<Index>((Index{1} << 22) / largest, 1, 256);
}

Engine::Engine(Blueprint blueprint)
    : blueprint_(std::move(blueprint)),
      parameters_(blueprint_),
      inference_batch_(inference_batch(graph())),
      training_executor_(blueprint_.workspace.training) {}

Index Engine::check(TensorView features, const std::optional<TensorView>& labels) const {
  const Index examples = check_features(graph().input(), features);
  if (labels) check_labels(examples, graph().classes(), *labels);
  return examples;
}

std::shared_ptr<const Plan> Engine::plan(const PlanKey& key) {
  const std::scoped_lock lock(cache_mutex_);
  const auto found = std::ranges::find(plans_, key, [](const auto& plan) { return plan->key; });
  if (found != plans_.end()) {
    std::rotate(found, found + 1, plans_.end());
  } else {
    auto fresh = std::make_shared<const Plan>(make_plan(blueprint_, key));
    require_room_for(*fresh);
    plans_.push_back(std::move(fresh));
    if (plans_.size() > cached_plans) plans_.erase(plans_.begin());
  }
  return plans_.back();
}

// Other threads may be changing what is held, but only under the lock that the plan's mode takes.
void Engine::require_room_for(const Plan& plan) const {
  for (const Arena& arena : plan.arenas) {
    const Device& device = *arena.device;
    std::size_t held = memory_need(blueprint_, plan, &device).parameters;
    if (plan.key.mode == Mode::training) {
      held = parameters_.bytes_on(device) + training_executor_.bytes_on(device);
    } else if (!idle_executors_.empty()) {
      held += idle_executors_.back()->bytes_on(device);
    }
    require_room(blueprint_, plan, device, held);
  }
}

void Engine::release_memory() {
  idle_executors_.clear();
  training_executor_.release_memory();
  parameters_.release_memory();
}

double Engine::run_training(const PlanKey& key, const Pass& pass) {
  const std::shared_ptr<const Plan> steps = plan(key);
  parameters_.reserve_gradients();
  return training_executor_.run(*steps, parameters_, progress_.iteration, pass);
}

double Engine::run_inference(const PlanKey& key, const Pass& pass) {
  const std::shared_ptr<const Plan> steps = plan(key);
  std::unique_ptr<Executor> executor;
  if (const std::scoped_lock lock(cache_mutex_); !idle_executors_.empty()) {
    executor = std::move(idle_executors_.back());
    idle_executors_.pop_back();
  }
  if (!executor) executor = std::make_unique<Executor>(blueprint_.workspace.inference);
  const double loss = executor->run(*steps, parameters_, progress_.iteration, pass);
  const std::scoped_lock lock(cache_mutex_);
  idle_executors_.push_back(std::move(executor));
  return loss;
}

double Engine::run(const PlanKey& key, const Pass& pass) {
  if (key.mode == Mode::inference) return run_inference(key, pass);
  const std::scoped_lock lock(training_mutex_);
  return run_training(key, pass);
}

double Engine::infer(const Pass& pass) {
  const Blocks parts(pass.features.shape()[0], inference_batch_);
  double total_loss = 0;
  for (Index i = 0; i < parts.count(); ++i) {
    const Range rows = parts[i];
    Pass part{.features = pass.features.rows(rows.begin, rows.size()), .probe = pass.probe};
    if (pass.labels) part.labels = pass.labels->rows(rows.begin, rows.size());
    if (pass.output != nullptr) {
      part.output = static_cast<std::byte*>(pass.output) +
                    bytes_of(rows.begin * graph().classes(), graph().dtype());
    }
    total_loss += run_inference({.batch = rows.size()}, part) * static_cast<double>(rows.size());
  }
  return total_loss / static_cast<double>(parts.total());
}

void Engine::infer_labelled(const DataSet& data, const TakeOutputs& take) {
  if (team_) {
    infer_shares(data, take);
    return;
  }
  constexpr Index most_rows = 1024;
  constexpr Index most_outputs = Index{1} << 24;
  const Blocks parts(check(data.features, data.labels),
                     std::min(most_rows, most_outputs / graph().classes()));
  Tensor outputs;
  for (Index i = 0; i < parts.count(); ++i) {
    const Range rows = parts[i];
    const TensorView labels = data.labels.rows(rows.begin, rows.size());
    outputs.resize({rows.size(), graph().classes()}, graph().dtype());
    const double loss =
        infer({data.features.rows(rows.begin, rows.size()), labels, outputs.bytes().data()});
    take(outputs, labels, loss);
  }
}

Gradients Engine::gradients(const PlanKey& key, const DataSet& batch, Probe* probe) {
  Gradients result{.output = Tensor({key.batch, graph().classes()}, graph().dtype())};
  const std::scoped_lock lock(training_mutex_);
  result.score =
      run_training(key, {batch.features, batch.labels, result.output.bytes().data(), probe});
  result.score += parameters_.add_penalty_gradients();
  for (const Parameters::Entry& entry : parameters_.entries()) {
    if (entry.role != Parameters::Role::trained) continue;
    result.parameters[entry.name] = parameters_.gradient(entry);
  }
  return result;
}

void Engine::fail_as_diverged(std::string_view what, double value, const DataSet& batch) const {
  bool data_is_finite = all_finite(batch.features) && all_finite(batch.labels);
  if (team_) {
    const auto verdicts = team_->exchange("a diverged step", data_is_finite ? "" : "no");
    data_is_finite = std::ranges::all_of(verdicts, &std::string::empty);
  }
  throw DivergenceError(fmt::format("the {} is not finite ({}) at iteration {} (epoch {}); {}",
                                    what, std::abs(value), progress_.iteration, progress_.epoch,
                                    data_is_finite
                                        ? "lower the learning rate, or scale the features down"
                                        : "that batch holds NaN or infinity, so clean the data"));
}

IterationReport Engine::train(const DataSet& batch, Probe* probe) {
  if (team_) {
    if (const auto report = train_share(batch)) return *report;
    throw InputError("no rank has an example; give at least one");
  }
  const PlanKey key = PlanKey::training(check(batch.features, batch.labels));
  if (probe == nullptr && captures_step(key.batch)) return train_captured(key, batch);
  const double loss =
      run_training(key, {.features = batch.features, .labels = batch.labels, .probe = probe});
  const IterationReport report = finish_step(batch, loss);
  captured_steps_.note_ordinary_step(key.batch);
  return report;
}

void Engine::train_rest_of_epoch(DataSetIterator& data, const AfterStep& after_step) {
  data.reset(progress_.epoch);
  if (progress_.batch > 0) data.skip(progress_.batch);
  for_batches(data, team(), [&](const DataSet& batch) {
    const std::optional<IterationReport> report = team_ ? train_share(batch) : train(batch);
    if (!report) return false;
    ++progress_.batch;  // first, because `after_step` may save the network
    after_step(*report);
    return true;
  });
}

IterationReport Engine::train_captured(const PlanKey& key, const DataSet& batch) {
  const Index iteration = progress_.iteration;
  const Index epoch = progress_.epoch;
  const UpdateRule rule = update_rule(graph().config().updater, iteration, epoch);
  const auto [score, norm] = captured_steps_.run(plan(key), batch, iteration, rule);
  const IterationReport report{.iteration = iteration,
                               .epoch = epoch,
                               .examples = key.batch,
                               .score = score,
                               .learning_rate = rule.rate};
  if (!std::isfinite(score)) fail_as_diverged("score", score, batch);
  if (!std::isfinite(norm)) fail_as_diverged("gradient's norm", norm, batch);
  ++progress_.iteration;
  return report;
}

IterationReport Engine::finish_step(const DataSet& batch, double loss, Index examples) {
  const Updater& updater = graph().config().updater;
  UpdateRule rule = update_rule(updater, progress_.iteration, progress_.epoch);
  const IterationReport report{.iteration = progress_.iteration,
                               .epoch = progress_.epoch,
                               .examples = examples,
                               .score = loss + parameters_.add_penalty_gradients(),
                               .learning_rate = rule.rate};
  if (!std::isfinite(report.score)) fail_as_diverged("score", report.score, batch);
  if (const std::optional<double> limit = clip_norm_of(updater)) {
    const double norm = parameters_.gradient_norm();
    if (!std::isfinite(norm)) fail_as_diverged("gradient's norm", norm, batch);
    rule.gradient_scale = clipping_scale(norm, *limit);
  }
  parameters_.update(rule);
  ++progress_.iteration;
  return report;
}

}  // namespace lamina
