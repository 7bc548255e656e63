#pragma once

#include <mutex>
#include <span>
#include <vector>

#include <lamina/shape.hpp>

namespace lamina::cpu {

/// A table that is filled when it is first read, by whichever thread that is. It may have an entry
/// for each input value, and a plan that is only summarised should not pay for that.
class OffsetTable {
 public:
  /// `fill(offsets)` appends the entries.
  template <class Fill>
  [[nodiscard]] std::span<const Index> get(Index count, const Fill& fill) const {
    std::call_once(is_filled_, [&] {
      offsets_.reserve(count);
      fill(offsets_);
    });
    return offsets_;
  }

 private:
  mutable std::once_flag is_filled_;
  mutable std::vector<Index> offsets_;
};

}  // namespace lamina::cpu
