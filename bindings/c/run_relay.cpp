#include "bindings/c/run_relay.hpp"

#include <nlohmann/json.hpp>

namespace lamina::c {

Json json_of(const EpochReport& report) {
  Json validation = Json::object();
  for (const auto& [name, value] : report.validation) validation[name] = value;
  return {{"epoch", report.epoch},
          {"score", report.score},
          {"validation", validation},
          {"is_best", report.is_best}};
}

void RunRelay::on_images_checked(Index done, Index total) {
  call_.show(commands::checking_images(done, total));
}

void RunRelay::on_outputs_cached(Index done, Index total) {
  if (progress_ && total > 0) call_.show(progress_->caching(done, total));
}

void RunRelay::on_weights_loaded(const WeightReport& report, const std::filesystem::path& file) {
  commands::report_weights(call_, report, file.string());
}

void RunRelay::on_member(Index member, Index members, Index first_epoch) {
  member_ = {member, members, first_epoch};
}

void RunRelay::on_start(const RunStart& start) {
  call_.defer_cancellation();
  progress_.emplace(start, member_);
}

void RunRelay::on_epoch(const EpochReport& report) {
  const std::string text = progress_ ? progress_->line_for(report) : "";
  const std::string json = dump_json(json_of(report));
  lamina_event event{};
  event.kind = LAMINA_EVENT_EPOCH;
  event.text = text.c_str();
  event.json = json.c_str();
  event.iteration = last_iteration_;
  event.epoch = report.epoch;
  event.score = report.score;
  call_.send(event);
}

void RunRelay::on_iteration(const MultiLayerNetwork& /*network*/, const IterationReport& report) {
  lamina_event event{};
  event.kind = LAMINA_EVENT_STEP;
  event.iteration = last_iteration_ = report.iteration;
  event.epoch = report.epoch;
  event.score = report.score;
  event.learning_rate = report.learning_rate;
  call_.send(event);
  if (!progress_) return;
  progress_->add(report);
  if (call_.is_progress_due()) call_.show(progress_->status());
}

}  // namespace lamina::c
