// The training loop: its listeners, its stops, and epochs that are left unfinished.

#include <functional>
#include <stdexcept>

#include <catch2/catch.hpp>

#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

/// Writes down what it hears, and acts after one iteration.
class Scribe final : public TrainingListener {
 public:
  void on_epoch_begin(const MultiLayerNetwork& /*network*/, Index /*epoch*/) override {
    heard += '(';
  }
  void on_iteration(const MultiLayerNetwork& /*network*/, const IterationReport& report) override {
    heard += '.';
    if (report.iteration == acts_after) action();
  }
  void on_evaluation(const MultiLayerNetwork& /*network*/,
                     const EvaluationReport& report) override {
    heard += std::string(report.set) + std::to_string(report.epoch);
  }
  void on_epoch_end(const MultiLayerNetwork& /*network*/, Index /*epoch*/) override {
    heard += ')';
  }
  [[nodiscard]] bool wants_to_stop() const override { return has_had_enough; }

  std::string heard;
  Index acts_after = -1;
  std::function<void()> action = [] { throw std::runtime_error("enough"); };
  bool has_had_enough = false;
};

struct Loop {
  [[nodiscard]] InMemoryIterator batches(Index count, std::uint64_t seed = 1) const {
    return InMemoryIterator(random_data(network.config(), 2 * count, seed), {.batch_size = 2});
  }

  MultiLayerNetwork network{network_of({3}, {BatchNorm{}, Dropout{}})};
  std::shared_ptr<Scribe> scribe = std::make_shared<Scribe>();
};

TEST_CASE_METHOD(Loop, "listeners hear of epochs, steps and validation in order") {
  InMemoryIterator data = batches(2);
  CHECK(network.fit(data, {.epochs = 2, .listeners = {scribe}, .validate = [&] {
                             return network.evaluate(data.data());
                           }}));
  network.fit(data);
  CHECK(scribe->heard == "(..validation0)(..validation1)");
}

TEST_CASE_METHOD(Loop, "after a stop or an exception at any step, fit goes on to the same bits") {
  InMemoryIterator data = batches(3);
  MultiLayerNetwork unbroken = network.clone();
  unbroken.fit(data, 2);

  std::stop_source source;
  const FitOptions options{.epochs = 2, .stop = source.get_token(), .listeners = {scribe}};
  scribe->acts_after = GENERATE(range(0, 6));
  const std::string cause = GENERATE("token", "listener", "exception");
  if (cause == "exception") {
    CHECK_THROWS_WITH(network.fit(data, options), "enough");
  } else {
    scribe->action = [&] {
      scribe->has_had_enough = cause == "listener" || !source.request_stop();
    };
    CHECK(!network.fit(data, options));
  }
  CHECK(network.iteration() == scribe->acts_after + 1);
  if (GENERATE(false, true)) network = MultiLayerNetwork::from_bytes(network.to_bytes());
  network.fit(data, 2 - network.epoch());
  CHECK(network.to_bytes() == unbroken.to_bytes());
}

TEST_CASE_METHOD(Loop, "a token that has been stopped already takes no step") {
  InMemoryIterator data = batches(2);
  std::stop_source source;
  source.request_stop();
  CHECK(!network.fit(data, {.stop = source.get_token(), .listeners = {scribe}}));
  CHECK(scribe->heard.empty());
}

TEST_CASE_METHOD(Loop, "other data after an unfinished epoch is never a run of no steps") {
  InMemoryIterator first = batches(6);
  scribe->acts_after = 3;
  CHECK_THROWS(network.fit(first, {.listeners = {scribe}}));
  REQUIRE(network.progress().batch == 4);
  if (GENERATE(false, true)) network = MultiLayerNetwork::from_bytes(network.to_bytes());

  SECTION("data that ends too soon starts the epoch afresh") {
    const Index count = GENERATE(2, 4);
    InMemoryIterator other = batches(count, /*seed=*/2);
    network.fit(other);
    CHECK(network.iteration() == 4 + count);
  }
  SECTION("longer data needs restart_epoch") {
    InMemoryIterator other = batches(7, /*seed=*/2);
    network.restart_epoch();
    network.fit(other);
    CHECK(network.iteration() == 4 + 7);
  }
  CHECK(network.epoch() == 1);
}

TEST_CASE_METHOD(Loop, "a loop of single steps can end an epoch, which moves a schedule") {
  network.set_learning_rate(StepSchedule{.initial = 1, .decay = 0.25});
  network.add_listener(scribe);
  network.fit(random_data(network.config(), 2));
  CHECK(network.learning_rate() == 1);
  network.end_epoch();
  CHECK(network.learning_rate() == 0.25);
  CHECK(scribe->heard == ".)");
}

}  // namespace
}  // namespace lamina::test
