#include <fmt/core.h>

#include <algorithm>
#include <set>

#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include <lamina/array_files.hpp>
#include <lamina/loaders.hpp>
#include "core/safetensors.hpp"
#include "loaders/images/decode.hpp"
#include "loaders/images/transform.hpp"
#include "loaders/opened_data.hpp"
#include "nn/zoo/resnet.hpp"
#include "tests/support/files.hpp"
#include "tests/support/pictures.hpp"

namespace lamina::test {
namespace {

using Bytes = std::vector<std::uint8_t>;
using Catch::Contains;
using Names = std::vector<std::string>;

Picture flat(const Bytes& pixel, Extent size = {8, 8}) {
  return painted(size, std::ssize(pixel), [&](Index, Index, Index c) { return pixel[c]; });
}

Picture noise(Index seed, Extent size = {12, 10}) {
  Random random(seed);
  return painted(size, 3, [&](Index, Index, Index) { return random.below(256); });
}

/// The [C, H, W] bytes that a network gets.
Bytes input_of(const std::string& file, const Shape& input, const ImagePreprocessing& fit = {},
               const Augmentation& augmentation = {}, std::optional<std::uint64_t> key = {}) {
  const ImageTransform transform(fit, input, augmentation);
  Tensor pixels;
  transform.resize_batch(pixels, 1);
  transform.finish(transform.prepare(file), key, pixels, 0);
  const std::span bytes = pixels.values<std::uint8_t>();
  return {bytes.begin(), bytes.end()};
}

std::vector<DataSet> batches_of(DataSetIterator& batches) {
  std::vector<DataSet> all;
  for (DataSet batch; batches.next(batch);) all.push_back(batch);
  return all;
}

bool same(const std::vector<DataSet>& a, const std::vector<DataSet>& b) {
  return std::ranges::equal(a, b, [](const DataSet& x, const DataSet& y) {
    return x.features == y.features && x.labels == y.labels;
  });
}

class Photos : public TempFolder {
 public:
  void add(std::string_view folder, Index count) {
    for (Index i = 0; i < count; ++i)
      write(fmt::format("{}/{}.png", folder, i), png_of(noise(++seed_)));
  }

  [[nodiscard]] Config config(Index classes, std::string_view more_data = "",
                              std::string_view input = "[3, 8, 8]") const {
    write("c.json", fmt::format(R"({{
      "network": {{"input": {}, "layers": [{{"type": "output", "n_out": {}}}]}},
      "data": {{"train": {{"type": "image_folder", "path": "p"}}{}}}}})",
                                input, classes, more_data));
    return Config::load(*this / "c.json");
  }

  [[nodiscard]] std::string run(const std::string& arguments) const {
    return TempFolder::run(arguments + " --threads 1");
  }

 private:
  Index seed_ = 0;
};

TEST_CASE("each kind of image file gives the colour that a viewer shows") {
  const auto [kind, file, colour] = GENERATE(table<std::string, std::string, Bytes>({
      {"JPEG", jpeg_of(flat({200, 100, 50})), {200, 100, 50}},
      {"grey JPEG", jpeg_of(flat({77})), {77, 77, 77}},
      {"cyan CMYK JPEG", jpeg_of(flat({0, 255, 255, 255})), {0, 255, 255}},
      {"half black CMYK JPEG", jpeg_of(flat({255, 255, 255, 128})), {128, 128, 128}},
      {"grey PNG", png_of(flat({77})), {77, 77, 77}},
      {"palette PNG", png_of(flat({1}), {.palette = {0, 0, 0, 9, 99, 199}}), {9, 99, 199}},
      {"16-bit PNG", png_of(flat({200, 100, 50}), {.sixteen_bits = true}), {200, 100, 50}},
      {"16-bit grey PNG with alpha",
       png_of(flat({55, 128}), {.sixteen_bits = true}),
       {155, 155, 155}},
      {"clear PNG", png_of(flat({10, 20, 30, 0})), {255, 255, 255}},
      {"WebP with alpha", webp_of(flat({255, 55, 0, 128})), {255, 155, 127}},
  }));
  CAPTURE(kind);
  const Bytes input = input_of(file, {3, 1, 1});
  for (std::size_t c = 0; c < 3; ++c) CHECK(std::abs(input[c] - colour[c]) <= 1);
  CHECK(input_error_of([&, &file = file] {
          (void)decode_image(file.substr(0, file.size() * 2 / 3));
        }) != "no error");
}

