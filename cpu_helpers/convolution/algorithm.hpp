#pragma once

#include <fmt/core.h>

#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "cpu_helpers/bfloat16/pair_passes.hpp"
#include "cpu_helpers/convolution/convolution_passes.hpp"
#include "cpu_helpers/convolution/sweeps.hpp"
#include "cpu_helpers/convolution/winograd_tiles.hpp"

namespace lamina::cpu {

/// How one pass runs. It follows from shapes alone, so that results repeat.
template <class T>
class Algorithm {
 public:
  /// The forward sweep decides whether the layer runs on a unit for bfloat16.
  Algorithm(const HelperRequest& request, const InstructionSet& set)
      : Algorithm(request, set.kernels<T>(), forward_sweep(request), nullptr) {
    const Bfloat16Unit* unit = is_depthwise_ ? nullptr : unit_for(request, set, pass_.sweep);
    if (unit == nullptr || (points_ && !unit->beats_winograd)) return;
    unit_ = unit;
    points_.reset();
    pass_.sweep.source_layout = Layout::nhwc;
  }

  /// The passes that give the layer's output, and those that give its input's gradient.
  [[nodiscard]] std::vector<Algorithm> to_output(const HelperRequest& request) const {
    return is_transposed(*request.layer) ? phases(request) : std::vector{*this};
  }
  [[nodiscard]] std::vector<Algorithm> to_input(const HelperRequest& request) const {
    return is_transposed(*request.layer) ? std::vector{*this} : phases(request);
  }

  [[nodiscard]] const Sweep& sweep() const { return pass_.sweep; }
  [[nodiscard]] bool rounds_its_operands() const { return unit_ != nullptr; }
  [[nodiscard]] bool rounds_its_weights() const { return !is_depthwise_; }

  [[nodiscard]] std::string name() const {
    if (unit_ != nullptr) return std::string(unit_->name);
    if (!points_) return is_depthwise_ ? "depthwise" : "direct";
    return fmt::format("Winograd {}x{}", points_->rows - pass_.sweep.rows.taps + 1,
                       points_->columns - pass_.sweep.columns.taps + 1);
  }

  [[nodiscard]] std::unique_ptr<Filter<T>> filter() const {
    if constexpr (std::is_same_v<T, float>) {
      // A phase with no taps only writes zeros.
      if (unit_ != nullptr && pass_.sweep.taps() > 0) return make_pair_filter(pass_, *unit_);
    }
    if (points_) return make_winograd_filter(pass_, *points_);
    return is_depthwise_ ? make_depthwise_filter(pass_) : make_direct_filter(pass_);
  }

  /// The direct filter that repeats a pass in which Winograd's method met NaN or infinity. It is
  /// null if `filter` is direct already.
  [[nodiscard]] std::unique_ptr<Filter<T>> exact_filter() const {
    return points_ ? make_direct_filter(pass_) : nullptr;
  }

  [[nodiscard]] std::unique_ptr<FilterGradient<T>> gradient() const {
    if constexpr (std::is_same_v<T, float>) {
      if (unit_ != nullptr) return make_pair_gradient(pass_, *unit_);
    }
    if (points_) return make_winograd_gradient(pass_, *points_);
    return is_depthwise_ ? make_depthwise_gradient(pass_) : make_direct_gradient(pass_);
  }

 private:
  Algorithm(const HelperRequest& request, const Kernels<T>& kernels, const Sweep& sweep,
            const Bfloat16Unit* unit)
      : pass_{kernels, sweep, request.threads, request.only_predicts(), request.precision},
        is_depthwise_(sweep.groups > 1 && sweep.groups == request.layer->input_shape()[0]),
        unit_(unit) {
    // A prediction must not depend on the size of its batch.
    Sweep typical = sweep;
    if (request.only_predicts()) typical.batch = 1;
    const Window& window = window_of(*request.layer);
    if (unit == nullptr && window.rows.stride == 1 && window.columns.stride == 1) {
      points_ = choose_winograd<T>(typical, kernels.lanes);
    }
  }

  [[nodiscard]] std::vector<Algorithm> phases(const HelperRequest& request) const {
    std::vector<Algorithm> all;
    for (const Sweep& sweep : backward_sweeps(request)) {
      all.push_back({request, pass_.kernels, sweep, unit_});
    }
    return all;
  }

  PassRequest<T> pass_;
  bool is_depthwise_;
  const Bfloat16Unit* unit_;
  std::optional<WinogradPoints> points_;
};

}  // namespace lamina::cpu
