#include "nn/runtime/truncation.hpp"

#include <algorithm>

#include "nn/runtime/sequences.hpp"

namespace lamina {

void Truncation::start(const BatchView& batch, std::span<const Index> all_lengths) {
  batch_ = &batch;
  has_labels_.assign(ceil_div(std::ranges::max(all_lengths), part_steps()), labels_each_step());
  for (const Index length : all_lengths) has_labels_[(length - 1) / part_steps()] = true;
  update_count_ = std::ranges::count(has_labels_, true);
  if (batch.is_empty()) return;
  steps_ = steps_of(graph_, batch.features);
  read_lengths(graph_, batch, lengths_);
  label_counts_.clear();
  for (Index n = 0; n < std::ssize(lengths_); ++n) {
    label_counts_.push_back(count_labels(n, {0, lengths_[n]}));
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
        static_cast<double>(update_count_ * count_labels(n, {first, first + counts[n]})) /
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
