// The C++ API on the caller's communicator. It runs as three ranks, of which two train together.

#include <stdexcept>

#include <catch2/catch.hpp>

#include <lamina/mpi.hpp>
#include <lamina/training.hpp>
#include "cluster/mpi_team.hpp"
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

class Session {
 public:
  /// MPI can start only once in a process.
  static const Session& get() {
    static const Session session;
    return session;
  }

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
  const Session& session = Session::get();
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
  network.join(make_team(session.group, Overlap::always));
  alone.fit(whole);
  network.fit(part);
  CHECK_THAT(mismatch(parameters_of(network), parameters_of(alone), 1e-9), Catch::Equals(""));

  const DataSet misfit{Tensor({2, 4}), Tensor({2}, DType::int64)};
  CHECK_THROWS_WITH(network.fit(share.rank == 1 ? misfit : data), Contains("[2, 4]"));
  CHECK(network.fit(share.rank == 1 ? data : DataSet{}) == Approx(alone.fit(data)).epsilon(1e-9));
  if (share.rank == 1) network.add_listener(std::make_shared<Quitter>());
  CHECK_THROWS_WITH(network.fit(part), Contains("had enough"));
}

TEST_CASE("in float16, an overflow on one rank skips the step on all") {
  const NetworkConfig config =
      network_of({2}, {Output{.n_out = 1, .activation = Activation::identity, .loss = Loss::mse}},
                 DType::float32);
  const RuntimeConfig runtime{
      .helpers = Helpers::cpu, .threads = 1, .precision = Precision::float16};
  DataSet data{random_data(config, 4).features, Tensor({4, 1})};
  data.labels.values<float>()[3] = 30;
  MultiLayerNetwork alone(config, runtime);
  MultiLayerNetwork network(config, runtime);
  const Share share = train_across(network, Session::get().group);
  InMemoryIterator whole(data, {.batch_size = 4});
  InMemoryIterator part(data, {.batch_size = 4, .share = share});
  alone.fit(whole, 7);
  network.fit(part, 7);
  CHECK(alone.skipped_steps() == 4);
  CHECK(network.skipped_steps() == 4);
  CHECK_THAT(mismatch(parameters_of(network), parameters_of(alone), 1e-5), Catch::Equals(""));
}

/// Asks to stop from the given step on.
class Stopper final : public TrainingListener {
 public:
  explicit Stopper(Index step) : step_(step) {}

  void on_iteration(const MultiLayerNetwork& /*network*/, const IterationReport& report) override {
    has_come_ = report.iteration >= step_;
  }
  [[nodiscard]] bool wants_to_stop() const override { return has_come_; }

 private:
  Index step_;
  bool has_come_ = false;
};

TEST_CASE("a run on ranks is stopped or failed by any of them, and resumes to the same bits") {
  const Session& session = Session::get();
  const std::shared_ptr<Team> team = make_team(MPI_COMM_WORLD);
  const TempFolder folder;  // each rank has its own
  Config config{
      .network = network_of({5}, {Dense{.n_out = 7, .bias = false}, BatchNorm{}, Dropout{}}),
      .training = {.batch_size = 4,
                   .epochs = 4,
                   .reduce_on_plateau = {{.patience = 1, .min_delta = 100}},
                   .weight_average = {{.decay = 0.9}}},
      .runtime = {.helpers = Helpers::cpu, .threads = 1}};
  const DataSet data = random_data(config.network, 10);
  write_npy(folder / "x.npy", data.features);
  write_npy(folder / "y.npy", data.labels);
  config.data.train = config.data.validation =
      DataSource{.type = DataFormat::npy, .features = folder / "x.npy", .labels = folder / "y.npy"};
  const auto run = [&](const char* out, const std::shared_ptr<TrainingListener>& on_last_rank) {
    TrainOptions options{.out = folder / out, .resume = true, .team = team};
    if (session.rank == 2 && on_last_rank) options.listeners = {on_last_rank};
    return train(config, options);
  };

  const TrainResult stopped = run("run", std::make_shared<Stopper>(6));
  CHECK((!stopped.finished && stopped.iterations == 7));
  CHECK_THROWS_WITH(run("run", std::make_shared<Quitter>()), Contains("had enough"));
  const TrainResult resumed = run("run", nullptr);
  CHECK((resumed.finished && resumed.iterations == 12));
  CHECK(run("run", nullptr).finished);
  const TrainResult unbroken = run("unbroken", nullptr);

  MultiLayerNetwork network(config.network, config.runtime);
  const Share share = train_across(network, MPI_COMM_WORLD);
  InMemoryIterator batches(data, {.batch_size = 4, .seed = config.network.seed, .share = share});
  const TrainResult own =
      train(network, {batches, &batches}, config.training, {.out = folder / "own"});

  CHECK(std::filesystem::exists(folder / "run") == (session.rank == 0));
  if (session.rank != 0) return;
  CHECK(read_file(resumed.model) == read_file(unbroken.model));
  CHECK(read_file(resumed.best_model) == read_file(unbroken.best_model));
  const TrainResult alone = train(config, {.out = folder / "alone"});
  const auto saved = [](const TrainResult& result) {
    return parameters_of(MultiLayerNetwork::load(result.model));
  };
  CHECK_THAT(mismatch(saved(resumed), saved(alone), 1e-9), Catch::Equals(""));
  CHECK_THAT(mismatch(saved(own), saved(alone), 1e-9), Catch::Equals(""));
  CHECK(MultiLayerNetwork::load(resumed.model).learning_rate_factor() == 0.125);
}

}  // namespace
}  // namespace lamina::test
