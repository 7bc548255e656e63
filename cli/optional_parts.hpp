#pragma once

// The program links mpi.cpp or no_mpi.cpp, and convert.cpp or no_convert.cpp. No other file depends
// on the choice, so adding a part to a build compiles nothing again.

#include <functional>
#include <string>

namespace lamina::cli {

[[nodiscard]] bool has_mpi();
[[nodiscard]] bool has_converters();

/// Converts an ONNX file, and logs what there is to say. Returns false if it is refused.
[[nodiscard]] bool convert_for_fine_tuning(const std::string& onnx, const std::string& model);

/// Starts and ends MPI around a command.
int run_with_mpi(const std::function<int()>& command);

}  // namespace lamina::cli
