#include <fmt/core.h>

#include <cmath>
#include <future>
#include <limits>

#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include <lamina/array_files.hpp>
#include <lamina/loaders.hpp>
#include "core/json.hpp"
#include "core/random.hpp"
#include "tests/support/files.hpp"
#include "tests/support/pictures.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

Picture random_picture(Extent size, Index channels, Index seed = 1) {
  Random random(seed);
  return painted(size, channels, [&](Index, Index, Index) { return random.below(256); });
}

/// A picture as a camera might hand it over.
struct Frame {
  std::vector<std::uint8_t> bytes;
  Pixels pixels;

  Frame(const Picture& picture, Index padding, ChannelOrder order) {
    const auto [height, width] = picture.size;
    const Index stride = width * picture.channels + padding;
    bytes.assign(height * stride - padding, 0xee);  // the last row needs no padding
    for (Index y = 0; y < height; ++y) {
      for (Index x = 0; x < width; ++x) {
        std::uint8_t* to = &bytes[y * stride + x * picture.channels];
        std::copy_n(picture.at(y, x), picture.channels, to);
        if (order == ChannelOrder::bgr && picture.channels >= 3) std::swap(to[0], to[2]);
      }
    }
    pixels = {bytes.data(), width, height, picture.channels, padding == 0 ? 0 : stride, order};
  }
};

class Models : public TempFolder {
 public:
  /// Also saves it as m.safetensors. With no `images`, it is like one that was trained on arrays.
  [[nodiscard]] MultiLayerNetwork image_model(Index channels, std::string_view images) const {
    for (const char* name : {"ant", "bee", "cat"}) {
      write(fmt::format("p/{}/0.png", name), png_of(random_picture({9, 9}, 3, name[0])));
    }
    write("c.json", fmt::format(R"({{
      "network": {{"input": [{}, 8, 6],
                   "layers": [{{"type": "dense", "n_out": 2, "name": "code"}},
                              {{"type": "output", "n_out": 3}}]}},
      "data": {{"train": {{"type": "image_folder", "path": "p"}}, "images": {{{}}}}}}})",
                                channels, images));
    const Config config = Config::load(*this / "c.json");
    MultiLayerNetwork network(config.network);
    if (!images.empty()) (void)training_batches(network, config);
    network.save(*this / "m.safetensors");
    return network;
  }

  [[nodiscard]] MultiLayerNetwork table_model(std::string_view output) const {
    write("t.csv", "x,code,town,y\n-1,7,Bern,0\n1,2.5,Chur,1\n,9007199254740993,,1\n");
    write("c.json", fmt::format(R"({{
      "network": {{"input": [7], "dtype": "float64", "layers": [{{"type": "output", {}}}]}},
      "data": {{"train": {{"type": "csv", "path": "t.csv", "label": "y"}},
                "table": {{"categorical": ["code"], "empty_cells": "fill"}}}}}})",
                                output));
    const Config config = Config::load(*this / "c.json");
    MultiLayerNetwork network(config.network);
    (void)training_batches(network, config);
    network.save(*this / "m.safetensors");
    return network;
  }
};

