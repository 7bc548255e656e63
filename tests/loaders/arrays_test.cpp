#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include <lamina/array_files.hpp>
#include <lamina/layers.hpp>
#include <lamina/loaders.hpp>
#include "loaders/input_watch.hpp"
#include "loaders/opened_data.hpp"
#include "tests/support/files.hpp"
#include "tests/support/pictures.hpp"

namespace lamina::test::arrays {
namespace {

using Catch::Contains;

/// 0, `step`, 2 * `step` and so on, starting again after `period` values.
template <class T>
Tensor ramp(const Shape& shape, Index period, T step) {
  std::vector<T> values(shape.elements());
  for (Index i = 0; i < shape.elements(); ++i) values[i] = static_cast<T>(i % period) * step;
  return {shape, values};
}

class Arrays : public TempFolder {
 public:
  [[nodiscard]] DataSource source(const std::string& name, TensorView features,
                                  TensorView labels) const {
    write_npy(*this / (name + "_x.npy"), features);
    write_npy(*this / (name + "_y.npy"), labels);
    return {.features = *this / (name + "_x.npy"), .labels = *this / (name + "_y.npy")};
  }

  [[nodiscard]] Config config(TensorView features, TensorView labels, const Output& head) const {
    return {
        .network = NetworkConfig::builder().input(features.shape().example()).layer(head).build(),
        .data = {.train = source("train", features, labels)}};
  }

  /// With the preprocessing that the config's data calls for, after a trip through its file.
  [[nodiscard]] MultiLayerNetwork model_for(const Config& config) const {
    MultiLayerNetwork network(config.network);
    (void)open_data_sets(network, config);
    network.save(*this / "m.safetensors");
    return MultiLayerNetwork::load(*this / "m.safetensors");
  }

  [[nodiscard]] std::vector<std::string> warnings_for(const MultiLayerNetwork& model,
                                                      TensorView features) const {
    std::vector<std::string> warnings;
    (void)evaluate(model,
                   {.test = source("test", features, Tensor({features.shape()[0]}, DType::int64))},
                   {}, {.on_warning = [&](const std::string& line) { warnings.push_back(line); }});
    return warnings;
  }

