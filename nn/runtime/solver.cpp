#include "nn/runtime/solver.hpp"

#include <fmt/core.h>

#include <cmath>
#include <utility>

#include <lamina/error.hpp>
#include "nn/runtime/sequences.hpp"

namespace lamina {

void Solver::join(std::shared_ptr<Team> team, bool shares_statistics) {
  ranks_ = std::make_unique<Ranks>(engine_, std::move(team), shares_statistics);
}

UpdateRule Solver::rule() const {
  const NetworkProgress& progress = engine_.progress();
  const UpdaterStart& start = progress.updater_start;
  UpdateRule next =
      update_rule(engine_.graph().config().updater, progress.iteration - start.iteration,
                  progress.epoch - start.epoch, progress.idle_iterations() - start.idle_iterations);
  next.rate *= progress.learning_rate_factor;
  return next;
}

std::optional<IterationReport> Solver::try_step(const BatchView& batch, Probe* probe) {
  if (engine_.graph().config().truncated_backprop > 0) return step_in_parts(batch, probe);
  if (ranks_) {
    const auto [loss, examples] = ranks_->backpropagate(batch);
    if (examples == 0) return std::nullopt;
    return conclude(update(loss), batch, examples);
  }
  const Index examples = engine_.check(batch);
  const IterationReport report = conclude(run_alone(batch, examples, probe), batch, examples);
  if (is_plain(engine_.graph(), batch)) captured_steps_.note_step(examples);
  return report;
}

IterationReport Solver::step(const BatchView& batch, Probe* probe) {
  if (const auto report = try_step(batch, probe)) return *report;
  throw InputError("no rank has an example; give at least one");
}

IterationReport Solver::finish_step(const BatchView& batch, double loss) {
  return conclude(update(loss), batch, batch.features.shape()[0]);
}

StepResult Solver::run_alone(const BatchView& batch, Index examples, Probe* probe) {
  if (probe == nullptr && captures_step(examples) && is_plain(engine_.graph(), batch)) {
    return captured_steps_.run(batch, rule());
  }
  return update(engine_.run(PlanKey::training(examples),
                            {.batch = batch, .probe = probe, .loss_scale = engine_.loss_scale()}));
}

std::optional<IterationReport> Solver::step_in_parts(const BatchView& batch, Probe* probe) {
  if (!ranks_ || !batch.is_empty()) engine_.check(batch);
  const Index examples = truncation_.start(batch, ranks_.get());
  if (examples == 0) return std::nullopt;

  carried_.reset();
  double total_score = 0;
  bool has_updated = false;
  for (Index part = 0; part < truncation_.parts(); ++part) {
    const double loss = run_part(part, probe);
    if (!truncation_.updates(part)) continue;
    if (std::exchange(has_updated, true)) ++engine_.progress().extra_updates;
    const StepResult result = update(loss);
    judge(result, batch);
    total_score += result.score;
  }
  return count_iteration(total_score / static_cast<double>(truncation_.update_count()), examples);
}

double Solver::run_part(Index index, Probe* probe) {
  const BatchView part = truncation_.part(index);
  if (ranks_) return ranks_->backpropagate(part, &carried_).mean;
  PlanKey key = training_key(engine_.graph(), part.features.shape()[0]);
  key.loss = key.backward = truncation_.updates(index);
  return engine_.run(
      key, {.batch = part, .probe = probe, .loss_scale = engine_.loss_scale(), .state = &carried_});
}

/// The penalty, clipping and the update. As a captured step does, it changes nothing unless its
/// result is finite.
StepResult Solver::update(double loss) {
  Parameters& parameters = engine_.parameters();
  if (engine_.scales_loss()) parameters.scale_gradients(1 / engine_.loss_scale());
  StepResult result{.score = loss + parameters.add_penalty_gradients()};
  if (!std::isfinite(result.score)) return result;
  if (engine_.scales_loss() || clip_norm_of(engine_.graph().config().updater)) {
    result.norm = parameters.gradient_norm();
  }
  if (std::isfinite(result.norm)) descend(result.norm);
  return result;
}

void Solver::descend(double gradient_norm) {
  UpdateRule next = rule();
  if (const std::optional<double> limit = clip_norm_of(engine_.graph().config().updater)) {
    next.gradient_scale = clipping_scale(gradient_norm, *limit);
  }
  engine_.parameters().update(next);
}

void Solver::apply_gradients() {
  const double norm = engine_.parameters().gradient_norm();
  if (!std::isfinite(norm)) {
    throw DivergenceError(
        fmt::format("the given gradients are not finite at iteration {}; lower the learning rate, "
                    "or look for NaN or infinity in what they were made from",
                    engine_.progress().iteration));
  }
  descend(norm);
  ++engine_.progress().iteration;
}

void Solver::judge(const StepResult& result, const BatchView& batch) {
  if (!std::isfinite(result.score)) fail_as_diverged("score", result.score, batch);
  if (engine_.scales_loss()) {
    adapt_loss_scale(result.norm);
  } else if (!std::isfinite(result.norm)) {
    fail_as_diverged("gradient's norm", result.norm, batch);
  }
}

IterationReport Solver::count_iteration(double score, Index examples) {
  NetworkProgress& progress = engine_.progress();
  const IterationReport report{.iteration = progress.iteration,
                               .epoch = progress.epoch,
                               .examples = examples,
                               .score = score,
                               .learning_rate = rule().rate};
  ++progress.iteration;
  return report;
}

IterationReport Solver::conclude(const StepResult& result, const BatchView& batch, Index examples) {
  judge(result, batch);
  return count_iteration(result.score, examples);
}

void Solver::adapt_loss_scale(double gradient_norm) {
  NetworkProgress& progress = engine_.progress();
  if (std::isfinite(gradient_norm)) {
    progress.loss_scale.note_clean_step();
    return;
  }
  if (progress.loss_scale.value <= LossScale::floor) {
    throw DivergenceError(
        fmt::format("the gradients overflow float16 at iteration {} (epoch {}), though the loss "
                    "scale has fallen to its floor of {}; lower the learning rate, scale the data "
                    "down, or set runtime.precision to \"bfloat16\"",
                    progress.iteration, progress.epoch, LossScale::floor));
  }
  progress.loss_scale.note_overflow();
}

void Solver::fail_as_diverged(std::string_view what, double value, const BatchView& batch) const {
  bool data_is_to_blame = !has_finite_values(engine_.graph(), batch);
  if (ranks_) data_is_to_blame = on_any_rank(&ranks_->team(), "a diverged step", data_is_to_blame);
  std::string_view remedy = "lower the learning rate, or scale the features down";
  if (data_is_to_blame) {
    remedy = "that batch holds NaN or infinity, so clean the data";
  } else if (engine_.scales_loss()) {
    remedy =
        "float16 ends at 65504, so lower the learning rate, scale the features down, or set "
        "runtime.precision to \"bfloat16\"";
  }
  const NetworkProgress& progress = engine_.progress();
  throw DivergenceError(fmt::format("the {} is not finite ({}) at iteration {} (epoch {}); {}",
                                    what, std::abs(value), progress.iteration, progress.epoch,
                                    remedy));
}

}  // namespace lamina
