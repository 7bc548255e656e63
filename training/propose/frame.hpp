#pragma once

#include <string>
#include <vector>

#include <lamina/propose.hpp>
#include "loaders/tables/frame.hpp"

namespace lamina::training {

/// What a config and its messages call a table that is in memory.
inline constexpr const char* frame_path = "rows";

/// Such a table, and the columns whose kind its maker knows. Their cells decide for the others.
struct TypedFrame {
  Frame frame;
  std::vector<std::string> numeric{};
  std::vector<std::string> categorical{};
};

/// As `propose` for a CSV of the same rows. It writes no file.
[[nodiscard]] Proposal propose_for_frame(const TypedFrame& rows, const ProposeOptions& options);

}  // namespace lamina::training
