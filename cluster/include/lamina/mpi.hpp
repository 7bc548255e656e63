#pragma once

// Training across processes, in the target lamina::mpi. See docs/clusters.md.

#include <mpi.h>

#include <functional>
#include <memory>

#include <lamina/config.hpp>
#include <lamina/network.hpp>

namespace lamina {

/// The ranks of a communicator, for `TrainOptions::team` or a network's `join`. Every rank must
/// call it, and all must run one version of Lamina. The team talks over its own copies of the
/// communicator, so it meets none of the caller's messages.
[[nodiscard]] std::shared_ptr<Team> make_team(MPI_Comm ranks);

/// Every rank runs `action`. If it throws on any, it throws on all, unless the team `is_broken`.
void run_together(Team& team, const std::function<void()>& action);

/// Whether this rank failed in mid-step. The others cannot be told, so it calls for MPI_Abort.
[[nodiscard]] bool is_broken(const Team& team);

/// Makes the networks of all ranks one, with rank 0's parameters, updater state and progress. From
/// then on every rank must call `fit` and `evaluate` at the same points, each with its share of the
/// examples, and an exception from either on one rank is thrown on all. Only a lack of memory or a
/// failure of MPI in mid-step is thrown on its own rank alone, and calls for MPI_Abort.
///
/// Returns this rank's share, for `BatchOptions`. The caller ends MPI, and starts it with at least
/// MPI_THREAD_FUNNELED.
Share train_across(MultiLayerNetwork& network, MPI_Comm ranks,
                   RankStatistics statistics = RankStatistics::global);

/// For `RuntimeConfig::threads`: this rank's part of the cores that it shares with others. Every
/// rank must call it.
[[nodiscard]] Index threads_for_rank(MPI_Comm ranks);

}  // namespace lamina
