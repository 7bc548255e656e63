#pragma once

// The program links mpi.cpp or no_mpi.cpp, and convert.cpp or no_convert.cpp. No other file depends
// on the choice, so adding a part to a build compiles nothing again.

#include <functional>
#include <string>

namespace lamina::cli {

[[nodiscard]] bool has_mpi();
[[nodiscard]] bool has_converters();

/// Converts an ONNX file for fine-tuning, to a model file beside `config`. Returns that file's
/// path.
[[nodiscard]] std::string convert_beside(const std::string& onnx, const std::string& config);

/// Starts and ends MPI around a command.
int run_with_mpi(const std::function<int()>& command);

}  // namespace lamina::cli
