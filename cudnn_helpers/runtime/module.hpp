#pragma once

// All that the module exports, and so all that the loader looks up.

#include <lamina/cudnn_options.hpp>
#include "layers/contract/backend.hpp"

extern "C" {

/// A digest of the headers and settings that the two sides share. C++ objects cross the boundary,
/// so nothing else may be called unless it equals the loader's own.
const char* lamina_cudnn_fingerprint();

/// The same arguments give the same back end. It keeps a float32 network's activations in
/// `storage`. Throws an Error that says why no GPU is usable.
const lamina::Backend* lamina_cudnn_backend(const lamina::CudnnOptions& options,
                                            lamina::Storage storage);
}
