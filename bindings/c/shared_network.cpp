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
  gate_ = std::make_shared<Gate>();
}

std::shared_ptr<Gate> SharedNetwork::gate() const {
  if (!is_lost_) return gate_;
  throw InputError(
      "another thread was changing this network when the process forked, so this copy is not "
      "whole; fork at another time, or load the model here");
}

Reading::Reading(const lamina_network* handle)
    : shared_(object_of<SharedNetwork>(handle)), gate_(shared_->gate()), outer_(innermost_reading) {
  if (!is_under_way(*shared_)) {
    const std::scoped_lock turn(gate_->turnstile);
    lock_ = std::shared_lock(gate_->access);
  }
  innermost_reading = this;
}

Reading::~Reading() { innermost_reading = outer_; }

bool Reading::is_under_way(const SharedNetwork& network) {
  for (const Reading* reading = innermost_reading; reading != nullptr; reading = reading->outer_) {
    if (reading->shared_.get() == &network) return true;
  }
  return false;
}

Changing::Changing(lamina_network* handle, Purpose purpose)
    : shared_(object_of<SharedNetwork>(handle)), gate_(shared_->gate()), purpose_(purpose) {
  if (Reading::is_under_way(*shared_)) {
    throw InputError(
        "a callback cannot change the network that its call is reading; do that after the call");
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
