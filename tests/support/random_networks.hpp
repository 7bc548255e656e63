#pragma once

#include <cstdint>

#include <lamina/lamina.hpp>

namespace lamina::test {

/// A seeded network with awkward sizes on sequences of values or ids, which takes lengths. About a
/// third are causal, and some of those truncate backpropagation.
[[nodiscard]] NetworkConfig random_sequence_network(std::uint64_t seed, DType dtype);

/// A seeded network with awkward sizes, of blocks such as those of EfficientNet, ConvNeXt,
/// ShuffleNet and U-Net. It ends in a class, a loss at each position or a vision transformer. About
/// one in five is for sequences, and takes lengths.
[[nodiscard]] NetworkConfig random_block_network(std::uint64_t seed, DType dtype);

/// As `random_data`, with random lengths of up to `longest`, and NaN or bad ids in the padding.
[[nodiscard]] DataSet random_sequences(const NetworkConfig& config, Index examples, Index longest,
                                       std::uint64_t seed = 1);

}  // namespace lamina::test