TEST_CASE("each EXIF orientation turns a picture upright") {
  const Picture stored = painted({2, 3}, 1, [](Index y, Index x, Index) { return 1 + 3 * y + x; });
  const std::vector<Bytes> shown{{1, 2, 3, 4, 5, 6}, {3, 2, 1, 6, 5, 4}, {6, 5, 4, 3, 2, 1},
                                 {4, 5, 6, 1, 2, 3}, {1, 4, 2, 5, 3, 6}, {4, 1, 5, 2, 6, 3},
                                 {6, 3, 5, 2, 4, 1}, {3, 6, 2, 5, 1, 4}};
  for (int orientation = 1; orientation <= 8; ++orientation) {
    CHECK(decode_image(png_of(stored, {.orientation = orientation})).picture.bytes ==
          shown[orientation - 1]);
  }
}

TEST_CASE_METHOD(Photos, "a turned JPEG is upright in training and in prediction") {
  write("p/0/turned.jpg",
        jpeg_of(painted({8, 16}, 1, [](Index, Index x, Index) { return x < 8 ? 0 : 255; }), 6));
  const Config turned = config(2, "", "[1, 16, 8]");
  MultiLayerNetwork network(turned.network);
  DataSet batch;
  REQUIRE(training_batches(network, turned)->next(batch));
  for (Index i = 0; i < 128; ++i) CHECK(batch.features.at(i) == (i < 64 ? 0 : 255));
  CHECK(predict_images(network, {*this / "p/0/turned.jpg"}) == network.output(batch.features));
}

TEST_CASE("shrinking filters, and keeps a flat picture flat at any size") {
  const Picture stripes = painted(
      {32, 32}, 1, [](Index, Index x, Index) { return x % 4 == 0 || x % 4 == 3 ? 255 : 0; });
  for (const std::string& file : {png_of(stripes), jpeg_of(stripes)}) {
    const Bytes small = input_of(file, {1, 8, 8});
    for (Index x = 1; x < 7; ++x) CHECK(std::abs(small[x] - 128) <= 2);
  }
  // stb's own assertions fail on 2000 to 1304.
  for (const auto& [from, to] : {std::pair{2000, 1304}, {95, 97}, {1, 64}, {3000, 1}}) {
    for (const ResizeFilter filter : {ResizeFilter::bilinear, ResizeFilter::bicubic}) {
      CHECK(resized(flat({90}, {from, 2}), {.size = {from, 2}}, {to, 3}, filter).bytes ==
            Bytes(3UL * to, 90));
    }
  }
}

TEST_CASE("a JPEG whose sides are odd is not stretched by the decoder's own shrinking") {
  const Picture ramp =
      painted({129, 129}, 1, [](Index y, Index x, Index) { return std::min<Index>(x + y, 255); });
  const Bytes exact = input_of(png_of(ramp), {1, 8, 8});
  const Bytes quick = input_of(jpeg_of(ramp), {1, 8, 8});
  for (std::size_t i = 0; i < exact.size(); ++i) CHECK(std::abs(exact[i] - quick[i]) <= 1);
}

TEST_CASE("crop takes the centre, after scaling the shorter side, and stretch takes all") {
  const std::string wide =
      png_of(painted({4, 8}, 1, [](Index y, Index x, Index) { return 10 * y + x; }));
  CHECK(input_of(wide, {1, 2, 2}, {.shorter_side = 4}) == Bytes{13, 14, 23, 24});
  CHECK(input_of(wide, {1, 4, 4})[0] == 2);
  CHECK(input_of(wide, {1, 4, 4}, {.resize = Resize::stretch})[3] == 6);
  CHECK(input_of(png_of(flat({9}, {1, 30000})), {1, 64, 64}) == Bytes(4096, 9));
}

TEST_CASE("torchvision's crop rounds the longer side down, and half of a margin to even") {
  const auto first_of_crop = [](Extent size, const Shape& input, const ImagePreprocessing& fit) {
    const std::string file =
        png_of(painted(size, 1, [](Index y, Index x, Index) { return 16 * y + x; }));
    return int{input_of(file, input, fit)[0]};
  };
  const ImagePreprocessing theirs{.crop_rounding = CropRounding::torchvision};
  for (const auto& [side, start] : {std::pair{9, 0}, {10, 1}, {11, 2}, {13, 2}, {15, 4}}) {
    CHECK(first_of_crop({8, side}, {1, 8, 8}, theirs) == start);
    CHECK(first_of_crop({side, 8}, {1, 8, 8}, theirs) == 16 * start);
    CHECK(first_of_crop({8, side}, {1, 8, 8}, {}) == (side - 8) / 2);
  }
  // 8.9 columns become 8, so nothing is cut off.
  const std::string wide = png_of(noise(1, {9, 10}));
  CHECK(input_of(wide, {3, 8, 8}, theirs) ==
        input_of(wide, {3, 8, 8}, {.resize = Resize::stretch}));
  CHECK(input_of(png_of(flat({9}, {1, 30000})), {1, 64, 64}, theirs) == Bytes(4096, 9));
  CHECK(imagenet_preprocessing().crop_rounding == CropRounding::torchvision);
}

