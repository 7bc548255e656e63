// Runs with a frozen body: its cached outputs, and unfreezing.

#include "nn/model/model_file.hpp"
#include "tests/training/observers.hpp"
#include "tests/training/runs.hpp"

namespace lamina::test {
namespace {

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

}  // namespace
}  // namespace lamina::test