TEST_CASE_METHOD(Models, "pixels and image bytes give the bits that lamina predict gives a PNG") {
  const auto [channels, images] = GENERATE(table<Index, std::string>({
      {3, R"("shorter_side": 10, "mean": [0.1, 0.2, 0.3], "std": [0.5, 0.25, 1])"},
      {3, R"("resize": "stretch", "filter": "bicubic")"},
      {1, R"("mean": [0.4])"},
      {3, ""},
      {1, ""},
  }));
  const MultiLayerNetwork model = image_model(channels, images);
  std::vector<Picture> pictures;
  for (const Extent size : {Extent{37, 53}, Extent{8, 6}, Extent{3, 70}}) {
    for (const Index stored : {1, 2, 3, 4}) {
      write(fmt::format("new/{:02}.png", pictures.size()), png_of(random_picture(size, stored)));
      pictures.push_back(random_picture(size, stored));
    }
  }
  (void)run("predict m.safetensors new --out x.npy");
  const Tensor expected = read_npy(*this / "x.npy");
  std::vector<Pixels> all;
  for (const Picture& picture : pictures) {
    const Tensor row(expected.rows(std::ssize(all), 1));
    CAPTURE(channels, images, all.size());
    for (const ChannelOrder order : {ChannelOrder::rgb, ChannelOrder::bgr}) {
      for (const Index padding : {0, 5}) {
        CHECK(predict_pixels(model, Frame(picture, padding, order).pixels) == row);
      }
    }
    const std::string file = png_of(picture);
    CHECK(predict_image_bytes(model, std::as_bytes(std::span(file))) == row);
    all.push_back(
        {picture.bytes.data(), picture.size.width, picture.size.height, picture.channels});
  }
  CHECK(predict_pixels(model, all) == expected);
  CHECK(predict_pixels(model, {all[0], all[1]}) == Tensor(expected.rows(0, 2)));
}

TEST_CASE_METHOD(Models, "many threads predict from pixels at once") {
  const MultiLayerNetwork model = image_model(3, R"("mean": [0.1, 0.2, 0.3])");
  const Picture picture = random_picture({48, 64}, 3);
  const std::uint8_t* rgb = picture.bytes.data();
  const auto predict = [&] {
    return predict_pixels(model, {.data = rgb, .width = 64, .height = 48, .channels = 3});
  };
  std::vector<std::future<Tensor>> results(16);
  for (auto& result : results) result = std::async(std::launch::async, predict);
  for (auto& result : results) CHECK(result.get() == predict());
}

TEST_CASE_METHOD(Models, "pixels and image bytes that cannot be right say what was expected") {
  const MultiLayerNetwork model = image_model(3, "");
  const Picture picture = random_picture({20, 30}, 3);
  const std::uint8_t* rgb = picture.bytes.data();
  const auto error_of = [&](const Pixels& pixels) {
    return input_error_of([&] { (void)predict_pixels(model, pixels); });
  };
  constexpr Index huge = std::numeric_limits<Index>::max();
  CHECK_THAT(error_of({nullptr, 30, 20, 3}), Contains("null"));
  CHECK_THAT(error_of({rgb, 0, 20, 3}), Contains("at least 1"));
  CHECK_THAT(error_of({rgb, 30, -20, 3}), Contains("at least 1"));
  CHECK_THAT(error_of({rgb, huge, huge, 3}), Contains("past the limit"));
  CHECK_THAT(error_of({rgb, 30, 20}), Contains("0 channels") && Contains("3 (RGB or BGR)"));
  CHECK_THAT(error_of({rgb, 30, 20, 5}), Contains("5 channels"));
  for (const Index stride : {Index{30}, Index{89}, Index{-90}, huge}) {
    CHECK_THAT(error_of({rgb, 30, 20, 3, stride}), Contains("stride") && Contains("90 bytes"));
  }
  CHECK_THAT(input_error_of([&] { (void)predict_pixels(model, {{rgb, 30, 20, 3}, Pixels{}}); }),
             Catch::StartsWith("picture 1: "));
  CHECK_THAT(input_error_of([&] { (void)predict_pixels(model, std::vector<Pixels>{}); }),
             Contains("no pictures"));

  for (const std::string& file :
       {png_of(picture), jpeg_of(picture), webp_of(random_picture({20, 30}, 4))}) {
    for (const std::size_t size :
         {std::size_t{0}, std::size_t{2}, std::size_t{30}, file.size() / 2}) {
      const auto start = std::as_bytes(std::span(file)).first(size);
      CHECK_THAT(input_error_of([&] { (void)predict_image_bytes(model, start); }),
                 Contains(fmt::format("a whole image file in these {} bytes", size)));
    }
  }
  const MultiLayerNetwork for_tables = table_model(R"("n_out": 2)");
  CHECK_THAT(input_error_of([&] { (void)predict_pixels(for_tables, {rgb, 30, 20, 3}); }),
             Contains("takes a table's rows"));
}

