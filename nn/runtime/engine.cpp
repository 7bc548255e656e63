#include "nn/runtime/engine.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <thread>
#include <utility>

#include "core/interruption.hpp"
#include "core/throwing_tasks.hpp"
#include "nn/plan/memory_need.hpp"
#include "nn/runtime/sequences.hpp"

namespace lamina {
namespace {

/// The power of two that takes a caller's gradient near 2^10, which leaves it room to grow in
/// float16.
double scale_for(TensorView gradient) {
  double largest = 0;
  for (Index i = 0; i < gradient.size(); ++i) largest = std::max(largest, std::abs(gradient.at(i)));
  if (!std::isnormal(largest)) return 1;
  return std::ldexp(1.0, std::clamp(10 - std::ilogb(largest), -100, 100));
}

void multiply(Tensor& tensor, double factor) {
  for (float& value : tensor.values<float>()) value *= static_cast<float>(factor);
}

/// `run_part(part, lane)` returns how many examples it ran. Only the caller's thread can report
/// them. Each lane starts with a part of its own, so that all have their memory after one call.
template <class RunPart>
void run_side_by_side(int lanes, Index parts, const RunPart& run_part) {
  std::atomic<Index> unreported = 0;
  std::atomic<Index> next = lanes;
  const std::thread::id caller = std::this_thread::get_id();
  run_throwing_tasks(lanes, lanes, [&](Index lane, const std::atomic<bool>& has_failed) {
    for (Index part = lane; part < parts && !has_failed; part = next++) {
      unreported += run_part(part, lane);
      if (std::this_thread::get_id() == caller) allow_interruption(unreported.exchange(0));
    }
  });
  if (unreported > 0) allow_interruption(unreported);
}

}  // namespace

Engine::Engine(Blueprint blueprint)
    : blueprint_(std::move(blueprint)),
      parameters_(blueprint_),
      inference_parts_(blueprint_),
      predictors_(blueprint_.workspace.inference),
      training_executor_(blueprint_.workspace.training) {}

std::shared_ptr<const Plan> Engine::plan(const PlanKey& key) {
  return plans_.get(key, [&] {
    Plan fresh = make_plan(blueprint_, key);
    require_room_for(fresh);
    return fresh;
  });
}

// Other threads may be changing what is held, but only under the lock that the plan's pass takes.
void Engine::require_room_for(const Plan& plan) const {
  for (const Arena& arena : plan.arenas) {
    const Device& device = *arena.device;
    const std::size_t held =
        plan.key.only_predicts()
            ? memory_need(blueprint_, plan, &device).parameters + predictors_.bytes_at_hand(device)
            : parameters_.bytes_on(device) + training_executor_.workspace().bytes_on(device);
    require_room(blueprint_, plan, device, held);
  }
}

void Engine::release_memory() {
  predictors_.release_memory();
  training_executor_.release_memory();
  parameters_.release_memory();
}

PlanKey Engine::key_for(PlanKey key, const BatchView& batch) const {
  key.steps =
      key.state_steps > 0 ? steps_of(graph(), batch.features) : planned_steps(graph(), batch);
  return key;
}

Shape Engine::output_shape(TensorView features, std::optional<Index> layer) const {
  const Layer& last = layer ? graph().layers()[*layer] : graph().layers().back();
  return output_shape_at(last, steps_of(graph(), features)).batched(features.shape()[0]);
}

double Engine::run(const PlanKey& key, const Pass& pass) {
  const PlanKey fitted = key_for(key, pass.batch);
  if (key.only_predicts()) {
    return predictors_.run(*plan(fitted), parameters_, progress_.iteration, pass);
  }
  const std::scoped_lock lock(training_mutex_);
  const std::shared_ptr<const Plan> steps = plan(fitted);
  parameters_.reserve_gradients();
  return training_executor_.run(*steps, parameters_, progress_.iteration, pass);
}

double Engine::infer(const Pass& pass, PlanKey key) {
  const TensorView features = pass.batch.features;
  const Index example_values = output_shape(features, key.last_layer).example().elements();
  const auto past = [&](void* place, Index values) -> void* {
    return place == nullptr ? nullptr
                            : static_cast<std::byte*>(place) + bytes_of(values, graph().dtype());
  };
  key.loss = pass.batch.labels.has_value();
  // They are added up at the end, so that the mean does not depend on the parts.
  const Shape examples{features.shape()[0]};
  Tensor own_losses;
  if (key.loss && pass.losses == nullptr) own_losses.resize(examples, graph().dtype());
  void* losses = pass.losses != nullptr || !key.loss ? pass.losses : own_losses.bytes().data();
  // How far a part is padded decides its last bits, which must not depend on the threads.
  const bool in_turn =
      pass.probe != nullptr || !key.only_predicts() || pass.batch.lengths.has_value();
  const auto [parts, side_by_side] =
      inference_parts_.of(examples[0], features.shape().example().elements(), in_turn);
  key.on_one_thread = side_by_side;
  const auto run_part = [&, parts = parts](Index part, Executor* lent) {
    const Range rows = parts[part];
    PlanKey own = key;
    own.batch = rows.size();
    const Pass piece{.batch = pass.batch.rows(rows),
                     .output = past(pass.output, rows.begin * example_values),
                     .losses = past(losses, rows.begin),
                     .probe = pass.probe};
    if (lent == nullptr) {
      run(own, piece);
    } else {
      lent->run(*plan(key_for(own, piece.batch)), parameters_, progress_.iteration, piece);
    }
    return rows.size();
  };
  const Index count = parts.count();
  if (side_by_side) {
    predictors_.lend(blueprint_.threads, [&](ExecutorPool::Executors& lent) {
      run_side_by_side(blueprint_.threads, count,
                       [&](Index part, Index lane) { return run_part(part, &lent[lane]); });
    });
  } else {
    for (Index part = 0; part < count; ++part) allow_interruption(run_part(part, nullptr));
  }
  return key.loss ? mean_of({examples, graph().dtype(), losses}) : 0;
}

double Engine::run_scaled(const PlanKey& key, Pass pass, Tensor& feature_gradient) {
  const std::optional<TensorView> given = pass.output_gradient;
  pass.loss_scale = given ? scale_for(*given) : loss_scale();
  while (true) {
    Tensor upstream;
    if (given) {
      upstream = Tensor(*given, DType::float32);
      multiply(upstream, pass.loss_scale);
      pass.output_gradient = upstream;
    }
    const double loss = run(key, pass);
    parameters_.scale_gradients(1 / pass.loss_scale);
    multiply(feature_gradient, 1 / pass.loss_scale);
    const bool fits = std::isfinite(parameters_.gradient_norm()) && all_finite(feature_gradient);
    if (fits || !std::isfinite(loss) || pass.loss_scale <= LossScale::floor) return loss;
    pass.loss_scale = std::max(pass.loss_scale / 8, LossScale::floor);
  }
}

BackwardResult Engine::backward(const PlanKey& key, Pass pass) {
  BackwardResult result{.output = Tensor(output_shape(pass.batch.features), graph().dtype())};
  pass.output = result.output.bytes().data();
  if (key.feature_gradient) {
    result.input_gradient = Tensor(pass.batch.features.shape(), graph().dtype());
    pass.feature_gradient = result.input_gradient.bytes().data();
  }
  const std::scoped_lock lock(training_mutex_);
  result.score = scales_loss() ? run_scaled(key, pass, result.input_gradient) : run(key, pass);
  if (key.loss) result.score += parameters_.add_penalty_gradients();
  for (const Parameters::Entry& entry : parameters_.entries()) {
    if (entry.role == Parameters::Role::trained) {
      result.gradients[entry.name] = parameters_.gradient(entry);
    } else if (entry.role == Parameters::Role::statistic && key.mode == Mode::training) {
      result.statistics[entry.name] = parameters_.gradient(entry);
    }
  }
  return result;
}

}  // namespace lamina
