#pragma once

#include <zlib.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "core/element_format.hpp"

namespace lamina {

/// A plain or gzip file that holds a header and then one array. Errors leave the path out.
class ArrayFile {
 public:
  enum class Format { idx, npy, unknown };

  explicit ArrayFile(const std::filesystem::path& path);

  /// The first four bytes, which opening has already read.
  [[nodiscard]] const std::string& magic() const { return magic_; }
  [[nodiscard]] Format format() const;

  void read(std::span<std::byte> bytes);
  [[nodiscard]] std::string read_text(std::size_t count);
  /// Reads the values, which must be all that is left in the file.
  [[nodiscard]] Tensor read_values(const Shape& shape, const ElementFormat& format);

 private:
  struct Close {
    void operator()(gzFile_s* file) const;
  };

  std::size_t read_some(std::span<std::byte> bytes);

  std::unique_ptr<gzFile_s, Close> file_;
  std::uint64_t stored_bytes_ = 0;
  std::string magic_;
};

/// Each reads on from just after the magic.
[[nodiscard]] Tensor parse_idx(ArrayFile& file);
[[nodiscard]] Tensor parse_npy(ArrayFile& file);

}  // namespace lamina
