#pragma once

// What can run on this machine, as `lamina info` shows it. Link lamina::training.

#include <string>
#include <vector>

#include <lamina/runtime_config.hpp>

namespace lamina {

struct BackendInfo {
  std::string name{};
  bool is_available = false;
  /// What it runs on, or why it cannot run.
  std::string detail{};
};

struct SystemInfo {
  std::string processor{};
  /// The one that the CPU helpers use.
  std::string instruction_set{};
  /// How many a network with this runtime would use.
  Index threads = 0;
  std::vector<BackendInfo> backends{};
};

/// It loads the cuDNN module if there is a driver.
[[nodiscard]] SystemInfo system_info(const RuntimeConfig& runtime = {});

}  // namespace lamina
