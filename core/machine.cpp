#include "core/machine.hpp"

#include <fmt/core.h>
#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <limits>
#include <locale>
#include <optional>

#include "core/text.hpp"

namespace lamina {
namespace {

namespace fs = std::filesystem;

/// The number after `key` at the start of a line, or the file's first if there is no key.
std::optional<std::size_t> number_in(const fs::path& file, std::string_view key = {}) {
  std::ifstream lines(file);
  lines.imbue(std::locale::classic());
  for (std::string word; !key.empty() && lines >> word && word != key;) {
    lines.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  std::size_t number = 0;
  if (lines >> number) return number;
  return std::nullopt;
}

std::size_t left_of(std::size_t limit, std::size_t used) { return limit - std::min(limit, used); }

}  // namespace

std::string processor_name() {
  std::ifstream lines("/proc/cpuinfo");
  for (std::string line; std::getline(lines, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unknown";
}

int visible_cpus() {
  std::array<cpu_set_t, 8> mask{};  // Linux is built for 8,192 CPUs at most
  if (sched_getaffinity(0, sizeof mask, mask.data()) != 0) return 1;
  return CPU_COUNT_S(sizeof mask, mask.data());
}

std::vector<fs::path> cgroups_of(std::string_view controller, const fs::path& root) {
  const fs::path mount = root / "sys/fs/cgroup";
  std::vector<fs::path> folders{mount};
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(lines, id, ':') &&
                                           std::getline(lines, controllers, ':') &&
                                           std::getline(lines, group);) {
    const std::string wanted = std::string(",").append(controller).append(",");
    if (!controllers.empty() && ("," + controllers + ",").find(wanted) == std::string::npos)
      continue;
    fs::path folder = controllers.empty() ? mount : mount / controller;
    folders.push_back(folder);
    for (const fs::path& part : fs::path(group).relative_path()) folders.push_back(folder /= part);
  }
  return folders;
}

std::size_t available_memory(const fs::path& root) {
  constexpr std::size_t kib = 1024;
  std::size_t least = std::numeric_limits<std::size_t>::max();
  const fs::path meminfo = root / "proc/meminfo";
  if (const auto free = number_in(meminfo, "MemAvailable:")) {
    least = (*free + number_in(meminfo, "SwapFree:").value_or(0)) * kib;
  }
  // The kernel evicts a cgroup's page cache when it needs room, so only anonymous memory counts as
  // used.
  for (const fs::path& group : cgroups_of("memory", root)) {
    for (const auto& [file, used] :
         {std::pair("memory.max", "anon"), std::pair("memory.limit_in_bytes", "total_rss")}) {
      if (const auto limit = number_in(group / file)) {
        least =
            std::min(least, left_of(*limit, number_in(group / "memory.stat", used).value_or(0)));
      }
    }
  }
  if (rlimit space{}; getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY) {
    const std::size_t mapped = number_in(root / "proc/self/status", "VmSize:").value_or(0) * kib;
    least = std::min(least, left_of(space.rlim_cur, mapped));
  }
  return least;
}

void require_memory(std::size_t bytes, std::string_view what) {
  constexpr std::size_t not_worth_asking = std::size_t{16} << 20;
  if (bytes <= not_worth_asking) return;
  if (const std::size_t available = available_memory(); bytes > available) {
    throw InputError(
        fmt::format("{} need {}, past the limit of {} that free memory sets; use fewer", what,
                    format_bytes(bytes), format_bytes(available)));
  }
}

std::size_t peak_resident_memory() {
  return number_in("/proc/self/status", "VmHWM:").value_or(0) * 1024;
}

}  // namespace lamina
