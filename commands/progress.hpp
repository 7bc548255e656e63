#pragma once

#include <chrono>
#include <string>

#include <lamina/training.hpp>

namespace lamina::commands {

/// How far some work has come: a line for people, and the share that is done.
struct Status {
  std::string text;
  double done = 0;
};

[[nodiscard]] Status checking_images(Index done, Index total);

/// Works out the score, the speed and the time left while a network trains.
class Progress {
 public:
  /// Of an ensemble.
  struct Member {
    Index number = 0;
    Index members = 1;
    Index first_epoch = 0;
  };

  Progress(const RunStart& start, const Member& member);

  /// The time until the last such call counts in no speed. `total` is above 0.
  [[nodiscard]] Status caching(Index done, Index total);
  void add(const IterationReport& report);
  /// After the latest step.
  [[nodiscard]] Status status() const;
  /// With the epoch's mean score and its validation. It is empty for most of the epochs of an
  /// ensemble, whose small networks would fill a screen many times over.
  [[nodiscard]] std::string line_for(const EpochReport& report) const;

 private:
  [[nodiscard]] std::string text_for(Index epoch, double score) const;
  [[nodiscard]] double examples_in_all() const;

  Member member_;
  Index epochs_;
  Index examples_per_epoch_;
  Index examples_at_start_;
  Index examples_done_;
  Index epoch_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::chrono::steady_clock::time_point caching_start_ = start_;
  double recent_score_ = 0;
};

}  // namespace lamina::commands
