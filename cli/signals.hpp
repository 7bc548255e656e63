#pragma once

namespace lamina::cli {

/// From now on, Ctrl-C, SIGTERM and SIGHUP ask the program to stop, and end it only if it fails to
/// in good time. A second Ctrl-C ends it at once.
void defer_stop_signals();

/// For a rank that stops when rank 0 does.
void ignore_stop_signals();

/// The signal that has asked the program to stop, or 0.
[[nodiscard]] int stop_signal();

/// Whether there is such a signal. Each call also shows that the run is not stuck.
[[nodiscard]] bool poll_stop_signal();

/// While it saves, a program that has been asked to stop gets minutes longer, for a slow disk.
void set_saving(bool is_saving);

}  // namespace lamina::cli
