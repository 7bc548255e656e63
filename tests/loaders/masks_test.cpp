#include "loaders/images/masks.hpp"

#include <set>

#include "loaders/images/codecs.hpp"
#include "loaders/images/tiles.hpp"
#include "tests/support/pictures.hpp"
#include "tests/training/jobs.hpp"

namespace lamina::test {
namespace {

/// A ground, a square and a bar, whose places depend on `n`.
Index scene_class(Index n, Index y, Index x) {
  if (std::abs(y - 6 - n % 5) < 4 && std::abs(x - 7 - n * 3 % 10) < 4) return 1;
  return (x + n) % 11 < 3 ? 2 : 0;
}

constexpr Extent scene_size{18, 26};

/// Each class is bright in a channel of its own.
Picture scene_of(Index n, Extent size = scene_size) {
  return painted(size, 3,
                 [&](Index y, Index x, Index c) { return scene_class(n, y, x) == c ? 220 : 30; });
}

Picture scene_mask(Index n, const std::vector<Index>& levels = {0, 1, 2}, Extent size = scene_size,
                   Index bit_depth = 8) {
  return painted(
      size, 1, [&](Index y, Index x, Index) { return levels[scene_class(n, y, x)]; }, bit_depth);
}

Picture coloured_scene_mask(Index n) {
  return painted(scene_size, 3,
                 [&](Index y, Index x, Index c) { return scene_class(n, y, x) == c ? 128 : 0; });
}

const std::vector<std::uint8_t> scene_palette{128, 0, 0, 0, 128, 0, 0, 0, 128};

MaskEncoding encoding_of_files(const std::vector<std::string>& files,
                               const MaskOptions& options = {}) {
  std::vector<MaskContent> contents;
  contents.reserve(files.size());
  for (const std::string& file : files) contents.push_back(mask_content(file, options.threshold));
  return learn_masks(contents, options);
}

class Scenes : public Job {
 public:
  void add(Index count, const std::vector<Index>& levels = {0, 1, 2}) const {
    for (Index n = 0; n < count; ++n) {
      write(fmt::format("i/{}.png", n), png_of(scene_of(n)));
      write(fmt::format("m/{}.png", n), png_of(scene_mask(n, levels)));
    }
  }

  /// A network that takes each pixel for the class of its brightest channel.
  [[nodiscard]] Config config(std::string_view more_data = "", std::string_view masks = "m",
                              std::string_view input = "[3, 18, 26]") const {
    write("c.json", fmt::format(R"({{"runtime": {{"threads": 1}}, "training": {{"batch_size": 4}},
      "network": {{"input": {}, "layers": [{{"type": "loss"}}]}},
      "data": {{"train": {{"type": "image_folder", "path": "i", "masks": "{}"}}{}}}}})",
                                input, masks, more_data));
    return Config::load(*this / "c.json");
  }

  [[nodiscard]] static MultiLayerNetwork model_for(const Config& config) {
    MultiLayerNetwork model(config.network, config.runtime);
    (void)open_data_sets(model, config);
    return model;
  }
};

TEST_CASE("masks of every kind give the same classes, and are written back in their own values") {
  const Picture ids = scene_mask(1);
  const Picture two = scene_mask(1, {0, 1, 0});
  const auto check = [](const std::string& file, const Picture& classes,
                        const std::vector<std::string>& names) {
    const MaskEncoding encoding = encoding_of_files({file});
    CHECK(names_of_values(encoding) == names);
    CHECK((decode_mask(file, encoding).bytes == classes.bytes));
    const std::string again = encode_mask(classes, encoding);
    CHECK((decode_image(again).picture.bytes == decode_image(file).picture.bytes));
    CHECK((encoding_of_files({again}) == encoding));
  };
  check(png_of(scene_mask(1, {3, 40, 255})), ids, {"3", "40", "255"});
  check(png_of(scene_mask(1, {0, 300, 65535}, scene_size, 16)), ids, {"0", "300", "65535"});
  check(png_of(ids, {.palette = scene_palette}), ids, {"0", "1", "2"});
  check(png_of(coloured_scene_mask(1)), scene_mask(1, {2, 1, 0}),
        {"#000080", "#008000", "#800000"});
  check(png_of(two, {.packed_bits = 1}), two, {"0", "255"});
  check(tiff_of(ids), ids, {"0", "1", "2"});

  const std::string floats = tiff_of(ids, {.float_divisor = 1});
  CHECK(names_of_values(encoding_of_files({floats})) == std::vector<std::string>{"0", "1", "2"});
  const std::string shares = tiff_of(scene_mask(1, {10, 200, 90}), {.float_divisor = 255});
  CHECK_THAT(input_error_of([&] { encoding_of_files({shares}); }), Contains("threshold to 32768"));
  CHECK(
      (decode_mask(shares, encoding_of_files({shares}, {.threshold = 32768})).bytes == two.bytes));

  const std::string on_nothing = png_of(painted(
      scene_size, 4, [&](Index y, Index x, Index c) { return c == 3 ? 255 * *two.at(y, x) : 0; }));
  CHECK((decode_mask(on_nothing, encoding_of_files({on_nothing})).bytes == two.bytes));
}

