#pragma once

// A build links conversion.cpp or no_conversion.cpp. No other file depends on the choice, so adding
// the converters to a build compiles nothing again.

#include <optional>
#include <string>

#include <lamina/error.hpp>
#include "commands/frontend.hpp"

namespace lamina::commands {

/// A conversion's failure. Its message has a line for each thing that stands in the way.
class Refusal : public InputError {
 public:
  using InputError::InputError;
};

struct ConversionRequest {
  std::string in{};
  std::string out{};
  std::optional<Shape> input{};
  /// These two are names, such as "regression" and "float16", or empty.
  std::string task{};
  std::string dtype{};
  bool weights_only = false;
  bool with_preprocessing = false;
  bool mirrored = false;
};

struct ConversionResult {
  std::string text;
  std::string json;
};

[[nodiscard]] bool has_converters();

// Both give their notices to the front end as warnings.

/// Chooses the conversion by the two files.
[[nodiscard]] ConversionResult convert(Frontend& frontend, const ConversionRequest& request);
void convert_for_fine_tuning(Frontend& frontend, const std::string& onnx, const std::string& model);

}  // namespace lamina::commands
