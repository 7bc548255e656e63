// `lamina::train` and `lamina::propose`, called as a program would call them.

#include <csignal>
#include <stop_token>

#include <lamina/training.hpp>
#include "nn/model/model_file.hpp"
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

/// It is no std::exception.
struct Interruption {};

/// Stops a run, or throws, the nth time that it hears of one kind of event.
class Interrupter final : public TrainingListener {
 public:
  Interrupter(std::string event, int nth, bool throws)
      : event_(std::move(event)), left_(nth), throws_(throws) {}

  void on_epoch_begin(const MultiLayerNetwork& /*network*/, Index /*epoch*/) override {
    hear("epoch's start");
  }
  void on_iteration(const MultiLayerNetwork& /*network*/,
                    const IterationReport& /*report*/) override {
    hear("step");
  }
  void on_evaluation(const MultiLayerNetwork& /*network*/,
                     const EvaluationReport& /*report*/) override {
    hear("evaluation");
  }
  void on_epoch_end(const MultiLayerNetwork& /*network*/, Index /*epoch*/) override {
    hear("epoch's end");
  }
  [[nodiscard]] bool wants_to_stop() const override { return left_ <= 0 && !throws_; }

  void hear(std::string_view event) {
    if (event == event_ && --left_ == 0 && throws_) throw Interruption{};
  }

 private:
  std::string event_;
  int left_;
  bool throws_;
};

/// Calls a function before each batch.
class WatchedBatches final : public DataSetIterator {
 public:
  WatchedBatches(DataSet data, std::function<void()> before_batch)
      : batches_(std::move(data), {.batch_size = 8, .shuffle = false}),
        before_batch_(std::move(before_batch)) {}

  void reset(Index epoch) override { batches_.reset(epoch); }
  bool next(DataSet& batch) override {
    before_batch_();
    return batches_.next(batch);
  }

 private:
  InMemoryIterator batches_;
  std::function<void()> before_batch_;
};

class Transcript final : public RunObserver {
 public:
  void on_notice(std::string_view message) override { text += std::string(message) + "\n"; }
  void on_warning(std::string_view message) override { on_notice(message); }
  void on_epoch(const EpochReport& report) override { epochs.push_back(report); }

  std::string text;
  std::vector<EpochReport> epochs;
};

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

Config frozen_config(const fs::path& path, Overrides more = {}) {
  more.insert(more.begin(), {R"(network.frozen_through="1")", "training.frozen_cache_mib=1"});
  return Config::load(path, more);
}

constexpr const char* with_unfreezing = R"(training.unfreeze={"epochs": 2, "learning_rate":
    {"type": "cosine", "unit": "iteration", "initial": 0.01}})";

TEST_CASE_METHOD(Runs,
                 "a head that learns from cached outputs ends as one on the frozen body does") {
  // Dropout's mask depends on its layer's number, which differs in the head.
  const Overrides same{"network.layers[2].rate=0", "training.weight_average.decay=0.9"};
  Config config = frozen_config(*this / "c.json", same);
  if (GENERATE(false, true)) config.data.validation = config.data.test = std::nullopt;
  const auto heard = std::make_shared<Transcript>();
  const TrainResult cached = lamina::train(config, {.out = *this / "cached", .observer = heard});
  CHECK_THAT(heard->text, Contains("ran the layers through 1 once"));
  config.training.frozen_cache_mib = 0;
  const TrainResult plain = lamina::train(config, {.out = *this / "plain"});
  CHECK(cached.score.value() == Approx(plain.score.value()));
  for (const auto& [name, bytes] : files_in("plain")) {
    if (!name.ends_with(".safetensors")) continue;
    const Model expected = read_model(*this / "plain" / name);
    const Model actual = read_model(*this / "cached" / name);
    CHECK(actual.network == expected.network);
    CHECK(actual.progress.iteration == expected.progress.iteration);
    CHECK(mismatch(actual.tensors, expected.tensors, 1e-5) == "");
  }
}

TEST_CASE_METHOD(Runs, "the body sees each example once, unless its outputs are past the budget") {
  Config config = frozen_config(*this / "c.json", {"training.epochs=3"});
  const Index examples = GENERATE(40, 4400);  // each has 264 bytes
  Index reads = 0;
  DataSet data = random_data(config.network, examples);
  data.weights = Tensor({examples}, std::vector<float>(examples, 0));
  WatchedBatches batches(std::move(data), [&] { ++reads; });
  MultiLayerNetwork network(config.network, config.runtime);
  const NamedTensors before = parameters_of(network);
  const auto heard = std::make_shared<Transcript>();
  lamina::train(network, {batches}, config.training, {.out = *this / "run", .observer = heard});
  CHECK(network.iteration() == 3 * examples / 8);
  CHECK(parameters_of(network) == before);  // the weights of 0 were kept too
  if (examples == 40) {
    CHECK(reads == 6);
  } else {
    CHECK_THAT(heard->text, Contains("past 1.0 MiB, so every epoch runs all layers"));
  }
}

