#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <lamina/lamina.hpp>

namespace lamina::test {

/// In float64, from the JSON of `network.input` and of the layers, and any further keys.
[[nodiscard]] NetworkConfig sequence_network(const std::string& input, const std::string& layers,
                                             const std::string& more_keys = "");

/// Examples of those lengths, padded to `steps` with NaN or with ids that are out of range. The
/// labels are class ids, and are padded so too if there is one for each step.
[[nodiscard]] DataSet padded_data(const NetworkConfig& config, const std::vector<Index>& lengths,
                                  Index steps, std::uint64_t seed = 1);

/// Some entries of the last axis.
[[nodiscard]] Tensor steps_from(TensorView values, Index first, Index count);

}  // namespace lamina::test
