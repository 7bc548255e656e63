#pragma once

// The processes that train one network together. MPI stays behind this interface, in cluster/.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <lamina/tensor.hpp>

namespace lamina {

/// What the other ranks get from their next `exchange` once the leader has dismissed them.
struct Dismissed {};

/// Adds up values over all ranks, in place, while other work goes on. The values are on one device.
class Sums {
 public:
  Sums() = default;
  Sums(const Sums&) = delete;
  Sums& operator=(const Sums&) = delete;
  virtual ~Sums() = default;

  /// The values may be used again after `finish_sums`. Meanwhile `advance_sums` moves them along.
  virtual void start_sum(void* values, Index count, DType dtype) = 0;
  virtual void advance_sums() {}
  virtual void finish_sums() = 0;
};

/// Every rank makes the same calls in the same order. Its own sums are for the host's memory.
///
/// A rank that fails goes to an `exchange` with its error in place of its message, and all then
/// throw it. So that nobody waits anywhere else, the other calls come only in a lockstep: a stretch
/// that follows an exchange at once, and in which no failure is expected.
class Team : public Sums {
 public:
  Team(int rank, int size) : rank_(rank), size_(size) {}

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] bool leads() const { return rank_ == 0; }

  /// Gives every rank's message, in the order of the ranks. All must name the same topic.
  std::vector<std::string> exchange(std::string_view topic, std::string_view message = {});
  void dismiss();

  /// If `action` throws on any rank, it throws on all, unless the team `is_broken`.
  template <class Action>
  void together(const Action& action) {
    if (is_inside_) return action();
    is_inside_ = true;
    has_parted_ = false;
    try {
      action();
    } catch (...) {
      is_inside_ = false;
      share_current_exception();
      throw;
    }
    is_inside_ = false;
    if (!has_parted_) exchange("the end");
  }

  template <class Action>
  void in_lockstep(const Action& action) {
    is_broken_ = true;
    action();
    is_broken_ = false;
  }
  /// Whether this rank failed in a lockstep. The others cannot be told, so the job must be ended.
  [[nodiscard]] bool is_broken() const { return is_broken_; }

  // These may be called only in a lockstep. Each works in place, and leaves the same bits on every
  // rank.
  /// MPI counts in `int`, so `bytes` must be less than 2 GiB.
  virtual void copy_from_leader(std::span<std::byte> bytes) = 0;
  virtual void sum(std::span<double> values) = 0;

 private:
  virtual std::vector<std::string> gather(const std::string& message) = 0;
  void share_current_exception();
  void throw_if_any_failed(const std::vector<std::string>& messages);

  int rank_;
  int size_;
  bool is_inside_ = false;
  bool has_parted_ = false;
  bool is_broken_ = false;
};

/// `Team::together`, or just the action if there is no team.
template <class Action>
void together(Team* team, const Action& action) {
  team == nullptr ? action() : team->together(action);
}

/// With no team, it is `holds` itself.
[[nodiscard]] bool on_any_rank(Team* team, std::string_view topic, bool holds);

/// One rank's examples within a batch of the whole team.
struct BatchShare {
  Team* team = nullptr;
  Index first = 0;
  /// If it is 0, the pass runs on one stand-in example, which must count for nothing.
  Index count = 0;
  Index total = 0;
  /// Of all `total` examples, if they are sequences that may differ in length.
  std::span<const Index> lengths{};

  [[nodiscard]] double weight() const {
    return static_cast<double>(count) / static_cast<double>(total);
  }
};

}  // namespace lamina