TEST_CASE("each augmentation does what it says, and nothing without a key") {
  const std::string file =
      png_of(painted({1, 2}, 1, [](Index, Index x, Index) { return 100 + 40 * x; }));
  const auto outcomes = [&](const Augmentation& augmentation) {
    std::set<Bytes> seen;
    for (std::uint64_t key = 0; key < 300; ++key)
      seen.insert(input_of(file, {1, 1, 2}, {}, augmentation, key));
    CHECK(input_of(file, {1, 1, 2}, {}, augmentation) == Bytes{100, 140});
    return seen;
  };
  CHECK(outcomes({.flip = true}) == std::set<Bytes>{{100, 140}, {140, 100}});
  CHECK(outcomes({.padded_crop = 1}) == std::set<Bytes>{{0, 0}, {0, 100}, {100, 140}, {140, 0}});
  const auto brightened = outcomes({.brightness = 0.1});
  CHECK(brightened.begin()->front() == 90);
  CHECK(brightened.rbegin()->front() == 110);
  const auto contrasted = outcomes({.contrast = 0.5});
  CHECK(*contrasted.begin() == Bytes{90, 150});
  CHECK(*contrasted.rbegin() == Bytes{110, 130});

  const std::string ramp =
      png_of(painted({32, 32}, 1, [](Index, Index x, Index) { return 8 * x; }));
  std::set<int> spans;
  for (std::uint64_t key = 0; key < 100; ++key) {
    const Bytes crop = input_of(ramp, {1, 16, 16}, {}, {.resized_crop = 0.25}, key);
    spans.insert(crop[15] - crop[0]);
  }
  CHECK(*spans.begin() == Approx(120).margin(25));  // about half the width
  CHECK(*spans.rbegin() > 220);
}

TEST_CASE_METHOD(Photos, "a class has one id in every set, and an unknown one is an error") {
  for (const char* folder : {"p/Train/a", "p/Train/b/deep", "p/Train/c", "p/val/a", "p/val/c"})
    add(folder, 1);
  const OpenedData data = open_data(config(3));
  CHECK(data.class_names == Names{"a", "b", "c"});
  REQUIRE(data.validation);
  CHECK(batches_of(*data.validation->batches_in_order())[0].labels ==
        Tensor({2}, std::vector<Index>{0, 2}));
  CHECK_THAT(input_error_of([&] { (void)open_data(config(2)); }), Contains("n_out to 3"));
  add("p/val/d", 1);
  CHECK_THAT(input_error_of([&] { (void)open_data(config(3)); }),
             Contains("val/d: the class \"d\" is unknown"));
}

TEST_CASE_METHOD(Photos,
                 "hidden and system entries are passed over, and content tells the format") {
  add("p/.cache", 1);
  add("p/train/steam", 1);  // a class of vehicles, and not a set
  for (const char* name :
       {"p/cat/.DS_Store", "p/cat/._IMG_1.JPG", "p/cat/Thumbs.db", "p/cat/notes.txt"})
    write(name, "x");
  write("p/cat/IMG_1.JPG", jpeg_of(noise(1)));
  write("p/cat/really a png.jpg", png_of(noise(2)));
  write("p/cat/no extension", jpeg_of(noise(3)));
  std::filesystem::create_directory_symlink("..", *this / "p/cat/loop");
  const OpenedData data = open_data(config(2));
  CHECK(data.class_names == Names{"cat", "train"});
  CHECK(data.train->size() == 4);
  CHECK_THAT(data.train->name(0), Catch::EndsWith("p/cat/IMG_1.JPG"));
  CHECK(decode_image(data.train->thumbnail(2).value_or(EncodedImage{}).bytes).picture.bytes ==
        noise(2).bytes);
  REQUIRE(data.warnings.size() == 1);
  CHECK_THAT(data.warnings[0],
             Contains("1 file is in no image format") && Catch::EndsWith("notes.txt"));
}