TEST_CASE("a mask that was saved again in another form keeps its classes") {
  const Picture ids = scene_mask(2);
  const std::string first = png_of(ids, {.palette = scene_palette});
  const std::string reordered =
      png_of(scene_mask(2, {2, 0, 1}), {.palette = {0, 128, 0, 0, 0, 128, 128, 0, 0}});
  for (const std::string& file : {reordered, png_of(coloured_scene_mask(2)), png_of(ids)}) {
    CHECK((decode_mask(file, encoding_of_files({first})).bytes == ids.bytes));
  }
  CHECK(encoding_of_files({first, reordered}).format == MaskFormat::colour);
  CHECK((decode_mask(first, encoding_of_files({png_of(ids)})).bytes == ids.bytes));
  for (const char* value : {"1", "#008000", "0, 128, 0"}) {
    const MaskEncoding encoding = encoding_of_files({first}, {.unlabelled = {value}});
    CHECK((decode_mask(first, encoding).bytes == scene_mask(2, {0, no_class, 1}).bytes));
  }
}

TEST_CASE("a blurred mask is named as such, unless a threshold parts it") {
  const Picture sharp = scene_mask(0, {0, 255, 0});
  const std::string jpeg = jpeg_of(sharp);
  CHECK_THAT(input_error_of([&] { (void)mask_content(jpeg, {}); }), Contains("it is a JPEG"));
  const Picture smooth = resized(sharp, {.size = sharp.size}, {41, 67}, ResizeFilter::bilinear);
  CHECK_THAT(input_error_of([&] { (void)mask_content(png_of(smooth), {}); }),
             Contains("resized smoothly"));
  CHECK((decode_mask(jpeg, encoding_of_files({jpeg}, {.threshold = 128})).bytes ==
         scene_mask(0, {0, 1, 0}).bytes));
}

TEST_CASE_METHOD(Scenes, "each image finds its mask, however the files are named and laid out") {
  const auto [image, mask, masks] = GENERATE(table<std::string, std::string, std::string>({
      {"i/a{}.tif", "m/A{}.PNG", "m"},
      {"i/img_{}.png", "m/{}_mask.png", "m"},
      {"i/case{}/1.png", "m/case{}/1.png", "m"},
      {"i/deep/{}.png", "m/{}.png", "m"},
      {"i/{}.png", "i/truth/{}.png", "i/truth"},
      {"i/{}.png", "i/{}_mask.png", "i"},
      {"i/{}.png", "m/00{}.png", "m"},
      {"i/2{}_training.tif", "m/2{}_manual1.png", "m"},
      {"i/a_00{}_leftImg8bit.png", "m/a_00{}_gtFine_labelIds.png", "m"},
      {"i/{}/images/a.png", "i/{}/masks/a.png", "i"},
  }));
  CAPTURE(image, mask);
  for (Index n = 0; n < 3; ++n) {
    write(fmt::format(fmt::runtime(image), n), png_of(scene_of(n)));
    write(fmt::format(fmt::runtime(mask), n), png_of(scene_mask(n)));
  }
  const Config config = this->config("", masks);
  CHECK(open_data(config).warnings.empty());
  const Evaluation result = evaluate(model_for(config), config.data);
  CHECK(result.examples() == 3);
  CHECK(result.mean_iou() == 1);
}

