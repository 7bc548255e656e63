// Lamina as a guest in a process that forks, limits its threads or uses OpenMP.

#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <functional>
#include <thread>

#include <catch2/catch.hpp>

#include "core/threads.hpp"
#include "loaders/images/decode_ahead.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

/// Whether `check` returns true in a forked child, which is ended if it hangs.
bool holds_in_child(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    try {
      _exit(check() ? 0 : 1);
    } catch (...) {
      _exit(2);
    }
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

Index running_threads() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

/// No stack of this size can be mapped.
void let_no_thread_start() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, std::size_t{1} << 60);
  pthread_setattr_default_np(&attributes);
}

/// Large enough for the reference and the helpers alike to share out their work.
class Job {
 public:
  explicit Job(Helpers helpers) : network_(config_, {.helpers = helpers, .threads = 3}) {}

  [[nodiscard]] Tensor predict() const { return network_.output(data_.features); }
  [[nodiscard]] Tensor train_and_predict() {
    for (int step = 0; step < 2; ++step) network_.fit(data_);
    return predict();
  }

 private:
  NetworkConfig config_ = network_of(
      {3, 12, 12}, {Conv2D{.n_out = 8, .kernel = 3}, Dense{.n_out = 600}}, DType::float32);
  DataSet data_ = random_data(config_, 32);
  MultiLayerNetwork network_;
};

bool decodes_ahead(DecodeAhead& ahead, Index example) {
  ahead.want({example});
  // Taking an image that is under way forgets it, so it is asked for again.
  for (; !ahead.take(example); ahead.want({example})) usleep(20'000);
  return true;
}

TEST_CASE("both halves of a fork go on predicting and training") {
  const Helpers helpers = GENERATE(Helpers::cpu, Helpers::reference);
  Job twin(helpers);
  const Tensor after_two = twin.train_and_predict();
  const Tensor after_four = twin.train_and_predict();
  REQUIRE(after_two != after_four);

  Job job(helpers);
  REQUIRE(job.train_and_predict() == after_two);
  const auto goes_on = [&] {
    return job.predict() == after_two && job.train_and_predict() == after_four;
  };
  CHECK(holds_in_child([&] { return goes_on() && running_threads() == 3; }));
  CHECK(goes_on());
}

TEST_CASE("a fork may come in the middle of another thread's work") {
  const Job other(Helpers::cpu);
  const Job own(Helpers::cpu);
  const Tensor expected = own.predict();
  std::atomic<int> wrong = 0;
  {
    const std::jthread busy([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) wrong += other.predict() == expected ? 0 : 1;
    });
    for (int i = 0; i < 20; ++i) CHECK(holds_in_child([&] { return own.predict() == expected; }));
  }
  CHECK(wrong == 0);
}

TEST_CASE("images are decoded ahead in both halves of a fork") {
  std::optional<DecodeAhead> ahead(std::in_place, [](Index) { return Picture{}; }, 2);
  REQUIRE(decodes_ahead(*ahead, 0));
  CHECK(holds_in_child([&] { return decodes_ahead(*ahead, 1); }));
  CHECK(holds_in_child([&] {
    ahead.reset();
    return true;
  }));
  CHECK(decodes_ahead(*ahead, 2));
}

TEST_CASE("where no thread can start, the caller does all the work") {
  const Tensor expected = Job(Helpers::cpu).train_and_predict();
  CHECK(holds_in_child([&] {
    let_no_thread_start();
    DecodeAhead ahead([](Index) { return Picture{}; }, 2);
    ahead.want({0});
    return Job(Helpers::cpu).train_and_predict() == expected && running_threads() == 1;
  }));
}

TEST_CASE("the reference neither uses nor changes the host's OpenMP threads") {
  void* openmp = dlopen("libgomp.so.1", RTLD_NOW | RTLD_LOCAL);
  REQUIRE(openmp != nullptr);
  const auto set_threads = reinterpret_cast<void (*)(int)>(dlsym(openmp, "omp_set_num_threads"));
  const auto threads = reinterpret_cast<int (*)()>(dlsym(openmp, "omp_get_max_threads"));
  CHECK(holds_in_child([&] {
    set_threads(7);
    (void)Job(Helpers::reference).train_and_predict();
    return threads() == 7 && running_threads() == 3;
  }));
}

}  // namespace
}  // namespace lamina::test
