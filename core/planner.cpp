#include "core/planner.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "core/device.hpp"

namespace lamina {

// Largest first, each at the lowest offset that is free for its whole life. Small blocks then fill
// the gaps between large ones, which comes close to the peak of live bytes on real networks.
ArenaLayout plan_arena(std::span<const Lifetime> blocks) {
  std::vector<std::size_t> by_size(blocks.size());
  std::iota(by_size.begin(), by_size.end(), 0);
  std::ranges::sort(by_size, std::greater{},
                    [&](std::size_t i) { return std::pair(blocks[i].bytes, i); });

  ArenaLayout layout{.offsets = std::vector<std::size_t>(blocks.size())};
  const auto offset_of = [&](std::size_t i) { return layout.offsets[i]; };
  std::vector<std::size_t> placed;  // in order of offset
  for (const std::size_t next : by_size) {
    const Lifetime& block = blocks[next];
    if (block.bytes == 0) break;
    std::size_t offset = 0;
    for (const std::size_t other : placed) {
      if (blocks[other].last < block.first || block.last < blocks[other].first) continue;
      if (offset + block.bytes <= offset_of(other)) break;
      offset = std::max(offset, aligned(offset_of(other) + blocks[other].bytes));
    }
    layout.offsets[next] = offset;
    layout.bytes = std::max(layout.bytes, offset + block.bytes);
    placed.insert(std::ranges::upper_bound(placed, offset, {}, offset_of), next);
  }
  return layout;
}

}  // namespace lamina