TEST_CASE_METHOD(Photos,
                 "all unreadable images are named before training, or skipped and counted") {
  for (const char* folder : {"p/train/a", "p/train/b", "p/test/a"}) add(folder, 2);
  const std::string whole = jpeg_of(noise(1, {64, 64}));
  std::string huge = whole;
  huge.replace(huge.find("\xff\xc0") + 5, 4, "\x7f\xff\x7f\xff");
  write("p/train/a/cut.jpg", whole.substr(0, whole.size() / 2));
  write("p/train/b/huge.jpg", huge);
  write("p/test/a/empty.png", "");
  (void)config(2);
  const Outcome refused = lamina("train c.json --out run");
  CHECK(refused.status == 2);
  CHECK_THAT(refused.err, Contains("cut.jpg") &&
                              Contains("huge.jpg: 32767 x 32767 is past the limit") &&
                              Contains("empty.png") && Contains("3 images cannot be read"));
  CHECK_FALSE(std::filesystem::exists(*this / "run/model.safetensors"));
  const OpenedData data = open_data(config(2, R"(, "images": {"unreadable": "skip"})"));
  CHECK(data.train->size() == 4);
  CHECK(data.warnings.back() == "skipped 3 unreadable images");
}

TEST_CASE_METHOD(Photos, "batches depend on seed, epoch and position, and not on cache or threads",
                 "[threads]") {
  add("p/a", 30);
  add("p/b", 10);
  Config cached =
      config(2, R"(, "validation": {"type": "split", "fraction": 0.2}, "images": {"augment":
      {"flip": true, "padded_crop": 1, "resized_crop": 0.5, "brightness": 0.2, "contrast": 0.2}})");
  cached.runtime.threads = 1;
  Config streamed = cached;
  streamed.data.images.cache_mib = 0;
  streamed.runtime.threads = 2;
  const OpenedData first = open_data(cached);
  const OpenedData second = open_data(streamed);
  const auto epoch = [](const OpenedData& data, const BatchOptions& options, Index number,
                        Index skipped = 0) {
    const auto batches = data.train->training_batches(options);
    batches->reset(number);
    batches->skip(skipped);
    return batches_of(*batches);
  };
  const std::vector<DataSet> whole = epoch(first, {.batch_size = 5}, 1);
  REQUIRE(whole.size() == 7);
  CHECK(same(whole, epoch(second, {.batch_size = 5}, 1)));
  CHECK(same({whole.begin() + 3, whole.end()}, epoch(second, {.batch_size = 5}, 1, 3)));
  CHECK(Tensor(epoch(first, {.batch_size = 10}, 1)[0].features.rows(5, 5)) == whole[1].features);
  CHECK_FALSE(same(epoch(first, {5, false}, 1), epoch(first, {5, false}, 2)));
  CHECK_FALSE(same(epoch(first, {5, false, 1}, 1), epoch(first, {5, false, 2}, 1)));
  CHECK(batches_of(*first.validation->batches_in_order())[0].labels ==
        Tensor({8}, std::vector<Index>{0, 0, 0, 0, 0, 0, 1, 1}));
  for (Index i = 0; i < 32; ++i) CHECK(first.train->name(i) != first.validation->name(0));

  CHECK(first.fingerprint() == second.fingerprint());
  write(first.train->name(0), png_of(noise(99)));
  CHECK(open_data(cached).fingerprint() != first.fingerprint());
  // Only the set with no cache goes back to the files, and not for batches that it skips.
  write(first.train->name(0), "");
  CHECK(same(whole, epoch(first, {.batch_size = 5}, 1)));
  CHECK(epoch(second, {5, false}, 1, 1).size() == 6);
  CHECK_THAT(input_error_of([&] { epoch(second, {}, 1); }), Contains(first.train->name(0)));
}

TEST_CASE_METHOD(Photos, "the cache holds as many images as its budget allows") {
  add("p/0", 12);
  const OpenedData data = open_data(config(2, R"(, "images": {"cache_mib": 1})", "[1, 512, 512]"));
  std::filesystem::remove_all(*this / "p");
  Index cached = 0;
  for (Index i = 0; i < 12; ++i) {
    const auto batches = data.train->training_batches({1, false});
    batches->skip(i);
    DataSet batch;
    if (input_error_of([&] { batches->next(batch); }) == "no error") ++cached;
  }
  CHECK(cached == 4);
}

