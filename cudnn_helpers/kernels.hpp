#pragma once

// Our own kernels. Each is called once for every index of a launch, in no order, and no two calls
// write the same value. So results repeat, and the same bodies can run on the host in tests.

#include <cuda_runtime_api.h>

#include <cmath>
#include <variant>

#include "layers/dropout_mask.hpp"

namespace lamina::cudnn {

/// An address on the card, which only a kernel may follow.
template <class T>
class CardPointer {
 public:
  CardPointer(T* address) : address_(address) {}

  [[nodiscard]] LAMINA_HOST_DEVICE bool is_null() const { return address_ == nullptr; }
  /// Defined beside `launch`.
  LAMINA_HOST_DEVICE T& operator[](Index position) const;

 private:
  T* address_;
};

/// Launching it shows whether the build has code for the card.
struct Idle {
  LAMINA_HOST_DEVICE void operator()(Index /*index*/) const {}
};

struct Plane {
  Index rows;
  Index columns;
};

/// Extends or crops planes at the bottom and the right. One index for each value of `to`.
template <class T>
struct ResizePlanes {
  CardPointer<const T> from;
  Plane from_size;
  CardPointer<T> to;
  Plane to_size;
  T filler;

  LAMINA_HOST_DEVICE void operator()(Index i) const {
    const Index column = i % to_size.columns;
    const Index row = i / to_size.columns % to_size.rows;
    const Index plane = i / to_size.columns / to_size.rows;
    const bool inside = row < from_size.rows && column < from_size.columns;
    to[i] = inside ? from[(plane * from_size.rows + row) * from_size.columns + column] : filler;
  }
};

/// How a pooling window slides along one axis.
struct Slide {
  Index input;
  Index output;
  Index kernel;
  Index stride;
  Index before;

  [[nodiscard]] LAMINA_HOST_DEVICE Index cells_inside(Index position) const {
    const Index first = position * stride - before;
    const Index end = first + kernel;
    return (end < input ? end : input) - (first > 0 ? first : 0);
  }
};

/// Turns means over whole windows into means over the cells inside the image. One index for each.
template <class T>
struct DiscountPadding {
  CardPointer<T> means;
  Slide rows;
  Slide columns;

  LAMINA_HOST_DEVICE void operator()(Index i) const {
    const Index cells = rows.cells_inside(i / columns.output % rows.output) *
                        columns.cells_inside(i % columns.output);
    means[i] *= static_cast<T>(rows.kernel * columns.kernel) / static_cast<T>(cells);
  }
};

/// The gradients of batch norm when it uses its running statistics, for which cuDNN has no call.
/// One index for each channel.
template <class T>
struct FixedNormBackward {
  CardPointer<const T> input;
  CardPointer<const T> upstream;
  CardPointer<const T> weight;
  CardPointer<const T> mean;
  CardPointer<const T> variance;
  CardPointer<T> input_gradient;
  CardPointer<T> weight_gradient;
  CardPointer<T> bias_gradient;
  Index batch;
  Index channels;
  Index pixels;
  double eps;

  LAMINA_HOST_DEVICE void operator()(Index c) const {
    const double inverse_deviation = 1 / std::sqrt(variance[c] + eps);
    double sum = 0;
    double centred_sum = 0;
    for (Index k = 0; k < batch * pixels; ++k) {
      const Index i = (k / pixels * channels + c) * pixels + k % pixels;
      sum += upstream[i];
      centred_sum += upstream[i] * (static_cast<double>(input[i]) - mean[c]);
      input_gradient[i] = static_cast<T>(inverse_deviation * weight[c] * upstream[i]);
    }
    bias_gradient[c] = static_cast<T>(sum);
    weight_gradient[c] = static_cast<T>(centred_sum * inverse_deviation);
  }
};

/// One index for each value.
template <class T>
struct ApplyDropout {
  CardPointer<const T> from;
  CardPointer<T> to;
  DropoutMask mask;
  Index iteration;
  Index example_size;

