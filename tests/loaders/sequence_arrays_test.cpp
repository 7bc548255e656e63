// Arrays of sequences, with their lengths.

#include <cmath>

#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include <lamina/array_files.hpp>
#include <lamina/input_shape.hpp>
#include <lamina/training.hpp>
#include "core/random.hpp"
#include "loaders/opened_data.hpp"
#include "tests/support/files.hpp"

namespace lamina::test::sequence_arrays {
namespace {

using Catch::Contains;

class SequenceArrays : public TempFolder {
 public:
  SequenceArrays() { write_npy(*this / "l.npy", Tensor({8}, lengths)); }

  [[nodiscard]] Config config(const std::string& layers) const {
    write("c.json", R"({"network": {"layers": [)" + layers + R"(]},
      "data": {"train": {"type": "npy", "features": "x.npy", "labels": "y.npy", "lengths": "l.npy"},
               "validation": {"type": "split", "fraction": 0.25}},
      "training": {"batch_size": 4}, "runtime": {"threads": 1}})");
    return Config::load(*this / "c.json");
  }

  /// Eight examples of six steps, with `padding` past their lengths.
  template <class T>
  void write_steps(std::string_view name, Tensor values, T padding) const {
    for (Index i = 0; i < values.size(); ++i) {
      if (i % 6 >= lengths[i / (values.size() / 8)]) values.values<T>()[i] = padding;
    }
    write_npy(*this / name, values);
  }

  std::vector<Index> lengths{6, 3, 2, 5, 6, 4, 2, 3};
};

TEST_CASE_METHOD(SequenceArrays, "what the padding of an array holds never matters") {
  const auto model_for = [&](float padding) {
    Random random(1);
    write_steps("x.npy", random.uniform_tensor({8, 3, 6}, DType::float32, 1, 2), padding);
    write_steps("y.npy", random.uniform_tensor({8, 2, 6}, DType::float32), padding);
    return train(config(R"({"type": "gru", "n_out": 2}, {"type": "loss", "loss": "mse"})"),
                 {.out = *this / std::to_string(padding)})
        .model;
  };
  const std::filesystem::path path = model_for(7);
  CHECK((read_file(path) == read_file(model_for(NAN))));
  const auto model = MultiLayerNetwork::load(path);
  CHECK(model.config().input == Shape{3, 6});
  CHECK(model.preprocessing().input_range.value().low[0] >= 1);

  const Tensor outputs =
      predict_files(model, {*this / "x.npy"}, {.lengths = *this / "l.npy"}).outputs();
  const Tensor features = read_npy(*this / "x.npy");
  CHECK(outputs == model.output(PaddedSequences(features, Tensor({8}, lengths))));

  write_npy(*this / "short.npy", Tensor({1, 3, 2}));
  write_npy(*this / "long.npy", Tensor({1, 3, 9}));
  CHECK(predict_files(model, {*this / "long.npy"}).outputs().shape() == Shape{1, 2, 9});
  CHECK_THAT(input_error_of(
                 [&] { (void)predict_files(model, {*this / "long.npy", *this / "short.npy"}); }),
             Contains("short.npy") && Contains("predict it alone"));
}

TEST_CASE_METHOD(SequenceArrays, "ids are never scaled, and faulty examples are named") {
  const std::string layers = R"({"type": "embedding", "vocabulary": 5, "n_out": 4},
    {"type": "conv1d", "n_out": 4, "kernel": 2}, {"type": "global_pool"},
    {"type": "output", "n_out": 2})";
  write_steps<std::uint8_t>("x.npy", Tensor({8, 6}, std::vector<std::uint8_t>(48, 4)), 200);
  write_npy(*this / "y.npy", Tensor({8}, std::vector<Index>{0, 1, 0, 1, 0, 1, 0, 1}));
  const Config settled = with_input_from_data(config(layers));
  CHECK(settled.network.input == Shape{6});
  const OpenedData data = open_data(settled);
  DataSet batch;
  REQUIRE(data.validation->batches_in_order()->next(batch));
  CHECK(batch.features.at(0) == 4);
  CHECK(batch.lengths.shape() == Shape{2});
  CHECK_FALSE(data.preprocessing.input_range);

  const auto refusal = [&](Index length) {
    lengths[5] = length;
    write_npy(*this / "l.npy", Tensor({8}, lengths));
    return input_error_of([&] { (void)open_data(settled); });
  };
  CHECK_THAT(refusal(5), Contains("x.npy: example 5 has the id 200 at step 4"));
  CHECK_THAT(refusal(0), Contains("l.npy: the length of example 5 is 0"));
  CHECK_THAT(refusal(7), Contains("l.npy: the length of example 5 is 7"));
  CHECK_THAT(refusal(1), Contains("example 5 has 1 step, but the window"));
}

}  // namespace
}  // namespace lamina::test::sequence_arrays
