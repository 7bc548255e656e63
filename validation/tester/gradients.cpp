// The reference's gradients against finite differences, in float64. The function is the sum of the
// outputs, each weighted by its upstream gradient, or an output layer's mean loss.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "validation/tester/modules.hpp"

namespace lamina::tester {
namespace {

using validation::largest_magnitude;

constexpr double limit = 1e-6;
/// A step that crosses a kink gives a wrong slope, so smaller ones follow until one agrees. A wrong
/// gradient agrees with none, and no value is ever left out for lying near a kink.
constexpr std::array steps{0x1p-17, 0x1p-20, 0x1p-23, 0x1p-26, 0x1p-29, 0x1p-32};
/// Rounding moves a slope from the first step by about 1e-11 of the terms of the function. So no
/// gradient is measured against less than this share of those.
constexpr double floor_share = 1e-3;
constexpr Index sampled_values = 12;
constexpr Index sampled_values_if_large = 4;
constexpr int random_directions = 2;

/// A move of some values of a tensor, each by one step up or down.
struct Direction {
  std::vector<std::pair<Index, double>> signs;
};

/// How the function answers one step.
struct Slope {
  double value = 0;
  /// The size of the terms that changed, whose rounding it holds.
  double terms = 0;
};

/// All positions of a small tensor, and else the steepest, the ends and some others.
std::vector<Index> positions_to_try(std::span<const double> gradient, Index samples,
                                    Random& random) {
  const Index size = std::ssize(gradient);
  std::vector<Index> positions(size <= 2 * samples ? size : samples);
  if (std::ssize(positions) == size) {
    std::iota(positions.begin(), positions.end(), 0);
    return positions;
  }
  std::ranges::generate(positions, [&] { return random.below(size); });
  positions[0] = std::ranges::max_element(gradient, {}, [](double x) { return std::abs(x); }) -
                 gradient.begin();
  positions[1] = 0;
  positions[2] = size - 1;
  return positions;
}

/// It moves every value, so one wrong entry shows even where no sample lands.
Direction random_direction(Index size, Random& random) {
  Direction direction;
  direction.signs.reserve(size);
  for (Index i = 0; i < size; ++i) direction.signs.emplace_back(i, random.below(2) == 0 ? 1 : -1);
  return direction;
}

class GradientChecker {
 public:
  explicit GradientChecker(const Subject& subject)
      : layer_(subject.layer()),
        samples_(subject.is_large() ? sampled_values_if_large : sampled_values),
        random_(subject.random(TestModule::gradients)),
        sample_(subject.draw(subject.small_batch(), random_)),
        forward_(subject.reference(sample_, Work::training_forward)),
        exact_(subject.reference(sample_, Work::learning).run(sample_)),
        weights_(layer_.loss ? mean_weights(sample_.batch()) : sample_.upstream) {
    require_finite(exact_);
    largest_term_ = largest_magnitude(terms_of(exact_));
    largest_weight_ = largest_magnitude(weights_);
  }

  void run(Checks& checks) {
    for (std::size_t i = 0; i < exact_.input_gradients.size(); ++i) {  // ids have none
      checks.push_back(run_check(input_name(layer_, i), [&] {
        return check_tensor(sample_.inputs[i], exact_.input_gradients[i]);
      }));
    }
    for (std::size_t i = 0; i < sample_.parameters.size(); ++i) {
      if (layer_.parameters[i].is_statistic) continue;
      checks.push_back(run_check(layer_.parameters[i].name, [&] {
        return check_tensor(sample_.parameters[i], exact_.parameter_gradients[i]);
      }));
    }
  }

 private:
  static Tensor mean_weights(Index batch) {
    return {Shape{batch}, std::vector<double>(batch, 1 / static_cast<double>(batch))};
  }

  [[nodiscard]] const Tensor& terms_of(const Results& results) const {
    return layer_.loss ? results.losses : results.output;
  }

