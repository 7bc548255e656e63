#include "commands/progress.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace lamina::commands {
namespace {

std::string clock_time(double seconds) {
  const auto whole = static_cast<Index>(std::ceil(seconds));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace

Status checking_images(Index done, Index total) {
  return {fmt::format("checking images: {} of {}", done, total),
          static_cast<double>(done) / static_cast<double>(std::max<Index>(total, 1))};
}

Progress::Progress(const RunStart& start, const Member& member)
    : member_(member),
      epochs_(start.epochs),
      examples_per_epoch_(start.examples_per_epoch),
      examples_at_start_(start.examples_done),
      examples_done_(start.examples_done),
      epoch_(start.examples_done / std::max<Index>(start.examples_per_epoch, 1)) {}

Status Progress::caching(Index done, Index total) {
  start_ = std::chrono::steady_clock::now();
  const double share = static_cast<double>(done) / static_cast<double>(total);
  const double seconds = std::chrono::duration<double>(start_ - caching_start_).count();
  return {fmt::format("running the frozen layers: {} of {}  {} left", done, total,
                      clock_time(done > 0 ? seconds / share - seconds : 0)),
          share};
}

void Progress::add(const IterationReport& report) {
  // One batch's score jumps about too much to read.
  const bool is_first = examples_done_ == examples_at_start_;
  recent_score_ = is_first ? report.score : std::lerp(recent_score_, report.score, 0.05);
  examples_done_ += report.examples;
  epoch_ = report.epoch;
}

Status Progress::status() const {
  const auto before = static_cast<double>(member_.first_epoch * examples_per_epoch_);
  const double own =
      (static_cast<double>(examples_done_) - before) / std::max(examples_in_all() - before, 1.0);
  return {text_for(epoch_, recent_score_),
          (static_cast<double>(member_.number) + own) / static_cast<double>(member_.members)};
}

std::string Progress::line_for(const EpochReport& report) const {
  constexpr Index lines_of_member = 10;
  const Index stride = std::max<Index>((epochs_ - member_.first_epoch) / lines_of_member, 1);
  if (member_.members > 1 && (report.epoch - member_.first_epoch) % stride != 0) return {};
  const std::string validation = report.validation_text();
  return text_for(report.epoch, report.score) + (validation.empty() ? "" : "  " + validation);
}

std::string Progress::text_for(Index epoch, double score) const {
  const Index in_epoch = examples_done_ - epoch * examples_per_epoch_;
  std::string text =
      fmt::format("epoch {}/{} {:3}%  score {:<7.4g}", epoch + 1 - member_.first_epoch,
                  epochs_ - member_.first_epoch, 100 * in_epoch / examples_per_epoch_, score);
  if (member_.members > 1)
    text = fmt::format("member {}/{}  {}", member_.number + 1, member_.members, text);
  // A run that resumes after the last batch of an epoch has no speed yet.
  if (examples_done_ == examples_at_start_) return text;
  const double seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  const double speed = static_cast<double>(examples_done_ - examples_at_start_) / seconds;
  const Index later_epochs =
      (member_.members - 1 - member_.number) * (epochs_ - member_.first_epoch);
  const double left =
      examples_in_all() + static_cast<double>(later_epochs * examples_per_epoch_ - examples_done_);
  return fmt::format("{}  {:.0f} examples/s  {} left", text, speed, clock_time(left / speed));
}

double Progress::examples_in_all() const {
  return static_cast<double>(epochs_) * static_cast<double>(examples_per_epoch_);
}

}  // namespace lamina::commands
