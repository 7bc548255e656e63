#pragma once

#include <vector>

#include "core/team.hpp"
#include "nn/runtime/parameters.hpp"
#include "nn/runtime/probe.hpp"

namespace lamina {

/// Adds up the ranks' gradients over one pass. Backward fills each buffer from its end, so a bucket
/// starts on its way while the layers below it still run.
class GradientSums final : public Probe {
 public:
  /// `sums` has one for each of the parameters' partitions.
  GradientSums(Parameters& parameters, DType dtype, const BatchShare& share,
               std::span<const std::shared_ptr<Sums>> sums);

  void after(const StepCall& call) override;
  /// Waits for the sums, and makes the next running statistics the mean of the ranks'.
  void finish();

 private:
  [[nodiscard]] std::span<std::byte> gradients_in(std::size_t partition, Range range) const;
  void weigh_statistics(std::size_t partition);
  void send(std::size_t partition, Range range);

  Parameters& parameters_;
  DType dtype_;
  const BatchShare& share_;
  std::span<const std::shared_ptr<Sums>> sums_;
  std::vector<Parameters::Buffers> buffers_;
  std::vector<Index> unsent_;  ///< in each partition, how many values from its start
};

}  // namespace lamina