TEST_CASE_METHOD(Scenes, "a picture of the left side is no label") {
  for (const std::string side : {"L", "R"}) {
    write("i/0_" + side + ".png", png_of(scene_of(side[0])));
    write("i/0_" + side + "_mask.png", png_of(scene_mask(side[0])));
  }
  const Config config = this->config("", "i");
  const MultiLayerNetwork model = model_for(config);
  CHECK(evaluate(model, config.data).examples() == 2);
  CHECK(evaluate(model, config.data).mean_iou() == 1);
  CHECK(write_pictures(model, {*this / "i"}, *this / "out").size() == 2);
}

TEST_CASE_METHOD(Scenes, "init leaves out a test set that has no masks") {
  for (const char* name : {"d/train/images/0.png", "d/test/images/0.png"})
    write(name, png_of(scene_of(0)));
  write("d/train/masks/0.png", png_of(scene_mask(0)));
  const Proposal proposal =
      propose(*this / "d",
              {.on_warning = [&](std::string_view line) { said += line; }, .masks = *this / "d"});
  CHECK_FALSE(proposal.config.data.test);
  CHECK_THAT(said, Contains("test: no image in it has a mask"));
}

TEST_CASE("masks of 0 and 1 serve a model of 0 and 255 by the threshold advised") {
  const auto [trained, given] = GENERATE(table<Index, Index>({{255, 1}, {1, 255}}));
  MaskEncoding encoding = encoding_of_files({png_of(scene_mask(0, {0, trained, 0}))});
  const std::string file = png_of(scene_mask(0, {0, given, 0}));
  CHECK_THAT(input_error_of([&] { (void)decode_mask(file, encoding); }),
             Contains("threshold to 1,"));
  encoding.threshold = 1;
  CHECK((decode_mask(file, encoding).bytes == scene_mask(0, {0, 1, 0}).bytes));
}

TEST_CASE_METHOD(Scenes, "every image whose mask is at fault is listed before training") {
  add(5);
  write("i/lone.png", png_of(scene_of(0)));
  write("m/1.png", png_of(scene_mask(1, {0, 1, 2}, {18, 25})));
  write("i/blurred.png", png_of(scene_of(0)));
  write("m/blurred.jpg", jpeg_of(scene_mask(0, {0, 100, 200})));
  write("t/0.png", png_of(scene_of(0)));
  write("tm/0.png", png_of(scene_mask(0, {0, 1, 7})));
  const std::string test = R"(, "test": {"type": "image_folder", "path": "t", "masks": "tm"})";
  CHECK_THAT(input_error_of([&] { (void)open_data(config(test)); }),
             Contains("4 images cannot be used") && Contains("lone.png: it has no mask") &&
                 Contains("m/1.png: its size is 25x18, but the image's is 26x18") &&
                 Contains("blurred.jpg: it is a JPEG") &&
                 Contains("the value 7, which no training mask had"));
  const OpenedData data =
      open_data(config(test + R"(, "images": {"unreadable": "skip"}, "masks": {"unlabelled": 7})"));
  CHECK(data.train->size() == 4);
  CHECK(data.test->size() == 1);
}

TEST_CASE("the threshold that is advised for a JPEG mask lies between its levels") {
  const auto advice = [](Index level) {
    return input_error_of([&] { (void)mask_content(jpeg_of(scene_mask(0, {0, level, 1})), {}); });
  };
  CHECK_THAT(advice(2), Catch::EndsWith("such as 1"));
  CHECK_THAT(advice(255), Catch::EndsWith("such as 128"));
}

TEST_CASE("black on a transparent ground is never merged with that ground or another class") {
  const auto drawn = [](Index square, Index bar) {
    return png_of(painted(scene_size, 2, [=](Index y, Index x, Index c) {
      const Index level = std::array<Index, 3>{-1, square, bar}[scene_class(0, y, x)];
      return level < 0 ? 0 : c == 0 ? level : 255;
    }));
  };
  const auto refusal = [](const std::vector<std::string>& files) {
    return input_error_of([&] { (void)encoding_of_files(files); });
  };
  CHECK_THAT(refusal({drawn(0, 90)}), Contains("transparent ground"));
  CHECK_THAT(refusal({drawn(0, -1), drawn(-1, 255)}), Contains("transparent ground"));
  CHECK(encoding_of_files({drawn(0, -1), drawn(-1, -1)}).values == std::vector<Index>{0, 255});
}

