#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <lamina/shape.hpp>

namespace lamina {

/// A block of memory that is needed from step `first` to step `last`, both included.
struct Lifetime {
  std::size_t bytes = 0;
  Index first = 0;
  Index last = 0;
};

struct ArenaLayout {
  std::vector<std::size_t> offsets;  ///< one for each lifetime
  std::size_t bytes = 0;
};

/// Places blocks in one arena so that no two overlap while both are alive.
[[nodiscard]] ArenaLayout plan_arena(std::span<const Lifetime> blocks);

}  // namespace lamina
