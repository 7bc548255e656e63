#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string_view>

#include "training/folder.hpp"
#include "training/journal.hpp"
#include "training/state.hpp"

namespace lamina::training {

/// The weights that a run trains, and their moving average if it keeps one.
struct RunWeights {
  const MultiLayerNetwork& network;
  const MultiLayerNetwork* average;
  /// For an ensemble: the parameters that each member so far has had at its best.
  std::span<const NamedTensors> members{};
};

/// A copy with the network's progress and updater state, so that training can go on from it.
[[nodiscard]] MultiLayerNetwork with_average_weights(const RunWeights& weights);

/// Writes every file of a run.
class RunStore {
 public:
  RunStore(const std::filesystem::path& folder, bool resume, RunObserver& observer)
      : folder_(folder, resume, observer), observer_(observer) {}

  [[nodiscard]] const RunFiles& files() const { return folder_.files(); }

  /// Cuts the logs back to where `state` was saved.
  void open_journal(const RunState& state, bool with_events);
  [[nodiscard]] Journal& journal();
  /// From the journal if it is open, and else from the file.
  [[nodiscard]] History history() const;

  /// The logs reach the disk first, so a checkpoint never counts on lines that a power cut took.
  void save_checkpoint(const RunWeights& weights, RunState& state);
  // These two write the ensemble or the average, if there is one.
  void save_best(const RunWeights& weights) const { save_as_model(files().best(), weights); }
  void save_model(const RunWeights& weights) const { save_as_model(files().model(), weights); }
  void save_report(std::string_view html) const;
  /// Marks the run as finished. `state.logs` stays as it is, so that a run that is given more
  /// epochs later loses the lines that only its end wrote.
  void finish(const RunWeights& weights, RunState& state);
  void publish() { folder_.publish(); }

 private:
  void save_as_model(const std::filesystem::path& path, const RunWeights& weights) const;

  RunFolder folder_;
  RunObserver& observer_;
  std::optional<Journal> journal_;
};

}  // namespace lamina::training
