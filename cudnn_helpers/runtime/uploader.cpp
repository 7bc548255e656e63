#include "cudnn_helpers/runtime/uploader.hpp"

#include <algorithm>
#include <cstring>

namespace lamina::cudnn {

Uploader::Uploader() {
  for (Piece& piece : pieces_) piece = {make_pinned(piece_bytes), make_event()};
}

void Uploader::upload(cudaStream_t stream, void* to, const void* from, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes; done += piece_bytes) {
    const std::size_t size = std::min(piece_bytes, bytes - done);
    const Piece& piece = pieces_[next_++ % pieces_.size()];
    check(cudaEventSynchronize(piece.is_free), "finish a copy to the GPU");
    std::memcpy(piece.memory, static_cast<const std::byte*>(from) + done, size);
    check(cudaMemcpyAsync(static_cast<std::byte*>(to) + done, piece.memory, size,
                          cudaMemcpyHostToDevice, stream),
          "copy to the GPU");
    record(piece.is_free, stream);
  }
}

}  // namespace lamina::cudnn