TEST_CASE_METHOD(Scenes, "an image does not take the mask of a namesake in another folder") {
  for (const char* name : {"i/a/0.png", "i/a/1.png"}) write(name, png_of(scene_of(0)));
  for (const char* name : {"m/a/0.png", "m/b/1.png"}) write(name, png_of(scene_mask(0)));
  CHECK_THAT(input_error_of([&] { (void)open_data(config()); }),
             Contains("a/1.png: it has no mask") && Contains("m/b/1.png"));
}

TEST_CASE_METHOD(Scenes, "a mask that is left out adds no class") {
  add(4);
  write("m/1.png", png_of(scene_mask(1, {0, 1, 7}, {18, 25})));
  const OpenedData data = open_data(config(R"(, "images": {"unreadable": "skip"})"));
  CHECK(data.class_names == std::vector<std::string>{"0", "1", "2"});
  CHECK_THAT(data.warnings.front(), Contains("its size is 25x18"));
}

TEST_CASE_METHOD(Scenes, "masks whose values may not be the classes meant get a warning") {
  const auto doubts = [&](const std::function<Picture(Index)>& mask, const std::string& keys = "") {
    for (Index n = 0; n < 4; ++n) write(fmt::format("m/{}.png", n), png_of(mask(n)));
    return fmt::to_string(fmt::join(open_data(config(keys)).warnings, "\n"));
  };
  add(4);
  const auto edged = [](Index edge, Index high) {
    return [=](Index n) {
      return painted(scene_size, 1, [=](Index, Index x, Index) {
        return x < 9 + n ? 0 : x == 9 + n ? edge : high;
      });
    };
  };
  CHECK_THAT(doubts(edged(128, 255)), Contains("thin edges") && Contains("threshold to 128"));
  CHECK(doubts(edged(1, 2)).empty());
  CHECK(doubts([](Index n) { return scene_mask(n, {0, 128, 255}); }).empty());
  CHECK_THAT(doubts(coloured_scene_mask, R"(, "masks": {"unlabelled": 255})"),
             Contains("read by colour"));
  CHECK_THAT(doubts([](Index n) { return scene_mask(n, {0, n % 2 == 0 ? 1 : 255, 0}); }),
             Contains("threshold to 1"));
  const Proposal proposal = propose(*this / "i", {.masks = *this / "m"});
  CHECK(proposal.config.data.masks.threshold == 1);
  CHECK_THAT(proposal.findings_text, Contains("2 classes") && Contains("one class of 1 and 255"));
  // A mask that is all 255 is more likely unlabelled.
  CHECK(doubts([](Index n) {
          return n == 0 ? scene_mask(n, {255, 255, 255}) : scene_mask(n, {0, 1, 0});
        }).empty());
  CHECK_THAT(propose(*this / "i", {.masks = *this / "m"}).findings_text,
             Contains("255 is taken as a class"));
}

TEST_CASE_METHOD(Scenes, "a class that is named as unlabelled is left out of the means") {
  add(2);
  const MultiLayerNetwork model = model_for(config());
  const Evaluation result = evaluate(model, config(R"(, "masks": {"unlabelled": 2})").data);
  CHECK(result.support(2) == 0);
  CHECK(result.mean_iou() == 1);
  write("m/0.png", png_of(scene_mask(0, {0, 2, 2})));
  CHECK(evaluate(model, config(R"(, "masks": {"unlabelled": 2})").data).mean_iou() == 1);
}

TEST_CASE_METHOD(Scenes, "predictions replace only earlier predictions") {
  add(2);
  const MultiLayerNetwork model = model_for(config());
  for (int round = 0; round < 2; ++round) {
    CHECK(write_pictures(model, {*this / "i"}, *this / "i/out").size() == 2);
  }
  std::filesystem::remove_all(*this / "i/out");
  std::filesystem::remove(*this / "m/0.png");
  CHECK_THAT(input_error_of([&] { write_pictures(model, {*this / "i"}, *this / "m"); }),
             Contains("m/1.png: the prediction would replace a file that Lamina did not write"));
  CHECK_FALSE(std::filesystem::exists(*this / "m/0.png"));
  CHECK((read_file(*this / "m/1.png") == png_of(scene_mask(1))));
}

