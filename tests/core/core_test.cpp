#include <sched.h>

#include <cmath>

#include <catch2/catch.hpp>

#include <lamina/error.hpp>
#include "core/device.hpp"
#include "core/files.hpp"
#include "core/planner.hpp"
#include "core/random.hpp"
#include "core/safetensors.hpp"
#include "core/threads.hpp"
#include "tests/support/files.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

TEST_CASE("shapes and tensors refuse what does not fit") {
  CHECK_THAT(input_error_of([] { Shape{Index{1} << 32, Index{1} << 32}; }), Contains("limit"));
  CHECK_THAT(input_error_of([] { Shape{3, -1}; }), Contains("negative"));
  CHECK_THAT(input_error_of([] { Tensor({2, 2}, std::vector<float>(3)); }), Contains("4 values"));
  const Tensor tensor({3, 2}, std::vector<float>{1, 2, 3, 4, 5, 6});
  CHECK_THAT(input_error_of([&] { (void)tensor.values<double>(); }), Contains("float32"));
  CHECK_THAT(input_error_of([&] { (void)tensor.rows(2, 2); }), Contains("outside"));
  CHECK(Tensor(tensor.rows(1, 2), DType::float64) ==
        Tensor({2, 2}, std::vector<double>{3, 4, 5, 6}));
}

TEST_CASE("the planner reuses dead memory") {
  std::vector<Lifetime> chain(10);
  for (Index step = 0; step < 10; ++step) chain[step] = {1024, step, step + 1};
  CHECK(plan_arena(chain).bytes == 2048);
}

TEST_CASE("the thread count follows the cgroup's quota") {
  const TempFolder root;
  const auto cpus = [&] { return cpus_within_quota(16, root.path()); };
  CHECK(cpus() == 16);
  SECTION("version 2") {
    root.write("proc/self/cgroup", "0::/\n");
    root.write("sys/fs/cgroup/cpu.max", "200000 100000\n");
    CHECK(cpus() == 2);
    root.write("sys/fs/cgroup/cpu.max", "max 100000\n");
    CHECK(cpus() == 16);
    root.write("sys/fs/cgroup/cpu.max", "20000 100000\n");
    CHECK(cpus() == 1);
  }
  SECTION("a parent's quota") {
    root.write("proc/self/cgroup", "0::/jobs/mine\n");
    root.write("sys/fs/cgroup/jobs/cpu.max", "250000 100000\n");
    root.write("sys/fs/cgroup/jobs/mine/cpu.max", "max 100000\n");
    CHECK(cpus() == 3);
  }
  SECTION("version 1") {
    root.write("proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/mine\n");
    root.write("sys/fs/cgroup/cpu/mine/cpu.cfs_quota_us", "400000\n");
    root.write("sys/fs/cgroup/cpu/mine/cpu.cfs_period_us", "100000\n");
    CHECK(cpus() == 4);
  }
}

TEST_CASE("the thread count follows the affinity") {
  cpu_set_t original;
  REQUIRE(sched_getaffinity(0, sizeof original, &original) == 0);
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
  const int cpus = available_cpus();
  sched_setaffinity(0, sizeof original, &original);
  CHECK(cpus == 1);
}

TEST_CASE("random numbers are the same everywhere") {
  // SplitMix64's published first output for the seed 0.
  CHECK(Random(0).bits() == 0xe220a8397b1dcdafU);

  Random random(42);
  Random twin(42);
  for (int i = 0; i < 1000; ++i) {
    const double x = 2 * twin.uniform() - 1;
    const double y = 2 * twin.uniform() - 1;
    const double square = x * x + y * y;
    if (square >= 1) continue;
    const double scale = std::sqrt(-2 * std::log(square) / square);
    REQUIRE(random.normal() == Approx(x * scale).epsilon(1e-14));
    REQUIRE(random.normal() == Approx(y * scale).epsilon(1e-14));
  }
}

TEST_CASE("a file that is not committed leaves the old one, and nothing else") {
  const TempFolder folder;
  folder.write("kept", "old");
  {
    AtomicFile file(folder / "kept");
    file.write("new");
  }
  CHECK(read_file(folder / "kept") == "old");
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
  CHECK_THROWS_WITH(AtomicFile(folder / "missing/file"), Contains("missing/file"));
}

std::string with_length(const std::string& header) {
  std::string bytes(8, '\0');
  bytes[0] = static_cast<char>(header.size());
  return bytes + header;
}

TEST_CASE("safetensors files are read as the format says, and checked") {
  const TempFolder folder;
  const auto path = folder / "t.safetensors";
  const auto error = [&] { return input_error_of([&] { (void)read_safetensors(path); }); };

  folder.write("t.safetensors",
               with_length(R"({"h":{"dtype":"F16","shape":[2],"data_offsets":[0,4]}})") +
                   std::string("\x00\x3c\x00\xc1", 4));
  CHECK(read_safetensors(path).tensors.at("h") == Tensor({2}, std::vector<float>{1, -2.5}));

  const Safetensors contents{{{"a", Random(1).uniform_tensor({2, 3}, DType::float64)},
                              {"empty", Tensor()},
                              {"scalar", Tensor(Shape{}, DType::int64)}},
                             {{"key", "value"}}};
  write_safetensors(path, contents);
  CHECK(read_safetensors(path).tensors == contents.tensors);
  CHECK(read_safetensors(path).metadata == contents.metadata);

  const std::string whole = read_file(path);
  for (std::size_t size = 0; size < whole.size(); ++size) {
    folder.write("t.safetensors", whole.substr(0, size));
    REQUIRE_THAT(error(), Contains("t.safetensors") && Contains(size > 8 ? "truncated" : "not a"));
  }
  for (const char* header :
       {R"({"a":{"dtype":"F32","shape":[2],"data_offsets":[0,4]}})",
        R"({"a":{"dtype":"F32","shape":[1],"data_offsets":[4,8]}})",
        R"({"a":{"dtype":"F32","shape":[-1],"data_offsets":[0,4]}})", R"({"a":7})", R"({"a":)"}) {
    folder.write("t.safetensors", with_length(header) + "12345678");
    CHECK_THAT(error(), Contains("damaged"));
  }
}

}  // namespace
}  // namespace lamina::test
