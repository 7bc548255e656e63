#include "cudnn_helpers/runtime/loader.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include <lamina/error.hpp>
#include "cudnn_helpers/build_info.hpp"
#include "cudnn_helpers/runtime/module.hpp"

namespace lamina {
namespace {

namespace fs = std::filesystem;
namespace build = cudnn::build_info;

using Entry = decltype(&lamina_cudnn_backend);

constexpr const char* module_variable = "LAMINA_CUDNN_MODULE";

struct CloseLibrary {
  void operator()(void* library) const { dlclose(library); }
};
using Library = std::unique_ptr<void, CloseLibrary>;

template <class Function>
Function* find_function(const Library& library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library.get(), name));
}

Entry open_module(const fs::path& path) {
  // CUDA's libraries register handlers for the program's exit, so they are never unmapped.
  const Library module(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE));
  if (!module) throw Error(fmt::format("its module does not load ({})", dlerror()));
  auto* fingerprint =
      find_function<decltype(lamina_cudnn_fingerprint)>(module, "lamina_cudnn_fingerprint");
  if (fingerprint == nullptr || std::string_view(fingerprint()) != build::fingerprint) {
    throw Error(
        fmt::format("{} is not the module of this build of Lamina, so rebuild the two "
                    "together",
                    path.string()));
  }
  return find_function<decltype(lamina_cudnn_backend)>(module, "lamina_cudnn_backend");
}

bool has_driver() {
  return Library(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE)) != nullptr;
}

/// Where the dynamic loader looks for this program's libraries, which lamina::cudnn adds to.
std::vector<fs::path> library_folders() {
  const Library program(dlopen(nullptr, RTLD_LAZY));
  Dl_serinfo size{};
  if (!program || dlinfo(program.get(), RTLD_DI_SERINFOSIZE, &size) != 0) return {};
  std::vector<Dl_serinfo> room(size.dls_size / sizeof(size) + 1, size);
  if (dlinfo(program.get(), RTLD_DI_SERINFO, room.data()) != 0) return {};
  const Dl_serpath* paths = room.front().dls_serpath;
  std::vector<fs::path> folders(size.dls_cnt);
  for (std::size_t i = 0; i < folders.size(); ++i) folders[i] = paths[i].dls_name;
  return folders;
}

/// That of the shared library that this code is part of, as in a Python package.
std::optional<fs::path> own_folder() {
  Dl_info info{};
  if (dladdr(module_variable, &info) == 0 || info.dli_fname == nullptr) return std::nullopt;
  const fs::path file(info.dli_fname);
  return file.is_absolute() ? std::optional(file.parent_path()) : std::nullopt;
}

std::vector<fs::path> module_folders() {
  std::vector<fs::path> folders = library_folders();
  if (const auto own = own_folder()) folders.insert(folders.begin(), {*own, *own / "lamina"});
  std::error_code failure;
  const fs::path program = fs::read_symlink("/proc/self/exe", failure).parent_path();
  if (!failure) folders.insert(folders.begin(), {program, program / build::folder_from_program});
  folders.insert(folders.end(), {build::install_folder, build::build_folder});
  return folders;
}

/// A folder may hold the module of another build, so a failure does not end the search.
Entry search_folders() {
  std::optional<std::string> first_failure;
  for (const fs::path& folder : module_folders()) {
    const fs::path path = folder / build::module_name;
    if (std::error_code unreadable; !fs::exists(path, unreadable)) continue;
    try {
      return open_module(path);
    } catch (const Error& error) {
      if (!first_failure) first_failure = error.what();
    }
  }
  throw Error(first_failure.value_or(
      fmt::format("{} is neither beside the program nor in {}, and {} does not give its path; "
                  "scripts/build makes it where the CUDA Toolkit and cuDNN 9 are installed",
                  build::module_name, build::install_folder, module_variable)));
}

Entry find_module() {
  if (const char* path = std::getenv(module_variable); path != nullptr && *path != '\0') {
    return open_module(fs::absolute(path));
  }
  if (!has_driver()) throw Error("this machine has no NVIDIA driver (libcuda.so.1)");
  return search_folders();
}

std::variant<Entry, std::string> start_module() {
  try {
    const Entry entry = find_module();
    entry({}, Storage::full);  // opens the GPU, which is what fails if there is none
    return entry;
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace

std::variant<const Backend*, std::string> cudnn_backend(const CudnnOptions& options,
                                                        Storage storage) {
  static const std::variant<Entry, std::string> module = start_module();
  if (const auto* obstacle = std::get_if<std::string>(&module)) return *obstacle;
  return std::get<Entry>(module)(options, storage);
}

}  // namespace lamina
