#include <string>

#include <lamina/error.hpp>
#include "loaders/images/codecs.hpp"

namespace lamina {
namespace {

/// The length of the colour table that a byte of flags announces.
std::size_t gif_table_bytes(std::uint32_t flags) {
  return (flags & 0x80U) == 0 ? 0 : std::size_t{6} << (flags & 7U);
}

/// Each starts with its length, and an empty one ends them.
std::size_t after_sub_blocks(std::string_view bytes, std::size_t at) {
  while (const std::size_t length = little_endian(bytes, at, 1)) at += 1 + length;
  return at + 1;
}

/// The frames that are there in full, up to two.
int whole_frames(std::string_view bytes) {
  constexpr char extension = '!';
  constexpr char frame = ',';
  int frames = 0;
  std::size_t at = 13 + gif_table_bytes(little_endian(bytes, 10, 1));
  while (frames < 2 && at < bytes.size()) {
    if (bytes[at] == extension) {
      at = after_sub_blocks(bytes, at + 2);
    } else if (bytes[at] == frame) {
      at = after_sub_blocks(bytes, at + 11 + gif_table_bytes(little_endian(bytes, at + 9, 1)));
      if (at <= bytes.size()) ++frames;
    } else {
      break;
    }
  }
  return frames;
}

}  // namespace

DecodedImage decode_gif(std::string_view bytes) {
  const Extent size{little_endian(bytes, 8, 2), little_endian(bytes, 6, 2)};
  check_pixel_count(size);
  const int frames = whole_frames(bytes);
  if (frames == 0 || size.height == 0 || size.width == 0) {
    throw InputError("the GIF is damaged or cut short");
  }
  // stb would paint around a small frame in the background colour, with red and blue swapped.
  // With none, that part is transparent, as browsers show it.
  constexpr std::size_t background_index = 11;
  std::string file(bytes);
  file[background_index] = 0;
  return {.picture = decode_with_stb("GIF", file, 4), .has_more_frames = frames > 1};
}

}  // namespace lamina
