#pragma once

// Writes models as Deeplearning4j saves them.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

#include <lamina/converters.hpp>
#include "core/json.hpp"
#include "nn/model/model_file.hpp"
#include "tests/support/files.hpp"

namespace lamina::test::dl4j {

using Numbers = std::vector<double>;
using Entries = std::map<std::string, std::string>;

Numbers counting(std::size_t count, double first = 0);
Numbers wavy(std::size_t count, double phase);

std::string big_endian(std::uint64_t value, int bytes);
std::string java_text(const std::string& text);
std::string java_double(double value);
/// A [1, N] array, as Nd4j.write saves it.
std::string nd4j_row(const Numbers& values);

Json java(std::string_view name, Json fields = Json::object());
Json updater(std::string_view name, const Json& fields);
Json schedule(std::string_view name, const Json& fields);
Json penalty(std::string_view name, const char* key, double value);

void write_zip(const std::filesystem::path& path, const Entries& entries, bool compresses = true);

/// The entries of a zip that ModelSerializer would write.
struct Saved {
  Json network = Json::object();
  Entries entries{};
  Json rule = updater("Sgd", {{"learningRate", 0.1}});
  TempFolder folder{};

  void add(std::string_view kind, std::string_view activation, Json fields);
  void add_output(Index inputs, Index outputs, std::string_view activation, std::string_view loss,
                  std::string_view kind = "OutputLayer");
  /// Puts layer i inside a "LastTimeStep", or inside a Bidirectional of that mode.
  void wrap(std::size_t i, const std::string& wrapper);
  Json& layer(std::size_t i) { return network["confs"][i]["layer"]; }

  void write();
  Model convert(const ImportOptions& options = {});
  std::string refusal(const ImportOptions& options = {});
  [[nodiscard]] Numbers outputs(const Numbers& example) const;
};

/// [1, 3, 3] to [4, 2, 2] to [4, 1, 1] to 2. Its parameters are 20, 16 and 10 values.
void add_convolutional_layers(Saved& saved);
/// Ids below 3, to 2 channels, to an LSTM of 1, to 3, to 3 classes at each step, trained in parts
/// of two steps. Its parameters are 8, 16, 6 and 12 values.
void add_recurrent_layers(Saved& saved);

}  // namespace lamina::test::dl4j
