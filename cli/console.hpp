#pragma once

// Results go to standard output, and everything else to standard error.

#include <chrono>
#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

#include <lamina/shape.hpp>
#include "cli/flags.hpp"
#include "commands/frontend.hpp"
#include "commands/progress.hpp"

namespace lamina::cli {

using Json = nlohmann::ordered_json;

/// A user's text, without the control characters that a terminal would obey.
[[nodiscard]] std::string terminal_safe(std::string_view text);

void print_text(std::string_view text);
void print_line(std::string_view line = {});
void print_json(const Json& json);
/// Throws if any result could not be written.
void finish_output();

/// A silent console drops results and logs alike.
void set_console_silent(bool is_silent);

void log_info(std::string_view message);
void log_warning(std::string_view message);
void log_error(std::string_view message);

/// Logs, and spells an option as its flag.
[[nodiscard]] commands::Frontend& console();

/// Shows how a long job is going: a bar that is redrawn on a terminal, else a line now and then.
class StatusLine {
 public:
  StatusLine();
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;
  ~StatusLine() { clear(); }

  /// Whether enough time has gone by to show anything new.
  [[nodiscard]] bool is_due() const;
  void show(const commands::Status& news);
  /// Shows the progress of checking a data set's images, and clears it at the end.
  void show_images_checked(Index done, Index total);
  /// Makes way for a line that stays.
  void clear();

 private:
  bool on_terminal_;
  bool is_drawn_ = false;
  std::chrono::steady_clock::time_point last_shown_ = std::chrono::steady_clock::now();
};

}  // namespace lamina::cli
