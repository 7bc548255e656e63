#pragma once

#include <string>
#include <vector>

#include "validation/scales.hpp"
#include "validation/tester/checks.hpp"
#include "validation/tester/subject.hpp"

namespace lamina::tester {

/// What the reference makes of a sample, against which other results are compared with the
/// validator's scales.
class Baseline {
 public:
  Baseline(const Subject& subject, const Sample& sample, Work work);

  [[nodiscard]] const Results& expected() const { return expected_; }
  [[nodiscard]] double output_scale() const;
  /// `stage` starts the name of each tensor.
  void judge(const Results& actual, const std::string& stage, Comparison& comparison) const;

 private:
  void judge_parameters(const Results& actual, const std::string& stage,
                        Comparison& comparison) const;

  const Layer& layer_;
  DType dtype_;
  validation::InputSizes inputs_;
  validation::UpstreamSize upstream_;
  std::vector<double> uncancelled_;  ///< one for each input
  Results expected_;
};

}  // namespace lamina::tester
