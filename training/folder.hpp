#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include <lamina/training.hpp>
#include "core/files.hpp"

namespace lamina::training {

/// Where the files of one run lie.
struct RunFiles {
  std::filesystem::path folder;
  /// Such a run has "metrics.partial.jsonl" for "metrics.jsonl", and so on.
  bool is_partial = false;

  [[nodiscard]] std::filesystem::path operator/(std::string_view name) const;
  [[nodiscard]] std::filesystem::path checkpoint() const;
  [[nodiscard]] std::filesystem::path model() const;
  [[nodiscard]] std::filesystem::path best() const;
  [[nodiscard]] std::filesystem::path metrics() const;
  [[nodiscard]] std::filesystem::path report() const;
  [[nodiscard]] std::filesystem::path events() const;
};

/// Closing the file is not enough, because a child that the host has forked shares its lock.
struct Unlock {
  void operator()(std::FILE* file) const;
};
using FolderLock = std::unique_ptr<std::FILE, Unlock>;

/// The output folder, held against other runs for as long as this object lives.
///
/// A run that starts afresh where there are weights already is partial: its files take the place of
/// the earlier run's only when it has finished.
class RunFolder {
 public:
  /// Clears up after a run that was killed. Throws InputError if another run holds the folder.
  RunFolder(const std::filesystem::path& folder, bool resume, RunObserver& observer);

  /// Where the run writes. It has a checkpoint only if there is a run to resume.
  [[nodiscard]] const RunFiles& files() const { return working_; }

  /// Gives the files of a finished run their plain names.
  void publish();

 private:
  void start_afresh(RunObserver& observer);

  FolderLock lock_;
  RunFiles working_;
};

}  // namespace lamina::training
