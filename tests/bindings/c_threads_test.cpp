#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <future>
#include <thread>

#include "tests/bindings/c_api.hpp"

namespace lamina::test::c {
namespace {

constexpr const char* endless = R"({"epochs": 2000000000, "batch_size": 8})";

/// A thread that trains until it is cancelled.
class Trainer {
 public:
  explicit Trainer(lamina_network* network)
      : status_(std::async(std::launch::async, [this, network] {
          const lamina_data data = points_.data();
          return lamina_network_fit(network, &data, nullptr, endless, monitor_.get(), nullptr);
        })) {
    has_begun_.wait(false);
  }
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;
  ~Trainer() { lamina_monitor_cancel(monitor_.get()); }

  lamina_status cancel() {
    ok(lamina_monitor_cancel(monitor_.get()));
    return status_.get();
  }

 private:
  Points points_;
  std::atomic<bool> has_begun_ = false;
  Monitor monitor_{LAMINA_EVENT_EPOCH, [this](const lamina_event& /*event*/) {
                     has_begun_ = true;
                     has_begun_.notify_all();
                     return false;
                   }};
  std::future<lamina_status> status_;
};

TEST_CASE("each thread has its own last error") {
  CHECK(lamina_network_save(nullptr, "x") == LAMINA_INPUT_ERROR);
  std::string before;
  std::thread([&] {
    before = lamina_last_error();
    lamina_monitor_cancel(nullptr);
  }).join();
  CHECK(before.empty());
  CHECK_THAT(lamina_last_error(), Catch::Contains("the network is NULL"));
}

TEST_CASE("other threads read and change a network between its steps") {
  const Network network = make_network();
  Trainer trainer(network.get());
  const Points points;
  const lamina_data data = points.data();
  const Json first = property(network, "iteration");
  for (int i = 0; i < 20 || property(network, "iteration") == first; ++i) {
    const std::vector outputs =
        Result(lamina_network_output, network.get(), &data, nullptr, nullptr).values();
    CHECK(outputs[0] + outputs[1] == Approx(1));
  }
  ok(lamina_network_set(network.get(), "learning_rate", "0.5"));
  CHECK(lamina_network_fit_batch(network.get(), &data, nullptr) == LAMINA_INPUT_ERROR);
  CHECK(trainer.cancel() == LAMINA_OK);
  CHECK(property(network, "learning_rate") == 0.5);
}

TEST_CASE("a network outlives its handle until its training ends") {
  Network network = make_network();
  Trainer trainer(network.get());
  network.reset();
  CHECK(trainer.cancel() == LAMINA_OK);
}

TEST_CASE("the callback of a prediction may read its network, but not change it") {
  const Network network = make_network();
  const Points points(400'000);
  const lamina_data data = points.data();
  const Monitor monitor(LAMINA_EVENT_PROGRESS, [&](const lamina_event& event) {
    CHECK((event.done > 0 && event.done <= 1));
    CHECK(property(network, "epoch") == 0);
    CHECK_THAT(refusal(lamina_network_set(network.get(), "learning_rate", "1")),
               Catch::Contains("a callback cannot change a network"));
    return true;
  });
  lamina_result* result = nullptr;
  CHECK(lamina_network_output(network.get(), &data, nullptr, monitor.get(), &result) ==
        LAMINA_CANCELLED);
}

TEST_CASE("a child of a fork can train a network whose trainer it has lost") {
  const Network network = make_network();
  const Points points;
  const lamina_data data = points.data();
  // Between two steps, the network is whole.
  std::promise<void> has_paused;
  std::promise<void> may_go_on;
  const Monitor pausing(LAMINA_EVENT_STEP, [&](const lamina_event& /*event*/) {
    has_paused.set_value();
    may_go_on.get_future().wait();
    return true;
  });
  std::thread paused(
      [&] { lamina_network_fit(network.get(), &data, nullptr, endless, pausing.get(), nullptr); });
  has_paused.get_future().wait();

  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(lamina_network_fit_batch(network.get(), &data, nullptr));
  }
  int status = -1;
  waitpid(child, &status, 0);
  may_go_on.set_value();
  paused.join();
  CHECK(status == 0);
}

}  // namespace
}  // namespace lamina::test::c
