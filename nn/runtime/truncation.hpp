#pragma once

#include <span>
#include <vector>

#include "nn/plan/graph.hpp"
#include "nn/runtime/batch_view.hpp"

namespace lamina {

/// Cuts a batch of sequences into the parts of truncated backpropagation. It keeps its memory from
/// one batch to the next.
///
/// The examples' weights are set so that the mean loss of the parts that make an update is the loss
/// of the whole batch.
class Truncation {
 public:
  explicit Truncation(const Graph& graph) : graph_(graph) {}

  /// The batch has been checked, and must outlive its parts. It may be an empty share, and
  /// `all_lengths` are those of every rank's examples.
  void start(const BatchView& batch, std::span<const Index> all_lengths);

  [[nodiscard]] Index parts() const { return std::ssize(has_labels_); }
  /// With one label for each sequence, only a part in which one ends makes an update.
  [[nodiscard]] bool updates(Index part) const { return has_labels_[part]; }
  [[nodiscard]] Index update_count() const { return update_count_; }
  /// It lasts until the next call. An example that has ended has the length 0.
  [[nodiscard]] BatchView part(Index index);

 private:
  [[nodiscard]] Index part_steps() const { return graph_.config().truncated_backprop; }
  [[nodiscard]] bool labels_each_step() const { return is_sequence(graph_.output()); }
  /// How many labels an example has among some of its steps.
  [[nodiscard]] Index count_labels(Index example, Range steps) const;

  const Graph& graph_;
  const BatchView* batch_ = nullptr;
  Index steps_ = 0;
  std::vector<Index> lengths_;
  std::vector<Index> label_counts_;
  std::vector<bool> has_labels_;
  Index update_count_ = 0;
  DataSet part_;
};

}  // namespace lamina
