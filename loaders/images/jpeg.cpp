#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>

// clang-format off: jpeglib.h needs <cstdio> before it, and jerror.h needs jpeglib.h
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <lamina/error.hpp>
#include "core/arithmetic.hpp"
#include "core/limits.hpp"
#include "loaders/images/codecs.hpp"

namespace lamina {
namespace {

/// libjpeg shrinks by 2, 4 or 8 almost for free. It rounds sizes up, which stretches the picture a
/// little.
int divisor_for(Extent size, Shrinking shrinking) {
  for (const int divisor : {8, 4, 2}) {
    const auto suits = [&](Index side) {
      const Index excess = round_up(side, divisor) - side;
      return side / divisor >= shrinking.enough_side &&
             (shrinking.may_stretch ? 200 * excess < side : excess == 0);
    };
    if (suits(size.height) && suits(size.width)) return divisor;
  }
  return 1;
}

class JpegReader {
 public:
  JpegReader() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = fail;
    errors_.emit_message = warn;
    progress_.progress_monitor = limit_scans;
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&info_); }

  DecodedImage read(std::string_view bytes, Shrinking shrinking) {
    guarded([&] {
      jpeg_create_decompress(&info_);
      info_.progress = &progress_;
      jpeg_mem_src(&info_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
      jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xffff);
      jpeg_read_header(&info_, TRUE);
    });
    check_pixel_count({info_.image_height, info_.image_width});
    info_.scale_denom = divisor_for({info_.image_height, info_.image_width}, shrinking);
    guarded([&] { jpeg_start_decompress(&info_); });
    Picture picture({info_.output_height, info_.output_width}, info_.output_components);
    guarded([&] {
      while (info_.output_scanline < info_.output_height) {
        JSAMPROW row = picture.at(info_.output_scanline, 0);
        jpeg_read_scanlines(&info_, &row, 1);
      }
    });
    if (info_.out_color_space == JCS_CMYK) picture = from_inks(picture);
    if (picture.channels != 1 && picture.channels != 3) {
      throw InputError("the JPEG is neither grey, RGB nor CMYK; convert it");
    }
    const int turn = orientation();
    Extent size{info_.image_height, info_.image_width};
    if (turn >= 5 && turn <= 8) std::swap(size.height, size.width);
    return {.picture = upright(std::move(picture), turn), .orientation = turn, .full_size = size};
  }

 private:
  /// libjpeg reports an error by a long jump, so `calls` must own nothing that has a destructor.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(on_error_) != 0) {
      throw InputError(fmt::format("the JPEG is damaged or unsupported ({})", message_.data()));
    }
    calls();
  }

  static JpegReader& self(j_common_ptr info) {
    return *static_cast<JpegReader*>(info->client_data);
  }

  [[noreturn]] static void fail(j_common_ptr info) {
    info->err->format_message(info, self(info).message_.data());
    std::longjmp(self(info).on_error_, 1);
  }

  /// These warnings mean that libjpeg would make pixels up. Sound photos often draw the others.
  static void warn(j_common_ptr info, int level) {
    constexpr std::array lost_pixels{JWRN_JPEG_EOF, JWRN_HIT_MARKER, JWRN_HUFF_BAD_CODE,
                                     JWRN_MUST_RESYNC};
    if (level < 0 && std::ranges::count(lost_pixels, info->err->msg_code) > 0) fail(info);
  }

  /// Each scan of a progressive file costs a pass over all pixels. Cameras and editors write ten.
  static void limit_scans(j_common_ptr info) {
    JpegReader& reader = self(info);
    if (reader.info_.input_scan_number <= limits::jpeg_scans) return;
    std::snprintf(reader.message_.data(), reader.message_.size(), "over %d scans",
                  limits::jpeg_scans);
    std::longjmp(reader.on_error_, 1);
  }

  /// Adobe's files, which are nearly all, store 255 for no ink.
  [[nodiscard]] Picture from_inks(const Picture& inks) const {
    const auto light = [&](int value) { return info_.saw_Adobe_marker != 0 ? value : 255 - value; };
    Picture picture(inks.size, 3);
    for (Index i = 0; i < inks.size.height * inks.size.width; ++i) {
      for (Index c = 0; c < 3; ++c) {
        picture.bytes[3 * i + c] =
            (light(inks.bytes[4 * i + c]) * light(inks.bytes[4 * i + 3]) + 127) / 255;
      }
    }
    return picture;
  }

  [[nodiscard]] int orientation() const {
    for (const auto* marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view block(reinterpret_cast<const char*>(marker->data),
                                   marker->data_length);
      if (block.starts_with(exif_header)) return exif_orientation(block);
    }
    return 1;
  }

  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf on_error_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
};

}  // namespace

DecodedImage decode_jpeg(std::string_view bytes, Shrinking shrinking) {
  return JpegReader().read(bytes, shrinking);
}

}  // namespace lamina
