#pragma once

// The definition of dropout's mask, which every helper must reproduce bit for bit. It is a hash and
// not a stream, so that any thread or device can compute any part, and nothing is saved for
// backward.

#include <cstdint>

#include "core/random.hpp"

namespace lamina {

class DropoutMask {
 public:
  /// The multipliers of MurmurHash3's finaliser. It works on 32 bits, which vectorises everywhere.
  static constexpr std::uint32_t first_multiplier = 0x85ebca6bU;
  static constexpr std::uint32_t second_multiplier = 0xc2b2ae35U;
  /// A draw keeps the top 24 bits of the hash, which float32 holds exactly.
  static constexpr int unused_bits = 8;

  DropoutMask(std::uint64_t seed, Index layer, double rate)
      : layer_key_(stream_key(seed, Stream::dropout, layer)),
        threshold_(static_cast<std::uint32_t>(rate * (1U << (32 - unused_bits)))),
        scale_(1 / (1 - rate)) {}

  [[nodiscard]] LAMINA_HOST_DEVICE std::uint64_t key(Index iteration, Index example) const {
    return derive_key(derive_key(layer_key_, iteration), example);
  }
  /// A value is kept if its draw is at least this.
  [[nodiscard]] std::uint32_t threshold() const { return threshold_; }
  [[nodiscard]] double scale() const { return scale_; }

  /// 0 or `scale()`, for a position within an example in C, H, W order. A sequence counts in
  /// T, C order from its very first step, so that its mask does not depend on its padding.
  [[nodiscard]] LAMINA_HOST_DEVICE double factor(std::uint64_t example_key, Index position) const {
    const auto low = static_cast<std::uint32_t>(example_key);
    const auto high = static_cast<std::uint32_t>(example_key >> 32U);
    const std::uint32_t hash = mix(mix(static_cast<std::uint32_t>(position) ^ low) + high);
    return hash >> unused_bits >= threshold_ ? scale_ : 0;
  }

 private:
  LAMINA_HOST_DEVICE static std::uint32_t mix(std::uint32_t bits) {
    bits = (bits ^ (bits >> 16U)) * first_multiplier;
    bits = (bits ^ (bits >> 13U)) * second_multiplier;
    return bits ^ (bits >> 16U);
  }

  std::uint64_t layer_key_;
  std::uint32_t threshold_;
  double scale_;
};

}  // namespace lamina
