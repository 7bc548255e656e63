// Counts every allocation in the process, those of the C library included. That replaces
// malloc, so it is a program of its own.

#include <atomic>
#include <cerrno>
#include <cstddef>

#include <catch2/catch.hpp>

#include "tests/support/networks.hpp"
#include "tests/support/sequences.hpp"

namespace {
std::atomic<long> allocations = 0;
}

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
#ifdef __SANITIZE_ADDRESS__
extern "C" void __sanitizer_malloc_hook(const volatile void* /*memory*/, std::size_t /*size*/) {
  ++allocations;
}
#else
extern "C" {
void* __libc_malloc(std::size_t size);
void* __libc_calloc(std::size_t count, std::size_t size);
void* __libc_realloc(void* memory, std::size_t size);
void* __libc_memalign(std::size_t alignment, std::size_t size);

void* malloc(std::size_t size) noexcept { return ++allocations, __libc_malloc(size); }
void* calloc(std::size_t count, std::size_t size) noexcept {
  return ++allocations, __libc_calloc(count, size);
}
void* realloc(void* memory, std::size_t size) noexcept {
  return ++allocations, __libc_realloc(memory, size);
}
void* memalign(std::size_t alignment, std::size_t size) noexcept {
  return ++allocations, __libc_memalign(alignment, size);
}
void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  return memalign(alignment, size);
}
int posix_memalign(void** memory, std::size_t alignment, std::size_t size) noexcept {
  *memory = memalign(alignment, size);
  return *memory == nullptr ? ENOMEM : 0;
}
}
#endif
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

namespace lamina::test {
namespace {

/// In an epoch after the first, fetching its batches included. It ends on a shorter batch.
long allocations_in_an_epoch(const RuntimeConfig& runtime) {
  NetworkConfig config =
      network_of({3, 24, 24},
                 {Conv2D{.n_out = 16, .kernel = 3}, BatchNorm{}, ActivationLayer{Activation::relu},
                  LRN{}, Conv2D{.n_out = 8, .kernel = 3, .stride = 2}, Pool2D{.kernel = 2},
                  Dropout{}, Dense{.n_out = 9}});
  config.defaults.l2 = 1e-3;
  if (runtime.precision != Precision::full) config.dtype = DType::float32;
  DataSet data = random_data(config, 20);
  // So that each batch is cast.
  data.features =
      Tensor(data.features, config.dtype == DType::float32 ? DType::float64 : DType::float32);
  InMemoryIterator batches(data, {.batch_size = 8});
  MultiLayerNetwork network(config, runtime);
  DataSet batch;
  long before = 0;
  for (Index epoch = 0; epoch < 2; ++epoch) {
    before = allocations;
    for (batches.reset(epoch); batches.next(batch);) network.fit(batch);
  }
  return allocations - before;
}

TEST_CASE("a training step allocates nothing with the workspace enabled") {
  RuntimeConfig runtime{
      .helpers = Helpers::cpu,
      .threads = GENERATE(1, 3),
      .precision = GENERATE(Precision::full, Precision::bfloat16, Precision::float16)};
  CHECK(allocations_in_an_epoch(runtime) == 0);
  runtime.workspace.inference = WorkspaceMode::none;
  CHECK(allocations_in_an_epoch(runtime) == 0);
  runtime.workspace.training = WorkspaceMode::none;
  CHECK(allocations_in_an_epoch(runtime) > 50);
}

TEST_CASE("a prediction allocates only its result with the workspace enabled") {
  const NetworkConfig config = network_of({3, 8, 8}, {Conv2D{.n_out = 4, .kernel = 3}});
  const Tensor features = random_data(config, 2).features;
  const auto count = [&](WorkspaceMode mode) {
    const MultiLayerNetwork network(config,
                                    {.helpers = Helpers::cpu, .workspace = {.inference = mode}});
    (void)network.output(features);
    const long before = allocations;
    (void)network.output(features);
    return allocations - before;
  };
  CHECK(count(WorkspaceMode::enabled) == 1);
  CHECK(count(WorkspaceMode::none) > 1);
}

TEST_CASE("a prediction into the caller's tensor allocates nothing") {
  const LayerConfig end = GENERATE(as<LayerConfig>{}, Output{.n_out = 3}, LossLayer{});
  const MultiLayerNetwork network(network_of({3, 8, 8}, {Conv2D{.n_out = 4, .kernel = 3}, end}),
                                  {.helpers = Helpers::cpu});
  const Tensor pixels({300, 3, 8, 8}, DType::uint8);  // they are cast, and run in two parts
  Tensor result;
  network.output(pixels, result);
  const long before = allocations;
  network.output(pixels, result);
  CHECK(allocations - before == 0);
}

NetworkConfig causal_network(const std::string& last_layer, const std::string& more_keys = "") {
  return sequence_network("[40]",
                          R"({"type": "embedding", "vocabulary": 9, "n_out": 8, "lazy": true},
      {"type": "position_embedding"}, {"type": "conv1d", "n_out": 8, "kernel": 3, "padding": "causal"},
      {"type": "batch_norm"}, {"type": "lstm", "n_out": 6}, {"type": "layer_norm"},)" +
                              last_layer + R"(, {"type": "loss"})",
                          more_keys);
}

constexpr const char* causal_attention = R"({"type": "attention", "heads": 2, "causal": true})";

TEST_CASE("training on sequences of different lengths allocates nothing") {
  MultiLayerNetwork network(
      GENERATE(causal_network(causal_attention),
               causal_network(R"({"type": "gru", "n_out": 3})", R"("truncated_backprop": 7)")),
      {.helpers = Helpers::cpu});
  InMemoryIterator batches(padded_data(network.config(), {40, 3, 9, 2, 20, 31, 5}, 40),
                           {.batch_size = 2, .shuffle = false});
  DataSet batch;
  long before = 0;
  for (Index epoch = 0; epoch < 2; ++epoch) {
    before = allocations;
    for (batches.reset(epoch); batches.next(batch);) network.fit(batch);
  }
  CHECK(allocations - before == 0);
}

TEST_CASE("taking one step of a sequence allocates nothing") {
  const MultiLayerNetwork network(causal_network(causal_attention), {.helpers = Helpers::cpu});
  SequenceState state = network.make_state(2);
  const Tensor ids({2}, DType::uint8);
  Tensor result;
  network.step(ids, state, result);
  const long before = allocations;
  while (state.room() > 0) network.step(ids, state, result);
  state.reset();
  network.step(ids, state, result);
  CHECK(allocations - before == 0);
}

TEST_CASE("a scalar operation into an existing tensor allocates nothing") {
  const Tensor input({GENERATE(as<Index>{}, 100, 1 << 18)});  // the longer is shared by threads
  Tensor output = apply_scalar(input, ScalarOp::power, 1.5);
  const long before = allocations;
  apply_scalar(input, ScalarOp::power, 1.5, output);
  apply_scalar_in_place(output, ScalarOp::add, 1);
  CHECK(allocations - before == 0);
}

}  // namespace
}  // namespace lamina::test