TEST_CASE_METHOD(Scenes,
                 "predict passes over the masks in a folder, and gives each class's share") {
  add(1);
  MultiLayerNetwork model = model_for(config());
  for (const char* name : {"i/0_mask.png", "i/masks/0.png"}) write(name, png_of(scene_mask(0)));
  const Predictions result = predict_files(
      model, {*this / "i"}, {.on_warning = [&](const std::string& line) { said += line; }});
  CHECK(result.outputs().shape()[0] == 1);
  CHECK_THAT(said, Contains("2 files are named as the mask of another"));
  const double ground = static_cast<double>(std::ranges::count(scene_mask(0).bytes, 0)) / (18 * 26);
  CHECK(Json::parse(result.to_json())["predictions"][0]["shares"][0] ==
        Json{{"id", 0}, {"class", "0"}, {"share", ground}});
  CHECK_THAT(result.to_csv(), Catch::StartsWith("file,\"0\",\"1\",\"2\"\n") &&
                                  Contains(fmt::format("0.png\",{},", ground)));

  write("i/1.png", png_of(scene_of(1, {30, 40})));
  model.save(*this / "model.safetensors");
  CHECK(Json::parse(run("predict model.safetensors i --tiles --json"))["predictions"].size() == 2);
  for (const std::string threads : {"1", "2"}) {
    CHECK_THAT(lamina("predict model.safetensors i --tiles --out x.npy --threads " + threads).err,
               Contains("--out FOLDER/"));
  }
}

TEST_CASE_METHOD(Scenes, "targets keep their 16 bits, or get a warning") {
  add(2);
  for (const char* name : {"m/0.png", "m/1.png"})
    write(name, png_of(scene_mask(0, {300, 300, 300}, scene_size, 16)));
  Config config = propose(*this / "i", {.targets = *this / "m"}).config;
  const OpenedData data = open_data(config);
  DataSet batch;
  REQUIRE(data.train->batches_in_order()->next(batch));
  CHECK(batch.labels.at(0) == Approx(300.0 / 65535));
  config.data.images.bit_depth = 8;
  CHECK_THAT(open_data(config).warnings.at(0), Contains("targets with 16 bits"));
}

TEST_CASE_METHOD(Scenes, "a denoiser starts near its input, however that is normalised") {
  for (Index n = 0; n < 4; ++n) {
    for (const char* folder : {"i", "m"}) {
      write(fmt::format("{}/{}.png", folder, n),
            png_of(scene_mask(n, {1000, 2000, 4000}, {16, 32}, 16)));
    }
  }
  const Config config = propose(*this / "i", {.targets = *this / "m"}).config;
  CHECK(config.data.images.std.size() == 1);
  CHECK(evaluate(model_for(config), config.data).rmse() < 200.0 / 65535);
  // No layer could add a mean back, so the input is not added then.
  const Config centred =
      propose(*this / "i", {.overrides = {"data.images.mean=[0.5]"}, .targets = *this / "m"})
          .config;
  CHECK_THAT(centred.network.to_json(), !Contains("\"add\""));
}

TEST_CASE_METHOD(Scenes, "a mask fits a photo that EXIF turns, whichever way it was drawn") {
  for (Index n = 0; n < 2; ++n) {
    write(fmt::format("i/{}.png", n), png_of(scene_of(n), {.orientation = 6}));
    write(fmt::format("m/{}.png", n), png_of(upright(scene_mask(n), n == 0 ? 6 : 1)));
  }
  const Config config = this->config("", "m", "[3, 26, 18]");
  CHECK(open_data(config).warnings.size() == 2);
  CHECK(evaluate(model_for(config), config.data).mean_iou() == 1);
}

