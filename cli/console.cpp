#include "cli/console.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include <nlohmann/json.hpp>

#include <lamina/error.hpp>

namespace lamina::cli {
namespace {

constexpr const char* erase_line = "\r\x1b[K";

bool console_is_silent = false;

int terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

/// A failure to write is ignored: there is nowhere left to report it.
void log(std::string_view prefix, std::string_view message) {
  if (!console_is_silent)
    std::fputs(fmt::format("{}{}\n", prefix, terminal_safe(with_flags(message))).c_str(), stderr);
}

/// `colour` is a terminal's code for it.
std::string log_prefix(std::string_view level, int colour) {
  const char* terminal = std::getenv("TERM");
  const bool has_colours =
      isatty(STDERR_FILENO) != 0 && terminal != nullptr && std::string_view(terminal) != "dumb";
  return has_colours ? fmt::format("\x1b[1;{}m{}\x1b[m: ", colour, level)
                     : fmt::format("{}: ", level);
}

class Console final : public commands::Frontend {
 public:
  void notice(std::string_view message) override { log_info(message); }
  void warning(std::string_view message) override { log_warning(message); }
  [[nodiscard]] std::string option(std::string_view name) const override {
    std::string flag = fmt::format("--{}", name);
    std::ranges::replace(flag, '_', '-');
    return flag;
  }
};

}  // namespace

commands::Frontend& console() {
  static Console only;
  return only;
}

void set_console_silent(bool is_silent) { console_is_silent = is_silent; }

std::string terminal_safe(std::string_view text) {
  std::string result(text);
  std::ranges::replace_if(result, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return result;
}

void print_text(std::string_view text) {
  if (!console_is_silent) fmt::print("{}", text);
}

void print_line(std::string_view line) {
  if (!console_is_silent) fmt::print("{}\n", line);
}

void print_json(const Json& json) {
  // A file's name need not be UTF-8.
  print_line(json.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace));
}

void finish_output() {
  if (std::fflush(stdout) != 0) throw Error("cannot write to standard output; is the disk full?");
}

void log_info(std::string_view message) { log("", message); }
void log_warning(std::string_view message) { log(log_prefix("warning", 33), message); }
void log_error(std::string_view message) { log(log_prefix("error", 31), message); }

StatusLine::StatusLine() : on_terminal_(isatty(STDERR_FILENO) != 0) {}

bool StatusLine::is_due() const {
  using namespace std::chrono_literals;
  return !console_is_silent &&
         std::chrono::steady_clock::now() - last_shown_ >= (on_terminal_ ? 100ms : 5s);
}

void StatusLine::show(const commands::Status& news) {
  const auto& [status, done] = news;
  last_shown_ = std::chrono::steady_clock::now();
  if (!on_terminal_) {
    log_info(status);
    return;
  }
  const int room = terminal_width() - 1;  // a line that wraps cannot be redrawn
  const int cells = std::clamp(room - static_cast<int>(status.size()) - 3, 0, 30);
  const int filled = static_cast<int>(cells * std::clamp(done, 0.0, 1.0));
  std::string line = terminal_safe(status);
  if (cells > 0) line = fmt::format("[{:#<{}}{:.<{}}] {}", "", filled, "", cells - filled, line);
  std::fputs((erase_line + line.substr(0, room)).c_str(), stderr);
  is_drawn_ = true;
}

void StatusLine::show_images_checked(Index done, Index total) {
  if (done == total) {
    clear();
  } else if (is_due()) {
    show(commands::checking_images(done, total));
  }
}

void StatusLine::clear() {
  if (is_drawn_) std::fputs(erase_line, stderr);
  is_drawn_ = false;
  last_shown_ = std::chrono::steady_clock::now();
}

}  // namespace lamina::cli
