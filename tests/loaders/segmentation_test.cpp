// Training, scoring and predicting where the targets are pictures.

#include <set>

#include "loaders/images/codecs.hpp"
#include "loaders/images/masks.hpp"
#include "loaders/images/tiles.hpp"
#include "tests/loaders/scenes.hpp"

namespace lamina::test {
namespace {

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
