#pragma once

// Facts about the machine, as Linux reports them.

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace lamina {

[[nodiscard]] std::string processor_name();

/// The CPUs in this thread's affinity mask. It allocates nothing.
[[nodiscard]] int visible_cpus();

/// The folders of the cgroups (v1 or v2) whose `controller` binds this process: each one from the
/// mount point down to its own. `root` stands for "/".
[[nodiscard]] std::vector<std::filesystem::path> cgroups_of(std::string_view controller,
                                                            const std::filesystem::path& root);

/// How many more bytes this process can use: the least that free memory and swap, its cgroups and
/// its limit on address space allow.
[[nodiscard]] std::size_t available_memory(const std::filesystem::path& root = "/");

/// Throws an InputError that names `what` unless that much is available. Linux would grant it, and
/// end the process that then used it.
void require_memory(std::size_t bytes, std::string_view what);

/// The most memory that this process has held at once.
[[nodiscard]] std::size_t peak_resident_memory();

}  // namespace lamina
