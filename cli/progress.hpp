#pragma once

#include <chrono>
#include <string>

#include <lamina/network.hpp>
#include "cli/console.hpp"

namespace lamina::cli {

/// Shows the score, the speed and the time left while a network trains.
class Progress {
 public:
  Progress(Index epochs, Index examples_per_epoch);

  void add(const IterationReport& report);
  /// Leaves a line for the epoch, with `remark` at its end.
  void finish_epoch(Index epoch, const std::string& remark);
  /// The mean score of the last finished epoch.
  [[nodiscard]] double epoch_score() const { return epoch_score_; }

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] std::string status(Index epoch, double score) const;

  Index epochs_;
  Index examples_per_epoch_;
  StatusLine line_;
  Clock::time_point start_ = Clock::now();
  Index examples_done_ = 0;
  double recent_score_ = 0;
  double total_score_ = 0;  ///< of this epoch's examples
  double epoch_score_ = 0;
};

}  // namespace lamina::cli
