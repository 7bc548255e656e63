#include "cli/console.hpp"

#include <fmt/core.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <algorithm>
#include <cstdio>
#include <memory>

#include <lamina/error.hpp>

namespace lamina::cli {
namespace {

void log(spdlog::level::level_enum level, std::string_view message) {
  static spdlog::logger logger("lamina", std::make_shared<spdlog::sinks::stderr_color_sink_st>());
  logger.set_pattern(level == spdlog::level::info ? "%v" : "%^%l%$: %v");
  logger.log(level, "{}", printable(message));
}

}  // namespace

void print_line(std::string_view line) { fmt::print("{}\n", line); }
void print_json(const Json& json) { print_line(dump_json(json, 2)); }

void finish_output() {
  if (std::fflush(stdout) != 0) throw Error("cannot write to standard output; is the disk full?");
}

void log_info(std::string_view message) { log(spdlog::level::info, message); }
void log_warning(std::string_view message) { log(spdlog::level::warn, message); }
void log_error(std::string_view message) { log(spdlog::level::err, message); }

std::string printable(std::string_view text) {
  std::string result(text);
  std::ranges::replace_if(result, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return result;
}

Table::Table(std::vector<std::string> headings) {
  for (std::string& heading : headings) {
    to_the_right_.push_back(heading.starts_with('>'));
    if (to_the_right_.back()) heading.erase(0, 1);
  }
  add(std::move(headings));
}

void Table::print() const {
  std::vector<std::size_t> widths(to_the_right_.size());
  for (const auto& row : rows_) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows_) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      line += to_the_right_[i] ? fmt::format("{:>{}}  ", cell, widths[i])
                               : fmt::format("{:<{}}  ", cell, widths[i]);
    }
    print_line(line.erase(line.find_last_not_of(' ') + 1));
  }
}

}  // namespace lamina::cli
