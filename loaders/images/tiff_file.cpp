#include "loaders/images/tiff_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <new>

#include <lamina/error.hpp>
#include "core/limits.hpp"

namespace lamina {

TiffFile::TiffFile(std::string_view bytes) : bytes_(bytes) {
  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                             TIFFOpenOptionsFree);
  if (!options) throw std::bad_alloc();
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, this);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), on_warning, this);
  TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), limits::tiff_bytes);
  const auto write = [](thandle_t, void*, tmsize_t) { return tmsize_t{-1}; };
  const auto close = [](thandle_t) { return 0; };
  tiff_.reset(TIFFClientOpenExt("file", "rm", this, read, write, seek, close, size, nullptr,
                                nullptr, options.get()));
  check(tiff_ != nullptr);
}

void TiffFile::check(bool succeeded) const {
  if (succeeded && !has_lost_pixels_) return;
  throw InputError(fmt::format("the TIFF is damaged or unsupported ({})",
                               message_[0] == '\0' ? "it is cut short" : message_.data()));
}

tmsize_t TiffFile::read(thandle_t file, void* to, tmsize_t count) {
  TiffFile& self = *static_cast<TiffFile*>(file);
  if (self.position_ >= self.bytes_.size()) return 0;
  const std::size_t copied = self.bytes_.copy(static_cast<char*>(to), count, self.position_);
  self.position_ += copied;
  return static_cast<tmsize_t>(copied);
}

toff_t TiffFile::seek(thandle_t file, toff_t offset, int origin) {
  TiffFile& self = *static_cast<TiffFile*>(file);
  if (origin == SEEK_CUR) offset += self.position_;
  if (origin == SEEK_END) offset += self.bytes_.size();
  return self.position_ = offset;
}

toff_t TiffFile::size(thandle_t file) { return static_cast<TiffFile*>(file)->bytes_.size(); }

int TiffFile::on_error(TIFF* /*tiff*/, void* file, const char* /*module*/, const char* format,
                       va_list values) {
  auto& message = static_cast<TiffFile*>(file)->message_;
  std::vsnprintf(message.data(), message.size(), format, values);
  return 1;  // it has been handled
}

/// The JPEG and fax codecs only warn when their data runs out, and fill the rest in. Sound files
/// often draw other warnings, as for a private tag.
int TiffFile::on_warning(TIFF* /*tiff*/, void* file, const char* /*module*/, const char* format,
                         va_list values) {
  TiffFile& self = *static_cast<TiffFile*>(file);
  decltype(message_) warning{};
  std::vsnprintf(warning.data(), warning.size(), format, values);
  const auto says = [text = std::string_view(warning.data())](std::string_view words) {
    return text.find(words) != std::string_view::npos;
  };
  // libtiff makes the tag up, and leaves no other trace of that.
  if (says("Defining non-color channels as ExtraSamples")) self.has_unnamed_samples_ = true;
  if (says("Premature") || says("premature")) {
    self.message_ = warning;
    self.has_lost_pixels_ = true;
  }
  return 1;
}

}  // namespace lamina