TEST_CASE_METHOD(Scenes, "masks are scored at their own size, as the written ones would be") {
  add(4, {10, 20, 30});
  const Config config = this->config("", "m", "[3, 7, 9]");
  const MultiLayerNetwork model = model_for(config);
  const Evaluation result = evaluate(model, config.data);
  std::map<std::pair<Index, Index>, Index> confusion;
  for (Index n = 0;
       const WrittenPicture& file : write_pictures(model, {*this / "i"}, *this / "out")) {
    const Picture written = decode_image(read_file(file.output)).picture;
    REQUIRE(written.size == scene_size);
    const Picture actual = scene_mask(n++);
    for (std::size_t i = 0; i < actual.bytes.size(); ++i) {
      ++confusion[{actual.bytes[i], written.bytes[i] / 10 - 1}];
    }
  }
  CHECK((result.confusion() == confusion));
  const auto both = static_cast<double>(confusion[{2, 2}]);
  const auto wrong = static_cast<double>(confusion[{2, 0}] + confusion[{2, 1}] + confusion[{0, 2}] +
                                         confusion[{1, 2}]);
  REQUIRE(wrong > 0);
  const Json figures = Json::parse(result.to_json())["per_class"][2];
  CHECK(figures["iou"].get<double>() == Approx(both / (both + wrong)));
  CHECK(figures["dice"].get<double>() == Approx(2 * both / (2 * both + wrong)));
  CHECK_THAT(input_error_of([&] { write_pictures(model, {*this / "i"}, *this / "i"); }),
             Contains("would replace an input"));
}

TEST_CASE_METHOD(Scenes, "tiles cover a picture of any size, and blend into its own outputs") {
  add(2);
  MultiLayerNetwork model = model_for(config());
  predict_in_tiles(model);
  for (const Extent size : {Extent{50, 77}, {9, 40}, {5, 5}}) {
    write("t/a.png", png_of(scene_of(3, size)));
    write("tm/a.png", png_of(scene_mask(3, {0, 1, 2}, size)));
    const Tensor outputs = predict_images(model, {*this / "t/a.png"});
    REQUIRE(outputs.shape() == Shape{1, 3, size.height, size.width});
    const Index area = size.height * size.width;
    double worst = 0;
    for (Index p = 0; p < area; ++p) {
      const double sum = outputs.at(p) + outputs.at(area + p) + outputs.at(2 * area + p);
      worst = std::max(worst, std::abs(sum - 1));
    }
    CHECK(worst < 1e-5);
    CHECK((predict_mask(model, *this / "t/a.png") ==
           Tensor({size.height, size.width}, scene_mask(3, {0, 1, 2}, size).bytes)));
    const DataSource test{
        .type = DataFormat::image_folder, .path = *this / "t", .masks = *this / "tm"};
    CHECK(evaluate(model, {.test = test}).accuracy() == 1);
  }
}

TEST_CASE_METHOD(Scenes, "every augmentation moves a mask with its image") {
  add(8);
  const std::string resize = GENERATE("stretch", "tiles");
  const std::string augment =
      GENERATE(R"("flip": true)", R"("vertical_flip": true)", R"("padded_crop": 4)",
               R"("cutmix": 1)", R"("erasing": 1)", R"("rotation": 60)", R"("resized_crop": 0.3)",
               R"("rotation": 30, "flip": true, "vertical_flip": true, "padded_crop": 3)");
  CAPTURE(resize, augment);
  const auto batch_of = [&](const std::string& keys) {
    const OpenedData data = open_data(
        config(fmt::format(R"(, "images": {{"resize": "{}", "augment": {{{}}}}})", resize, keys),
               "m", resize == "tiles" ? "[3, 16, 16]" : "[3, 18, 26]"));
    DataSet batch;
    REQUIRE(data.train->training_batches({.batch_size = 8})->next(batch));
    return batch;
  };
  const DataSet batch = batch_of(augment);
  CHECK_FALSE((batch.labels == batch_of("").labels));
  const Index area = batch.labels.size() / 8;
  Index wrong = 0;
  Index unlabelled_yet_shown = 0;
  for (Index i = 0; i < batch.labels.size(); ++i) {
    const auto level = [&](Index c) {
      return batch.features.at((i / area * 3 + c) * area + i % area);
    };
    const Index id = batch.labels.values<Index>()[i];
    if (id < 0) {
      unlabelled_yet_shown += std::max({level(0), level(1), level(2)}) > 210 ? 1 : 0;
    } else {
      wrong += level(id) < 70 ? 1 : 0;  // a quarter of the way to bright, as at a corner
    }
  }
  CHECK(wrong <= batch.labels.size() / 200);
  CHECK(unlabelled_yet_shown == 0);
}

