#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstring>
#include <map>
#include <thread>

#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>
#include <protozero/pbf_reader.hpp>

#include "core/random.hpp"
#include "nn/model/model_file.hpp"
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"
#include "tests/training/runs.hpp"

namespace lamina::test {
namespace {

constexpr const char* endless = " --set training.epochs=1000000";

/// The program, running beside the test until it is signalled.
class Background {
 public:
  Background(const TempFolder& folder, const std::string& arguments) {
    std::string command = fmt::format("cd '{}' && exec '{}' {} >.background 2>&1",
                                      folder.path().string(), LAMINA_PROGRAM, arguments);
    std::string shell = "/bin/sh";
    std::string flag = "-c";
    const std::array<char*, 4> words{shell.data(), flag.data(), command.data(), nullptr};
    REQUIRE(posix_spawn(&id_, words[0], nullptr, nullptr, words.data(), environ) == 0);
  }
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background() { end_with(SIGKILL); }

  void wait_until_larger(const fs::path& file, std::uintmax_t size) {
    for (std::error_code error; fs::file_size(file, error) <= size || error;) {
      if (waitpid(id_, nullptr, WNOHANG) != 0) {
        id_ = 0;
        FAIL("the program ended before " << file << " had " << size << " bytes");
      }
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  }

  /// Returns the exit status, or -1 if there is none.
  int end_with(int signal) {
    if (id_ == 0) return -1;
    int status = 0;
    kill(id_, signal);
    waitpid(std::exchange(id_, 0), &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

 private:
  pid_t id_ = 0;
};

/// The steps of each tag in a TensorBoard file, with their values.
std::map<std::string, std::vector<std::pair<Index, float>>> scalars_in(std::string_view bytes) {
  std::map<std::string, std::vector<std::pair<Index, float>>> scalars;
  while (!bytes.empty()) {
    std::uint64_t length = 0;
    std::memcpy(&length, bytes.data(), sizeof length);
    REQUIRE(bytes.size() >= length + 16);
    protozero::pbf_reader event(bytes.data() + 12, length);
    bytes.remove_prefix(length + 16);
    if (!event.next(2)) continue;
    const Index step = event.get_int64();
    REQUIRE(event.next(5));
    for (protozero::pbf_reader summary = event.get_message(); summary.next(1);) {
      protozero::pbf_reader value = summary.get_message();
      REQUIRE(value.next(1));
      auto& series = scalars[value.get_string()];
      REQUIRE(value.next(2));
      series.emplace_back(step, value.get_float());
    }
  }
  return scalars;
}

Index occurrences(std::string_view text, std::string_view part) {
  Index count = 0;
  for (auto at = text.find(part); at != text.npos; at = text.find(part, at + 1)) ++count;
  return count;
}

TEST_CASE_METHOD(Runs, "a run that is killed again and again ends in the bits of an unbroken one") {
  use_pictures({"a", "b", "c"});
  const std::string options = GENERATE("--set training.checkpoint_every=3", "--tensorboard");
  Random random(7);
  std::uintmax_t size = 1000;
  for (int kills = 0; kills < 10; ++kills) {
    Background run(*this, fmt::format("train c.json --out run --resume --threads {} {}{}",
                                      1 + kills % 2, options, endless));
    run.wait_until_larger(*this / "run/metrics.jsonl", size + random.below(800));
    std::this_thread::sleep_for(std::chrono::microseconds(random.below(2000)));
    REQUIRE(run.end_with(SIGKILL) == -1);
    size = fs::file_size(*this / "run/metrics.jsonl");
  }
  check_ends_as_if_unbroken("run/metrics.jsonl", options);
  const std::vector<Json> steps = lines_with("iteration", "run/metrics.jsonl");
  for (Index i = 0; i < std::ssize(steps); ++i) REQUIRE(steps[i]["iteration"] == i);
  if (options != "--tensorboard") return;
  const char* events = "events.out.tfevents.lamina";
  CHECK(scalars_in(files_in("run").at(events)) == scalars_in(files_in("unbroken").at(events)));
}

TEST_CASE_METHOD(Runs, "a signal saves and stops a run, which holds its folder until then") {
  const int signal = GENERATE(SIGINT, SIGTERM);
  const std::string options = "--set training.checkpoint_every=1000000000";
  Background run(*this, "train c.json --out run " + options + endless);
  run.wait_until_larger(*this / "run/metrics.jsonl", 1000);
  const Outcome second = lamina("train c.json --out run");
  CHECK(second.status == 2);
  CHECK_THAT(second.err, Contains("another run is using this folder"));

  CHECK(run.end_with(signal) == 128 + signal);
  const auto steps = std::ssize(lines_with("iteration", "run/metrics.jsonl"));
  for (const char* file : {"run/checkpoint.safetensors", "run/model.safetensors"}) {
    CHECK(MultiLayerNetwork::load(*this / file).iteration() == steps);
  }
  CHECK_THAT(read_file(*this / "run/report.html"), Contains("Stopped after"));
  check_ends_as_if_unbroken("run/metrics.jsonl", options);
}

TEST_CASE_METHOD(Runs, "SIGTERM ends a run that is stuck, and the run can resume") {
  // Its log is a pipe that nobody reads.
  const fs::path log = *this / ".background";
  REQUIRE(mkfifo(log.c_str(), 0600) == 0);
  const int pipe = open(log.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC);
  Background run(*this, std::string("train c.json --out run") + endless);
  run.wait_until_larger(*this / "run/checkpoint.safetensors", 0);
  while (::write(pipe, "x", 1) == 1) continue;
  CHECK(run.end_with(SIGTERM) == -1);
  close(pipe);
  check_ends_as_if_unbroken("run/metrics.jsonl");
}

TEST_CASE_METHOD(Runs, "resuming starts afresh, leaves a finished run alone, and adds epochs") {
  const Outcome first = train("--out run --resume --json");
  CHECK_THAT(first.err, Contains("starts afresh"));
  const Files finished = files_in("run");
  const auto written = fs::last_write_time(*this / "run/model.safetensors");
  CHECK(train("--out run --resume --json").out == first.out);
  CHECK((files_in("run") == finished));
  CHECK((fs::last_write_time(*this / "run/model.safetensors") == written));

  fs::remove(*this / "run/model.safetensors");
  train("--out run --resume");
  CHECK((files_in("run") == finished));
  check_ends_as_if_unbroken("run/metrics.jsonl");
}

TEST_CASE_METHOD(Runs, "resuming with other settings or data says what changed") {
  train("--out run");
  const Files finished = files_in("run");
  write_npy(*this / "zeros.npy", Tensor({37}, DType::int64));
  for (const auto& [setting, message] : Files{
           {"network.layers.0.n_out=5", "network.layers[0].n_out was 4 and is 5"},
           {"network.updater.learning_rate.decay=0.25", "learning_rate.decay was 0.9 and is 0.25"},
           {"training.batch_size=9", "training.batch_size was 8 and is 9"},
           {"data.train.labels=zeros.npy", "data.train.content was"},
           {"data.validation.features=x.npy --set data.validation.labels=y.npy",
            "data.validation.examples was 20 and is 37"}}) {
    const Outcome outcome = lamina("train c.json --out run --resume --set " + setting);
    CHECK(outcome.status == 2);
    CHECK_THAT(outcome.err, Contains("run/checkpoint.safetensors") && Contains(message));
    CHECK((files_in("run") == finished));
  }

  fs::copy(*this / "x.npy", *this / "moved.npy");
  CHECK_THAT(train("--out run --resume --set data.train.features=moved.npy").err,
             Contains("finished already"));
  train("--out run --resume --set data.test.features=x.npy --set data.test.labels=y.npy");
  const std::vector<Json> evaluations = lines_with("evaluation", "run/metrics.jsonl");
  CHECK(evaluations.size() == 3);
  CHECK(evaluations.back()["examples"] == 37);
}

TEST_CASE_METHOD(Runs, "resuming with other augmentation says so") {
  use_pictures({"a", "b", "c"});
  train("--out run");
  const Outcome outcome =
      lamina("train c.json --out run --resume --set data.images.augment.flip=false");
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, Contains("flip was true and is false"));
}

TEST_CASE_METHOD(Runs, "a full disk leaves the last checkpoint whole") {
  // The limit is in blocks of 512 bytes. Under the higher one, the metrics outgrow it first.
  const auto [blocks, file] =
      GENERATE(table<int, std::string>({{4, "checkpoint.safetensors"}, {24, "metrics.jsonl"}}));
  train("--out run");
  const Outcome outcome = lamina(fmt::format("train c.json --out run --resume{}", endless),
                                 fmt::format("ulimit -f {};", blocks));
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, Contains(file) && Contains("cannot write"));
  CHECK(MultiLayerNetwork::load(*this / "run/checkpoint.safetensors").epoch() >= 2);
  check_ends_as_if_unbroken("run/metrics.jsonl");
}

TEST_CASE_METHOD(Runs, "a new run replaces an earlier one only when it ends") {
  train("--out run --tensorboard --set network.seed=5");
  const Files earlier = files_in("run");
  for (const bool is_again : {false, true}) {
    const auto metrics = *this / "run/metrics.partial.jsonl";
    Background run(*this, fmt::format("train c.json --out run{}", endless));
    if (is_again) run.wait_until_larger(*this / "run/run.abandoned/metrics.jsonl", 0);
    run.wait_until_larger(metrics, 2000);
    run.end_with(SIGKILL);
    Files now = files_in("run");
    for (const auto& [name, bytes] : earlier) CHECK((now[name] == bytes));
  }
  CHECK(fs::exists(*this / "run/run.abandoned/checkpoint.safetensors"));
  check_ends_as_if_unbroken("run/metrics.partial.jsonl");
  CHECK_FALSE(fs::exists(*this / "run/run.abandoned"));
}

TEST_CASE_METHOD(Runs, "a run that was killed while it replaced another completes that") {
  train("--out run --set network.seed=5");
  train("--out unbroken");
  const Files newer = files_in("unbroken");
  write("run/.publishing", "");
  write("run/checkpoint.safetensors", newer.at("checkpoint.safetensors"));
  write("run/model.partial.safetensors", newer.at("model.safetensors"));
  write("run/best.partial.safetensors", newer.at("best.safetensors"));
  write("run/metrics.partial.jsonl", newer.at("metrics.jsonl"));
  write("run/model.safetensors.12-0.tmp", "left by a kill");
  CHECK_THAT(train("--out run --resume").err, Contains("finished already"));
  CHECK(differences("run", "unbroken") == "");
}

TEST_CASE_METHOD(Runs, "the best epoch is kept, and early stopping waits for its patience") {
  const std::string measure = GENERATE("score", "accuracy");
  const std::string options = fmt::format(
      "--out run --json --resume --set training.best_by={}{} "
      "--set training.early_stopping.patience=",
      measure, endless);
  const Json result = Json::parse(train(options + "3").out);
  std::vector<Json> epochs = lines_with("evaluation", "run/metrics.jsonl");
  epochs.pop_back();  // the test
  const auto figure = [&](const Json& line) {
    return measure == "score" ? -line["evaluation_score"].get<double>()
                              : line["accuracy"].get<double>();
  };
  const Json& first_best = *std::ranges::max_element(epochs, {}, figure);
  CHECK(result["epochs"] == first_best["epoch"].get<Index>() + 1 + 3);

  const Json& best = epochs.at(result["best"]["epoch"]);
  CHECK(figure(best) == figure(first_best));
  const Json again =
      Json::parse(lamina("eval run/best.safetensors c.json --json --helpers cpu").out);
  CHECK(again["score"] == best["evaluation_score"]);
  CHECK(Json::parse(train(options + "3").out) == result);
  CHECK(Json::parse(train(options + "4").out)["epochs"] > result["epochs"]);
}

TEST_CASE_METHOD(Runs, "gains below min_delta do not count, and early stopping needs validation") {
  const std::string stopping =
      R"( --set 'training.early_stopping={"patience": 2, "min_delta": 100}')";
  CHECK(Json::parse(train("--out run --json" + stopping + endless).out)["epochs"] == 3);
  const Outcome outcome =
      lamina(R"(train c.json --out new --set 'data={"train": {"type": "npy", "features": "x.npy", )"
             R"("labels": "y.npy"}}')" +
             stopping);
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, Contains("training.early_stopping") && Contains("data.validation"));
}

TEST_CASE_METHOD(Runs, "weights that are not finite never become a checkpoint") {
  const Outcome outcome = lamina(
      "train c.json --out run --set training.checkpoint_every=1 "
      "--set network.updater.learning_rate=1e300");
  CHECK(outcome.status == 1);
  CHECK_FALSE(fs::exists(*this / "run/checkpoint.safetensors"));
  CHECK_THAT(read_file(*this / "run/report.html"), Contains("Failed: "));
}

TEST_CASE_METHOD(Runs, "a line of metrics whose step is no count is left out, with a warning") {
  train("--out run");
  std::string metrics = read_file(*this / "run/metrics.jsonl");
  const std::string_view wild = R"({"iteration":-1e308,"":0,)";
  REQUIRE(metrics.substr(0, wild.size()) == R"({"iteration":0,"epoch":0,)");
  write("run/metrics.jsonl", metrics.replace(0, wild.size(), wild));
  CHECK_THAT(train("--out run --resume --set training.epochs=3").err,
             Contains("1 of its lines cannot be read"));
}

// The fixture was stopped inside its second epoch, after seven iterations.
TEST_CASE_METHOD(Runs, "a checkpoint of version 1 resumes, and a later or damaged one is refused") {
  std::string bytes = read_file(source_path("tests/fixtures/checkpoint_v1.safetensors"));
  write("run/checkpoint.safetensors", bytes);
  CHECK_THAT(train("--out run --resume").err, Contains("resuming after 7 iterations"));
  CHECK(lines_with("iteration", "run/metrics.jsonl").size() == 3);
  train("--out unbroken");
  const auto network = MultiLayerNetwork::load(*this / "unbroken/model.safetensors");
  // Another processor made the fixture, and may round otherwise.
  CHECK(mismatch(parameters_of(MultiLayerNetwork::load(*this / "run/model.safetensors")),
                 parameters_of(network), 1e-4) == "");

  const auto error = [&] { return lamina("train c.json --out run --resume").err; };
  write_model(*this / "run/checkpoint.safetensors", network, R"({"version": 3})");
  CHECK_THAT(error(), Contains("version 3") && Contains("up to 2"));
  bytes.back() ^= 1;
  write("run/checkpoint.safetensors", bytes);
  CHECK_THAT(error(), Contains("checkpoint.safetensors") && Contains("checksum"));
}

TEST_CASE_METHOD(Runs, "TensorBoard's events hold the metrics, even if they are asked for later") {
  train("--out run");
  train("--out run --resume --tensorboard");
  const std::string bytes = read_file(*this / "run/events.out.tfevents.lamina");
  // The first record's length, 24, and its masked CRC-32C.
  CHECK(bytes.substr(0, 12) == std::string("\x18\0\0\0\0\0\0\0\xa3\x7f\x4b\x22", 12));
  auto scalars = scalars_in(bytes);
  const std::vector<Json> steps = lines_with("iteration", "run/metrics.jsonl");
  REQUIRE(scalars["train/score"].size() == 10);
  for (Index i = 0; i < 10; ++i) {
    CHECK(scalars["train/score"][i] == std::pair(i, steps[i]["score"].get<float>()));
  }
  CHECK(scalars["validation/accuracy"].at(1).first == 10);
  CHECK(scalars["test/accuracy"].size() == 1);
}

TEST_CASE_METHOD(Runs, "the report shows the mistakes, and names stay text") {
  use_pictures({"<script>alert(1)<", "\"a\" & 'b'", "émeu"});
  const Json result = Json::parse(train("--out run --json").out);
  const std::string html = read_file(*this / "run/report.html");
  for (const char* part :
       {">Score", ">Accuracy", ">Learning rate", "Confusion matrix", "Each class", "batch_norm",
        "&quot;batch_size&quot;: 8", "&lt;script&gt;alert(1)&lt;",
        "&quot;a&quot; &amp; &#39;b&#39;", "émeu", "&lt;i&gt;"}) {
    CAPTURE(part);
    CHECK(occurrences(html, part) > 0);
  }
  for (const char* part : {"<script", "<i>", "http:", "https:"})
    CHECK(occurrences(html, part) == 0);
  const auto wrong = std::lround(9 * (1 - result["validation"]["accuracy"].get<double>()));
  CHECK(wrong > 0);
  CHECK(occurrences(html, "src='data:image/png;base64,iVBOR") == wrong);
}

TEST_CASE_METHOD(Runs, "the report of a regression lists the largest error first") {
  const Tensor targets = Random(4).uniform_tensor({37, 1}, DType::float32);
  Tensor others = Random(5).uniform_tensor({20, 1}, DType::float32);
  others.values<float>()[13] = 750;
  write_npy(*this / "y.npy", targets);
  write_npy(*this / "other_y.npy", others);
  const std::string regression =
      R"( --set 'network.layers.3={"type": "output", "n_out": 1, "activation": "identity", )"
      R"("loss": "mse"}' --set network.updater.learning_rate=0.001)";
  CHECK_THAT(train("--out run" + regression).out, Contains("test RMSE: "));
  const std::string html = read_file(*this / "run/report.html");
  CHECK(occurrences(html, "Predicted against actual") > 0);
  CHECK(occurrences(html, "Confusion") == 0);
  CHECK(html.find("other_x.npy[") == html.find("other_x.npy[13]"));
  CHECK(occurrences(html, "other_x.npy[13]") == 1);
  CHECK_THAT(lamina("train c.json --out run --set training.best_by=accuracy" + regression).err,
             Contains("training.best_by"));
}

TEST_CASE_METHOD(Runs, "the report stays small for many classes and iterations") {
  write("c.json", R"({"network": {"input": [2], "layers": [{"type": "output", "n_out": 1000}]},
    "data": {"train": {"type": "npy", "features": "x.npy", "labels": "y.npy"}},
    "training": {"batch_size": 1, "epochs": 1}})");
  const DataSet data = random_data(Config::load(*this / "c.json").network, 10000);
  write_npy(*this / "x.npy", data.features);
  write_npy(*this / "y.npy", data.labels);
  train("--out run --threads 1");
  CHECK(fs::file_size(*this / "run/report.html") < 300'000);
}

TEST_CASE("a network that is saved inside an epoch goes on from its next batch") {
  struct Saver final : TrainingListener {
    fs::path path;
    void on_iteration(const MultiLayerNetwork& network, const IterationReport& report) override {
      if (report.iteration == 5) network.save(path);
    }
  };
  const TempFolder folder;
  // The dense layer is saved in several pieces.
  NetworkConfig config = network_of({300}, {Dense{.n_out = 250}, Dropout{}, BatchNorm{}});
  config.updater = Adam{ExponentialSchedule{.unit = Unit::iteration}};
  InMemoryIterator batches(random_data(config, 15), {.batch_size = 4});
  MultiLayerNetwork unbroken(config, {Helpers::cpu});
  const auto saver = std::make_shared<Saver>();
  saver->path = folder / "m.safetensors";
  unbroken.add_listener(saver);
  unbroken.fit(batches, 3);

  auto resumed = MultiLayerNetwork::load(saver->path, {Helpers::cpu});
  resumed.fit(batches, 2);
  CHECK(resumed.iteration() == 12);
  CHECK((resumed.to_bytes() == unbroken.to_bytes()));
}

}  // namespace
}  // namespace lamina::test
