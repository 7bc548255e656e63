#include "training/log_file.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include <lamina/error.hpp>

namespace lamina::training {

LogFile::LogFile(std::filesystem::path path, Index bytes)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), "abe")), size_(bytes) {
  if (!file_ || ftruncate(fileno(file_.get()), bytes) != 0) fail();
}

void LogFile::append(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size() ||
      std::fflush(file_.get()) != 0) {
    fail();
  }
  size_ += std::ssize(bytes);
}

Index LogFile::sync() {
  if (fdatasync(fileno(file_.get())) != 0) fail();
  return size_;
}

void LogFile::fail() const {
  const std::string cause = std::generic_category().message(errno);
  throw Error(fmt::format("{}: cannot write: {}; check that the folder is writable and has room",
                          path_.string(), cause));
}

Index size_of_file(const std::filesystem::path& path) {
  std::error_code error;
  const auto size = std::filesystem::file_size(path, error);
  return error ? 0 : static_cast<Index>(size);
}

}  // namespace lamina::training
