#include "cli/progress.hpp"

#include <fmt/core.h>

#include <cmath>

namespace lamina::cli {
namespace {

std::string clock_time(double seconds) {
  const auto whole = static_cast<Index>(std::ceil(seconds));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace

Progress::Progress(Index epochs, Index examples_per_epoch)
    : epochs_(epochs), examples_per_epoch_(examples_per_epoch) {}

void Progress::add(const IterationReport& report) {
  // One batch's score jumps about too much to read.
  recent_score_ = examples_done_ == 0 ? report.score : std::lerp(recent_score_, report.score, 0.05);
  examples_done_ += report.examples;
  total_score_ += report.score * static_cast<double>(report.examples);
  if (!line_.is_due()) return;
  line_.show(
      status(report.epoch, recent_score_),
      static_cast<double>(examples_done_) / static_cast<double>(epochs_ * examples_per_epoch_));
}

void Progress::finish_epoch(Index epoch, const std::string& remark) {
  epoch_score_ = total_score_ / static_cast<double>(examples_per_epoch_);
  total_score_ = 0;
  line_.clear();
  log_info(status(epoch, epoch_score_) + remark);
}

std::string Progress::status(Index epoch, double score) const {
  const double seconds = std::chrono::duration<double>(Clock::now() - start_).count();
  const double speed = static_cast<double>(examples_done_) / seconds;
  const Index in_epoch = examples_done_ - epoch * examples_per_epoch_;
  return fmt::format(
      "epoch {}/{} {:3}%  score {:<7.4g}  {:.0f} examples/s  {} left", epoch + 1, epochs_,
      100 * in_epoch / examples_per_epoch_, score, speed,
      clock_time(static_cast<double>(epochs_ * examples_per_epoch_ - examples_done_) / speed));
}

}  // namespace lamina::cli
