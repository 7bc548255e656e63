#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "cli/run/folder.hpp"
#include "cli/run/journal.hpp"
#include "cli/run/state.hpp"

namespace lamina::cli {

/// Writes every file of a run.
class RunStore {
 public:
  RunStore(const std::filesystem::path& folder, bool resume) : folder_(folder, resume) {}

  [[nodiscard]] const RunFiles& files() const { return folder_.files(); }

  /// Cuts the logs back to where `state` was saved.
  void open_journal(const RunState& state, bool with_events);
  [[nodiscard]] Journal& journal() { return journal_.value(); }

  /// The logs reach the disk first, so a checkpoint never counts on lines that a power cut took.
  void save_checkpoint(const MultiLayerNetwork& network, RunState& state);
  void save_best(const MultiLayerNetwork& network) const;
  void save_model(const MultiLayerNetwork& network) const;
  void save_report(std::string_view html) const;
  /// Marks the run as finished. `state.logs` stays as it is, so that a run that is given more
  /// epochs later loses the lines that only its end wrote.
  void finish(const MultiLayerNetwork& network, RunState& state);
  void publish() { folder_.publish(); }

 private:
  RunFolder folder_;
  std::optional<Journal> journal_;
};

}  // namespace lamina::cli
