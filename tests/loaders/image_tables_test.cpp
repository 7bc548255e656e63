#include <cmath>
#include <numeric>

#include "loaders/images/file_index.hpp"
#include "tests/support/pictures.hpp"
#include "tests/training/jobs.hpp"

namespace lamina::test {
namespace {

/// Each bit of a picture's number makes one channel bright.
class Catalogue : public Job {
 public:
  static constexpr Index count = 40;

  Catalogue() {
    for (Index n = 0; n < count; ++n) {
      write(fmt::format("photos/p{}.png", n),
            png_of(painted({8, 8}, 3, [&](Index, Index, Index c) { return bit(n, c) * 180 + n; })));
    }
  }

  static Index bit(Index n, Index place) { return (n >> place) % 2; }

  static std::string flags_table() {
    return table_of("id,file,red,green,blue", count, [](Index n) {
      return fmt::format("{0},p{0}.png,{1},{2},{3}", n, bit(n, 0), bit(n, 1), bit(n, 2));
    });
  }

  Config init_with(std::string_view table, std::vector<std::string> labels, Index epochs = 1) {
    return init("t.csv", table,
                {.label = labels.front(),
                 .overrides = {fmt::format("training.epochs={}", epochs)},
                 .images = *this / "photos",
                 .more_labels = {labels.begin() + 1, labels.end()}});
  }

