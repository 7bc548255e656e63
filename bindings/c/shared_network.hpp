#pragma once

// Lets any number of threads use a network's handle, which a MultiLayerNetwork does not.

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <shared_mutex>

#include <lamina/lamina.h>
#include <lamina/network.hpp>
#include "bindings/c/handles.hpp"

namespace lamina::c {

struct Gate {
  /// Held while waiting for `access`, so that neither readers nor training can starve the other.
  std::mutex turnstile;
  std::shared_mutex access;
  std::atomic<int> readers = 0;
  std::atomic<bool> is_changing = false;
  std::atomic<bool> is_training = false;
};

/// The scores of an epoch's steps so far.
struct EpochScores {
  double total = 0;
  Index examples = 0;
};

class SharedNetwork final : public Handled {
 public:
  using Handle = lamina_network;
  static constexpr std::string_view noun = "network";

  explicit SharedNetwork(MultiLayerNetwork network) : network_(std::move(network)) {}

  void forget_other_threads() override;

 private:
  friend class Reading;
  friend class Changing;

  /// Throws InputError if a fork has left the network half changed.
  [[nodiscard]] std::shared_ptr<Gate> gate();

  MultiLayerNetwork network_;
  EpochScores epoch_scores_;
  std::shared_ptr<Gate> gate_ = std::make_shared<Gate>();
  bool is_lost_ = false;
  /// Whether the locks inside the network may be held by threads that are gone.
  std::atomic<bool> needs_rebuilding_ = false;
  std::list<MultiLayerNetwork> abandoned_;
};

/// Nothing changes the network while this lives.
class Reading {
 public:
  explicit Reading(const lamina_network* handle);
  Reading(const Reading&) = delete;
  Reading& operator=(const Reading&) = delete;
  ~Reading();

  const MultiLayerNetwork& operator*() const { return shared_->network_; }
  const MultiLayerNetwork* operator->() const { return &shared_->network_; }

 private:
  /// Whether this thread is in a callback of a call that reads the same network.
  [[nodiscard]] bool is_nested() const;

  std::shared_ptr<SharedNetwork> shared_;
  std::shared_ptr<Gate> gate_;
  std::shared_lock<std::shared_mutex> lock_;
  const Reading* outer_;
};

/// Nothing else uses the network while this lives, except in `make_way`.
class Changing {
 public:
  /// A `step` or `epochs` are refused while other epochs are under way.
  enum class Purpose { other, step, epochs };

  explicit Changing(lamina_network* handle, Purpose purpose = Purpose::other);
  Changing(const Changing&) = delete;
  Changing& operator=(const Changing&) = delete;
  ~Changing();

  MultiLayerNetwork& operator*() const { return shared_->network_; }
  MultiLayerNetwork* operator->() const { return &shared_->network_; }

  [[nodiscard]] EpochScores& epoch_scores() const { return shared_->epoch_scores_; }

  /// For a point at which the network is whole. It lets other calls in, and those of `action`.
  template <class Action>
  void make_way(const Action& action) {
    struct Return {
      Changing& self;
      ~Return() { self.lock(); }
    };
    unlock();
    const Return on_any_exit{*this};
    action();
  }

 private:
  void lock();
  void unlock();

  std::shared_ptr<SharedNetwork> shared_;
  std::shared_ptr<Gate> gate_;
  Purpose purpose_;
};

}  // namespace lamina::c
