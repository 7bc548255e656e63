#pragma once

#include <memory>

#include <lamina/mpi.hpp>
#include "core/team.hpp"

namespace lamina {

/// When a sum goes on beside the backward pass. Within one machine the cores themselves do the
/// copying, so nothing would overlap, and MPI's blocking sum is the quicker one.
enum class Overlap { between_machines, always };

[[nodiscard]] std::shared_ptr<Team> make_team(MPI_Comm ranks, Overlap overlap);

[[nodiscard]] Index threads_for_rank(Team& team);

}  // namespace lamina