TEST_CASE_METHOD(Photos, "a model file carries the class names, the crop and the normalisation") {
  write("p/dark/1.png", png_of(flat({51, 102, 0})));
  add("p/noisy", 1);
  const Config normalised = config(
      2, R"(, "images": {"shorter_side": 10, "mean": [0.1, 0.2, 0.3], "std": [0.5, 0.25, 1]})");
  MultiLayerNetwork network(normalised.network);
  Config in_order = normalised;
  in_order.training.shuffle = false;
  const DataSet batch = batches_of(*training_batches(network, in_order))[0];
  CHECK(batch.features.at(0) == Approx(0.2));
  CHECK(batch.features.at(64) == Approx(0.8));
  CHECK(batch.features.at(128) == Approx(-0.3));
  network.save(*this / "m.safetensors");
  CHECK(read_safetensors(*this / "m.safetensors").metadata.at("format_version") == "3");
  const auto model = MultiLayerNetwork::load(*this / "m.safetensors");
  CHECK(model.class_names() == Names{"dark", "noisy"});
  CHECK(predict_images(model, {*this / "p/dark/1.png", *this / "p/noisy/0.png"}) ==
        network.output(batch.features));
  CHECK(evaluate(model, normalised.data).score() == network.evaluate(batch).score());
}

TEST_CASE_METHOD(Photos, "init, train, eval and predict take a small folder of photos to a model") {
  Random random(1);
  for (Index i = 0; i < 40; ++i) {
    const Index phase = random.below(4);
    const auto stripes = [&](Index y, Index x, Index) {
      return ((i % 2 == 0 ? y : x) + phase) % 4 / 2 * 150 + random.below(100);
    };
    write(fmt::format("p/{}/{}.jpg", i % 2 == 0 ? "=rows" : "say \"up\", down", i),
          jpeg_of(painted({10, 10}, 3, stripes)));
  }
  CHECK_THAT(run("init p --out sub/c.json"), Contains("2 classes") && Contains("10x10, in colour"));
  CHECK(std::ranges::count(read_file(*this / "sub/c.json"), '\n') < 30);
  (void)run("train sub/c.json --out run --set training.epochs=20");
  const Json held_out = Json::parse(run("eval run/model.safetensors sub/c.json --json"));
  CHECK(held_out["examples"] == 8);
  CHECK(held_out["accuracy"] == 1);
  CHECK(Json::parse(run("eval run/model.safetensors p --json"))["examples"] == 40);
  CHECK_THAT(run("predict run/model.safetensors p/=rows/0.jpg"),
             Catch::StartsWith("p/=rows/0.jpg\t=rows\t"));
  (void)run("predict run/model.safetensors p --out out.csv");
  CHECK_THAT(read_file(*this / "out.csv"),
             Catch::StartsWith("file,class,probability\n\"p/=rows/0.jpg\",\"'=rows\",") &&
                 Contains(R"(,"say ""up"", down",)"));
  (void)run("predict run/model.safetensors p p/=rows/0.jpg --out out.npy");
  const Tensor outputs = read_npy(*this / "out.npy");
  REQUIRE(outputs.shape() == Shape{41, 2});
  CHECK(outputs.at(80) == outputs.at(0));
  CHECK_THAT(run("summary run/model.safetensors"), Contains("conv2d"));
  CHECK_THAT(run("validate sub/c.json --data --helpers cpu --layers pool2d"), Contains("PASSED"));

  // That model is now the pretrained one, and the same number of classes still gets a new head.
  CHECK_THAT(run("init p --pretrained run/model.safetensors --out sub/tune.json"),
             Contains("frozen through"));
  (void)run("train sub/tune.json --out tuned --set training.epochs=10");
  const auto base = MultiLayerNetwork::load(*this / "run/model.safetensors");
  const auto tuned = MultiLayerNetwork::load(*this / "tuned/model.safetensors");
  CHECK(tuned.parameter("0.weight") == base.parameter("0.weight"));
  CHECK(tuned.parameter("stage1.running_var") == base.parameter("stage1.running_var"));
  CHECK(tuned.parameter_names().back() == "head.bias");
  CHECK(Json::parse(run("eval tuned/model.safetensors sub/tune.json --json"))["accuracy"] == 1);

  // Going on with it keeps its class ids, though the new folder lacks the first class.
  std::filesystem::remove_all(*this / "p/=rows");
  write("more.json", R"({"network": "run/model.safetensors",
                         "data": {"train": {"type": "image_folder", "path": "p"}}})");
  (void)run("train more.json --out more");
  CHECK(MultiLayerNetwork::load(*this / "more/model.safetensors").class_names() ==
        base.class_names());
}

}  // namespace
}  // namespace lamina::test
