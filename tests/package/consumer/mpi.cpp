// It only has to link.

#include <lamina/mpi.hpp>

int main() { return lamina::threads_for_rank(MPI_COMM_WORLD) > 0 ? 0 : 1; }
