// `lamina::train` and `lamina::propose`, called as a program would call them.

#include <csignal>
#include <stop_token>

#include <lamina/training.hpp>
#include "nn/model/model_file.hpp"
#include "tests/training/observers.hpp"
#include "tests/training/runs.hpp"

namespace lamina::test {
namespace {

constexpr const char* with_schedules =
    R"( --set 'training.weight_average={"decay": 0.9}')"
    R"( --set 'training.reduce_on_plateau={"patience": 1, "min_delta": 100}')"
    " --set training.epochs=4";

Config config_with_schedules(const fs::path& path) {
  return Config::load(path, {"training.weight_average.decay=0.9", "training.epochs=4",
                             R"(training.reduce_on_plateau={"patience": 1, "min_delta": 100})"});
}

TEST_CASE_METHOD(Runs, "the library writes the files and gives the result that the program does") {
  use_pictures({"a", "b", "c"});
  const bool has_schedules = GENERATE(false, true);
  const std::string out = (*this / "run").string();
  const std::string printed =
      train(fmt::format("--json --out '{}' {}", out, has_schedules ? with_schedules : "")).out;
  fs::rename(out, *this / "program");

  const fs::path file = *this / "c.json";
  const Config config = has_schedules ? config_with_schedules(file) : Config::load(file);
  const auto handler = std::signal(SIGINT, SIG_DFL);
  const TrainResult result = lamina::train(config, {.out = out});
  CHECK(std::signal(SIGINT, handler) == SIG_DFL);
  CHECK(differences("run", "program") == "");
  CHECK(result.to_json() + "\n" == printed);
}

TEST_CASE_METHOD(Runs,
                 "a listener's stop or exception leaves a run that resumes to the same bits") {
  const Config config = config_with_schedules(*this / "c.json");
  // There are four epochs of five steps.
  const auto [event, nth] = GENERATE(table<std::string, int>({{"epoch's start", 3},
                                                              {"step", 7},
                                                              {"step", 10},
                                                              {"step", 20},
                                                              {"evaluation", 2},
                                                              {"evaluation", 4},
                                                              {"epoch's end", 2}}));
  const bool throws = GENERATE(false, true);
  CAPTURE(event, nth, throws);
  const TrainOptions options{.out = *this / "run",
                             .listeners = {std::make_shared<Interrupter>(event, nth, throws)}};
  if (throws) {
    CHECK_THROWS_AS(lamina::train(config, options), Interruption);
  } else {
    CHECK_FALSE(lamina::train(config, options).finished);
  }
  // No step is lost.
  Index steps = event == "step" ? nth : 5 * nth;
  if (event == "epoch's start") steps -= 5;
  CHECK(MultiLayerNetwork::load(*this / "run/checkpoint.safetensors").iteration() == steps);

  CHECK(lamina::train(config, {.out = *this / "run", .resume = true}).finished);
  lamina::train(config, {.out = *this / "unbroken"});
  CHECK(differences("run", "unbroken") == "");
}

TEST_CASE_METHOD(Runs,
                 "an exception on hearing of the test, or before the run hears, loses no bit") {
  const Config config = config_with_schedules(*this / "c.json");
  const auto train_in = [&](const char* folder, const std::shared_ptr<Interrupter>& own,
                            const std::shared_ptr<Interrupter>& given) {
    MultiLayerNetwork network(config.network, config.runtime);
    const DataIterators data = open_data_sets(network, config);
    TrainOptions options{.out = *this / folder, .resume = true};
    if (own) network.add_listener(own);
    if (given) options.listeners = {given};
    lamina::train(network, {*data.train, data.validation.get(), data.test.get()}, config.training,
                  options);
  };
  const auto thrower = [](const char* event, int nth) {
    return std::make_shared<Interrupter>(event, nth, /*throws=*/true);
  };
  CHECK_THROWS_AS(train_in("run", thrower("step", 7), nullptr), Interruption);
  CHECK_THROWS_AS(train_in("run", thrower("evaluation", 1), nullptr), Interruption);
  CHECK_THROWS_AS(train_in("run", nullptr, thrower("evaluation", 4)), Interruption);  // the test
  CHECK(fs::exists(*this / "run/model.safetensors"));
  train_in("run", nullptr, nullptr);
  train_in("unbroken", nullptr, nullptr);
  CHECK(differences("run", "unbroken") == "");
}

TEST_CASE_METHOD(Runs, "a run on the caller's iterators stops inside an evaluation, and resumes") {
  const Config config = config_with_schedules(*this / "c.json");
  InMemoryIterator batches(load_data(config.data.train.value(), config.network),
                           {.batch_size = 8, .seed = config.network.seed});
  const DataSet other = load_data(config.data.test.value(), config.network);
  // A pass asks for four batches, so these are in the second validation and in the test.
  const int nth = GENERATE(6, 18);
  const bool throws = GENERATE(false, true);
  std::stop_source source;
  int calls = 0;
  WatchedBatches evaluated(other, [&] {
    if (++calls != nth) return;
    if (throws) throw Interruption{};
    source.request_stop();
  });
  const TrainingData data{batches, &evaluated, &evaluated};

  MultiLayerNetwork network(config.network, config.runtime);
  const TrainOptions options{.out = *this / "run", .stop = source.get_token()};
  if (throws) {
    CHECK_THROWS_AS(lamina::train(network, data, config.training, options), Interruption);
  } else {
    CHECK_FALSE(lamina::train(network, data, config.training, options).finished);
    CHECK(calls == nth);
  }
  // The same network serves again, though it now has epochs behind it.
  const TrainResult result =
      lamina::train(network, data, config.training, {.out = *this / "run", .resume = true});
  CHECK((result.finished && result.epochs == 4));
  MultiLayerNetwork fresh(config.network, config.runtime);
  lamina::train(fresh, data, config.training, {.out = *this / "unbroken"});
  CHECK(differences("run", "unbroken") == "");

  // A config's data also gives the model the range of its inputs.
  const TrainResult of_config = lamina::train(config, {.out = *this / "config"});
  auto model = MultiLayerNetwork::load(result.model);
  model.set_preprocessing(MultiLayerNetwork::load(of_config.model).preprocessing());
  model.save(*this / "with_range.safetensors");
  CHECK(read_file(*this / "with_range.safetensors") == read_file(of_config.model));
  CHECK(result.score.value() == Approx(of_config.score.value()).epsilon(1e-12));
  CHECK_THAT(read_file(result.report), Contains("Confusion matrix") && Contains("<td>example "));
}

TEST_CASE_METHOD(Runs,
                 "a run on the caller's iterators stops early, and needs validation for that") {
  const Config config = Config::load(*this / "c.json");
  MultiLayerNetwork network(config.network, config.runtime);
  InMemoryIterator batches(random_data(config.network, 37));
  InMemoryIterator validation(random_data(config.network, 9));
  network.fit(batches, 10);
  const TrainingConfig training{.epochs = 5, .early_stopping = {{.patience = 2, .min_delta = 100}}};
  const auto transcript = std::make_shared<Transcript>();
  const TrainOptions options{.out = *this / "run", .observer = transcript};
  CHECK_THAT(input_error_of([&] { lamina::train(network, {batches}, training, options); }),
             Contains("training.early_stopping") && Contains("validation"));
  CHECK_FALSE(fs::exists(*this / "run"));

  const TrainResult result = lamina::train(network, {batches, &validation}, training, options);
  CHECK((result.finished && result.epochs == 13));
  CHECK_THAT(transcript->text, Contains("Stopped early"));
  REQUIRE(transcript->epochs.size() == 3);
  CHECK(transcript->epochs.front().is_best);
  CHECK(transcript->epochs.back().validation == result.validation);
}

TEST_CASE_METHOD(Runs, "the caller's network resumes to the same bits after its listener throws") {
  const Config config = config_with_schedules(*this / "c.json");
  InMemoryIterator batches(random_data(config.network, 37), {.batch_size = 8});
  InMemoryIterator validation(random_data(config.network, 9));
  const auto train_in = [&](const char* folder, MultiLayerNetwork& network) {
    lamina::train(network, {batches, &validation}, config.training,
                  {.out = *this / folder, .resume = true});
  };
  MultiLayerNetwork network(config.network, config.runtime);
  MultiLayerNetwork unbroken = network.clone();
  network.add_listener(
      std::make_shared<Interrupter>(GENERATE("step", "evaluation"), 1, /*throws=*/true));
  CHECK_THROWS_AS(train_in("run", network), Interruption);
  train_in("run", network);
  train_in("unbroken", unbroken);
  CHECK(differences("run", "unbroken") == "");
}

TEST_CASE_METHOD(Runs, "a new run starts a whole epoch, and a resumed one keeps what was set") {
  const Config config = Config::load(*this / "c.json");
  InMemoryIterator batches(random_data(config.network, 40), {.batch_size = 8});
  MultiLayerNetwork network(config.network, config.runtime);
  REQUIRE(!network.fit(batches, {.listeners = {std::make_shared<Interrupter>("step", 4, false)}}));
  network.set_class_names({"a", "b", "c"});
  network.set_preprocessing({.images = ImagePreprocessing{}});
  network.set_learning_rate(0.125);
  const auto transcript = std::make_shared<Transcript>();
  const TrainOptions options{.out = *this / "run", .resume = true, .observer = transcript};
  CHECK(lamina::train(network, {batches}, {.epochs = 1}, options).iterations == 4 + 5);
  CHECK_THAT(transcript->text, !Contains("resuming"));

  MultiLayerNetwork fresh(config.network, config.runtime);
  const auto model =
      MultiLayerNetwork::load(lamina::train(fresh, {batches}, {.epochs = 2}, options).model);
  CHECK(model.class_names() == network.class_names());
  CHECK(model.preprocessing() == network.preprocessing());
  CHECK(model.learning_rate() == 0.125);
  CHECK_THAT(transcript->text, Contains("the checkpoint's learning rate"));
}

TEST_CASE_METHOD(Runs, "the library's messages name no flag, and the program's do") {
  const auto transcript = std::make_shared<Transcript>();
  const auto error_of = [&](const Overrides& overrides, const fs::path& out, bool resume) {
    std::stop_source source;
    source.request_stop();
    return input_error_of([&] {
      lamina::train(
          Config::load(*this / "c.json", overrides),
          {.out = out, .resume = resume, .stop = source.get_token(), .observer = transcript});
    });
  };
  const fs::path run = *this / "run";
  for (int again = 0; again < 3; ++again) REQUIRE(error_of({}, run, false) == "no error");
  CHECK_THAT(transcript->text, Contains("resume it") && Contains("starting afresh"));
  for (const std::string& text :
       {transcript->text, error_of({"network.seed=1"}, run, true), error_of({"x"}, run, true),
        error_of({}, *this / "x.npy", false), error_of({}, "", false),
        error_of({"training.reduce_on_plateau.factor=1"}, run, true),
        error_of({"data={}"}, run, true)}) {
    CHECK_THAT(text, !Contains("--") && !Contains("no error"));
  }
  CHECK_THAT(read_file(run / "report.html"), Contains("Stopped after") && !Contains("--resume"));

  CHECK_THAT(lamina("train c.json --out run --resume --set network.seed=1").err,
             Contains("without --resume") && Contains("as --weights"));
  CHECK_THAT(lamina("train c.json --out x.npy").err, Contains("for --out"));
  CHECK_THAT(lamina("train c.json --out run --set x").err, Contains("--set x: "));
  write("t.csv", "a,b\n1,x\n2,x\n");
  CHECK_THAT(lamina("init t.csv --out t.json").err, Contains("with --label"));
  CHECK_THAT(input_error_of([&] { propose(*this / "t.csv"); }),
             Contains("nothing to learn") && !Contains("--"));
}

TEST_CASE_METHOD(Runs, "a config that is built in code is checked before anything is written") {
  Config config = Config::load(*this / "c.json");
  config.training.checkpoint_every = 0;
  CHECK_THAT(input_error_of([&] { lamina::train(config, {.out = *this / "run"}); }),
             Contains("training.checkpoint_every"));
  config.training.checkpoint_every = 1;
  CHECK_THAT(input_error_of(
                 [&] { lamina::train(config, {.out = *this / "run", .listeners = {nullptr}}); }),
             Contains("listener"));
  CHECK_FALSE(fs::exists(*this / "run"));
}

TEST_CASE_METHOD(Runs, "a proposal is the config that init writes, and it trains") {
  use_pictures({"a", "b", "c"});
  const Overrides overrides{"training.epochs=1"};
  const Proposal proposal = propose(*this / "pictures", {.overrides = overrides});
  (void)run(
      fmt::format("init '{}' --out p.json --set {}", (*this / "pictures").string(), overrides[0]));
  CHECK(proposal.config_json == read_file(*this / "p.json"));
  CHECK(Json::parse(proposal.findings_json)["counts"] == Json{15, 15, 15});
  CHECK_THAT(proposal.findings_text, Contains("3 classes"));
  CHECK(lamina::train(proposal.config, {.out = *this / "run"}).epochs == 1);
}

TEST_CASE_METHOD(Runs, "a network with outputs at each position gets a report") {
  const bool is_regression = GENERATE(false, true);
  write("c.json", fmt::format(R"({{"network": {{"input": [1, 6, 6], "layers": [
      {{"type": "conv2d", "n_out": 3, "kernel": 3}}, {{"type": "loss", "loss": "{}"}}]}},
    "data": {{"train": {{"type": "npy", "features": "x.npy", "labels": "y.npy"}},
             "validation": {{"type": "split"}}}}}})",
                              is_regression ? "huber" : "negative_log_likelihood"));
  Tensor ids({37, 4, 4}, DType::int64);
  for (Index i = 0; i < ids.size(); ++i) ids.values<Index>()[i] = i % 4 - 1;  // -1 is unlabelled
  write_npy(*this / "y.npy",
            is_regression ? Random(1).uniform_tensor({37, 3, 4, 4}, DType::float32) : ids);
  const TrainResult result = lamina::train(Config::load(*this / "c.json"), {.out = *this / "run"});
  CHECK(result.validation.front().first == (is_regression ? "rmse" : "accuracy"));
  const std::string html = read_file(result.report);
  CHECK_THAT(html, Contains(is_regression ? "Predicted against actual" : "Confusion matrix"));
  CHECK_THAT(html, !Contains("Worst mistakes"));
}

}  // namespace
}  // namespace lamina::test
