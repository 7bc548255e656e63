#pragma once

#include <optional>
#include <string>

#include <lamina/network.hpp>
#include "core/json.hpp"
#include "training/folder.hpp"
#include "training/history.hpp"
#include "training/log_file.hpp"

namespace lamina::training {

/// How much of each log belongs to a checkpoint.
struct LogSizes {
  Index metrics = 0;
  Index events = 0;  ///< 0 if the run writes none
};

/// Keeps a run's measurements in metrics.jsonl, in memory and, on request, for TensorBoard.
class Journal {
 public:
  /// Cuts the logs back to `sizes`. Events that are wanted but missing are made from the metrics.
  Journal(const RunFiles& files, const LogSizes& sizes, bool with_events, RunObserver& observer);

  void record(const IterationReport& report, std::optional<double> loss_scale, bool was_skipped);
  /// `epoch` is the one that has just ended.
  void record(const std::string& split, Index examples, const Figures& figures, Index epoch,
              Index iterations);
  /// The lines that follow are of this member of an ensemble, which counts from 0, or of none.
  void set_member(std::optional<Index> member) { member_ = member; }
  [[nodiscard]] LogSizes sync();

  [[nodiscard]] const History& history() const { return history_; }

 private:
  void append(Json line);

  LogFile metrics_;
  std::optional<LogFile> events_;
  History history_;
  std::optional<Index> member_;
};

/// What is left of `sizes` in logs that someone has shortened or removed.
[[nodiscard]] LogSizes surviving(const RunFiles& files, const LogSizes& sizes,
                                 RunObserver& observer);

/// Reads the metrics, and changes nothing.
[[nodiscard]] History read_history(const RunFiles& files, RunObserver& observer);

}  // namespace lamina::training
