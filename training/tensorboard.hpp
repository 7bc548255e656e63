#pragma once

// TensorBoard's event files: `Event` protocol buffers, framed as TFRecords.

#include <string>

#include "training/history.hpp"

namespace lamina::training {

/// The record that starts a file.
[[nodiscard]] std::string first_event();

/// A record with a scalar for each figure, such as "train/score".
[[nodiscard]] std::string event_of(const Measurement& measurement);

}  // namespace lamina::training
