#include <rapidcheck.h>

#include <cstdlib>

#include <catch2/catch.hpp>

#include "core/device.hpp"
#include "core/planner.hpp"
#include "core/random.hpp"
#include "core/safetensors.hpp"
#include "layers/builtin/window.hpp"
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"
#include "tests/support/random_networks.hpp"

namespace lamina::test {
namespace {

/// A failure prints its smallest case. RC_PARAMS="seed=2 max_success=5000" searches further.
template <class Property>
bool holds(const Property& property) {
  setenv("RC_PARAMS", "seed=1", /*replace=*/0);
  return rc::check(property);
}

Index between(Index low, Index high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

Size2D sizes_between(Index low, Index high) { return {between(low, high), between(low, high)}; }

std::uint64_t any_seed() { return between(0, 1'000'000'000); }

bool overlap(Index first_a, Index end_a, Index first_b, Index end_b) {
  return std::max(first_a, first_b) < std::min(end_a, end_b);
}

/// By trying each place in turn.
Index places_for(Index span, Index length, Index stride) {
  Index places = 0;
  for (Index start = 0; start + span <= length; start += stride) ++places;
  return places;
}

Tensor any_tensor() {
  std::vector<Index> sizes(between(0, 4));
  for (Index& size : sizes) size = between(0, 5);
  Tensor tensor(Shape(sizes),
                *rc::gen::element(DType::float32, DType::float64, DType::int64, DType::uint8));
  Random random(any_seed());
  for (std::byte& byte : tensor.bytes()) byte = static_cast<std::byte>(random.below(256));
  return tensor;
}

bool have_same_bits(TensorView a, TensorView b) {
  return a.shape() == b.shape() && a.dtype() == b.dtype() &&
         std::ranges::equal(a.bytes(), b.bytes());
}

void require_agreement(const NetworkConfig& config) {
  const DataSet batch = random_data(config, between(2, 5));
  const NamedTensors expected = trace(*make_engine(config, reference_backend()), batch);
  for (const Backend* backend : host_backends()) {
    if (backend == &reference_backend()) continue;
    const auto engine = make_engine(config, *backend, {.threads = 1});
    RC_ASSERT(mismatch(trace(*engine, batch), expected, 1e-9) == "");
  }
}

}  // namespace

TEST_CASE("the planner never overlaps live blocks, and takes no more than their sum") {
  CHECK(holds([] {
    std::vector<Lifetime> blocks(between(0, 40));
    std::size_t sum = 0;
    for (Lifetime& block : blocks) {
      const Index first = between(0, 20);
      block = {static_cast<std::size_t>(between(0, 5000)), first, first + between(0, 8)};
      sum += aligned(block.bytes);
    }
    const ArenaLayout layout = plan_arena(blocks);
    const auto start = [&](std::size_t i) { return static_cast<Index>(layout.offsets[i]); };
    const auto end = [&](std::size_t i) { return start(i) + static_cast<Index>(blocks[i].bytes); };
    RC_ASSERT(layout.bytes <= sum);
    for (std::size_t a = 0; a < blocks.size(); ++a) {
      RC_ASSERT(aligned(layout.offsets[a]) == layout.offsets[a]);
      RC_ASSERT(end(a) <= static_cast<Index>(layout.bytes));
      for (std::size_t b = 0; b < a; ++b) {
        if (!overlap(blocks[a].first, blocks[a].last + 1, blocks[b].first, blocks[b].last + 1))
          continue;
        RC_ASSERT_FALSE(overlap(start(a), end(a), start(b), end(b)));
      }
    }
  }));
}

TEST_CASE("a window has an output for each place where it fits, and is refused if there is none") {
  CHECK(holds([] {
    const Index rows = between(1, 30);
    const Index kernel = between(1, 7);
    const Index stride = between(1, 5);
    const Index dilation = between(1, 4);
    const Index padding = between(0, 4);
    const auto slide = [&] {
      return slide_window({1, rows, 1}, {kernel, 1}, stride, {padding, 0}, dilation).rows.output;
    };
    const Index places = places_for(dilation * (kernel - 1) + 1, rows + 2 * padding, stride);
    if (places == 0) {
      RC_ASSERT_THROWS_AS(slide(), InputError);
    } else {
      RC_ASSERT(slide() == places);
    }
  }));
}

TEST_CASE("same padding gives an output for each stride, and puts its odd row last") {
  CHECK(holds([] {
    const WindowAxis axis = slide_window({1, between(1, 30), 9}, sizes_between(1, 7),
                                         sizes_between(1, 5), Padding::same(), sizes_between(1, 4))
                                .rows;
    RC_ASSERT(axis.output == places_for(1, axis.input, axis.stride));
    RC_ASSERT(axis.after == axis.before || axis.after == axis.before + 1);
  }));
}

TEST_CASE("any network comes back from JSON, and any model from its file") {
  const TempFolder folder;
  CHECK(holds([&] {
    const NetworkConfig config = (*rc::gen::element(&random_network, &random_block_network))(
        any_seed(), *rc::gen::element(DType::float32, DType::float64));
    RC_ASSERT(NetworkConfig::from_json(config.to_json()) == config);

    const DataSet batch = random_data(config, 2);
    MultiLayerNetwork network(config, {.threads = 1});
    network.fit(batch);
    network.save(folder / "model");
    auto loaded = MultiLayerNetwork::load(folder / "model", {.threads = 1});
    RC_ASSERT(loaded.fit(batch) == network.fit(batch));
    RC_ASSERT(parameters_of(loaded) == parameters_of(network));
  }));
}

TEST_CASE("any network for sequences comes back from its file, and trains on in the same bits") {
  CHECK(holds([&] {
    const NetworkConfig config = random_sequence_network(any_seed(), DType::float32);
    RC_ASSERT(NetworkConfig::from_json(config.to_json()) == config);

    const DataSet batch = random_sequences(config, 3, Graph(config).steps());
    MultiLayerNetwork network(config, {.threads = 1});
    network.fit(batch);
    auto loaded = MultiLayerNetwork::from_bytes(network.to_bytes(), {.threads = 3});
    RC_ASSERT(loaded.fit(batch) == network.fit(batch));
    RC_ASSERT(parameters_of(loaded) == parameters_of(network));
  }));
}

TEST_CASE("any tensor comes back from .npy and from safetensors") {
  const TempFolder folder;
  CHECK(holds([&] {
    const Tensor tensor = any_tensor();
    write_npy(folder / "a.npy", tensor);
    RC_ASSERT(have_same_bits(read_npy(folder / "a.npy"), tensor));

    const auto text = *rc::gen::container<std::string>(rc::gen::inRange<char>(0, 127));
    write_safetensors(folder / "a", {{{text, tensor}}, {{text, text}}});
    const Safetensors file = read_safetensors(folder / "a");
    RC_ASSERT(have_same_bits(file.tensors.at(text), tensor));
    RC_ASSERT(file.metadata.at(text) == text);
  }));
}

TEST_CASE("any convolution's helpers agree with the reference") {
  CHECK(holds([] {
    const Index groups = *rc::gen::element(1, 1, 2, 3);
    require_agreement(network_of({groups * between(1, 9), between(1, 9), between(1, 9)},
                                 {Conv2D{.n_out = groups * between(1, 9),
                                         .kernel = sizes_between(1, 4),
                                         .stride = sizes_between(1, 3),
                                         .padding = Padding::same(),
                                         .dilation = sizes_between(1, 2),
                                         .groups = groups}}));
  }));
}

TEST_CASE("any pooling's helpers agree with the reference") {
  CHECK(holds([] {
    const Size2D kernel = sizes_between(1, 4);
    require_agreement(
        network_of({between(1, 20), between(4, 10), between(4, 10)},
                   {Pool2D{.mode = *rc::gen::element(PoolMode::max, PoolMode::avg),
                           .kernel = kernel,
                           .stride = sizes_between(1, 4),
                           .padding = {between(0, kernel.rows - 1), between(0, kernel.columns - 1)},
                           .count_padding = *rc::gen::arbitrary<bool>()}}));
  }));
}

}  // namespace lamina::test
