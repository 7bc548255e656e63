#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "validation/replay.hpp"
#include "validation/snapshot.hpp"

namespace lamina::validation {

/// Trials that have the same data, and all that they share: the reference, its recording of one
/// pass at a time, and the checks that have passed against that.
class Group {
 public:
  /// The reference starts in the state of `network`. Progress counts `stages` calls of `stage`.
  Group(const Engine& network, std::vector<Trial*> trials, const ValidationOptions& options,
        std::vector<std::string>& notes, Index stages);

  [[nodiscard]] std::span<Trial* const> trials() const { return trials_; }
  [[nodiscard]] bool any_runs(Phase phase) const;
  [[nodiscard]] Engine& reference() { return *reference_; }
  [[nodiscard]] const Graph& graph() const { return reference_->graph(); }
  [[nodiscard]] Storage storage() const { return trials_.front()->storage(); }
  [[nodiscard]] const Recording& recording() const { return recording_; }
  [[nodiscard]] Ledger& ledger() { return ledger_; }
  [[nodiscard]] SpareTensors& scratch() { return scratch_; }

  /// Checks the batch, and rounds its features to the trials' storage.
  [[nodiscard]] DataSet prepare(DataSet batch) const;
  /// Replaces the recording, and empties the ledger.
  void record(const PlanKey& key, const DataSet& batch);
  /// The same for a part that goes on from the state of `previous`, which is the one recorded.
  void record_after(const Part& previous, const PlanKey& key, const DataSet& batch);
  /// Throws InputError unless the recording is in range.
  void require_range() const;
  /// Throws InputError unless it could also show a fault in each trial.
  void require_evidence();

  /// Calls `body` for each trial. Those with the most layers come first, since they leave the least
  /// for the others to do, and of those the ones in the `first` workspace mode.
  void stage(std::string_view name, const std::function<void(Trial&)>& body,
             WorkspaceMode first = WorkspaceMode::enabled);
  /// Until the next call, each stage counts as this share of one.
  void weigh_stages(double share) { stage_weight_ = share; }
  /// The trial's network in this state. It lasts until the next call.
  [[nodiscard]] Engine& engine_for(const Trial& trial, const Snapshot& state);
  /// Credits the trial if the checks of a replay, and the `others`, have all passed already.
  [[nodiscard]] bool credit(Trial& trial, const PlanKey& key, const ReplayOptions& options,
                            std::vector<Check> others = {});
  /// For the report, which has each text once.
  void note(const std::string& text);

 private:
  std::vector<Trial*> trials_;
  const ValidationOptions& options_;
  std::vector<std::string>& notes_;
  std::unique_ptr<Engine> reference_;
  Recording recording_;
  Ledger ledger_;
  SpareTensors scratch_;
  const Trial* engine_owner_ = nullptr;
  std::unique_ptr<Engine> engine_;
  double stages_;
  double stages_done_ = 0;
  double stage_weight_ = 1;
};

/// Whether correct helpers can be expected to agree with it.
[[nodiscard]] bool is_in_range(const Recording& recording);

/// The layer to name when a whole network's result is off, and none of its steps was.
[[nodiscard]] std::span<const Layer> last_under_test(const Trial& trial);

Verdict check_score(Trial& trial, Phase phase, const std::string& stage, double actual,
                    double expected, const Leeway& leeway = {});

}  // namespace lamina::validation
