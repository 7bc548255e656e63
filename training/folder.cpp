#include "training/folder.hpp"

#include <fmt/core.h>
#include <sys/file.h>

#include <array>
#include <cerrno>
#include <string>
#include <string_view>
#include <system_error>

#include <lamina/error.hpp>

namespace lamina::training {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view checkpoint_name = "checkpoint.safetensors";
constexpr std::string_view model_name = "model.safetensors";
constexpr std::string_view best_name = "best.safetensors";
constexpr std::string_view metrics_name = "metrics.jsonl";
constexpr std::string_view report_name = "report.html";
constexpr std::string_view events_name = "events.out.tfevents.lamina";
// The checkpoint is first, so that it never outlasts a file that it counts on.
constexpr std::array file_names{checkpoint_name, model_name,  best_name,
                                metrics_name,    report_name, events_name};

constexpr std::string_view abandoned_name = "run.abandoned";
constexpr std::string_view lock_name = ".lock";
constexpr std::string_view publishing_name = ".publishing";

RunFiles plain_in(const fs::path& folder) { return {folder}; }
RunFiles partial_in(const fs::path& folder) { return {folder, /*is_partial=*/true}; }

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    throw InputError(fmt::format("{}: cannot make this folder: {}; choose another output folder",
                                 folder.string(), error.message()));
  }
}

/// The kernel frees the lock when the process ends, however it ends. The file itself means nothing.
FolderLock lock(const fs::path& folder, RunObserver& observer) {
  make_folder(folder);
  const fs::path path = folder / lock_name;
  FolderLock file(std::fopen(path.c_str(), "abe"));
  if (file && flock(fileno(file.get()), LOCK_EX | LOCK_NB) == 0) return file;
  const int error = errno;
  if (error == EWOULDBLOCK) {
    throw InputError(fmt::format(
        "{}: another run is using this folder; wait for it to end, or choose another output folder",
        folder.string()));
  }
  const std::string cause = std::generic_category().message(error);
  if (!file) {
    throw InputError(
        fmt::format("{}: cannot write: {}; choose another output folder", path.string(), cause));
  }
  observer.on_warning(fmt::format(
      "{}: cannot be locked: {}; see that no other run uses this folder", folder.string(), cause));
  return file;
}

/// As AtomicFile names them: "<file>.<process>-<serial>.tmp".
bool is_temporary_of(const fs::path& file, const fs::path& path) {
  const std::string numbers = path.stem().extension();
  return path.extension() == ".tmp" && path.stem().stem() == file.filename() &&
         numbers.size() > 1 && numbers.find_first_not_of(".-0123456789") == std::string::npos;
}

void remove_temporaries(const RunFiles& files) {
  for (const fs::directory_entry& entry : fs::directory_iterator(files.folder)) {
    for (const std::string_view name : file_names) {
      if (is_temporary_of(files / name, entry.path())) fs::remove(entry.path());
    }
  }
}

void remove_files(const RunFiles& files) {
  for (const std::string_view name : file_names) fs::remove(files / name);
}

void move_files(const RunFiles& from, const RunFiles& to) {
  for (const std::string_view name : file_names) {
    if (fs::exists(from / name)) fs::rename(from / name, to / name);
  }
}

bool has_weights(const RunFiles& files) {
  return fs::exists(files.checkpoint()) || fs::exists(files.model()) || fs::exists(files.best());
}

/// A name that cannot be written is refused now, and not after days of training.
void require_plain_files(const RunFiles& files) {
  for (const std::string_view name : file_names) {
    const fs::path path = files / name;
    if (fs::exists(path) && !fs::is_regular_file(path)) {
      throw InputError(fmt::format(
          "{}: is not a plain file; move it, or choose another output folder", path.string()));
    }
  }
}

/// Several files cannot be renamed in one step, so a marker says that they are on their way, and
/// whoever opens the folder next moves those that are left.
void complete_publishing(const fs::path& folder) {
  if (!fs::exists(folder / publishing_name)) return;
  move_files(partial_in(folder), plain_in(folder));
  if (const fs::path abandoned = folder / abandoned_name; fs::is_directory(abandoned)) {
    remove_files(plain_in(abandoned));
    if (fs::is_empty(abandoned)) fs::remove(abandoned);
  }
  fs::remove(folder / publishing_name);
}

/// Someone may only have forgotten to resume.
void set_aside(const RunFiles& files, RunObserver& observer) {
  const RunFiles abandoned = plain_in(files.folder / abandoned_name);
  make_folder(abandoned.folder);
  remove_files(abandoned);
  move_files(files, abandoned);
  observer.on_warning(fmt::format(
      "starting afresh without resuming; until this run ends, the unfinished one is kept in {}",
      abandoned.folder.string()));
}

}  // namespace

fs::path RunFiles::operator/(std::string_view name) const {
  std::string own(name);
  if (is_partial) own.insert(own.rfind('.'), ".partial");
  return folder / own;
}

fs::path RunFiles::checkpoint() const { return *this / checkpoint_name; }
fs::path RunFiles::model() const { return *this / model_name; }
fs::path RunFiles::best() const { return *this / best_name; }
fs::path RunFiles::metrics() const { return *this / metrics_name; }
fs::path RunFiles::report() const { return *this / report_name; }
fs::path RunFiles::events() const { return *this / events_name; }

void Unlock::operator()(std::FILE* file) const {
  flock(fileno(file), LOCK_UN);
  std::fclose(file);
}

RunFolder::RunFolder(const fs::path& folder, bool resume, RunObserver& observer)
    : lock_(lock(folder, observer)), working_{folder} {
  const RunFiles partial = partial_in(folder);
  for (const RunFiles& files : {working_, partial}) {
    require_plain_files(files);
    remove_temporaries(files);
  }
  complete_publishing(folder);
  // The run to resume is the one that was started last.
  if (fs::exists(partial.metrics()) || fs::exists(partial.checkpoint())) working_ = partial;
  if (!resume || !fs::exists(working_.checkpoint())) start_afresh(observer);
}

void RunFolder::start_afresh(RunObserver& observer) {
  const fs::path folder = working_.folder;
  if (fs::exists(partial_in(folder).checkpoint())) set_aside(partial_in(folder), observer);
  remove_files(partial_in(folder));
  working_.is_partial = has_weights(plain_in(folder));
  if (working_.is_partial) {
    observer.on_notice(
        fmt::format("{} keeps its earlier run until this one ends", folder.string()));
  } else {
    remove_files(working_);
  }
}

void RunFolder::publish() {
  if (!working_.is_partial) return;
  const RunFiles plain = plain_in(working_.folder);
  for (const std::string_view name : file_names) {
    if (!fs::exists(working_ / name)) fs::remove(plain / name);
  }
  AtomicFile(plain.folder / publishing_name).commit();
  complete_publishing(plain.folder);
  working_ = plain;
}

}  // namespace lamina::training
