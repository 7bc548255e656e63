#pragma once

// Running as one of the ranks that a launcher has started.

#include <functional>
#include <memory>

#include <lamina/network.hpp>

namespace lamina::cli {

/// Runs a command. If a launcher has started several ranks, it starts and ends MPI around it, and
/// only rank 0 speaks, returns a status other than 0 or throws.
int run_on_ranks(const std::function<int()>& command);

/// For `run_with_mpi`.
void set_team(std::shared_ptr<Team> team, int rank = 0);
void set_threads_of_rank(Index threads);

/// Null unless several ranks are running.
[[nodiscard]] const std::shared_ptr<Team>& team();

/// Whether this is rank 0, or the only process.
[[nodiscard]] bool is_first_rank();

/// With several ranks, chooses the threads and helpers that the config leaves open.
void fit_to_ranks(RuntimeConfig& runtime);

}  // namespace lamina::cli
