// What travels to the GPU, and between GPUs, through the stand-in.

#include <chrono>

#include <catch2/catch.hpp>

#include <lamina/loaders.hpp>
#include "cudnn_helpers/runtime/ring.hpp"
#include "nn/model/model_file.hpp"
#include "nn/model/weights.hpp"
#include "tests/cudnn_helpers/support.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;
using stand_in::ledger;

/// Its period divides no piece of an upload.
Tensor counting_bytes(const Shape& shape) {
  Tensor bytes(shape, DType::uint8);
  int next = 0;
  for (std::uint8_t& value : bytes.values<std::uint8_t>()) value = next++ % 257;
  return bytes;
}

TEST_CASE("an upload waits for no earlier work, and the host may reuse its memory at once") {
  const Device& gpu = stand_in_backend().device();
  const auto bytes = GENERATE(Index{5}, 9 * Index{cudnn::Uploader::piece_bytes} + 5);
  const Buffer memory(gpu, bytes);
  const Tensor original = counting_bytes({bytes});
  Tensor copy = original;
  gpu.upload(memory.data(), copy.bytes().data(), bytes);
  CHECK(ledger().work_in_flight > 0);
  std::ranges::fill(copy.bytes(), std::byte{0});
  gpu.download(copy.bytes().data(), memory.data(), bytes);
  CHECK((copy == original));
}

TEST_CASE("the GPU scales pixels to the host's bits, over several pieces") {
  const cudnn::Gpu gpu;
  const DType dtype = GENERATE(DType::float32, DType::float64);
  const Tensor pixels = counting_bytes({Index{cudnn::Uploader::piece_bytes} + 300});
  Tensor scaled(pixels.shape(), dtype);
  const Buffer memory(gpu, scaled.bytes().size());
  gpu.upload_pixels(memory.data(), dtype, pixels.values<std::uint8_t>());
  gpu.download(scaled.bytes().data(), memory.data(), memory.size());
  Tensor on_the_host;
  (void)stage_features(pixels, dtype, on_the_host);
  CHECK((scaled == on_the_host));
}

TEST_CASE("pixels travel as bytes, in training and in prediction") {
  const NetworkConfig config =
      network_of({4, 8, 8}, {Conv2D{.n_out = 2, .kernel = 3}}, DType::float32);
  const DataSet bytes{counting_bytes({4, 4, 8, 8}), random_data(config, 4).labels};
  DataSet floats{.labels = bytes.labels};
  (void)stage_features(bytes.features, config.dtype, floats.features);

  const Backend& backend = stand_in_backend({.graph = GENERATE(false, true)});
  const auto uploads_and_results = [&](const DataSet& data) {
    const auto engine = make_engine(config, backend);
    backend.device().synchronize();
    const std::size_t before = ledger().bytes_uploaded;
    for (int step = 0; step < 3; ++step) engine->train(data);
    Tensor output({4, 3});
    engine->infer({.batch = {data.features}, .output = output.bytes().data()});
    const std::size_t uploaded = ledger().bytes_uploaded - before;
    NamedTensors results = tensors_of(*engine);
    results["output"] = output;
    return std::pair(uploaded, results);
  };
  const auto [few, from_bytes] = uploads_and_results(bytes);
  const auto [many, from_floats] = uploads_and_results(floats);
  constexpr std::size_t passes = 4;
  CHECK(many - few == passes * (sizeof(float) - 1) * bytes.features.size());
  CHECK((from_bytes == from_floats));
}

TEST_CASE("evaluation reads larger batches for a GPU than for the host") {
  const TempFolder folder;
  const NetworkConfig config = network_of({1, 512, 512}, {GlobalPool{}}, DType::float32);
  write_npy(folder / "x.npy", Tensor(config.input.batched(20), DType::uint8));
  write_npy(folder / "y.npy", Tensor({20}, DType::int64));
  DataConfig data;
  data.test = {.type = DataFormat::npy, .features = folder / "x.npy", .labels = folder / "y.npy"};
  const auto first_batch = [&](Helpers helpers) {
    const MultiLayerNetwork network(config, {.helpers = helpers, .cudnn = {.check = false}});
    DataSet batch;
    REQUIRE(evaluation_batches(network, data, Subset::test)->next(batch));
    CHECK(batch.features.dtype() == DType::uint8);
    return batch.size();
  };
  CHECK(first_batch(Helpers::cpu) == 8);
  CHECK(first_batch(Helpers::cudnn) == 20);
}

/// Its sums double each value, as if a second rank held the same.
class MirroredTeam final : public Team {
 public:
  MirroredTeam() : Team(0, 1) {}

  void start_sum(void* /*values*/, Index /*count*/, DType /*dtype*/) override {}
  void finish_sums() override {}
  void copy_from_leader(std::span<std::byte> /*bytes*/) override {}
  void sum(std::span<double> values) override {
    for (double& value : values) value *= 2;
  }

 private:
  std::vector<std::string> gather(const std::string& message) override { return {message}; }
};

struct OneSum {
  explicit OneSum(std::chrono::seconds patience) : sums(make_gpu_sums(gpu, team, patience)) {
    const float three = 3;
    gpu.upload(value.data(), &three, sizeof(three));
    sums->start_sum(value.data(), 1, DType::float32);
  }

  cudnn::Gpu gpu;
  MirroredTeam team;
  std::shared_ptr<Sums> sums;
  Buffer value{gpu, sizeof(float)};
};

TEST_CASE("a sum between GPUs is waited for, also when memory is freed meanwhile") {
  const OneSum sum(std::chrono::seconds(60));
  if (GENERATE(false, true)) (void)Buffer(sum.gpu, 1);
  sum.sums->finish_sums();
  float total = 0;
  sum.gpu.download(&total, sum.value.data(), sizeof(total));
  CHECK(total == 6);
}

TEST_CASE("a sum that never ends is aborted, before any memory is freed") {
  const auto [reports, seconds, message] = GENERATE(table<bool, int, std::string>(
      {{false, 0, "have not added up their gradients in 0 s"}, {true, 60, "ring has failed"}}));
  const ScopedControls stuck({.sums_hang = true, .ring_reports_failure = reports});
  const OneSum sum{std::chrono::seconds(seconds)};
  CHECK(ledger().hanging_sums == 1);
  if (GENERATE(false, true)) {
    (void)Buffer(sum.gpu, 1);
    CHECK(ledger().hanging_sums == 0);
  }
  CHECK_THROWS_WITH(sum.sums->finish_sums(), Contains(message));
  CHECK(ledger().hanging_sums == 0);
  CHECK_THROWS_WITH(sum.sums->start_sum(sum.value.data(), 1, DType::float32), Contains(message));
}

}  // namespace
}  // namespace lamina::test
