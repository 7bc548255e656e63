// The C++ API on the caller's communicator. It runs as three ranks, of which two train together.

#include <stdexcept>

#include <catch2/catch.hpp>

#include <lamina/mpi.hpp>
#include "cluster/mpi_team.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

class Session {
 public:
  Session() {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &group);
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { MPI_Finalize(); }

  int rank = 0;
  MPI_Comm group = MPI_COMM_NULL;
};

class Quitter final : public TrainingListener {
  void on_iteration(const MultiLayerNetwork& /*network*/,
                    const IterationReport& /*report*/) override {
    throw std::runtime_error("had enough");
  }
};

TEST_CASE("the ranks of a communicator train as one network, and share their errors") {
  const Session session;
  const RuntimeConfig runtime{.helpers = Helpers::cpu, .threads = threads_for_rank(session.group)};
  const NetworkConfig config =
      network_of({5}, {Dense{.n_out = 30000, .bias = false}, BatchNorm{}, Dropout{},
                       Output{.n_out = 2, .activation = Activation::tanh, .loss = Loss::mse}});
  const DataSet data = random_data(config, 11);
  MultiLayerNetwork alone(config, runtime);
  MultiLayerNetwork network(config, runtime);
  if (session.rank == 1) network.fit(data);  // which rank 0's state then replaces
  const Share share = train_across(network, session.group);
  REQUIRE(share.ranks == (session.rank < 2 ? 2 : 1));

  InMemoryIterator whole(data, {.batch_size = 5});
  InMemoryIterator part(data, {.batch_size = 5, .share = share});
  alone.fit(whole, 2);
  network.fit(part, 2);
  CHECK(network.iteration() == 6);
  CHECK_THAT(mismatch(parameters_of(network), parameters_of(alone), 1e-9), Catch::Equals(""));
  CHECK(network.evaluate(part).score() == Approx(alone.evaluate(data).score()).epsilon(1e-9));
  if (share.ranks == 1) return;

  // From here on, the sums go as they do between machines.
  engine_of(network).join(make_team(session.group, Overlap::always), /*shares_statistics=*/true);
  alone.fit(whole);
  network.fit(part);
  CHECK_THAT(mismatch(parameters_of(network), parameters_of(alone), 1e-9), Catch::Equals(""));

  const DataSet misfit{Tensor({2, 4}), Tensor({2}, DType::int64)};
  CHECK_THROWS_WITH(network.fit(share.rank == 1 ? misfit : data), Contains("[2, 4]"));
  CHECK(network.fit(share.rank == 1 ? data : DataSet{}) == Approx(alone.fit(data)).epsilon(1e-9));
  if (share.rank == 1) network.add_listener(std::make_shared<Quitter>());
  CHECK_THROWS_WITH(network.fit(part), Contains("had enough"));
}

}  // namespace
}  // namespace lamina::test
