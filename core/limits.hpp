#pragma once

// Every limit on input, apart from Shape's own. Each is well above real use, and is checked before
// the memory or the time that it guards is spent. docs/limits.md lists them for users.

#include <cstddef>
#include <limits>

#include <lamina/shape.hpp>

namespace lamina::limits {

constexpr std::size_t kibibyte = 1024;
constexpr std::size_t mebibyte = 1024 * kibibyte;
constexpr std::size_t gibibyte = 1024 * mebibyte;

constexpr std::size_t json_bytes = 16 * mebibyte;
constexpr std::size_t json_depth = 32;
constexpr std::size_t json_values = 2'000'000;
constexpr std::size_t json_keys = 1000;  // ordered objects search their keys one by one

constexpr std::size_t layers = 10'000;
constexpr std::size_t connections = 40'000;  // the inputs of all layers
constexpr std::size_t name_bytes = 1024;
constexpr Index outputs = Index{1} << 20;
constexpr Index filter_values = Index{1} << 22;  // for one output channel of a convolution
constexpr Index step_channels = Index{1} << 22;  // of a recurrent or an attention layer
constexpr Index attention_steps = Index{1} << 22;
constexpr std::size_t scratch_bytes = std::size_t{1} << 44;  // so that no plan's sum overflows
constexpr Index example_values = std::numeric_limits<int>::max();  // BLAS counts in 32 bits
constexpr Index threads = 1024;
// Examples x outputs, of 8 bytes each. An evaluation of more leaves out the figures that rank them.
constexpr std::size_t kept_scores = std::size_t{1} << 24;

constexpr std::size_t safetensors_header_bytes = 32 * mebibyte;
constexpr std::size_t metadata_bytes = 12 * mebibyte;  // class names, or preprocessing
constexpr std::size_t npy_header_bytes = 64 * kibibyte;
constexpr std::size_t gzipped_array_bytes = 16 * gibibyte;  // once it has expanded

constexpr std::size_t image_bytes = 512 * mebibyte;
constexpr Index image_pixels = Index{1} << 27;
constexpr int jpeg_scans = 256;  // each scan of a progressive JPEG is a pass over the picture
constexpr std::size_t tiff_bytes = 2 * gibibyte;  // all strips or tiles of a page, once expanded
constexpr Index mask_classes = 255;               // so that a class or "unlabelled" fits a byte

constexpr std::size_t table_bytes = gibibyte;  // even tripled by decoding, it fits 32-bit offsets
constexpr std::size_t streamed_row_bytes = 16 * mebibyte;
constexpr Index table_columns = 100'000;
constexpr Index categories = 10'000;
constexpr Index pooled_categories = 100'000;  // where the rare ones share an input
constexpr Index members = 100;                // of an ensemble
constexpr Index tokens = 200'000;             // of one column of text
constexpr Index forecast_steps = 10'000;      // of a horizon, or of a history
constexpr std::size_t text_bytes = gibibyte;

constexpr std::size_t imported_weight_bytes = 4 * gibibyte;
constexpr Index scaled_channels = Index{1} << 22;  // that one imported number is spread over
constexpr std::size_t onnx_bytes = std::numeric_limits<int>::max();  // protobuf's own
constexpr int onnx_nodes = 100'000;
constexpr Index onnx_parts = 1'000'000;  // messages and strings cost far more than they store
constexpr Index onnx_list_length = 16'384;
constexpr std::size_t folded_bytes = 64 * mebibyte;  // beyond four times the stored constants
constexpr std::size_t normaliser_bytes = 64 * mebibyte;

}  // namespace lamina::limits
