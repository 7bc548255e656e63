#pragma once

// Each parser that Lamina wrote, in the form that a fuzzer drives.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <lamina/config.hpp>
#include <lamina/network.hpp>
#include "tests/support/files.hpp"

namespace lamina::test::fuzz {

using Seeds = std::vector<std::string>;

struct Parser {
  std::string_view name;
  /// Reads the bytes, and uses what it read. Any failure but an InputError or a DivergenceError is
  /// a finding.
  void (*parse)(std::string_view bytes, const TempFolder& folder);
  /// Valid inputs to start from.
  Seeds (*seeds)();
};

[[nodiscard]] std::span<const Parser> parsers();

// A fuzzer cannot keep lengths and checksums true, so some formats come in parts with this between.
// A model is its header and its values, and a Deeplearning4j zip is the entries below.
constexpr std::string_view part_separator = "\n<part>\n";
constexpr const char* dl4j_entries[] = {"configuration.json", "coefficients.bin",
                                        "updaterState.bin", "normalizer.bin"};

[[nodiscard]] std::vector<std::string> parts_of(std::string_view bytes);
[[nodiscard]] std::string joined(const std::vector<std::string>& parts);

[[nodiscard]] std::string model_in_parts(const std::string& file);
/// A model that has learnt the preprocessing of the config's data, in parts, and then `input`.
[[nodiscard]] std::string model_with_input(const Config& config, const std::string& input,
                                           const TempFolder& folder);

inline const RuntimeConfig one_thread{.helpers = Helpers::cpu, .threads = 1};

/// A valid network may be as large as it likes, and running it would only slow the search.
[[nodiscard]] bool is_small(const NetworkConfig& config);
/// Predicts and trains on random data.
void run(MultiLayerNetwork network);

/// A model, and perhaps a file to predict on.
void parse_safetensors(std::string_view bytes, const TempFolder& folder);
/// A checkpoint, and its run's metrics.
void parse_checkpoint(std::string_view bytes, const TempFolder& folder);
void parse_image_table(std::string_view bytes, const TempFolder& folder);
/// The flags of `init` on one line, and then a table or a text.
void parse_init(std::string_view bytes, const TempFolder& folder);
/// A backbone's config.json and preprocessor_config.json, and a name of weights to lay beside them.
void parse_published(std::string_view bytes, const TempFolder& folder);
/// A function's name, the index of a network, its options, and then its arrays or columns.
void parse_c_call(std::string_view bytes, const TempFolder& folder);

Seeds init_seeds();
Seeds checkpoint_seeds();
Seeds image_table_seeds();
Seeds published_seeds();
Seeds c_call_seeds();
Seeds config_seeds();
Seeds proposed_configs();
Seeds safetensors_seeds();
Seeds proposed_model_seeds();
Seeds picture_model_seeds();
Seeds npy_seeds();
Seeds idx_seeds();
Seeds image_seeds();
Seeds table_seeds();
Seeds onnx_seeds();
Seeds dl4j_seeds();

}  // namespace lamina::test::fuzz
