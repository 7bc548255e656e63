#pragma once

#include <chrono>
#include <string>

#include <lamina/network.hpp>

namespace lamina::cli {

/// Shows training on standard error: a bar that is redrawn on a terminal, else a line now and then.
class Progress {
 public:
  Progress(Index epochs, Index examples_per_epoch);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  void add(const IterationReport& report);
  /// Leaves a line for the epoch, with `remark` at its end.
  void finish_epoch(Index epoch, const std::string& remark);
  /// The mean score of the last finished epoch.
  [[nodiscard]] double epoch_score() const { return epoch_score_; }

 private:
  using Clock = std::chrono::steady_clock;

  void clear();
  [[nodiscard]] std::string status(Index epoch, double score) const;
  void draw(const std::string& status);

  Index epochs_;
  Index examples_per_epoch_;
  bool on_terminal_;
  bool bar_is_drawn_ = false;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_shown_ = start_;
  Index examples_done_ = 0;
  double recent_score_ = 0;
  double total_score_ = 0;  ///< of this epoch's examples
  double epoch_score_ = 0;
};

}  // namespace lamina::cli
