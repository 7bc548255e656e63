#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <cstdlib>
#include <exception>

#include <lamina/error.hpp>
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/launch.hpp"
#include "cli/optional_parts.hpp"
#include "cluster/mpi_team.hpp"

namespace lamina::cli {
namespace {

void require_one_version(Team& team) {
  const std::vector<std::string> versions = team.exchange("the start", LAMINA_VERSION);
  for (std::size_t rank = 1; rank < versions.size(); ++rank) {
    if (versions[rank] == versions[0]) continue;
    throw InputError(fmt::format(
        "rank {} runs Lamina {} and rank 0 runs {}; install one version on every machine", rank,
        versions[rank], versions[0]));
  }
}

/// Lamina uses the first visible card, so each rank on a machine is left with one of its own. A
/// single visible card is taken to be the launcher's choice for this rank.
void keep_own_card() {
  const char* place = std::getenv("OMPI_COMM_WORLD_LOCAL_RANK");
  if (place == nullptr) place = std::getenv("SLURM_LOCALID");
  if (place == nullptr) return;
  std::string card = place;
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    const std::vector<std::string> cards = absl::StrSplit(visible, ',');
    if (cards.size() == 1) return;
    const std::size_t index = std::strtoul(place, nullptr, 10);
    card = index < cards.size() ? cards[index] : "";
  }
  setenv("CUDA_VISIBLE_DEVICES", card.c_str(), /*overwrite=*/1);
}

}  // namespace

bool has_mpi() { return true; }

int run_with_mpi(const std::function<int()>& command) {
  keep_own_card();
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  set_team(make_team(MPI_COMM_WORLD));
  const bool leads = team()->leads();
  set_console_silent(!leads);
  int status = exit_success;
  std::exception_ptr failure;
  try {
    team()->together([&] {
      require_one_version(*team());
      set_threads_of_rank(threads_for_rank(*team()));
      status = command();
    });
  } catch (const std::exception& error) {
    if (team()->is_broken()) {
      set_console_silent(false);
      log_error(fmt::format("rank {}: {}", team()->rank(), error.what()));
      MPI_Abort(MPI_COMM_WORLD, exit_bad_input);
    }
    failure = std::current_exception();
  }
  set_team(nullptr);
  MPI_Finalize();
  // A launcher kills the rest once any rank fails, which could cut rank 0's message off.
  if (!leads) return exit_success;
  if (failure) std::rethrow_exception(failure);
  return status;
}

}  // namespace lamina::cli
