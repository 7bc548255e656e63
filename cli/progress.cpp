#include "cli/progress.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "cli/console.hpp"

namespace lamina::cli {
namespace {

using namespace std::chrono_literals;

constexpr const char* erase_line = "\r\x1b[K";

std::string clock_time(double seconds) {
  const auto whole = static_cast<Index>(std::ceil(seconds));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

Index terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress(Index epochs, Index examples_per_epoch)
    : epochs_(epochs),
      examples_per_epoch_(examples_per_epoch),
      on_terminal_(isatty(STDERR_FILENO) != 0) {}

void Progress::add(const IterationReport& report) {
  // One batch's score jumps about too much to read.
  recent_score_ = examples_done_ == 0 ? report.score : std::lerp(recent_score_, report.score, 0.05);
  examples_done_ += report.examples;
  total_score_ += report.score * static_cast<double>(report.examples);
  const Clock::time_point now = Clock::now();
  if (now - last_shown_ < (on_terminal_ ? 100ms : 10s)) return;
  last_shown_ = now;
  const std::string line = status(report.epoch, recent_score_);
  if (on_terminal_) {
    draw(line);
  } else {
    log_info(line);
  }
}

void Progress::finish_epoch(Index epoch, const std::string& remark) {
  epoch_score_ = total_score_ / static_cast<double>(examples_per_epoch_);
  total_score_ = 0;
  last_shown_ = Clock::now();
  clear();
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

void Progress::draw(const std::string& status) {
  // A line that wraps cannot be redrawn.
  const Index room = terminal_width() - 1;
  const Index cells = std::clamp<Index>(room - std::ssize(status) - 3, 0, 30);
  const Index filled = cells * examples_done_ / (epochs_ * examples_per_epoch_);
  const std::string line =
      cells == 0 ? status
                 : fmt::format("[{:#<{}}{:.<{}}] {}", "", filled, "", cells - filled, status);
  std::fputs((erase_line + line.substr(0, room)).c_str(), stderr);
  bar_is_drawn_ = true;
}

void Progress::clear() {
  if (bar_is_drawn_) std::fputs(erase_line, stderr);
  bar_is_drawn_ = false;
}

}  // namespace lamina::cli
