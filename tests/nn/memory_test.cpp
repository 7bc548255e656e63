#include <catch2/catch.hpp>

#include "core/machine.hpp"
#include "nn/plan/memory_need.hpp"
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

TEST_CASE("available memory is the least that the machine and the cgroups allow") {
  const TempFolder root;
  root.write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 4000 kB\nSwapFree: 1000 kB\n");
  root.write("proc/self/cgroup", "0::/jobs/mine\n");
  root.write("sys/fs/cgroup/jobs/mine/memory.max", "max\n");
  CHECK(available_memory(root.path()) == std::size_t{5000} * 1024);
  root.write("sys/fs/cgroup/jobs/memory.max", "300000\n");
  root.write("sys/fs/cgroup/jobs/memory.stat", "file 150000\nanon 100000\n");
  CHECK(available_memory(root.path()) == 200000);
}

TEST_CASE("a batch that cannot fit is refused with its size and one that would") {
  // An example takes tens of megabytes, so no machine holds this batch.
  const NetworkConfig config =
      network_of({1, 512, 512}, {Conv2D{.n_out = 16, .kernel = 1}, GlobalPool{}}, DType::float32);
  const auto engine = make_engine(config, *host_backends()[1]);
  const std::string error = input_error_of([&] { (void)engine->plan(PlanKey::training(200000)); });
  CHECK_THAT(error, Contains("a batch of 200000 needs"));
  const std::string_view advice = "a batch size of ";
  REQUIRE_THAT(error, Contains(std::string(advice)));
  const Index fitting = std::stoll(error.substr(error.find(advice) + advice.size()));
  CHECK_NOTHROW(engine->plan(PlanKey::training(fitting)));
  CHECK_THROWS_AS(engine->plan(PlanKey::training(2 * fitting + 2)), InputError);
}

TEST_CASE("a chain of activations runs in place, and training adds gradients and state") {
  const auto need = [](Index activations, const PlanKey& key) {
    const std::vector<LayerConfig> layers(activations, ActivationLayer{Activation::tanh});
    const Blueprint blueprint(network_of({4096}, layers), {Helpers::cpu});
    return memory_need(blueprint, make_plan(blueprint, key));
  };
  constexpr std::size_t one_value = sizeof(double) * 8 * 4096;
  CHECK(need(6, {.batch = 8}).workspace / one_value == 1);
  const MemoryNeed to_train = need(6, PlanKey::training(8));
  CHECK(to_train.beside_parameters == to_train.parameters);
  CHECK(to_train.updater_state == need(6, {.batch = 8}).parameters);
}

}  // namespace
}  // namespace lamina::test
