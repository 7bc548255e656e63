#pragma once

// The files that one entry of a config's `data` names, before they are dealt out to sets.

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "loaders/opened_data.hpp"
#include "loaders/split.hpp"

namespace lamina {

/// What the sources of one config share while they are opened.
struct Opening {
  const Config& config;
  CheckProgress progress;
  Team* team;  ///< may be null
  /// As far as the loss settles it, so that a split does not depend on what a model has learnt.
  Task task{config.network};
  OpenedData data{};
  /// A line for each image that cannot be read.
  std::vector<std::string> unreadable{};
  /// Unset until the config, a model or the first array settles it.
  std::optional<ByteTargets> byte_targets = config.data.byte_targets;
  std::shared_ptr<std::atomic<Index>> cache_bytes_left =
      std::make_shared<std::atomic<Index>>(config.data.images.cache_mib << 20);

  /// Whether a mask, a target or a table's cell may be at fault, and not the image itself.
  bool has_other_faults = false;

  [[nodiscard]] int threads() const;
  /// The model whose preprocessing the data gets, or an empty path. It is `training.start_from`, or
  /// `training.weights` for a table with codes, since weights mean nothing under other codes.
  [[nodiscard]] std::filesystem::path model_to_follow() const;
  /// For the sources that have one label for each example. Throws InputError if the network needs
  /// one for each position.
  void require_one_position() const;
  /// Puts a file's `notes` among the warnings, in the place of those that it has `said` before. So
  /// the sets that are split from one file share a line for each kind.
  void replace_warnings(std::vector<std::string>& said, const std::string& file,
                        std::vector<std::string> notes);
};

class Source {
 public:
  virtual ~Source() = default;

  /// For each example, a number from 0 that it shares with those of its class.
  [[nodiscard]] virtual std::vector<Index> strata() const = 0;
  /// Deals the examples out to the sets.
  [[nodiscard]] virtual Split split(const DataConfig& data) const {
    return split_rows(strata(), data, split_keys(data));
  }
  /// The same for each member of an ensemble, as `split_for_members` does it.
  [[nodiscard]] std::vector<Split> member_splits(const DataConfig& data, Index members) const {
    return split_for_members(strata(), data, members, split_keys(data));
  }
  /// Only a table has the columns that a split may name.
  [[nodiscard]] virtual SplitKeys split_keys(const DataConfig& /*data*/) const { return {}; }
  /// If not, all members share one split.
  [[nodiscard]] virtual bool has_parts_for_members() const { return false; }
  /// What these labels, as training labels, say that the task is.
  [[nodiscard]] virtual std::optional<TaskKind> task() const = 0;
  /// Sets the class names and the preprocessing of the opening's data, from the training examples.
  virtual void learn(const std::vector<Index>& rows) = 0;
  /// For preprocessing that a model has learnt from these rows: keeps each one's own label out of
  /// its inputs, as `learn` does.
  virtual void hide_own_labels(const std::vector<Index>& /*rows*/) {}
  /// In the place of `learn`, once the opening's data has the preprocessing of a model.
  virtual void go_on_from_model(const std::vector<Index>& /*rows*/) {}
  /// Checks some of the examples, and gives them that preprocessing. Training augments them.
  [[nodiscard]] virtual std::unique_ptr<Examples> examples(std::vector<Index> rows, Mode mode) = 0;
};

[[nodiscard]] std::unique_ptr<Source> array_source(const DataSource& source, Opening& opening);
[[nodiscard]] std::unique_ptr<Source> image_source(const DataSource& source, Opening& opening);
[[nodiscard]] std::unique_ptr<Source> pair_source(const DataSource& source, Opening& opening);
[[nodiscard]] std::unique_ptr<Source> image_table_source(const DataSource& source,
                                                         Opening& opening);
[[nodiscard]] std::unique_ptr<Source> table_source(const DataSource& source, Opening& opening);
[[nodiscard]] std::unique_ptr<Source> text_source(const DataSource& source, Opening& opening);
/// The table source of a forecast. `known` is that of the model or of the training file, or null.
[[nodiscard]] std::unique_ptr<Source> forecast_source(const DataSource& source, Opening& opening,
                                                      const TablePreprocessing* known);

}  // namespace lamina
