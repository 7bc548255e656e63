// Networks whose layers name their inputs.

#include <fmt/core.h>

#include <catch2/catch.hpp>

#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

TEST_CASE("layers that do not fit together are named with their shapes") {
  const auto [layer, first, second] = GENERATE(table<std::string, std::string, std::string>({
      {R"("add", "inputs": ["wide", "small"])", "\"wide\" [6, 8, 8]", "\"small\" [6, 4, 4]"},
      {R"("concat", "inputs": ["wide", "small"])", "\"wide\" [6, 8, 8]", "\"small\" [6, 4, 4]"},
      {R"("tile_assembly", "columns": 2, "inputs": ["wide", "small"])", "\"wide\" [6, 8, 8]",
       "\"small\" [6, 4, 4]"},
      {R"("tile_assembly", "columns": 2, "inputs": ["small", "small", "small"])", "3 inputs",
       "\"small\" [6, 4, 4]"},
      {R"("conv2d", "n_out": 8, "kernel": 1, "groups": 4)", "groups is 4", "\"small\" [6, 4, 4]"},
      {R"("conv2d", "n_out": 8, "kernel": 1, "groups": 3)", "n_out of 8", "\"small\" [6, 4, 4]"},
      {R"("add", "inputs": ["wide", "smal"])", "\"smal\"", "did you mean \"small\""},
      {R"("add", "inputs": ["small", "3"])", "earlier layers only", "network.layers[3]"},
  }));
  const std::string config = fmt::format(R"({{"network": {{"input": [3, 8, 8], "layers": [
      {{"type": "conv2d", "name": "wide", "n_out": 6, "kernel": 1}},
      {{"type": "pool2d", "name": "small", "kernel": 2}},
      {{"name": "faulty", "type": {}}}, {{"type": "output", "n_out": 2}}]}}}})",
                                         layer);
  CHECK_THAT(input_error_of([&] { (void)Config::from_json(config); }),
             Contains("network.layers[2]") && Contains("\"faulty\"") && Contains(first) &&
                 Contains(second));
}

TEST_CASE("a value that is read several times gets the sum of its readers' gradients") {
  const NetworkConfig config = NetworkConfig::builder()
                                   .dtype(DType::float64)
                                   .input({2})
                                   .layer(Add{}, {.name = "twice", .inputs = {"input", "input"}})
                                   .layer(Add{}, {.inputs = {"twice", "input", "twice"}})
                                   .layer(Output{.n_out = 2})
                                   .build();
  const NetworkConfig plain = network_of({2}, {Output{.n_out = 2}});
  for (const Backend* backend : host_backends()) {
    INFO(label_of(*backend));
    const auto branched = make_engine(config, *backend);
    const auto chain = make_engine(plain, *backend);
    for (std::size_t i = 0; i < 2; ++i) {
      chain->parameters().set_value(
          chain->parameters().entries()[i],
          branched->parameters().value(branched->parameters().entries()[i]));
    }
    const Tensor label({1}, DType::int64);
    const Tensor slope =
        trace(*branched, {Tensor({1, 2}, std::vector{0.25, -0.5}), label}).at("features.grad");
    const Tensor outer_slope =
        trace(*chain, {Tensor({1, 2}, std::vector{1.25, -2.5}), label}).at("features.grad");
    CHECK(slope.at(0) == Approx(5 * outer_slope.at(0)));
    CHECK(slope.at(1) == Approx(5 * outer_slope.at(1)));
  }
}

struct FalseDense {
  static constexpr std::string_view type = "dense";
};

TEST_CASE("a struct that takes a built-in type's name is refused") {
  CHECK_THAT(input_error_of([] { (void)network_of({4}, {FalseDense{}}); }),
             Contains("built-in layer type"));
}

}  // namespace
}  // namespace lamina::test
