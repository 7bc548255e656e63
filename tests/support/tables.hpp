#pragma once

#include <functional>
#include <string>

#include <lamina/shape.hpp>

namespace lamina::test {

/// A line for each row from 0, each ended.
inline std::string lines_of(Index rows, const std::function<std::string(Index)>& line) {
  std::string text;
  for (Index row = 0; row < rows; ++row) text += line(row) + "\n";
  return text;
}

inline std::string table_of(const std::string& header, Index rows,
                            const std::function<std::string(Index)>& line) {
  return header + "\n" + lines_of(rows, line);
}

}  // namespace lamina::test