  /// All training examples, in order.
  static DataSet examples_of(Config config) {
    config.data.validation.reset();
    const OpenedData data = open_data(config);
    DataSet batch;
    REQUIRE(data.train->batches_in_order()->next(batch));
    return batch;
  }
};

TEST_CASE_METHOD(Catalogue, "a table of images is split by a group or a time") {
  const std::string table = table_of("file,owner,red", count, [](Index n) {
    return fmt::format("p{}.png,{},{}", n, n / 4, bit(n, 0));
  });
  const OpenedData by_time =
      open_data(init("t.csv", table, {.images = *this / "photos", .time = "owner"}));
  CHECK(by_time.validation->size() == 8);
  CHECK_THAT(by_time.validation->name(0), Contains("p32.png"));
  const OpenedData by_group =
      open_data(init("t.csv", table, {.images = *this / "photos", .group = "owner"}));
  CHECK_THAT(said, Contains("whole groups of \"owner\": 2 of the 10, with 8 of the 40 examples"));
  CHECK(by_group.validation->size() == 8);
}

TEST_CASE("a table may name a file with or without its extension and its folders") {
  const TempFolder folder;
  for (const char* name :
       {"all/cats/One.JPG", "all/cats/same.png", "all/dogs/same.png", "all/007.png"}) {
    folder.write(name, "");
  }
  const FileIndex files(folder / "all", folder.path());
  for (const char* name : {"cats/One.JPG", "one.jpg", "One", "cats\\one", "./cats/One",
                           "all/cats/One.JPG", R"(C:\old\cats\One.JPG)"}) {
    CHECK(files.find(name).path == folder / "all/cats/One.JPG");
  }
  CHECK(files.find("7").path == folder / "all/007.png");
  CHECK(files.find("dogs/same").rival.empty());
  CHECK_FALSE(files.find("same.png").rival.empty());
  for (const char* name : {"dogs/One.JPG", "One.png", "", "cats"})
    CHECK(files.find(name).path.empty());
}

TEST_CASE_METHOD(Catalogue, "several labels are the same however a table writes them") {
  const DataSet plain = examples_of(init_with(flags_table(), {"blue", "green", "red"}));
  CHECK(written["data"]["train"]["file_column"] == "file");
  CHECK(Tensor(plain.labels.rows(6, 1)) == Tensor({1, 3}, std::vector{1.0, 1.0, 0.0}));
  const auto spelt = [](const char* yes, const char* no) {
    return table_of("Labels of the photos\n\nblue;green;red;name", count, [=](Index n) {
      const auto flag = [&](Index place) { return bit(n, place) == 1 ? yes : no; };
      return fmt::format("{};{};{};P{}", flag(2), flag(1), flag(0), n);
    });
  };
  for (const std::string& table :
       {spelt("TRUE", "FALSE"), spelt("1,0", "0,0"), spelt("x", ""), spelt("+1", "-1")}) {
    const DataSet other = examples_of(init_with(table, {"blue", "green", "red"}));
    CHECK((other.labels == plain.labels && other.features == plain.features));
  }
  const std::string lists = table_of("file,tags", count, [](Index n) {
    return fmt::format("p{},{} {} {}", n, bit(n, 0) == 1 ? "red" : "",
                       bit(n, 1) == 1 ? "green" : "", bit(n, 2) == 1 ? "blue" : "");
  });
  CHECK((examples_of(init_with(lists, {"tags"})).labels == plain.labels));
}

TEST_CASE_METHOD(Catalogue, "lists of labels are told from the names of classes") {
  const auto separator_for = [&](const std::vector<std::string>& cells) {
    init_with(
        table_of("file,tags", count,
                 [&](Index n) { return fmt::format("p{},\"{}\"", n, cells[n % cells.size()]); }),
        {"tags"});
    return written["data"]["train"].value("label_separator", "");
  };
  CHECK(separator_for({"1;2", "1", "2", "3", "2;3"}) == ";");
  CHECK(separator_for({"cat", "dog", "cat dog", "sun sea"}) == " ");
  CHECK(separator_for({"a b", "a c", "a d", "b c", "b d"}) == " ");
  CHECK(separator_for({"1,2", "1", "2", "2,5"}).empty());
  CHECK(
      separator_for({"red apple", "green apple", "red pear", "green pear", "old pear", "old apple"})
          .empty());
  CHECK_THAT(said, Contains("set data.train.label_separator to \" \""));
}

TEST_CASE_METHOD(Catalogue, "labels in a form that cannot serve are told which one can") {
  const auto table = [](Index images) {
    return table_of("file,a,b", count, [=](Index n) {
      return fmt::format("p{},{},{}", n % images, n % 3 == 0 ? "cat" : "dog",
                         n % 2 == 0 ? "sun" : "sea");
    });
  };
  CHECK_THAT(input_error_of([&] { init_with(table(count), {"a", "b"}); }),
             Contains("a column of classes must be the only label"));
  CHECK_THAT(open_data(init_with(table(count / 2), {"a"})).warnings.back(),
             Contains("one row that lists them"));
}

TEST_CASE_METHOD(Catalogue, "a table's images are looked for beside it before those of training") {
  const MultiLayerNetwork model = trained(init_with(flags_table(), {"red", "blue"}));
  const auto first_file = [&](const std::string& table) {
    write(table, "file\n-\np1.png\np2.png\n");
    said.clear();
    const auto hear = [&](const std::string& line) { said += line; };
    return predict_files(model, {*this / table}, {.on_warning = hear}).origin(0).file;
  };
  for (const std::string folder : {"own", "deep/pictures"}) {
    for (const std::string name : {"/p1.png", "/p2.png"})
      write(folder + name, read_file(*this / "photos/p7.png"));
  }
  CHECK(first_file("own/t.csv") == *this / "own/p1.png");
  CHECK(first_file("deep/t.csv") == *this / "deep/pictures/p1.png");
  CHECK(std::filesystem::equivalent(first_file("bare/t.csv"), *this / "photos/p1.png"));
  CHECK_THAT(said, Contains("only dashes"));
  CHECK_THAT(input_error_of([&] { first_file("second.csv"); }),
             Contains("both have files of the names"));
  std::filesystem::rename(*this / "own", *this / "TestImages");
  CHECK(first_file("test_list.csv") == *this / "TestImages/p1.png");
}

TEST_CASE_METHOD(Catalogue, "a file that is missing from its folder is not taken from another") {
  write("test/p0.png", "");
  CHECK(FileIndex(*this / "photos", path()).find("test/p7.png").path.empty());
  const std::string table = table_of("file,kind", count, [](Index n) {
    return fmt::format("{}/p{}.png,{}", n == 7 ? "gone" : "photos", n, bit(n, 0));
  });
  CHECK(open_data(init_with(table, {"kind"})).skipped_files.size() == 1);
}

TEST_CASE_METHOD(Catalogue, "predict lists the labels that pass their thresholds") {
  write("t.csv", flags_table());
  run("init t.csv --images photos --label red green blue --out c.json --set training.epochs=40");
  run("train c.json --out run --threads 1");
  CHECK_THAT(report(), Contains("Each label") && Contains("best threshold"));
  const Json figures = Json::parse(run("eval run/model.safetensors t.csv --json"));
  CHECK((figures["multi_label"] == true && figures["accuracy"] == 1));
  CHECK_FALSE(figures.contains("confusion"));
  CHECK(figures["per_class"][2]["examples"] == count / 2);

  const std::string predict = "predict run/model.safetensors ";
  CHECK_THAT(run(predict + "photos/p5.png"),
             Contains("red") && Contains("blue") && !Contains("green"));
  CHECK(run(predict + "photos/p8.png") == "photos/p8.png\n");
  CHECK_THAT(run(predict + "photos/p8.png --threshold 0.5,1e-9,0.5"),
             Contains("green") && !Contains("red"));
  CHECK(Json::parse(run("eval run/model.safetensors t.csv --json --threshold 1e-9"))["recall"] ==
        1);
  CHECK_THAT(lamina(predict + "photos/p8.png --threshold 0.5,0.5").err,
             Contains("--threshold: there are 2"));
  write("elsewhere/list.csv", "p2.png\np1.png\n");
  run(predict + "elsewhere/list.csv --out p.csv");
  CHECK_THAT(read_file(*this / "p.csv"), Catch::StartsWith(R"(file,labels,"red","green","blue")") &&
                                             Contains(R"(p2.png","green",)") &&
                                             Contains(R"(p1.png","red",)"));
}

TEST_CASE_METHOD(Catalogue, "each of several numbers keeps its own units") {
  const auto line = [](Index n) {
    return fmt::format("p{}.png,{},{}", n, 1000 + 500 * bit(n, 0),
                       0.25 * static_cast<double>(bit(n, 1)));
  };
  const MultiLayerNetwork model =
      trained(init_with(table_of("file,a,b", count, line), {"a", "b"}, 60));
  const Tensor outputs = predict_files(model, {*this / "t.csv"}).outputs();
  REQUIRE(outputs.shape() == Shape{count, 2});
  CHECK(outputs.at(2) == Approx(1500).margin(100));
  CHECK(outputs.at(5) == Approx(0.25).margin(0.05));
  double squares = 0;
  for (Index n = 0; n < count; ++n) {
    squares += std::pow(outputs.at(2 * n + 1) - 0.25 * static_cast<double>(bit(n, 1)), 2);
  }
  const Evaluation result = evaluate(model, {.test = data_source_at(*this / "t.csv")});
  CHECK(result.figures_of(1).front().second == Approx(std::sqrt(squares / count)).epsilon(1e-3));
}

TEST_CASE_METHOD(Catalogue, "every file that a table names in vain is listed before training") {
  const std::string table = table_of("file,kind", count + 2, [](Index n) {
    return fmt::format("p{}.png,{}", n, bit(n, 0) == 1 ? "red" : "dark");
  });
  Config config = init_with(table, {"kind"});
  CHECK(open_data(config).skipped_files.size() == 2);
  CHECK(trained(config).class_names() == std::vector<std::string>{"dark", "red"});
  config.data.images.unreadable = Unreadable::error;
  CHECK_THAT(input_error_of([&] { (void)open_data(config); }),
             Contains("t.csv:42: there is no file \"p40.png\"") && Contains("t.csv:43: ") &&
                 Contains("cannot be used"));
}

TEST_CASE_METHOD(Catalogue, "mixup and CutMix mix the labels as they mix the pixels") {
  Config config = init_with(flags_table(), {"red", "green", "blue"});
  const Augmentation augmentation = GENERATE(Augmentation{.mixup = 0.4}, Augmentation{.cutmix = 1});
  config.data.images.augment = augmentation;
  const auto batch_of = [&](Index batch_size) {
    const OpenedData data = open_data(config);
    DataSet batch;
    REQUIRE(data.train->training_batches({.batch_size = batch_size})->next(batch));
    return batch;
  };
  const DataSet batch = batch_of(32);
  Index mixed = 0;
  for (Index i = 0; i < batch.labels.size(); ++i) {
    const std::span plane = batch.features.values<std::uint8_t>().subspan(i * 64, 64);
    const double excess =
        std::accumulate(plane.begin(), plane.end(), 0.0) / 64 - 180 * batch.labels.at(i);
    CHECK((excess > -1 && excess < count));
    mixed += batch.labels.at(i) > 0.2 && batch.labels.at(i) < 0.8 ? 1 : 0;
  }
  CHECK(mixed > 8);
  config.data.images.cache_mib = 0;
  config.runtime.threads = 3;
  CHECK((batch_of(5).features == Tensor(batch.features.rows(0, 5))));
  check_shares(config);
  check_resumes(config);
}

TEST_CASE_METHOD(Catalogue, "classes mix into shares, and numbers cannot be pasted") {
  Config config = init_with(flags_table(), {"green"});
  config.data.images.augment = {.mixup = 1, .cutmix = 1};
  DataSet batch;
  const OpenedData data = open_data(config);
  REQUIRE(data.train->training_batches({})->next(batch));
  REQUIRE(batch.labels.shape() == Shape{32, 2});
  for (Index n = 0; n < 32; ++n)
    CHECK(batch.labels.at(2 * n) + batch.labels.at(2 * n + 1) == Approx(1));
  CHECK(trained(config).task().kind() == TaskKind::classification);

  config = init_with(flags_table(), {"id"});
  config.data.images.augment.cutmix = 1;
  CHECK_THAT(input_error_of([&] { (void)open_data(config); }), Contains("augment.cutmix"));
}

}  // namespace
}  // namespace lamina::test
