#pragma once

// What every batch norm helper must agree on.

#include <span>
#include <string_view>

#include "layers/contract/helper.hpp"
#include "layers/contract/layer.hpp"

namespace lamina::batch_norm {

/// The names of the layer's parameters.
constexpr std::string_view weight = weight_name;
constexpr std::string_view bias = bias_name;
constexpr std::string_view running_mean = "running_mean";
constexpr std::string_view running_var = "running_var";

/// Whether any call may. One value per channel has no variance, so such a batch uses the running
/// statistics too, as a frozen layer does.
[[nodiscard]] inline bool uses_batch_statistics(const HelperRequest& request) {
  return request.mode == Mode::training && !request.layer->is_frozen &&
         (request.batch * pixels_of(request.layer->output_shape) > 1 || request.shares_statistics);
}

/// What one call's statistics cover. The counts are of real values in one channel.
struct Coverage {
  /// `lengths` and `share` are those of its StepMemory.
  Coverage(const HelperRequest& request, const Index* lengths, const BatchShare* share);

  double own;
  /// With those of the other ranks, if they share their statistics.
  double whole;
  /// As `uses_batch_statistics`, which cannot know that lengths leave a single value.
  bool from_batch;
  /// If so, every rank must make the same calls of the two functions below.
  bool is_shared;
};

/// Turns the means and biased variances of this rank's examples into those of the whole batch.
void combine_moments(const BatchShare& share, const Coverage& coverage, std::span<double> means,
                     std::span<double> variances);
/// The same for sums over the examples.
void combine_sums(const BatchShare& share, std::span<double> sums);

}  // namespace lamina::batch_norm
