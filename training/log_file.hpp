#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include <lamina/shape.hpp>
#include "core/files.hpp"

namespace lamina::training {

/// A file that only grows, and that a resumed run cuts back to where its checkpoint was made.
class LogFile {
 public:
  /// Keeps the first `bytes` bytes, which the file must have. Makes the file if there is none.
  LogFile(std::filesystem::path path, Index bytes);

  /// Other programs see the bytes at once.
  void append(std::string_view bytes);
  /// Makes all that was appended last through a power cut, and returns the size.
  Index sync();

 private:
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  std::unique_ptr<std::FILE, CloseFile> file_;
  Index size_;
};

/// 0 if there is no such file.
[[nodiscard]] Index size_of_file(const std::filesystem::path& path);

}  // namespace lamina::training
