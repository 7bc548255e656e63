#pragma once

// Running as one of the ranks that a launcher has started.

#include <functional>
#include <memory>

#include <lamina/runtime_config.hpp>
#include "core/team.hpp"

namespace lamina::cli {

/// Runs a command. If a launcher has started several ranks, it starts and ends MPI around it, and
/// only rank 0 speaks, returns a status other than 0 or throws.
int run_on_ranks(const std::function<int()>& command);

/// For `run_with_mpi`.
void set_team(std::shared_ptr<Team> team);
void set_threads_of_rank(Index threads);

/// Null unless several ranks are running.
[[nodiscard]] const std::shared_ptr<Team>& team();

/// With several ranks, chooses the threads and helpers that the config leaves open.
void fit_to_ranks(RuntimeConfig& runtime);

}  // namespace lamina::cli
