#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace lamina {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

/// A file open for reading. Its errors leave the path out: callers add it once, with `naming`.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);
  /// Reads memory that outlives it. It has no descriptor.
  explicit InputFile(std::span<const std::byte> bytes);

  /// Throws if the file is a pipe or the like, whose size is not known.
  [[nodiscard]] std::uint64_t size() const;
  [[nodiscard]] int descriptor() const;
  void seek(std::uint64_t position);
  /// Fills `bytes`, or throws because the file is cut short.
  void read(std::span<std::byte> bytes);
  /// Stops early at the end of the file.
  [[nodiscard]] std::string read_up_to(std::size_t count);

 private:
  std::size_t read_some(void* to, std::size_t count);

  std::unique_ptr<std::FILE, CloseFile> file_;
  std::optional<std::uint64_t> size_in_memory_;
};

/// Replaces a file whole or not at all: until `commit`, the bytes go to a temporary beside it.
/// Errors name the path.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& target);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// Replaces the first bytes that were written, as for a header that counts what follows it.
  void overwrite_start(std::string_view text);
  /// Syncs the file to disk and gives it its name in one step.
  void commit();

 private:
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  std::unique_ptr<std::FILE, CloseFile> file_;
};

}  // namespace lamina
