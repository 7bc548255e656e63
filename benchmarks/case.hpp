#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include <lamina/precision.hpp>
#include <lamina/shape.hpp>
#include "core/json.hpp"

namespace lamina::benchmarks {

/// The memory of one case, and the call that is timed.
class Workload {
 public:
  Workload() = default;
  Workload(const Workload&) = delete;
  Workload& operator=(const Workload&) = delete;
  virtual ~Workload() = default;

  /// Gets ready for `run` on this many threads. It runs once, and throws if the result is wrong.
  virtual void check(int threads) = 0;
  virtual void run() = 0;
};

/// What one call does, for its rate.
struct Work {
  enum class Unit { items, flops };

  double amount = 0;
  Unit unit = Unit::items;
};

/// A problem on float32 values. It is timed at one thread and at all.
struct Case {
  std::string family;
  /// Headings and values that tell it from the rest of its family. The values make up its name.
  std::vector<std::pair<std::string, std::string>> keys;
  /// Of the first input.
  Shape shape;
  /// All that another library needs to run the same problem. It is the label in the JSON output.
  Json problem;
  Work work;
  std::function<std::unique_ptr<Workload>()> make_workload;
  /// What its products round their operands to.
  Precision precision = Precision::full;
};

[[nodiscard]] std::vector<Case> layer_cases();
/// `longest` adds tensors of 2^30 values, which need 8 GiB.
[[nodiscard]] std::vector<Case> tensor_cases(bool longest);

}  // namespace lamina::benchmarks
