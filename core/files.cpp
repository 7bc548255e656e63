#include "core/files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <system_error>
#include <utility>

#include <lamina/error.hpp>

namespace lamina {
namespace {

namespace fs = std::filesystem;

std::string last_error() { return std::generic_category().message(errno); }

[[noreturn]] void fail_to_write(const fs::path& path) {
  throw Error(
      fmt::format("{}: cannot write: {}; check that the folder exists, is writable and has room",
                  path.string(), last_error()));
}

fs::path temporary_beside(const fs::path& target) {
  // A rename would put a plain file in the place of a device or a pipe.
  std::error_code ignored;
  if (const auto status = fs::status(target, ignored); exists(status) && !is_regular_file(status)) {
    throw InputError(fmt::format("{}: is not a plain file; give a file name", target.string()));
  }
  static std::atomic<unsigned> serial = 0;
  return fmt::format("{}.{}-{}.tmp", target.string(), getpid(), serial++);
}

/// Makes a rename last through a power cut. Some file systems cannot, which is no reason to fail.
void sync_folder_of(const fs::path& path) {
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  if (const int descriptor = open(folder.c_str(), O_RDONLY | O_CLOEXEC); descriptor >= 0) {
    fsync(descriptor);
    close(descriptor);
  }
}

}  // namespace

InputFile::InputFile(const fs::path& path) : file_(std::fopen(path.c_str(), "rbe")) {
  if (!file_) throw InputError(fmt::format("cannot open: {}; check the path", last_error()));
  if (std::error_code ignored; fs::is_directory(path, ignored)) {
    throw InputError("is a folder; give the path of a file");
  }
}

InputFile::InputFile(std::span<const std::byte> bytes) : size_in_memory_(bytes.size()) {
  if (bytes.empty()) throw InputError("there are no bytes; give those of a whole file");
  // A stream that is open for reading never writes to its buffer.
  file_.reset(fmemopen(const_cast<std::byte*>(bytes.data()), bytes.size(), "rb"));
  if (!file_) throw Error(fmt::format("cannot read from memory: {}", last_error()));
}

std::uint64_t InputFile::size() const {
  if (size_in_memory_) return *size_in_memory_;
  struct stat status{};
  if (fstat(descriptor(), &status) != 0 || !S_ISREG(status.st_mode)) {
    throw InputError("is not a plain file; save it to one first");
  }
  return status.st_size;
}

int InputFile::descriptor() const { return fileno(file_.get()); }

void InputFile::seek(std::uint64_t position) {
  if (fseeko(file_.get(), static_cast<off_t>(position), SEEK_SET) != 0) {
    throw InputError(fmt::format("cannot read: {}", last_error()));
  }
}

std::size_t InputFile::read_some(void* to, std::size_t count) {
  const std::size_t got = count == 0 ? 0 : std::fread(to, 1, count, file_.get());
  if (std::ferror(file_.get()) != 0) throw InputError(fmt::format("cannot read: {}", last_error()));
  return got;
}

void InputFile::read(std::span<std::byte> bytes) {
  if (read_some(bytes.data(), bytes.size()) != bytes.size()) {
    throw InputError("the file is truncated; copy or download it again");
  }
}

std::string InputFile::read_up_to(std::size_t count) {
  constexpr std::size_t chunk = std::size_t{1} << 16;
  std::string text;
  while (text.size() < count && std::feof(file_.get()) == 0) {
    const std::size_t start = text.size();
    text.resize(std::min(count, start + chunk));
    text.resize(start + read_some(text.data() + start, text.size() - start));
  }
  return text;
}

AtomicFile::AtomicFile(const fs::path& target)
    : target_(target),
      temporary_(temporary_beside(target)),
      file_(std::fopen(temporary_.c_str(), "wbe")) {
  if (!file_) fail_to_write(target_);
}

AtomicFile::~AtomicFile() {
  std::error_code ignored;
  fs::remove(temporary_, ignored);
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size())
    fail_to_write(target_);
}

void AtomicFile::overwrite_start(std::string_view text) {
  if (fseeko(file_.get(), 0, SEEK_SET) != 0) fail_to_write(target_);
  write(text);
  if (fseeko(file_.get(), 0, SEEK_END) != 0) fail_to_write(target_);
}

void AtomicFile::commit() {
  if (std::fflush(file_.get()) != 0 || fsync(fileno(file_.get())) != 0 ||
      std::rename(temporary_.c_str(), target_.c_str()) != 0) {
    fail_to_write(target_);
  }
  sync_folder_of(target_);
}

}  // namespace lamina
