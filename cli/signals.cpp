#include "cli/signals.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <string_view>

namespace lamina::cli {
namespace {

// `timeout` and other wrappers signal the process and then its group, which is one request.
constexpr std::int64_t echo_milliseconds = 50;
constexpr std::int64_t grace_milliseconds = 10'000;
constexpr std::int64_t saving_milliseconds = 300'000;

std::atomic<int> requested = 0;
std::atomic<std::int64_t> requested_at = 0;
/// When the program last looked for a request or ended a save, and the longest it has not looked.
std::atomic<std::int64_t> alive_at = 0;
std::atomic<std::int64_t> longest_silence = 0;
std::atomic<bool> is_save_under_way = false;

/// With a call that is safe in a signal handler.
std::int64_t milliseconds_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return std::int64_t{now.tv_sec} * 1000 + now.tv_nsec / 1'000'000;
}

void end_by(int number) {
  std::signal(number, SIG_DFL);
  std::raise(number);
}

void on_signal(int number) {
  if (requested == 0) {
    requested_at = milliseconds_now();
    requested = number;
    alarm(1);
  } else if (number == SIGINT && milliseconds_now() - requested_at > echo_milliseconds) {
    end_by(SIGINT);
  }
}

/// A run with slow steps gets several steps' time.
bool is_overdue() {
  const std::int64_t allowed = is_save_under_way ? saving_milliseconds : grace_milliseconds;
  return milliseconds_now() - std::max<std::int64_t>(requested_at, alive_at) >
         allowed + 4 * longest_silence;
}

void on_alarm(int /*number*/) {
  if (requested == 0) {
    end_by(SIGALRM);  // it is not ours
  } else if (!is_overdue()) {
    alarm(1);
  } else {
    constexpr std::string_view message =
        "\nerror: the run did not stop in time, and was ended; --resume goes on from its last "
        "checkpoint\n";
    // A full pipe may be the very thing that holds the run up.
    if (pollfd log{STDERR_FILENO, POLLOUT, 0}; poll(&log, 1, 0) == 1) {
      [[maybe_unused]] const auto written = write(STDERR_FILENO, message.data(), message.size());
    }
    end_by(requested);
  }
}

void handle(int number, void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigemptyset(&action.sa_mask);
  sigaction(number, &action, nullptr);
}

}  // namespace

void defer_stop_signals() {
  alive_at = milliseconds_now();
  handle(SIGALRM, on_alarm);
  for (const int number : {SIGINT, SIGTERM}) handle(number, on_signal);
  // A closed terminal stops the run too, unless `nohup` has said otherwise.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) handle(SIGHUP, on_signal);
  // Ctrl-C also ends the reader of a pipe, such as `tee`, which must not end the run unsaved.
  std::signal(SIGPIPE, SIG_IGN);
}

void ignore_stop_signals() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) std::signal(number, SIG_IGN);
}

int stop_signal() { return requested; }

bool poll_stop_signal() {
  const std::int64_t now = milliseconds_now();
  longest_silence = std::max<std::int64_t>(longest_silence, now - alive_at.exchange(now));
  return requested != 0;
}

void set_saving(bool is_saving) {
  alive_at = milliseconds_now();
  is_save_under_way = is_saving;
}

}  // namespace lamina::cli