  LAMINA_HOST_DEVICE void operator()(Index i) const {
    const std::uint64_t key = mask.key(iteration, i / example_size);
    to[i] = from[i] * static_cast<T>(mask.factor(key, i % example_size));
  }
};

/// A batch of logits with its targets.
template <class T>
struct Logits {
  CardPointer<const T> values;
  CardPointer<const T> targets;
  Index classes;

  /// The logarithm of the sum of one example's exponentials, in two parts: adding them first would
  /// lose the small one.
  struct LogSum {
    double largest;
    double rest;
  };

  [[nodiscard]] LAMINA_HOST_DEVICE LogSum log_sum(Index first) const {
    double largest = values[first];
    for (Index i = first; i < first + classes; ++i) {
      if (values[i] > largest) largest = values[i];
    }
    double sum = 0;
    for (Index i = first; i < first + classes; ++i) sum += std::exp(values[i] - largest);
    return {largest, std::log(sum)};
  }
};

/// One index for each example.
template <class T>
struct CrossEntropy {
  Logits<T> logits;
  CardPointer<T> losses;

  LAMINA_HOST_DEVICE void operator()(Index example) const {
    const Index first = example * logits.classes;
    const auto total = logits.log_sum(first);
    double loss = 0;
    for (Index i = first; i < first + logits.classes; ++i) {
      loss += logits.targets[i] * (total.largest - logits.values[i] + total.rest);
    }
    losses[example] = static_cast<T>(loss);
  }
};

/// The gradient of the mean loss. One index for each example.
template <class T>
struct CrossEntropyBackward {
  Logits<T> logits;
  CardPointer<T> gradient;
  Index batch;

  LAMINA_HOST_DEVICE void operator()(Index example) const {
    const Index first = example * logits.classes;
    const auto total = logits.log_sum(first);
    double mass = 0;  // targets need not add up to 1
    for (Index i = first; i < first + logits.classes; ++i) mass += logits.targets[i];
    for (Index i = first; i < first + logits.classes; ++i) {
      const double probability = std::exp(logits.values[i] - total.largest - total.rest);
      gradient[i] =
          static_cast<T>((probability * mass - logits.targets[i]) / static_cast<double>(batch));
    }
  }
};

/// Adds the l1 and l2 penalty to partial sums, and its gradient to `gradients` unless that is null.
/// One index for each of the `lanes` sums, which takes every `lanes`-th weight.
template <class T>
struct Penalize {
  CardPointer<const T> weights;
  CardPointer<T> gradients;
  CardPointer<double> sums;
  Index count;
  Index lanes;
  double l1;
  double l2;

  LAMINA_HOST_DEVICE void operator()(Index lane) const {
    double sum = 0;
    for (Index i = lane; i < count; i += lanes) {
      const double w = weights[i];
      sum += l1 * std::fabs(w) + l2 * w * w / 2;
      if (gradients.is_null()) continue;
      gradients[i] += static_cast<T>((w == 0 ? 0 : std::copysign(l1, w)) + l2 * w);
    }
    sums[lane] += sum;
  }
};

/// Nesterovs, or plain descent if `velocities` is null. One index for each weight.
template <class T>
struct Descend {
  CardPointer<T> weights;
  CardPointer<const T> gradients;
  CardPointer<T> velocities;
  T rate;
  T momentum;
  T decay;  ///< the rate times the weight decay

  LAMINA_HOST_DEVICE void operator()(Index i) const {
    T change = -rate * gradients[i];
    if (!velocities.is_null()) {
      const T velocity = momentum * velocities[i] + change;
      velocities[i] = velocity;
      change += momentum * velocity;
    }
    weights[i] += change - decay * weights[i];
  }
};

template <template <class> class... Kernels>
using InBothPrecisions = std::variant<Idle, Kernels<float>..., Kernels<double>...>;

/// A new kernel needs only its name here.
using Kernel = InBothPrecisions<ResizePlanes, DiscountPadding, FixedNormBackward, ApplyDropout,
                                CrossEntropy, CrossEntropyBackward, Penalize, Descend>;

/// Queues `kernel` for the indices below `count`, which is at least 1.
[[nodiscard]] cudaError_t launch(cudaStream_t stream, Index count, const Kernel& kernel);

}  // namespace lamina::cudnn
