#include "nn/runtime/truncation.hpp"

#include <algorithm>
#include <numeric>

#include "nn/runtime/ranks.hpp"
#include "nn/runtime/sequences.hpp"

namespace lamina {

Index Truncation::start(const BatchView& batch, const Ranks* ranks) {
  batch_ = &batch;
  read_lengths(graph_, batch, lengths_);
  labelled_parts_.clear();
  if (!lengths_.empty()) find_labels();
  share_sizes_ = {std::ssize(lengths_)};
  if (ranks != nullptr) {
    ranks->gather(share_sizes_);
    ranks->gather(labelled_parts_);
    std::ranges::sort(labelled_parts_);
    labelled_parts_.erase(std::ranges::unique(labelled_parts_).begin(), labelled_parts_.end());
  }
  if (labelled_parts_.empty()) labelled_parts_.push_back(0);  // every step makes an update
  return std::accumulate(share_sizes_.begin(), share_sizes_.end(), Index{0});
}

void Truncation::find_labels() {
  steps_ = steps_of(graph_, batch_->features);
  label_counts_.assign(lengths_.size(), 0);
  const Blocks parts(std::ranges::max(lengths_), part_steps());
  for (Index part = 0; part < parts.count(); ++part) {
    Index in_part = 0;
    for (Index n = 0; n < std::ssize(lengths_); ++n) {
      const Index count =
          count_labels(n, {parts[part].begin, std::min(parts[part].end, lengths_[n])});
      label_counts_[n] += count;
      in_part += count;
    }
    if (in_part > 0) labelled_parts_.push_back(part);
  }
}

Index Truncation::count_labels(Index example, Range steps) const {
  if (!labels_each_step()) return steps.size() > 0 && steps.end == lengths_[example] ? 1 : 0;
  const Task task = graph_.task();
  Index count = 0;
  for (Index t = steps.begin; t < steps.end; ++t) {
    if (task.is_labelled(batch_->labels.value(), example * steps_ + t)) ++count;
  }
  return count;
}

BatchView Truncation::part(Index index) {
  if (batch_->is_empty()) return *batch_;
  const Index examples = std::ssize(lengths_);
  const Index first = index * part_steps();
  part_.lengths.resize({examples}, DType::int64);
  part_.weights.resize({examples}, DType::float64);
  const std::span counts = part_.lengths.values<Index>();
  for (Index n = 0; n < examples; ++n) {
    counts[n] = std::clamp<Index>(lengths_[n] - first, 0, part_steps());
    const double share =
        static_cast<double>(update_count() * count_labels(n, {first, first + counts[n]})) /
        static_cast<double>(std::max<Index>(label_counts_[n], 1));
    part_.weights.values<double>()[n] = batch_->weights ? share * batch_->weights->at(n) : share;
  }

  const StepSelection steps{steps_, {.of_input = counts.data()}, first};
  const Index padded = std::min(part_steps(), std::max(steps_, graph_.steps()));
  copy_steps(batch_->features, steps, batch_->features.dtype(), part_.features, padded);
  const TensorView labels = batch_->labels.value();
  if (!labels_each_step()) return {part_.features, labels, part_.weights, part_.lengths};
  copy_steps(labels, steps, labels.dtype(), part_.labels, padded);
  return part_;
}

}  // namespace lamina
