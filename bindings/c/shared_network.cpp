#include "bindings/c/shared_network.hpp"

#include <utility>

namespace lamina::c {
namespace {

constinit thread_local const Reading* innermost_reading = nullptr;

}  // namespace

// The other threads' calls will never end, so their locks are left behind.
void SharedNetwork::forget_other_threads() {
  if (gate_.use_count() == 1) return;
  is_lost_ = is_lost_ || gate_->is_changing;
  needs_rebuilding_ = needs_rebuilding_ || gate_->readers > 0;
  gate_ = std::make_shared<Gate>();
}

std::shared_ptr<Gate> SharedNetwork::gate() {
  if (is_lost_) {
    throw InputError(
        "another thread was changing this network when the process forked, so this copy is not "
        "whole; fork at another time, or load the model here");
  }
  if (!needs_rebuilding_) return gate_;
  const std::scoped_lock turn(gate_->turnstile);
  if (needs_rebuilding_) {
    MultiLayerNetwork copy = network_.clone();  // which takes none of those locks
    abandoned_.push_back(std::move(network_));
    network_ = std::move(copy);
    needs_rebuilding_ = false;
  }
  return gate_;
}

Reading::Reading(const lamina_network* handle)
    : shared_(object_of<SharedNetwork>(handle)), gate_(shared_->gate()), outer_(innermost_reading) {
  if (!is_nested()) {
    // A callback does not queue, since a change that is ahead of it may be waiting for its call.
    std::unique_lock turn(gate_->turnstile, std::defer_lock);
    if (outer_ == nullptr) turn.lock();
    lock_ = std::shared_lock(gate_->access);
  }
  ++gate_->readers;
  innermost_reading = this;
}

Reading::~Reading() {
  innermost_reading = outer_;
  --gate_->readers;
}

bool Reading::is_nested() const {
  for (const Reading* reading = outer_; reading != nullptr; reading = reading->outer_) {
    if (reading->gate_ == gate_) return true;
  }
  return false;
}

Changing::Changing(lamina_network* handle, Purpose purpose)
    : shared_(object_of<SharedNetwork>(handle)), gate_(shared_->gate()), purpose_(purpose) {
  // Even of another network, since two such callbacks could wait for each other.
  if (innermost_reading != nullptr) {
    throw InputError(
        "a callback cannot change a network while its call reads one; do that after the call");
  }
  lock();
  if (purpose != Purpose::other && gate_->is_training) {
    unlock();
    throw InputError("the network is training already; wait for that to end, or train a copy");
  }
  if (purpose == Purpose::epochs) gate_->is_training = true;
}

Changing::~Changing() {
  if (purpose_ == Purpose::epochs) gate_->is_training = false;
  unlock();
}

void Changing::lock() {
  const std::scoped_lock turn(gate_->turnstile);
  gate_->access.lock();
  gate_->is_changing = true;
}

void Changing::unlock() {
  gate_->is_changing = false;
  gate_->access.unlock();
}

}  // namespace lamina::c
