#include <webp/demux.h>

#include <memory>

#include <lamina/error.hpp>
#include "loaders/images/codecs.hpp"

namespace lamina {
namespace {

void check(bool succeeded) {
  if (!succeeded) throw InputError("the WebP is damaged or cut short");
}

int orientation_of(const WebPDemuxer* file) {
  WebPChunkIterator exif{};
  if (WebPDemuxGetChunk(file, "EXIF", 1, &exif) == 0) return 1;
  const std::string_view block(reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size);
  WebPDemuxReleaseChunkIterator(&exif);
  return exif_orientation(block);
}

}  // namespace

/// The decoder of animations reads still pictures too. An animation gives its first frame.
DecodedImage decode_webp(std::string_view bytes) {
  const WebPData data{reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
  int width = 0;
  int height = 0;
  check(WebPGetInfo(data.bytes, data.size, &width, &height) != 0);
  check_pixel_count({height, width});
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo canvas{};
  std::uint8_t* rgba = nullptr;
  int time = 0;
  check(decoder && WebPAnimDecoderGetInfo(decoder.get(), &canvas) != 0 &&
        WebPAnimDecoderGetNext(decoder.get(), &rgba, &time) != 0);
  const Extent size{canvas.canvas_height, canvas.canvas_width};
  return {.picture = upright(Picture(PictureView{rgba, size, 4, 4 * size.width}),
                             orientation_of(WebPAnimDecoderGetDemuxer(decoder.get()))),
          .has_more_frames = canvas.frame_count > 1};
}

}  // namespace lamina
