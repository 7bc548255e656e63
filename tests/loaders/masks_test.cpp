// Reading masks, and pairing them with their images.

#include "loaders/images/masks.hpp"

#include "loaders/images/codecs.hpp"
#include "tests/loaders/scenes.hpp"

namespace lamina::test {
namespace {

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

}  // namespace
}  // namespace lamina::test
