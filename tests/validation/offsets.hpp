#pragma once

#include <memory>

#include "core/random.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {

/// A case for all layers, on normal features with the mean `offset` and a spread of 1.
[[nodiscard]] inline TestCase case_with_offset(const NetworkConfig& config, double offset,
                                               Index batch_size) {
  const auto draw = [&](Index examples, std::uint64_t seed) {
    DataSet data = random_data(config, examples, seed);
    data.features =
        Random(config.seed + seed).normal_tensor(data.features.shape(), config.dtype, offset, 1);
    return data;
  };
  return {.batch = std::make_shared<DataSet>(draw(batch_size, 1)),
          .training = std::make_shared<InMemoryIterator>(draw(6 * batch_size, 2),
                                                         BatchOptions{.batch_size = batch_size})};
}

}  // namespace lamina::test