TEST_CASE_METHOD(Models, "a row of typed values gives what its line in a table does") {
  const MultiLayerNetwork model = table_model(R"("n_out": 2)");
  const Tensor lines = predict_table(model, *this / "t.csv");
  const auto line = [&](Index row) { return Tensor(lines.rows(row, 1)); };
  CHECK(predict_cells(model, {{"x", -1}, {"code", 7.0}, {"town", "Bern"}}) == line(0));
  CHECK(predict_row(model, {{"x", "-1"}, {"code", "7"}, {"town", "Bern"}}) == line(0));
  CHECK(predict_cells(model, {{"x", 1.F}, {"code", 2.5}, {"town", std::string("Chur")}}) ==
        line(1));
  for (const Cell& missing : {Cell(), Cell(std::nullopt), Cell(NAN), Cell(std::optional<int>())}) {
    CHECK(predict_cells(model, {{"x", missing}, {"code", 9007199254740993}, {"town", missing}}) ==
          line(2));
  }
  // The column has the mean 0 and the deviation 1, so the network gets the number itself.
  for (const double x : {0.0, 0.1 + 0.2, std::nextafter(1.0, 2.0), -1.0 / 3e7}) {
    CHECK(predict_cells(model, {{"x", x}, {"code", 7}, {"town", "Bern"}}) ==
          model.output(Tensor({1, 7}, std::vector<double>{x, 1, 0, 0, 1, 0, 0})));
  }
  CHECK_THAT(input_error_of([&] {
               (void)predict_cells(model, {{"x", INFINITY}, {"code", 7}, {"town", "Bern"}});
             }),
             Contains("column \"x\"") && Contains("not a number"));
  CHECK_THAT(input_error_of(
                 [&] { (void)predict_cells(model, {{"x", 0}, {"code", 8}, {"town", "Bern"}}); }),
             Contains("\"8\" was not among the training rows"));
}

TEST_CASE("a typed value finds its category, however the table spelled it") {
  MultiLayerNetwork model(NetworkConfig::builder().input({5}).layer(Output{.n_out = 2}).build());
  TablePreprocessing table{.columns = {{.name = "lift", .categories = {"No", "Yes"}},
                                       {.name = "floor", .categories = {"7", "2.5"}},
                                       {.name = "new", .scaling = Scaling{}}},
                           .label = "y",
                           .unseen_categories = UnseenCategories::ignore};
  model.set_preprocessing({.table = table});
  std::string heard;
  const auto hear = [&](const std::string& warning) { heard += warning; };
  CHECK(predict_cells(model, {{"lift", true}, {"floor", 7}, {"new", true}}, hear) ==
        model.output(Tensor({1, 5}, std::vector<float>{0, 1, 1, 0, 1})));
  CHECK(predict_cells(model, {{"lift", false}, {"floor", 2.5}, {"new", false}}, hear) ==
        model.output(Tensor({1, 5}, std::vector<float>{1, 0, 0, 1, 0})));
  CHECK(heard.empty());
  (void)predict_cells(model, {{"lift", "Yse"}, {"floor", 7}, {"new", 1}}, hear);
  CHECK_THAT(heard, Contains("in no training row"));

  table.label_scaling = Scaling{100, 5};
  CHECK_THAT(input_error_of([&] { model.set_preprocessing({.table = table}); }),
             Contains("label_scaling"));
}

TEST_CASE("a regression with several outputs prints each, and no class") {
  const TempFolder folder;
  write_npy(folder / "x.npy", Tensor({1, 3}, std::vector<float>{0.5, -2, 4}));
  MultiLayerNetwork model(
      NetworkConfig::builder().input({3}).layer(LossLayer{.loss = Loss::mae}).build());
  model.set_task(TaskKind::regression);
  CHECK_THAT(predict_files(model, {folder / "x.npy"}).to_text(), Contains("[0]\t0.5\t-2\t4\n"));
}