TEST_CASE_METHOD(Runs, "a run that caches and then unfreezes resumes to the same bits") {
  const Config config = frozen_config(
      *this / "c.json", {with_unfreezing, "training.weight_average.decay=0.9",
                         R"(network.updater={"type": "adam", "learning_rate": 0.05})"});
  // Each stage has two epochs of five steps. A stop at step 0 comes while the cache is filled.
  const auto [event, nth] = GENERATE(table<std::string, int>(
      {{"step", 0}, {"step", 7}, {"epoch's end", 2}, {"epoch's start", 3}, {"step", 13}}));
  CAPTURE(event, nth);
  const auto stopper = std::make_shared<Interrupter>(event, nth, /*throws=*/false);
  CHECK_FALSE(lamina::train(config, {.out = *this / "run", .listeners = {stopper}}).finished);
  CHECK(lamina::train(config, {.out = *this / "run", .resume = true}).epochs == 4);
  lamina::train(config, {.out = *this / "unbroken"});
  CHECK(differences("run", "unbroken") == "");
}

TEST_CASE_METHOD(Runs, "unfreezing trains as a new run from the head's weights would") {
  const Overrides plain{"network.layers[2].rate=0", "training.shuffle=false",
                        R"(network.updater={"type": "adam", "learning_rate": 0.05})"};
  Config config = frozen_config(*this / "c.json", plain);
  const TrainResult head = lamina::train(config, {.out = *this / "run"});
  Config second = Config::load(*this / "c.json", plain);
  second.training.weights = head.model;
  config.training.unfreeze = frozen_config(*this / "c.json", {with_unfreezing}).training.unfreeze;
  second.network.updater = Adam{config.training.unfreeze.value().learning_rate};
  const auto expected =
      MultiLayerNetwork::load(lamina::train(second, {.out = *this / "new"}).model);

  // A finished run takes the stage on.
  const TrainOptions resume{.out = *this / "run", .resume = true};
  const auto model = MultiLayerNetwork::load(lamina::train(config, resume).model);
  CHECK(model.iteration() == 20);
  CHECK(parameters_of(model) == parameters_of(expected));

  const auto refusal = [&] { return input_error_of([&] { lamina::train(config, resume); }); };
  config.training.unfreeze.value().epochs = 3;
  CHECK_THAT(refusal(), Contains("training.unfreeze.learning_rate.length"));
  config.training.epochs = 3;
  CHECK_THAT(refusal(), Contains("training.epochs was 2 and is 3"));
}

TEST_CASE_METHOD(Runs, "a run says what the cache does to augmentation, and when it has no body") {
  use_pictures({"a", "b", "c"});
  const std::string cache = "--out run --set training.frozen_cache_mib=1";
  CHECK_THAT(train(cache).err, Contains("no frozen layer"));
  CHECK_THAT(train(cache + " --set network.layers[0].frozen=true").err,
             Contains("through 0 once on 45 examples") && Contains("augment has no effect"));

  const Proposal proposal =
      propose(*this / "pictures", {.pretrained = *this / "run", .unfreeze = true});
  const auto heard = std::make_shared<Transcript>();
  const TrainResult result =
      lamina::train(proposal.config, {.out = *this / "tuned", .observer = heard});
  CHECK_THAT(heard->text, Contains("through 1 once") && Contains("augmentation begins"));
  const auto tuned = MultiLayerNetwork::load(result.model);
  const auto base = MultiLayerNetwork::load(*this / "run");
  CHECK(tuned.parameter("0.weight") != base.parameter("0.weight"));
  CHECK(tuned.parameter("1.running_mean") == base.parameter("1.running_mean"));
}

TEST_CASE_METHOD(Runs, "the cache holds pictures as prediction prepares them") {
  use_pictures({"a", "b", "c"});
  Config config = frozen_config(*this / "c.json");
  const TrainResult augmented = lamina::train(config, {.out = *this / "augmented"});
  config.data.images.augment = {};
  const TrainResult plain = lamina::train(config, {.out = *this / "plain"});
  CHECK(parameters_of(MultiLayerNetwork::load(augmented.model)) ==
        parameters_of(MultiLayerNetwork::load(plain.model)));
}

TEST_CASE_METHOD(Runs, "a resumed run may have another budget, and keeps to its cache or to none") {
  const std::string frozen =
      R"(--set 'network.frozen_through="1"' --set training.frozen_cache_mib=)";
  const std::string first = GENERATE("0", "1");
  train(frozen + first + " --out run --set training.epochs=1");
  if (first == "1") {
    CHECK_THAT(lamina("train c.json --out run --resume " + frozen + "0").err,
               Contains("cannot resume, because the run trains on cached outputs"));
  }
  CHECK_THAT(train(frozen + "64 --out run --resume").err,
             Contains(first == "1" ? "ran the layers through 1 once" : "began without a cache"));
  train(frozen + first + " --out unbroken");
  CHECK(differences("run", "unbroken") == "");
}

