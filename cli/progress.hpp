#pragma once

#include <chrono>
#include <string>

#include <lamina/training.hpp>
#include "cli/console.hpp"

namespace lamina::cli {

/// Shows the score, the speed and the time left while a network trains.
class Progress {
 public:
  /// Of an ensemble.
  struct Member {
    Index number = 0;
    Index members = 1;
    Index first_epoch = 0;
  };

  Progress(const RunStart& start, const Member& member);

  /// The time until the last such call counts in no speed.
  void show_cached(Index done, Index total);
  void add(const IterationReport& report);
  /// Leaves a line for the epoch, with its mean score and its validation.
  void finish_epoch(const EpochReport& report);
  /// Makes way for a line that stays.
  void clear() { line_.clear(); }

 private:
  [[nodiscard]] std::string status(Index epoch, double score) const;
  [[nodiscard]] double examples_in_all() const;

  Member member_;
  Index epochs_;
  Index examples_per_epoch_;
  Index examples_at_start_;
  Index examples_done_;
  StatusLine line_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::chrono::steady_clock::time_point caching_start_ = start_;
  double recent_score_ = 0;
};

}  // namespace lamina::cli