TEST_CASE_METHOD(Scenes, "init, train, eval and predict take images with masks") {
  add(12, {0, 100, 255});
  write("m/0.png", png_of(scene_mask(0, {0, 100, 9})));
  CHECK_THAT(run("init i --masks m --unlabelled 9 --out c.json --set training.epochs=25"),
             Contains("3 classes") && Contains("unlabelled: \"9\""));
  CHECK_THAT(run("train c.json --out run --threads 1"), Contains("validation mean IoU: "));
  CHECK_THAT(report(), Contains("Worst masks") && Contains("Mean IoU"));
  const Json figures = Json::parse(run("eval run/model.safetensors i --masks m --json"));
  CHECK(figures["mean_iou"] > 0.8);
  CHECK(figures["classes"] == Json{"0", "100", "255"});
  run("predict run/model.safetensors i --out out/");
  const Picture mask = decode_image(read_file(*this / "out/3.png")).picture;
  CHECK(mask.size == scene_size);
  CHECK(std::set(mask.bytes.begin(), mask.bytes.end()) == std::set<std::uint8_t>{0, 100, 255});
  CHECK_THAT(lamina("eval run/model.safetensors i").err, Contains("--masks"));

  Config config = Config::load(*this / "c.json", {"runtime.threads=1"});
  config.data.images.augment = {.rotation = 20, .erasing = 0.5, .cutmix = 1};
  check_resumes(config);
  check_shares(config);
  config.data.images.augment.mixup = 1;
  CHECK_THAT(input_error_of([&] { (void)open_data(config); }), Contains("augment.mixup"));
}

TEST_CASE_METHOD(Scenes, "a U-Net takes its skips from the shapes of a pretrained model") {
  add(6);
  const auto propose_on = [&](std::string_view layers) {
    MultiLayerNetwork(
        NetworkConfig::from_json(fmt::format(
            R"({{"input": [3, 32, 32], "layers": [{}, {{"type": "output", "n_out": 5}}]}})",
            layers)))
        .save(*this / "base.safetensors");
    return propose(*this / "i", {.pretrained = *this / "base.safetensors",
                                 .overrides = {"training.epochs=1"},
                                 .masks = *this / "m"});
  };
  const Proposal proposal = propose_on(R"(
      {"type": "conv2d", "n_out": 4, "kernel": 3, "stride": 2, "padding": 1, "name": "a"},
      {"type": "conv2d", "n_out": 4, "kernel": 1, "name": "inside"},
      {"type": "add", "inputs": ["a", "inside"], "name": "half"},
      {"type": "pool2d", "kernel": 4, "name": "eighth"}, {"type": "global_pool"})");
  CHECK(Json::parse(proposal.findings_json)["skips"] == Json{"half", "eighth"});
  CHECK(trained(proposal.config).task().outputs() == Shape{3, 64, 64});
  CHECK_THAT(input_error_of([&] {
               propose_on(R"({"type": "conv2d", "n_out": 4, "kernel": 8, "stride": 8},
                   {"type": "reshape", "shape": [4, 16]}, {"type": "attention", "heads": 1})");
             }),
             Contains("vision transformer"));
}

TEST_CASE_METHOD(Scenes, "a pretrained U-Net is kept whole, but for a head with other classes") {
  add(6);
  const std::string quick = " --set training.epochs=1";
  run("init i --masks m --out c.json" + quick);
  run("train c.json --out base --threads 1");
  for (const Index classes : {3, 2}) {
    add(6, {0, 1, classes - 1});
    CHECK_THAT(run("init i --masks m --pretrained base --out c.json" + quick),
               Contains("at each pixel already"));
    const Config config = Config::load(*this / "c.json");
    MultiLayerNetwork network(config.network);
    CHECK(load_start(network, config.training).unchanged.size() == (classes == 3 ? 0 : 2));
    CHECK(network.task().outputs()[0] == classes);
  }
}

TEST_CASE_METHOD(Scenes, "a folder as its own targets gives an autoencoder") {
  add(6);
  run("init i --targets i --out c.json --set training.epochs=2");
  run("train c.json --out run --threads 1");
  CHECK_THAT(report(), Contains("Worst pictures"));
  run("predict run/model.safetensors i/0.png --out out/");
  const Picture made = decode_image(read_file(*this / "out/0.png")).picture;
  CHECK((made.size == scene_size && made.channels == 3));
  CHECK(Json::parse(run("eval run/model.safetensors i --targets i --json"))["rmse"] > 0);
}

}  // namespace
}  // namespace lamina::test
