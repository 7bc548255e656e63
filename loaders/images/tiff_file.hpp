#pragma once

#include <tiffio.h>

#include <array>
#include <cstdarg>
#include <cstdint>
#include <memory>
#include <string_view>

namespace lamina {

/// A TIFF in memory, opened at its first page. libtiff's messages come to this object, and never
/// reach the handlers that the whole process shares.
class TiffFile {
 public:
  /// Throws InputError if it is damaged.
  explicit TiffFile(std::string_view bytes);
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  [[nodiscard]] TIFF* get() const { return tiff_.get(); }

  /// A tag of one number, whose type must be that which libtiff gives it.
  template <class Number>
  [[nodiscard]] Number tag(std::uint32_t id, Number fallback = 0) const {
    TIFFGetFieldDefaulted(get(), id, &fallback);
    return fallback;
  }

  /// Whether there are samples beyond the colours, and no tag says what they are.
  [[nodiscard]] bool has_unnamed_samples() const { return has_unnamed_samples_; }

  /// Throws InputError with libtiff's reason, unless a call `succeeded` and made no pixels up.
  void check(bool succeeded) const;

 private:
  static tmsize_t read(thandle_t file, void* to, tmsize_t count);
  static toff_t seek(thandle_t file, toff_t offset, int origin);
  static toff_t size(thandle_t file);
  static int on_error(TIFF* tiff, void* file, const char* module, const char* format,
                      va_list values);
  static int on_warning(TIFF* tiff, void* file, const char* module, const char* format,
                        va_list values);

  std::string_view bytes_;
  toff_t position_ = 0;
  std::array<char, 200> message_{};
  bool has_unnamed_samples_ = false;
  bool has_lost_pixels_ = false;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

}  // namespace lamina