  LayerCheck check_tensor(Tensor& tensor, const Tensor& gradient) {
    const std::span<const double> slopes = gradient.values<double>();
    Comparison comparison(limit);
    const double largest = largest_magnitude(gradient);
    for (const Index position : positions_to_try(slopes, samples_, random_)) {
      compare_along({{{position, 1}}}, tensor, slopes, largest, comparison);
    }
    const double length =
        std::sqrt(std::inner_product(slopes.begin(), slopes.end(), slopes.begin(), 0.0));
    for (int i = 0; i < random_directions; ++i) {
      compare_along(random_direction(tensor.size(), random_), tensor, slopes, length, comparison);
    }
    if (largest == 0 && comparison.check().verdict == Verdict::passed) {
      return skipped("it has no effect on these results, so its gradient of zero proves nothing");
    }
    return comparison.check();
  }

  /// `scale` is the size that slopes along such directions have.
  void compare_along(const Direction& direction, Tensor& tensor, std::span<const double> gradient,
                     double scale, Comparison& comparison) {
    double claimed = 0;
    for (const auto& [position, sign] : direction.signs) claimed += sign * gradient[position];
    double least_error = std::numeric_limits<double>::quiet_NaN();
    double nearest = least_error;
    for (const double step : steps) {
      const Slope above = slope_along(direction, tensor, step);
      const Slope below = slope_along(direction, tensor, -step);
      const double floor = floor_share * std::max(above.terms, below.terms);
      // A kink on one side leaves the other side's slope right.
      for (const double found : {(above.value + below.value) / 2, above.value, below.value}) {
        const double error = found == claimed ? 0
                                              : std::abs(found - claimed) /
                                                    std::max({scale, std::abs(found), floor});
        if (error < least_error || std::isnan(least_error)) {
          least_error = error;
          nearest = found;
        }
      }
      if (least_error <= limit) break;
    }
    comparison.add(least_error, [&] {
      const std::string place =
          direction.signs.size() == 1
              ? fmt::format("at {}", index_text(tensor.shape(), direction.signs.front().first))
              : "along a random direction through all of its values";
      return fmt::format("{}, backward gives {:.9g}, but finite differences give {:.9g}", place,
                         claimed, nearest);
    });
  }

  /// Subtracts before it sums, so that the outputs which stay as they are add no rounding.
  Slope slope_along(const Direction& direction, Tensor& tensor, double step) {
    const Results moved = run_moved(direction, tensor, step);
    const std::span<const double> after = terms_of(moved).values<double>();
    const std::span<const double> before = terms_of(exact_).values<double>();
    const std::span<const double> weights = std::as_const(weights_).values<double>();
    double change = 0;
    double squares = 0;
    for (std::size_t i = 0; i < after.size(); ++i) {
      if (after[i] == before[i]) continue;
      change += weights[i] * (after[i] - before[i]);
      squares += weights[i] * weights[i];
    }
    return {change / step, largest_term_ * std::max(std::sqrt(squares), largest_weight_)};
  }

  Results run_moved(const Direction& direction, Tensor& tensor, double step) {
    const std::span<double> values = tensor.values<double>();
    std::vector<double> originals;
    originals.reserve(direction.signs.size());
    for (const auto& [position, sign] : direction.signs) {
      originals.push_back(values[position]);
      values[position] += sign * step;
    }
    Results results = forward_.run(sample_);
    for (std::size_t i = 0; i < originals.size(); ++i) {
      values[direction.signs[i].first] = originals[i];
    }
    return results;
  }

  const Layer& layer_;
  Index samples_;
  Random random_;
  Sample sample_;
  Runner forward_;
  Results exact_;
  Tensor weights_;
  double largest_term_ = 0;
  double largest_weight_ = 0;
};

}  // namespace

Checks check_gradients(const Subject& subject) {
  Checks checks;
  const LayerCheck start = run_check("forward and backward", [&] {
    GradientChecker(subject).run(checks);
    return passed();
  });
  if (start.verdict == Verdict::failed) checks.push_back(start);
  return checks;
}

}  // namespace lamina::tester
