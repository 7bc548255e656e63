// An evaluation's log loss. It is exact where the outputs are logits. Probabilities may have been
// rounded to 0 or 1, so they are clipped by their type's epsilon, as scikit-learn's are.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include <lamina/evaluation.hpp>
#include "nn/tasks/task_of.hpp"

namespace lamina {
namespace {

double clipped_log_loss(double probability, double least) {
  return -std::log(std::clamp(probability, least, 1 - least));
}

double sigmoid_log_loss(double logit) {
  return std::max(-logit, 0.0) + std::log1p(std::exp(-std::abs(logit)));
}

double softmax_log_loss(std::span<const double> logits, Index actual) {
  const double highest = std::ranges::max(logits);
  double sum = 0;
  for (const double logit : logits) sum += std::exp(logit - highest);
  return highest - logits[actual] + std::log(sum);
}

}  // namespace

void Evaluation::add_log_loss(Row outputs, Row scores, Row targets) {
  if (!task_.gives_probabilities() || task_.has_pixels()) return;
  const bool has_logits = detail::TaskFactory::gives_logits(task_);
  const Index actual = class_of(targets);
  if (!detail::TaskFactory::has_sigmoids(task_)) {
    class_log_loss_ += has_logits ? softmax_log_loss(outputs, actual)
                                  : clipped_log_loss(scores[actual], least_probability_);
    return;
  }
  for (std::size_t id = 0; id < outputs.size(); ++id) {
    const bool is_there = targets[id] >= 0.5;
    label_log_loss_ +=
        has_logits ? sigmoid_log_loss(is_there ? outputs[id] : -outputs[id])
                   : clipped_log_loss(is_there ? scores[id] : 1 - scores[id], least_probability_);
  }
  if (task_.is_binary()) return;
  // Sigmoids that stand for one class each need not add up to 1.
  const double sum = std::accumulate(scores.begin(), scores.end(), 0.0);
  class_log_loss_ += clipped_log_loss(sum == 0 ? 0 : scores[actual] / sum, least_probability_);
}

double Evaluation::log_loss() const {
  if (!task_.gives_probabilities() || task_.has_pixels() || unclassified_ > 0) {
    return std::numeric_limits<double>::quiet_NaN();
  }
  const double sum = is_multi_label() || task_.is_binary()
                         ? label_log_loss_ / static_cast<double>(task_.channels())
                         : class_log_loss_;
  return sum / static_cast<double>(std::max<Index>(predictions_, 1));
}

}  // namespace lamina
