#pragma once

#include <functional>
#include <string>
#include <vector>

#include <lamina/data_config.hpp>

namespace lamina {

struct FrameColumn {
  std::string name;
  /// A row's cell as a file would hold it, in UTF-8. It is empty if the value is missing.
  std::function<std::string(Index row)> cell;
  /// If so, its numbers have a decimal point, whatever the other columns have.
  bool is_numeric = false;
};

/// A table in the caller's memory. Its layout is known, so no row is taken for a title, a header or
/// a total, and an empty one is an example.
struct detail::Frame {
  std::vector<FrameColumn> columns;
  Index rows = 0;
};

using detail::Frame;

}  // namespace lamina