TEST_CASE_METHOD(Models, "top_classes gives the names and probabilities that lamina predict does") {
  const std::string output =
      GENERATE(R"("n_out": 2)", R"("n_out": 2, "activation": "identity")",
               R"("n_out": 1, "loss": "binary_cross_entropy", "activation": "identity")");
  const MultiLayerNetwork model = table_model(output);
  const auto classes = top_classes(model, predict_table(model, *this / "t.csv"), 5);
  const Json printed = Json::parse(run("predict m.safetensors t.csv --top 5 --json"));
  REQUIRE(classes.size() == 3);
  for (std::size_t n = 0; n < classes.size(); ++n) {
    REQUIRE(classes[n].size() == 2);
    CHECK(classes[n][0].probability + classes[n][1].probability == Approx(1));
    Json top;
    for (const auto& [id, name, probability] : classes[n]) {
      top.push_back({{"id", id}, {"class", name}, {"probability", probability}});
    }
    CHECK(top == printed["predictions"][n]["top"]);
  }
  CHECK_THAT(input_error_of([&] { (void)top_classes(model, Tensor({1, 3})); }), Contains("[1, 3]"));
  CHECK_THAT(input_error_of([&] { (void)top_classes(model, Tensor({1, 2}), 0); }),
             Contains("at least 1"));
}

TEST_CASE_METHOD(Models,
                 "predict_files joins inputs of several kinds, and says where each is from") {
  const MultiLayerNetwork model = image_model(3, R"("resize": "stretch")");
  write("p/bee/broken.png", "\x89PNG");
  write_npy(*this / "x.npy", Tensor({2, 3, 8, 6}));
  const std::vector inputs{*this / "p", *this / "x.npy", *this / "p/ant/0.png"};
  CHECK_THROWS_AS(predict_files(model, inputs), UnreadableImages);
  std::vector<std::string> warnings;
  PredictionOptions options{.unreadable = Unreadable::skip,
                            .on_warning = [&](const auto& text) { warnings.push_back(text); }};
  const Predictions predictions = predict_files(model, inputs, options);
  REQUIRE(predictions.outputs().shape() == Shape{6, 3});
  CHECK(warnings.at(1) == "skipped 1 unreadable image");
  CHECK(predictions.origin(2).file == *this / "p/cat/0.png");
  CHECK(predictions.origin(4).row == 1);
  CHECK_FALSE(predictions.origin(5).row);
  CHECK_THROWS_AS(predictions.origin(6), InputError);
  CHECK_THAT(predictions.to_text(3), Contains("x.npy[1]\tant\t0.3333\tbee\t0.3333\tcat\t0.3333\n"));
  CHECK_THAT(predictions.to_csv(2),
             Catch::StartsWith("file,row,class,probability,class_2,probability_2\n") &&
                 Contains("x.npy\",1,\"ant\",0.33333334,\"bee\"") && Contains("0.png\",,\""));
  predictions.save(*this / "out.NPY");
  CHECK(read_npy(*this / "out.NPY") == predictions.outputs());
  predictions.save(*this / "out.json", 2);
  CHECK(read_json(*this / "out.json")["predictions"][3]["top"][1]["class"] == "bee");
  CHECK_THAT(input_error_of([&] { predictions.save(*this / "out.txt"); }), Contains(".csv"));

  options.layer = "code";
  CHECK_THAT(predict_files(model, inputs, options).to_text(), Contains("x.npy[0]\t0\t0\n"));
  options.layer = "cod";
  CHECK_THAT(input_error_of([&] { (void)predict_files(model, inputs, options); }),
             Contains("mean \"code\"") && !Contains(".png"));
}

}  // namespace
}  // namespace lamina::test
