// What the real cuDNN library says without a GPU.

#include "cudnn_helpers/runtime/descriptors.hpp"

#include <catch2/catch.hpp>

#include "core/random.hpp"
#include "tests/cudnn_helpers/support.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;
using namespace cudnn;

constexpr DType float32 = DType::float32;
constexpr DType float64 = DType::float64;

/// `query` writes four sizes and returns a status.
template <class Query>
Shape shape_from(const Query& query) {
  int sizes[4] = {};
  check(query(&sizes[0], &sizes[1], &sizes[2], &sizes[3]), "give a shape");
  return {sizes[0], sizes[1], sizes[2], sizes[3]};
}

/// Why the helper of the first layer is declined, or "accepted".
std::string verdict(const Shape& input, const LayerConfig& layer, Index batch = 1,
                    DType dtype = float64) {
  const Graph graph(network_of(input, {layer}, dtype));
  const HelperChoice choice = stand_in_backend().make_helper(
      {.layer = graph.layers().data(), .dtype = graph.dtype(), .batch = batch});
  const auto* declined = std::get_if<Declined>(&choice);
  return declined == nullptr ? "accepted" : declined->reason;
}

TEST_CASE("output shapes are cuDNN's own") {
  Random random(3);
  const auto pair = [&](Index low, Index count) {
    return Size2D{low + random.below(count), low + random.below(count)};
  };
  int asymmetric = 0;
  for (int trial = 0; trial < 400; ++trial) {
    const Size2D size = pair(10, 9);
    const Shape image{3, size.rows, size.columns};
    const Size2D kernel = pair(1, 4);
    const Padding padding = trial % 2 == 0
                                ? Padding::same()
                                : Padding(random.below(kernel.rows), random.below(kernel.columns));
    CAPTURE(trial);

    const Window sliding = slide_window(image, kernel, pair(1, 3), padding, pair(1, 3));
    const Index groups = trial % 3 == 0 ? 3 : 1;
    CHECK(sliding.output_shape(6).batched(2) == shape_from([&](auto... sizes) {
            return cudnnGetConvolution2dForwardOutputDim(
                describe_convolution(sliding, groups),
                describe_batch(float64, 2, extended_shape(3, sliding)),
                describe_filter(float64, {6, 3 / groups, kernel.rows, kernel.columns}), sizes...);
          }));
    asymmetric += is_symmetric(sliding) ? 0 : 1;
  }
  CHECK(asymmetric > 50);
}

TEST_CASE("layers are declined just past cuDNN's limits, with the reason") {
  CHECK(verdict({4}, LRN{.k = 1e-5, .n = 15, .beta = 0.01}) == "accepted");
  for (const LRN& lrn : {LRN{.n = 17}, LRN{.k = 9e-6}, LRN{.beta = 0.009}}) {
    CHECK_THAT(verdict({4}, lrn), Contains("n <= 16, k >= 1e-05 and beta >= 0.01"));
  }

  const ActivationLayer relu{Activation::relu};
  CHECK(verdict({1}, relu, (Index{1} << 31) - 1) == "accepted");
  CHECK_THAT(verdict({2}, relu, Index{1} << 30), Contains("[1073741824, 2]") && Contains("2^31"));
  CHECK_THAT(verdict({1, 1 << 15, 1 << 15}, Conv2D{.n_out = 1, .kernel = 1, .stride = 1024}, 2),
             Contains("2^31"));

  CHECK(verdict({1, 65'535}, GRU{.n_out = 1}) == "accepted");
  CHECK_THAT(verdict({1, 65'536}, GRU{.n_out = 1}), Contains("65535 steps"));
  CHECK_THAT(verdict({64, 1 << 18}, Attention{.heads = 64}), Contains("2^31"));

  CHECK(verdict({2}, LRN{}, 65'535) == "accepted");
  CHECK_THAT(verdict({2}, LRN{}, 65'536), Contains("65535 examples"));
}

TEST_CASE("a convolution is declined if every workspace would be vast") {
  const ScopedControls greedy({.extra_workspace = std::size_t{2} << 30});
  CHECK_THAT(verdict({1, 31, 37}, Conv2D{.n_out = 1, .kernel = 2}, 1, GENERATE(float32, float64)),
             Contains("no deterministic algorithm for its forward pass") && Contains("GiB"));
}

TEST_CASE("a convolution that could not be trained is left to another back end") {
  const ScopedControls limited({.lacks_deterministic_backward_data = true});
  const Blueprint blueprint(
      network_of({1, 29, 23}, {Conv2D{.n_out = 1, .kernel = 2}}, GENERATE(float32, float64)), {},
      [](const Layer&) { return std::vector<Candidate>{{&stand_in_backend()}}; });
  REQUIRE(blueprint.assignments[0].backend == &reference_backend());
  CHECK_THAT(blueprint.assignments[0].passed_over[0], Contains("its input gradient"));
}

TEST_CASE("an error of cuDNN gives the action and the status") {
  CHECK_THROWS_WITH(describe_batch(float32, 0, {3}),
                    Contains("describe a tensor") && Contains("CUDNN_STATUS_BAD_PARAM"));
  CHECK_THROWS_AS(check(CUDNN_STATUS_NOT_SUPPORTED_SHAPE, "run"), Unsupported);
}

}  // namespace
}  // namespace lamina::test
