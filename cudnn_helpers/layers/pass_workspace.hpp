#pragma once

#include <algorithm>

#include "cudnn_helpers/layers/helpers.hpp"

namespace lamina::cudnn {

/// The scratch memory that cuDNN's passes of one layer work in. Those of backward run one after
/// another, and so share theirs.
class PassWorkspace {
 public:
  PassWorkspace() = default;
  PassWorkspace(Requirements& needs, std::size_t forward_bytes,
                std::initializer_list<std::size_t> backward_bytes)
      : forward_(needs.forward_scratch_bytes, static_cast<Index>(forward_bytes)),
        backward_(needs.backward_scratch_bytes, static_cast<Index>(std::max(backward_bytes))) {}

  [[nodiscard]] void* forward(Scratch scratch) const { return forward_.in(scratch); }
  [[nodiscard]] void* backward(Scratch scratch) const { return backward_.in(scratch); }

 private:
  Slot<std::byte> forward_;
  Slot<std::byte> backward_;
};

}  // namespace lamina::cudnn
