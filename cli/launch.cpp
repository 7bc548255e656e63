#include "cli/launch.hpp"

#include <cstdlib>
#include <utility>

#include "cli/optional_parts.hpp"

namespace lamina::cli {
namespace {

std::shared_ptr<Team> running_team;
int own_rank = 0;
Index own_threads = 1;

/// As Open MPI's and MPICH's launchers say, and Slurm's where it offers PMIx.
bool is_one_of_several() {
  const auto exceeds_one = [](const char* name) {
    const char* count = std::getenv(name);
    return count != nullptr && std::strtol(count, nullptr, 10) > 1;
  };
  return exceeds_one("OMPI_COMM_WORLD_SIZE") || exceeds_one("PMI_SIZE") ||
         (std::getenv("PMIX_RANK") != nullptr && exceeds_one("SLURM_STEP_NUM_TASKS"));
}

}  // namespace

int run_on_ranks(const std::function<int()>& command) {
  return is_one_of_several() ? run_with_mpi(command) : command();
}

void set_team(std::shared_ptr<Team> team, int rank) {
  running_team = std::move(team);
  own_rank = rank;
}

void set_threads_of_rank(Index threads) { own_threads = threads; }

const std::shared_ptr<Team>& team() { return running_team; }

bool is_first_rank() { return own_rank == 0; }

void fit_to_ranks(RuntimeConfig& runtime) {
  if (!running_team) return;
  runtime.threads = runtime.threads.value_or(own_threads);
  if (runtime.helpers == Helpers::automatic) runtime.helpers = Helpers::cpu;
}

}  // namespace lamina::cli
