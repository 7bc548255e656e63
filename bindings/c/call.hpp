#pragma once

#include <atomic>
#include <chrono>
#include <limits>
#include <memory>
#include <string>

#include <lamina/lamina.h>
#include "bindings/c/handles.hpp"
#include "bindings/c/shared_network.hpp"
#include "commands/frontend.hpp"
#include "commands/progress.hpp"
#include "core/interruption.hpp"

namespace lamina::c {

struct Monitor final : Handled {
  using Handle = lamina_monitor;
  static constexpr std::string_view noun = "monitor";

  lamina_callback callback = nullptr;
  void* user_data = nullptr;
  std::int32_t events = 0;
  std::atomic<bool> is_cancelled = false;
};

inline constexpr double unknown_share = std::numeric_limits<double>::quiet_NaN();

/// One call's side of a monitor, which may be null. While it lives, the library's long loops report
/// progress to it. Once the call is cancelled, they and its own functions throw Cancelled.
class Call final : public commands::Frontend {
 public:
  /// `activity` is its progress until there is more to say.
  Call(lamina_monitor* monitor, std::string activity);

  void notice(std::string_view message) override;
  void warning(std::string_view message) override;
  [[nodiscard]] std::string option(std::string_view name) const override;

  /// It stands until the next, and is sent when that is due.
  void show(commands::Status status);
  /// Has the examples that a network runs counted. `total` is 0 if it is not known.
  void count_predictions(Index total) { total_ = total; }
  [[nodiscard]] bool is_progress_due() const;
  /// Any pointer in it may be null.
  void send(lamina_event event);

  /// From now on nothing throws, because training asks `is_cancelled` and ends in good order.
  void defer_cancellation(bool defers = true) { defers_cancellation_ = defers; }
  [[nodiscard]] bool is_cancelled() const;
  /// Callbacks then run while the network is open to other calls.
  void make_way_in(Changing& network) { held_ = &network; }

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] bool wants(std::int32_t kind) const;
  void send_line(std::int32_t kind, std::string_view line);
  void go_on(Index predicted);
  void throw_if_cancelled() const;

  std::shared_ptr<const Monitor> monitor_;
  commands::Status status_;
  std::optional<Index> total_;
  Index predicted_ = 0;
  Clock::time_point next_progress_;
  bool is_cancelled_by_callback_ = false;
  bool defers_cancellation_ = false;
  Changing* held_ = nullptr;
  InterruptionScope interruptions_;
};

}  // namespace lamina::c
