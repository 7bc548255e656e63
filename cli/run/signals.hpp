#pragma once

namespace lamina::cli {

/// From now on, Ctrl-C, SIGTERM and SIGHUP ask the program to stop, and end it only if it fails to
/// in good time. A second Ctrl-C ends it at once.
void defer_stop_signals();

/// For a rank that stops when rank 0 does.
void ignore_stop_signals();

/// The signal that has asked the program to stop, or 0.
[[nodiscard]] int stop_signal();

/// Thrown to leave work that is no longer wanted.
struct StopRequest {};
void throw_if_asked_to_stop();

/// While one lives, a program that has been asked to stop gets minutes longer, for a slow disk.
class TimeToSave {
 public:
  TimeToSave();
  TimeToSave(const TimeToSave&) = delete;
  TimeToSave& operator=(const TimeToSave&) = delete;
  ~TimeToSave();
};

}  // namespace lamina::cli