  /// Fails unless there is just one.
  [[nodiscard]] std::string warning_for(const MultiLayerNetwork& model, TensorView features) const {
    const std::vector warnings = warnings_for(model, features);
    REQUIRE(warnings.size() == 1);
    return warnings.front();
  }
};

Output numbers(Index count) {
  return {.n_out = count, .activation = Activation::identity, .loss = Loss::mse};
}

DataSet all_of(const OpenedData& data) {
  DataSet batch;
  REQUIRE(data.train->batches_in_order()->next(batch));
  return batch;
}

TEST_CASE_METHOD(Arrays, "bytes that are their own targets are scaled as both") {
  const Tensor pixels = ramp<std::uint8_t>({4, 6}, 6, 51);
  const Output sigmoids{
      .n_out = 6, .activation = Activation::sigmoid, .loss = Loss::binary_cross_entropy};
  Config both = config(pixels, pixels, GENERATE_COPY(numbers(6), sigmoids));
  const OpenedData data = open_data(both);
  CHECK(all_of(data).labels.at(1) == 0.2F);
  CHECK_THAT(data.warnings.at(0), Contains("taken as pixels") && Contains("data.byte_targets"));
  const MultiLayerNetwork model = model_for(both);
  CHECK(evaluate(model, both.data).score() == model.evaluate(all_of(data)).score());

  both.data.byte_targets = ByteTargets::numbers;
  CHECK(all_of(open_data(both)).labels.at(1) == 51);
  CHECK(open_data(both).warnings.empty());
}

TEST_CASE_METHOD(Arrays, "a model that learnt bytes as numbers is evaluated on numbers") {
  const Tensor pixels = ramp<std::uint8_t>({4, 6}, 6, 51);
  const Config both = config(pixels, pixels, numbers(6));
  const MultiLayerNetwork model(both.network);
  CHECK(evaluate(model, both.data).score() ==
        model.evaluate(DataSet{pixels, Tensor(pixels, DType::float32)}).score());
}

TEST_CASE_METHOD(Arrays, "byte targets get a warning where the training targets were floats") {
  const Tensor pixels = ramp<std::uint8_t>({4, 6}, 6, 51);
  Config mixed = config(pixels, ramp({4, 6}, 6, 0.2F), numbers(6));
  mixed.data.validation = source("validation", pixels, pixels);
  CHECK_THAT(open_data(mixed).warnings.at(0),
             Contains("validation_y.npy") && Contains("numbers and not scaled"));
  const MultiLayerNetwork model = model_for(mixed);
  CHECK_THAT(open_one_set(model, mixed.data, {}).warnings.at(0), Contains("data.byte_targets"));

  mixed.data.byte_targets = GENERATE(ByteTargets::pixels, ByteTargets::numbers);
  CHECK(open_data(mixed).warnings.empty());
  CHECK(open_one_set(model, mixed.data, {}).warnings.empty());
}

TEST_CASE_METHOD(Arrays, "a batch of bytes that are their own targets is refused") {
  const Tensor pixels = ramp<std::uint8_t>({4, 6}, 6, 51);
  MultiLayerNetwork network(config(pixels, pixels, numbers(6)).network);
  CHECK_THAT(input_error_of([&] { network.fit(DataSet{pixels, pixels}); }), Contains("both bytes"));
}

TEST_CASE_METHOD(Arrays, "class ids, one-hot rows and amounts in bytes are not scaled") {
  const Tensor pixels = ramp<std::uint8_t>({4, 3}, 6, 51);
  for (const Tensor& labels : {ramp<std::uint8_t>({4}, 3, 1), ramp<std::uint8_t>({4, 3}, 2, 1)}) {
    const OpenedData data = open_data(config(pixels, labels, {.n_out = 3}));
    CHECK(all_of(data).labels == labels);
    CHECK(data.warnings.empty());
  }
  const OpenedData ages = open_data(config(pixels, ramp<std::uint8_t>({4}, 4, 20), numbers(1)));
  CHECK(all_of(ages).labels.at(3) == 60);
  CHECK_THAT(ages.warnings.at(0), Contains("taken as numbers"));
}

TEST_CASE_METHOD(Arrays, "NaN or infinity in any set is named by file and row before training") {
  const double fault = GENERATE(std::nan(""), -HUGE_VAL, 1e300);
  const Tensor sound = ramp({8, 3}, 5, 1.0);
  Tensor faulty = sound;
  faulty.values<double>()[5 * 3 + 2] = faulty.values<double>()[7 * Index{3}] = fault;
  Config run = config(sound, sound, numbers(3));
  const auto refusal = [&] { return input_error_of([&] { (void)open_data(run); }); };
  run.data.validation = source("validation", faulty, sound);
  CHECK_THAT(refusal(), Contains("validation_x.npy: 2 rows hold NaN or infinity") &&
                            Contains("row 5,") && Contains("value 2;"));
  run.data.validation = source("validation", sound, faulty);
  CHECK_THAT(refusal(), Contains("validation_y.npy: 2 rows"));
}

TEST_CASE_METHOD(Arrays, "a model of photos warns once of pixels on another scale") {
  for (const char* name : {"p/a/1.png", "p/b/1.png"}) {
    write(name,
          png_of(painted({2, 3}, 1, [](Index y, Index x, Index) { return 51 * (3 * y + x); })));
  }
  const Shape shape{5, 1, 2, 3};
  Config photos = config(Tensor(shape), Tensor({5}), {.n_out = 2});
  photos.data.train = data_source_at(*this / "p");
  const MultiLayerNetwork model = model_for(photos);
  CHECK(model.preprocessing().input_range == FeatureRange{{0}, {1}});
  CHECK(warnings_for(model, ramp<std::uint8_t>(shape, 6, 51)).empty());
  CHECK(warnings_for(model, ramp(shape, 6, 0.2F)).empty());
  CHECK_THAT(warning_for(model, ramp(shape, 6, 51.0F)),
             Contains("5 examples have values far outside") &&
                 Contains("test_x.npy[0], with 255 where training had 0 to 1"));
  CHECK_THAT(warning_for(model, ramp<Index>(shape, 6, 51)), Contains("far outside"));
  CHECK_THAT(warning_for(model, ramp(shape, 6, 0.2F / 255)),
             Contains("only values from 0 to 0.003922"));

  write_npy(*this / "floats.npy", ramp(shape, 6, 51.0F));
  const Outcome predicted = lamina("predict m.safetensors floats.npy p floats.npy --threads 1");
  CHECK(predicted.status == 0);
  CHECK(std::ranges::count(predicted.err, '\n') == 1);
  CHECK_THAT(predicted.err, Contains("10 examples have values far outside"));

  photos.data.images.mean = {0.5};
  photos.data.images.std = {0.25};
  MultiLayerNetwork normalising = model_for(photos);
  CHECK(warnings_for(normalising, ramp<std::uint8_t>(shape, 6, 51)).empty());
  CHECK_THAT(warning_for(normalising, ramp(shape, 6, 0.2F)), Contains("far from the -2 to 2"));
  normalising.set_preprocessing({.images = photos.data.images});  // as an older file has it
  CHECK_THAT(warning_for(normalising, ramp(shape, 6, 51.0F)), Contains("training had -2 to 2"));
}

TEST_CASE_METHOD(Arrays, "a model of floats from 0 to 255 warns of bytes, which are scaled") {
  const Shape shape{5, 1, 2, 3};
  const MultiLayerNetwork model =
      model_for(config(ramp(shape, 6, 51.0F), Tensor({5}), {.n_out = 2}));
  CHECK_THAT(warning_for(model, ramp<std::uint8_t>(shape, 6, 51)),
             Contains("far from the 0 to 255"));
}

TEST_CASE_METHOD(Arrays, "each flat feature has a range of its own") {
  Config flats =
      config(Tensor({2, 3}, std::vector{0.0, 0.0, 7.0, 1.0, 1e6, 7.0}), Tensor({2}), {.n_out = 2});
  const MultiLayerNetwork model = model_for(flats);
  CHECK(warnings_for(model, Tensor({1, 3}, std::vector{1.5, 2e6, 7.5})).empty());
  const Tensor swapped({2, 3}, std::vector{0.5, 0.5, 7.0, 500.0, 0.5, 7.0});
  CHECK_THAT(warning_for(model, swapped),
             Contains("1 example has") && Contains("[1], with 500 in feature 0"));

  flats.data.validation = source("validation", swapped, Tensor({2}));
  CHECK_THAT(open_data(flats).warnings.at(0), Contains("validation_x.npy[1]"));
  CHECK_FALSE(open_data(flats).fingerprint()["preprocessing"].contains("input_range"));
}

TEST_CASE_METHOD(Arrays, "a word that training never saw is not far from its range") {
  Tensor weights({2, 200}, DType::float32);
  for (Index word = 1; word < 200; ++word) weights.values<float>()[word] = word % 3 == 0 ? 1 : 0.1F;
  const MultiLayerNetwork model = model_for(config(weights, Tensor({2}), {.n_out = 2}));
  weights.values<float>()[0] = 1;
  CHECK(warnings_for(model, weights).empty());
  weights.values<float>()[0] = 255;
  CHECK_THAT(warning_for(model, weights), Contains("255 in feature 0"));
}

}  // namespace
}  // namespace lamina::test::arrays
