// Stands in for mpi.cpp where MPI is left out.

#include <lamina/error.hpp>
#include "cli/optional_parts.hpp"

namespace lamina::cli {

bool has_mpi() { return false; }

int run_with_mpi(const std::function<int()>& /*command*/) {
  throw UnavailableError(
      "a launcher has started several ranks, but this Lamina was built without MPI; run "
      "scripts/build, which installs libopenmpi-dev and adds it");
}

}  // namespace lamina::cli
