#pragma once

// The program links mpi.cpp or no_mpi.cpp. No other file depends on the choice, so adding MPI to a
// build compiles nothing again.

#include <functional>

namespace lamina::cli {

[[nodiscard]] bool has_mpi();

/// Starts and ends MPI around a command.
int run_with_mpi(const std::function<int()>& command);

}  // namespace lamina::cli
