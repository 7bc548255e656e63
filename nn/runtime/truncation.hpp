#pragma once

#include <algorithm>
#include <vector>

#include "nn/plan/graph.hpp"
#include "nn/runtime/batch_view.hpp"

namespace lamina {

class Ranks;

/// Cuts a batch of sequences into the parts of truncated backpropagation. It keeps its memory from
/// one batch to the next.
///
/// The examples' weights are set so that the mean loss of the parts that make an update is the loss
/// of the whole batch.
class Truncation {
 public:
  explicit Truncation(const Graph& graph) : graph_(graph) {}

  /// The batch has been checked, and must outlive its parts. With `ranks` it is a share, which may
  /// be empty, and every rank makes this call. Returns the examples of the whole batch.
  Index start(const BatchView& batch, const Ranks* ranks);

  [[nodiscard]] Index parts() const { return labelled_parts_.back() + 1; }
  /// Only a part with a label does. A label for a whole sequence is in the part where that ends.
  [[nodiscard]] bool updates(Index part) const {
    return std::ranges::binary_search(labelled_parts_, part);
  }
  [[nodiscard]] Index update_count() const { return std::ssize(labelled_parts_); }
  /// It lasts until the next call. An example that has ended has the length 0.
  [[nodiscard]] BatchView part(Index index);

 private:
  [[nodiscard]] Index part_steps() const { return graph_.config().truncated_backprop; }
  [[nodiscard]] bool labels_each_step() const { return is_sequence(graph_.output()); }
  void find_labels();
  /// How many labels an example has among some of its steps.
  [[nodiscard]] Index count_labels(Index example, Range steps) const;

  const Graph& graph_;
  const BatchView* batch_ = nullptr;
  Index steps_ = 0;
  std::vector<Index> lengths_;
  std::vector<Index> label_counts_;
  std::vector<Index> labelled_parts_;  ///< in order
  std::vector<Index> share_sizes_;
  DataSet part_;
};

}  // namespace lamina
