#include "core/interruption.hpp"

#include <utility>

namespace lamina {
namespace {

constinit thread_local const InterruptionScope::Hook* current_hook = nullptr;

}  // namespace

InterruptionScope::InterruptionScope(Hook hook)
    : hook_(std::move(hook)), outer_(std::exchange(current_hook, hook_ ? &hook_ : nullptr)) {}

InterruptionScope::~InterruptionScope() { current_hook = outer_; }

void allow_interruption(Index predicted) {
  if (current_hook != nullptr) (*current_hook)(predicted);
}

}  // namespace lamina
