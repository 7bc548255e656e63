// The rules for reading a folder of images: what a proposal chooses, and what is said without them.

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include <lamina/loaders.hpp>
#include "core/random.hpp"
#include "loaders/opened_data.hpp"
#include "tests/support/files.hpp"
#include "tests/support/pictures.hpp"

namespace lamina::test::image_rules {
namespace {

using namespace std::string_literals;
using Catch::Contains;
using Names = std::vector<std::string>;

class Folder : public TempFolder {
 public:
  /// Two classes in p/, of 10 files each. `file` gets whether a pixel lies on a stripe.
  void add_stripes(
      const std::function<std::string(const std::function<bool(Index, Index)>&)>& file) const {
    for (Index i = 0; i < 20; ++i) {
      const auto on_stripe = [&](Index y, Index x) {
        return ((i % 2 == 0 ? y : x) + i / 2) % 4 < 2;
      };
      write(fmt::format("p/{}/{}", i % 2 == 0 ? "across" : "down", i), file(on_stripe));
    }
  }

  void add(const Names& folders, Index count = 3) const {
    for (const std::string& folder : folders) {
      for (Index i = 0; i < count; ++i)
        write(fmt::format("p/{}/{}.png", folder, i), png_of(Picture({4, 4}, 1)));
    }
  }

  /// All that it prints.
  std::string init(const std::string& flags = "") const {
    const Outcome outcome = lamina("init p --out c.json --threads 1 " + flags);
    INFO(outcome.err);
    REQUIRE(outcome.status == 0);
    return outcome.out + outcome.err;
  }

  [[nodiscard]] Config proposed() const { return Config::load(*this / "c.json"); }

  [[nodiscard]] double accuracy_after_training() const {
    (void)run("train c.json --out run --threads 1 --set training.epochs=60");
    return Json::parse(run("eval run/model.safetensors p --json --threads 1"))["accuracy"];
  }

  /// A config that someone wrote without any of the rules.
  [[nodiscard]] Config plain(Index classes = 2) const {
    Config config{
        .network =
            NetworkConfig::builder().input({1, 8, 8}).layer(Output{.n_out = classes}).build()};
    config.data.train = {.type = DataFormat::image_folder, .path = *this / "p"};
    return config;
  }

