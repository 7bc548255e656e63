#pragma once

#include <map>
#include <mutex>
#include <tuple>

#include "nn/plan/plan.hpp"

namespace lamina {

/// What helpers have made of the parameters for inference. All plans and threads share it.
class PreparedWeights {
 public:
  /// Sets `memory.prepared`, and has the step's helper fill it unless it is up to date.
  void provide(const Step& step, StepMemory& memory);

  // Not while any pass runs.
  void mark_stale();
  /// After an update, which leaves frozen layers alone.
  void mark_trained_stale();
  void release() { entries_.clear(); }

 private:
  struct Entry {
    Buffer buffer{};
    bool is_fresh = false;
    bool is_fixed = false;
  };
  /// A step's first and last layer, its input's layout, the size, and the algorithm's hash.
  using Key = std::tuple<Index, Index, Layout, std::size_t, std::size_t>;

  std::mutex mutex_;
  std::map<Key, Entry> entries_;
};

}  // namespace lamina
