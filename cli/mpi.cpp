#include <fmt/core.h>

#include <cstdlib>
#include <exception>
#include <sstream>
#include <string>
#include <vector>

#include <lamina/error.hpp>
#include <lamina/mpi.hpp>
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/launch.hpp"
#include "cli/optional_parts.hpp"

namespace lamina::cli {
namespace {

/// Lamina uses the first visible GPU, so each rank on a machine is left with one of its own. A
/// single visible GPU is taken to be the launcher's choice for this rank.
void keep_own_gpu() {
  const char* place = std::getenv("OMPI_COMM_WORLD_LOCAL_RANK");
  if (place == nullptr) place = std::getenv("SLURM_LOCALID");
  if (place == nullptr) return;
  std::string gpu = place;
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    std::vector<std::string> gpus;
    std::istringstream list(visible);
    for (std::string name; std::getline(list, name, ',');) gpus.push_back(name);
    if (gpus.size() <= 1) return;
    const std::size_t index = std::strtoul(place, nullptr, 10);
    gpu = index < gpus.size() ? gpus[index] : "";
  }
  setenv("CUDA_VISIBLE_DEVICES", gpu.c_str(), /*overwrite=*/1);
}

}  // namespace

bool has_mpi() { return true; }

int run_with_mpi(const std::function<int()>& command) {
  keep_own_gpu();
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  set_console_silent(rank != 0);
  int status = exit_success;
  std::exception_ptr failure;
  try {
    set_team(make_team(MPI_COMM_WORLD), rank);
    set_threads_of_rank(threads_for_rank(MPI_COMM_WORLD));
    run_together(*team(), [&] { status = command(); });
  } catch (const std::exception& error) {
    if (team() && is_broken(*team())) {
      set_console_silent(false);
      log_error(fmt::format("rank {}: {}", rank, error.what()));
      MPI_Abort(MPI_COMM_WORLD, exit_bad_input);
    }
    failure = std::current_exception();
  }
  set_team(nullptr);
  MPI_Finalize();
  // A launcher kills the rest once any rank fails, which could cut rank 0's message off.
  if (rank != 0) return exit_success;
  if (failure) std::rethrow_exception(failure);
  return status;
}

}  // namespace lamina::cli