  /// The folders of the proposed sets, from p/ on.
  [[nodiscard]] Names proposed_sets() const {
    const DataConfig data = proposed().data;
    Names sets;
    for (const auto& set : {data.train, data.validation, data.test}) {
      sets.push_back(set && set->type != DataFormat::split
                         ? set->path.lexically_relative(*this / "p").string()
                         : "");
    }
    return sets;
  }
};

std::string warnings_of(const Config& config) {
  return fmt::to_string(fmt::join(open_data(config).warnings, "\n"));
}

DataSet first_batch(const Config& config) {
  DataSet batch;
  REQUIRE(open_data(config).train->batches_in_order()->next(batch));
  return batch;
}

TEST_CASE_METHOD(Folder, "pictures of 16 bits keep their depth, and get a normalisation") {
  const auto [floor, is_tiff] = GENERATE(std::pair{0, false}, std::pair{30'000, true});
  Random random(1);
  add_stripes([&, floor = floor, is_tiff = is_tiff](const auto& on_stripe) {
    const Picture picture = painted(
        {8, 8}, 1,
        [&](Index y, Index x, Index) {
          return floor + (on_stripe(y, x) ? 70 : 0) + random.below(50);
        },
        16);
    return is_tiff ? tiff_of(picture) : png_of(picture);
  });
  CHECK_THAT(warnings_of(plain()), Contains("20 images have 16 bits") && Contains("bit_depth"));
  CHECK(first_batch(plain()).features.dtype() == DType::uint8);

  CHECK_THAT(init(), Contains("16 bits: in 20") && !Contains("rounded"));
  CHECK((proposed().data.images.augment.brightness == 0) == (floor > 0));
  const Tensor features = first_batch(proposed()).features;
  const std::span values = features.values<float>();
  CHECK(std::set(values.begin(), values.end()).size() == 100);
  CHECK(std::ranges::min(values) == Approx(-1.6).margin(0.1));
  CHECK(std::ranges::max(values) == Approx(1.6).margin(0.1));
  CHECK(accuracy_after_training() == 1);

  const auto model = MultiLayerNetwork::load(*this / "run/model.safetensors");
  CHECK(predict_images(model, {open_data(proposed()).train->name(0)}) ==
        model.output(features.rows(0, 1)));
}

TEST_CASE_METHOD(Folder,
                 "at a depth of 16, pictures of both depths share a scale, also once resized") {
  write("p/0/a.png", png_of(painted({16, 16}, 3, [](Index, Index, Index) { return 51; })));
  write("p/1/b.png",
        png_of(
            painted({16, 16}, 2, [](Index, Index, Index c) { return c == 0 ? 1001 : 65535; }, 16)));
  Config config = plain();
  config.data.images.bit_depth = 16;
  const Tensor features = first_batch(config).features;
  CHECK(features.at(0) == 0.2F);
  CHECK(features.at(64) == 1001.0F / 65535);
  CHECK_THAT(input_error_of([&] {
               (void)Config::from_json(
                   R"({"network": "resnet18", "data": {"images": {"bit_depth": 12}}})");
             }),
             Contains("data.images.bit_depth") && Contains("8 or 16"));
}

TEST_CASE_METHOD(Folder, "a proposal picks a background on which the ink shows") {
  const auto [inks, background] =
      GENERATE(table<std::vector<Index>, double>({{{255}, 0}, {{0}, 1}, {{0, 0, 250}, 0.5}}));
  std::size_t drawn = 0;
  add_stripes([&, &inks = inks](const auto& on_stripe) {
    const Index ink = inks[drawn++ % inks.size()];
    return png_of(painted({8, 8}, 4, [&](Index y, Index x, Index c) -> Index {
      if (c < 3) return ink;
      return on_stripe(y, x) ? 255 : 0;
    }));
  });
  CHECK(Contains("vanishes").match(warnings_of(plain())) == (background != 1));
  CHECK_THAT(init(), Contains("transparency: in 20") && !Contains("vanishes"));
  CHECK(proposed().data.images.background == background);
  CHECK(accuracy_after_training() == 1);

  const auto model = MultiLayerNetwork::load(*this / "run/model.safetensors");
  const Picture clear({8, 8}, 2);
  write("clear.png", png_of(clear));
  const Tensor ground({1, 1, 8, 8}, std::vector<std::uint8_t>(64, std::lround(255 * background)));
  CHECK(predict_images(model, {*this / "clear.png"}) == model.output(ground));
  CHECK(
      predict_pixels(model, {.data = clear.bytes.data(), .width = 8, .height = 8, .channels = 2}) ==
      model.output(ground));
}

TEST_CASE_METHOD(Folder,
                 "a proposal reads every image of every set, and its config trains unedited") {
  add({"train/a", "train/b"}, 100);
  add({"val/a", "val/b"});
  write("p/train/a/51.gif", gif_of(Picture({4, 4}, 1), {.frames = 2}));
  write("p/train/a/52.bmp", bmp_of({1, 1}, "bgr."));
  write("p/train/b/53.png", png_of(Picture({4, 4}, 1)).substr(0, 40));
  write("p/train/b/shot.dng", tiff_of(Picture({4, 4}, 1)));
  write("p/val/b/IMG_1", "\0\0\0\x18"s + "ftypheic" + std::string(12, '\0'));
  CHECK_THAT(init(), Contains("201 images in p/train") && Contains("in colour") &&
                         Contains("1 image has several frames") &&
                         Contains("53.png: the PNG is damaged") && Contains("shot.dng") &&
                         Contains("IMG_1: it is HEIC") && Contains("leaves out 2 of the images"));
  CHECK(proposed().data.images.unreadable == Unreadable::skip);
  CHECK(lamina("train c.json --out run --threads 1 --set training.epochs=1").status == 0);

  CHECK(lamina("init p --out strict.json --set data.images.unreadable=error").status == 2);
  write("p/train/c/1.avif", "");
  CHECK_THAT(lamina("init p --out d.json").err,
             Contains("train/c: no image of this class can be read"));
}

TEST_CASE_METHOD(Folder,
                 "a rule for reading images adds to those of the model that a run starts from") {
  add({"a", "b"});
  Config config = plain();
  MultiLayerNetwork model(config.network);
  model.set_preprocessing({.images = ImagePreprocessing{.mean = {0.5}}});
  model.save(*this / "m.safetensors");
  config.training.start_from = *this / "m.safetensors";
  config.data.images.background = 0;
  CHECK(open_data(config).preprocessing.images ==
        ImagePreprocessing{.mean = {0.5}, .background = 0});
}

TEST_CASE_METHOD(Folder, "only a model that may have learnt with a PNG's gamma warns of it") {
  write("p/0/a.png", png_of(Picture({8, 8}, 1), {.gamma = 1}));
  write("p/1/b.png", png_of(Picture({8, 8}, 1), {.gamma = 1 / 2.2}));
  const Config config = plain();
  MultiLayerNetwork model(config.network);
  (void)open_data_sets(model, config);
  CHECK(warnings_of(config).empty());
  CHECK(open_one_set(model, config.data, {}).warnings.empty());
  model.set_preprocessing({.images = ImagePreprocessing{}});
  CHECK_THAT(open_one_set(model, config.data, {}).warnings.at(0), Contains("1 image has a gamma"));
}

TEST_CASE_METHOD(Folder, "sets are found whatever their names") {
  const auto [train, other, sets] = GENERATE(table<std::string, std::string, Names>({
      {"seg_train", "seg_test", {"seg_train", "", "seg_test"}},
      {"seg_train/seg_train",
       "seg_test/seg_test",
       {"seg_train/seg_train", "", "seg_test/seg_test"}},
      {"TrainImages", "Dev 2", {"TrainImages", "Dev 2", ""}},
      {"entrainement", "test", {"entrainement", "", "test"}},
      {"学习", "检验", {"学习", "检验", ""}},
  }));
  add({train + "/a", train + "/b", train + "/c"}, 5);
  add({other + "/a", other + "/c"});
  add({"seg_pred"}, 2);
  CHECK_THAT(init(),
             Contains("3 classes") && Contains("seg_pred: 2 files are in no class's folder"));
  CHECK(proposed_sets() == sets);
  CHECK(warnings_of(proposed()).empty());

  Config whole = plain(3);
  std::filesystem::remove_all(*this / "p/seg_pred");
  MultiLayerNetwork network(whole.network);
  (void)open_data_sets(network, whole);
  CHECK(network.class_names() == Names{"a", "b", "c"});
  CHECK(evaluate(network, whole.data).examples() == 6);
}

TEST_CASE_METHOD(Folder,
                 "folders that may be classes or sets are said to be, and a key settles it") {
  add({"cat/indoor", "cat/outdoor", "dog/indoor", "dog/outdoor"});
  CHECK(open_data(plain()).class_names == Names{"cat", "dog"});
  CHECK_THAT(warnings_of(plain()),
             Contains("taken as classes") && Contains("subfolders to \"sets\""));
  CHECK_THAT(init(), Contains("taken as sets") && Contains("subfolders to \"classes\""));
  for (const auto& [rule, classes] :
       {std::pair{"classes", Names{"cat", "dog"}}, {"sets", {"indoor", "outdoor"}}}) {
    CHECK_THAT(init("--set data.images.subfolders="s + rule), !Contains("taken as"));
    CHECK(open_data(proposed()).class_names == classes);
    CHECK(warnings_of(proposed()).empty());
  }
  add({"fox/indoor", "fox/outdoor", "owl/indoor", "owl/outdoor"});
  CHECK_THAT(init(), Contains("4 classes") && Contains("taken as classes"));
  CHECK(warnings_of(proposed()).empty());
}

TEST_CASE_METHOD(Folder,
                 "images that are in no set or no class are counted, and the first is named") {
  add({"train/a", "train/b", "test/a", "backup/a", "backup/b"});
  add({".", "val", "test"}, 2);
  for (const std::string& said : {init(), warnings_of(plain())}) {
    CHECK_THAT(said, Contains("val: 2 files are in no class's folder") && Contains("val/0.png") &&
                         Contains("test: 2 files are in no class's folder") &&
                         Contains("backup: 6 files are in no set") &&
                         Contains("p: 2 files are in no set"));
  }
}

TEST_CASE_METHOD(Folder, "classes that are split by date, batch or kind of file stay classes") {
  const auto [one, other] = GENERATE(table<std::string, std::string>(
      {{"2023", "2024-05-01"}, {"Batch 1", "batch_2"}, {"images", "masks"}}));
  add({"cat/" + one, "cat/" + other, "dog/" + one, "dog/" + other});
  CHECK_THAT(init(), Contains("taken as classes"));
  CHECK(open_data(proposed()).class_names == Names{"cat", "dog"});
}

TEST_CASE_METHOD(Folder, "sets may have numbers for classes") {
  add({"big/19", "big/20"}, 5);
  add({"small/19", "small/20"});
  (void)init();
  CHECK(proposed_sets() == Names{"big", "small", ""});
}

TEST_CASE_METHOD(Folder, "sets that end up in a class get a warning") {
  const auto [folders, warning] = GENERATE(table<Names, std::string>({
      {{"cat/train", "cat/test", "dog/train", "dog/test"}, "mixed into one"},
      {{"data/train/a", "data/val/a", "figures"}, "mixed into one"},
      {{"train/a", "train/b", "samples"}, "p/train holds folders"},
      {{"train/steam", "train/diesel", "car/van", "car/taxi"}, ""},
  }));
  add(folders);
  Config config = plain();
  CHECK_THAT(init(), Contains(warning));
  CHECK_THAT(warnings_of(config), Contains(warning));
  CHECK(warnings_of(config).empty() == warning.empty());
  config.data.images.subfolders = Subfolders::classes;
  CHECK(warnings_of(config).empty());
}

TEST_CASE_METHOD(Folder, "a proposal that finds nothing to train on names the folder to give") {
  add({"unpacked/val/a", "unpacked/val/b", "unpacked/test/a", "unpacked/test/b"});
  CHECK_THAT(lamina("init p --out c.json").err, Contains("such as p/unpacked"));
  CHECK_THAT(lamina("init p/unpacked --out c.json").err,
             Contains("none for training") && Contains("p/unpacked/val"));
}

TEST_CASE_METHOD(Folder, "white ink on a ground that is only partly clear gets a background too") {
  add_stripes([](const auto& on_stripe) {
    return png_of(painted({8, 8}, 2, [&](Index y, Index x, Index c) {
      return c == 0 || on_stripe(y, x) ? 255 : 160;
    }));
  });
  CHECK_THAT(warnings_of(plain()), Contains("vanishes"));
  (void)init();
  CHECK(proposed().data.images.background == 0);
}

}  // namespace
}  // namespace lamina::test::image_rules
