#include "bindings/c/call.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "bindings/c/boundary.hpp"
#include "core/text.hpp"

namespace lamina::c {
namespace {

constexpr std::chrono::nanoseconds shortest_pause = std::chrono::milliseconds(1);
constexpr std::chrono::nanoseconds longest_pause = std::chrono::milliseconds(250);
/// A Python callback waits for the interpreter's lock, which may take longer than a step.
constexpr int pause_per_callback = 50;

}  // namespace

Call::Call(lamina_monitor* monitor, std::string activity)
    : monitor_(monitor == nullptr ? nullptr : object_of<Monitor>(monitor)),
      status_{std::move(activity), unknown_share},
      next_progress_(Clock::now() + shortest_pause),
      interruptions_([this](Index predicted) { go_on(predicted); }) {
  throw_if_cancelled();
}

void Call::notice(std::string_view message) { send_line(LAMINA_EVENT_NOTICE, message); }
void Call::warning(std::string_view message) { send_line(LAMINA_EVENT_WARNING, message); }

std::string Call::option(std::string_view name) const { return fmt::format("\"{}\"", name); }

void Call::show(commands::Status status) {
  status_ = std::move(status);
  go_on(0);
}

bool Call::is_progress_due() const {
  return wants(LAMINA_EVENT_PROGRESS) && Clock::now() >= next_progress_;
}

void Call::send(lamina_event event) {
  if (!wants(event.kind)) return;
  event.user_data = monitor_->user_data;
  if (event.text == nullptr) event.text = "";
  if (event.json == nullptr) event.json = "{}";
  const auto call_back = [&] { is_cancelled_by_callback_ |= monitor_->callback(&event) != 0; };
  held_ != nullptr ? held_->make_way(call_back) : call_back();
  throw_if_cancelled();
}

bool Call::is_cancelled() const {
  return is_cancelled_by_callback_ || (monitor_ && monitor_->is_cancelled);
}

bool Call::wants(std::int32_t kind) const { return monitor_ && (monitor_->events & kind) != 0; }

void Call::send_line(std::int32_t kind, std::string_view line) {
  const std::string text = printable(line);
  lamina_event event{};
  event.kind = kind;
  event.text = text.c_str();
  send(event);
}

void Call::go_on(Index predicted) {
  predicted_ += predicted;
  throw_if_cancelled();
  if (!is_progress_due()) return;
  std::string text = status_.text;
  lamina_event event{};
  event.kind = LAMINA_EVENT_PROGRESS;
  event.done = status_.done;
  if (total_ && predicted_ > 0) {
    text += fmt::format(": {}{}", predicted_, *total_ > 0 ? fmt::format(" of {}", *total_) : "");
    if (*total_ > 0) event.done = static_cast<double>(predicted_) / static_cast<double>(*total_);
  }
  if (event.done > 1) event.done = 1;
  event.text = text.c_str();
  const Clock::time_point start = Clock::now();
  try {
    send(event);
  } catch (const abi::__forced_unwind&) {
    // Python ends its daemon threads in this way as it exits. The hook may be in a parallel region,
    // whose workers still use this stack, so the thread waits for the process to end.
    while (true) pause();
  }
  const Clock::time_point end = Clock::now();
  next_progress_ =
      end + std::clamp(pause_per_callback * (end - start), shortest_pause, longest_pause);
}

void Call::throw_if_cancelled() const {
  if (!defers_cancellation_ && is_cancelled()) throw Cancelled{};
}

}  // namespace lamina::c

using namespace lamina::c;

lamina_status lamina_monitor_create(lamina_callback callback, void* user_data, int32_t events,
                                    lamina_monitor** monitor) {
  return guarded([&] {
    lamina_monitor*& handle = cleared(monitor, "monitor");
    if ((events & ~LAMINA_EVENT_ALL) != 0) {
      throw lamina::InputError(
          "events: it has an unknown kind; give a sum of LAMINA_EVENT_ values");
    }
    auto object = std::make_shared<Monitor>();
    object->callback = callback;
    object->user_data = user_data;
    object->events = callback == nullptr ? 0 : events;
    handle = static_cast<lamina_monitor*>(add_handle(std::move(object)));
  });
}

lamina_status lamina_monitor_cancel(lamina_monitor* monitor) {
  return guarded([&] { object_of<Monitor>(monitor)->is_cancelled = true; });
}

lamina_status lamina_monitor_free(lamina_monitor* monitor) {
  return guarded([&] { free_handle<Monitor>(monitor); });
}