TEST_CASE_METHOD(Runs, "a second stage with nothing to unfreeze says so") {
  CHECK_THAT(train("--out run --set training.unfreeze.epochs=1").err,
             Contains("holds no weights back") && !Contains("is unfrozen"));
}

TEST_CASE_METHOD(Runs, "masks are not judged on cached outputs") {
  Tensor half_white({1, 8, 8});
  std::ranges::fill(half_white.values<float>().first(32), 1.0F);
  for (const char* name : {"pictures/a.png", "masks/a.png"}) {
    write(name, thumbnail_of(picture_of(half_white, {1, 8, 8})).bytes);
  }
  write("c.json", R"({"network": {"input": [1, 4, 4], "frozen_through": "0", "layers": [
      {"type": "conv2d", "n_out": 2, "kernel": 1}, {"type": "conv2d", "n_out": 2, "kernel": 1},
      {"type": "loss"}]},
    "data": {"train": {"type": "image_folder", "path": "pictures", "masks": "masks"}},
    "training": {"frozen_cache_mib": 1}})");
  CHECK_THAT(train("--out run").err, Contains("judged whole") && !Contains("ran the layers"));
}

TEST_CASE_METHOD(Runs,
                 "a proposal for a pretrained model trains, or is refused before it is written") {
  use_pictures({"a", "b", "c"});
  const auto propose_on = [&](std::string_view layers, const fs::path& out = {}) {
    MultiLayerNetwork(
        NetworkConfig::from_json(fmt::format(
            R"({{"input": [1, 8, 8], "layers": [{{"type": "conv2d", "n_out": 2, "kernel": 4, "stride": 4}},
            {}, {{"type": "output", "n_out": 2}}]}})",
            layers)))
        .save(*this / "m.safetensors");
    return propose(*this / "pictures",
                   {.out = out,
                    .pretrained = *this / "m.safetensors",
                    .overrides = {"network.input=[1,12,12]", "training.epochs=1"}});
  };
  const char* vit = R"({"type": "reshape", "shape": [2, 4]}, {"type": "position_embedding"},
                       {"type": "global_pool"})";
  const Proposal proposal = propose_on(vit);
  CHECK_THAT(proposal.findings_text + proposal.config_json, !Contains("augment"));
  const TrainResult result = lamina::train(proposal.config, {.out = *this / "run"});
  CHECK(read_model(result.model).tensors.at("2.weight").shape() == Shape{9, 2});
  CHECK_THAT(input_error_of([&] { propose_on(R"({"type": "dense", "n_out": 3})"); }),
             Contains("the weights of the layer \"1\" are for [1, 8, 8]"));

  write("config.json", R"({"model_type": "vit"})");
  CHECK_THAT(input_error_of([&] { propose_on(vit, *this / "config.json"); }),
             Contains("would replace the settings of a published model"));
  CHECK_THAT(input_error_of([&] { propose(*this / "pictures", {.pretrained = "m.onnx"}); }),
             Contains("import_onnx(onnx, model, {.for_fine_tuning = true})"));
}

TEST_CASE_METHOD(Runs, "an ONNX file is fine-tuned with the preprocessing beside it") {
  use_pictures({"a", "b", "c"});
  const auto export_as = [&](const std::string& name, Index seed) {
    NetworkConfig network = Config::load(*this / "c.json").network;
    network.seed = seed;
    MultiLayerNetwork(network).save(*this / "m.safetensors");
    return lamina("convert m.safetensors " + name);
  };
  fs::create_directories(*this / "m");
  if (export_as("m/model.onnx", 1).err.find("no converters") != std::string::npos) return;
  const Index side = Config::load(*this / "c.json").network.input[1];
  write("m/preprocessor_config.json",
        fmt::format(R"({{"size": {}, "crop_pct": 0.5, "image_mean": 0.25}})", 2 * side));
  CHECK_THAT(lamina("init pictures --pretrained m --out out/c.json").err,
             Contains("that of m/preprocessor_config.json, fitted from") && Contains("guessed"));
  const Config config = Config::load(*this / "out/c.json");
  CHECK(config.data.images.shorter_side == 2 * side);
  CHECK(config.data.images.mean == std::vector{0.25});

  const Files before = files_in("out");
  REQUIRE(export_as("m/other.onnx", 2).status == 0);
  for (const std::string out : {"out/c.json", "new/folder/c.json"}) {
    CHECK(lamina("init nowhere --pretrained m/other.onnx --out " + out).status == 2);
  }
  CHECK(files_in("out") == before);
  CHECK_FALSE(fs::exists(*this / "new"));

  write("m/preprocessor_config.json", R"({"do_resize": false})");
  CHECK_THAT(lamina("init pictures --pretrained m/other.onnx --out out/c.json").err,
             Contains("passed over: in m/preprocessor_config.json, do_resize is false"));
  const fs::path weights = Config::load(*this / "out/c.json.bak").training.weights;
  CHECK(weights != Config::load(*this / "out/c.json").training.weights);
  CHECK(read_file(weights) == before.at(weights.filename()));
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
