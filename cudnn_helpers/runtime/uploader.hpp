#pragma once

#include <array>

#include "cudnn_helpers/runtime/streams.hpp"

namespace lamina::cudnn {

/// Copies from the host through a ring of pinned pieces. So the host need not wait for the stream's
/// earlier work, and fills one piece while the GPU reads another.
class Uploader {
 public:
  static constexpr std::size_t piece_bytes = std::size_t{2} << 20;

  Uploader();

  /// `from` may be reused once this returns. It waits only if the GPU is a whole ring behind.
  void upload(cudaStream_t stream, void* to, const void* from, std::size_t bytes);

 private:
  struct Piece {
    PinnedMemory memory;
    Event is_free;
  };

  std::array<Piece, 8> pieces_;
  std::size_t next_ = 0;
};

}  // namespace lamina::cudnn
