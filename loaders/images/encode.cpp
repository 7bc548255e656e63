#include "loaders/images/encode.hpp"

#include <png.h>

#include <bit>
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <new>

// clang-format off: jpeglib.h needs <cstdio> before it
#include <jpeglib.h>
// clang-format on

#include <lamina/error.hpp>
#include "core/files.hpp"

namespace lamina {
namespace {

/// A text chunk's type, keyword and text.
constexpr std::string_view own_png_mark{"tEXtSoftware\0Lamina", 19};

// Both libraries report an error by a long jump. With a sound picture, it is a lack of memory.

class PngWriter {
 public:
  PngWriter() {
    png_ = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, fail, nullptr);
    info_ = png_create_info_struct(png_);
  }
  PngWriter(const PngWriter&) = delete;
  PngWriter& operator=(const PngWriter&) = delete;
  ~PngWriter() { png_destroy_write_struct(&png_, &info_); }

  std::string write(const Picture& picture, const PngStorage& storage) {
    for (const Index colour : storage.palette) {
      const auto part = [&](int shift) { return static_cast<png_byte>(colour >> shift); };
      palette_.push_back({part(16), part(8), part(0)});
    }
    if (info_ == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png_)) != 0) throw std::bad_alloc();
    write_header(picture, storage.has_one_bit);
    for (Index row = 0; row < picture.size.height; ++row) png_write_row(png_, picture.at(row, 0));
    png_write_end(png_, nullptr);
    return std::move(bytes_);
  }

 private:
  void write_header(const Picture& picture, bool has_one_bit) {
    png_set_write_fn(png_, &bytes_, append, [](png_structp /*png*/) {});
    png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    const int grey_or_palette = palette_.empty() ? PNG_COLOR_TYPE_GRAY : PNG_COLOR_TYPE_PALETTE;
    png_set_IHDR(png_, info_, picture.size.width, picture.size.height,
                 has_one_bit ? 1 : static_cast<int>(picture.bit_depth),
                 picture.channels == 3 ? PNG_COLOR_TYPE_RGB : grey_or_palette, PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    if (!palette_.empty()) {
      png_set_PLTE(png_, info_, palette_.data(), static_cast<int>(palette_.size()));
    }
    png_write_info(png_, info_);
    const auto* mark = reinterpret_cast<png_const_bytep>(own_png_mark.data());
    png_write_chunk(png_, mark, mark + 4, own_png_mark.size() - 4);
    png_set_packing(png_);
    if constexpr (std::endian::native == std::endian::little) png_set_swap(png_);
  }

  [[noreturn]] static void fail(png_structp png, png_const_charp /*message*/) {
    png_longjmp(png, 1);
  }

  static void append(png_structp png, png_bytep data, std::size_t count) {
    bool has_failed = false;
    try {
      static_cast<std::string*>(png_get_io_ptr(png))->append(reinterpret_cast<char*>(data), count);
    } catch (const std::bad_alloc&) {
      has_failed = true;
    }
    if (has_failed) png_longjmp(png, 1);
  }

  std::vector<png_color> palette_;
  std::string bytes_;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
};

class JpegWriter {
 public:
  JpegWriter() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = &on_error_;
    errors_.error_exit = [](j_common_ptr info) {
      std::longjmp(*static_cast<std::jmp_buf*>(info->client_data), 1);
    };
  }
  JpegWriter(const JpegWriter&) = delete;
  JpegWriter& operator=(const JpegWriter&) = delete;
  ~JpegWriter() {
    jpeg_destroy_compress(&info_);
    std::free(bytes_);
  }

  std::string write(const Picture& picture) {
    if (setjmp(on_error_) != 0) throw std::bad_alloc();
    start(picture);
    while (info_.next_scanline < info_.image_height) {
      auto* row = const_cast<JSAMPROW>(picture.at(info_.next_scanline, 0));
      jpeg_write_scanlines(&info_, &row, 1);
    }
    jpeg_finish_compress(&info_);
    return {reinterpret_cast<const char*>(bytes_), size_};
  }

 private:
  void start(const Picture& picture) {
    jpeg_create_compress(&info_);
    jpeg_mem_dest(&info_, &bytes_, &size_);
    info_.image_width = picture.size.width;
    info_.image_height = picture.size.height;
    info_.input_components = static_cast<int>(picture.channels);
    info_.in_color_space = picture.channels == 3 ? JCS_RGB : JCS_GRAYSCALE;
    jpeg_set_defaults(&info_);
    jpeg_set_quality(&info_, 85, TRUE);
    // Colour at every pixel, for the thin parts of an overlay.
    info_.comp_info[0].h_samp_factor = 1;
    info_.comp_info[0].v_samp_factor = 1;
    jpeg_start_compress(&info_, TRUE);
  }

  jpeg_compress_struct info_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf on_error_{};
  unsigned char* bytes_ = nullptr;
  unsigned long size_ = 0;
};

}  // namespace

std::string encode_png(const Picture& picture, const PngStorage& storage) {
  return PngWriter().write(picture, storage);
}

bool is_own_png(const std::filesystem::path& file) try {
  constexpr std::size_t past_any_palette = 1024;
  return std::filesystem::is_regular_file(file) &&
         InputFile(file).read_up_to(past_any_palette).find(own_png_mark) != std::string::npos;
} catch (const InputError&) {
  return false;
}

std::string encode_jpeg(const Picture& picture) { return JpegWriter().write(picture); }

}  // namespace lamina
