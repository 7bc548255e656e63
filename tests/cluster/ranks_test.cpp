// `lamina` under mpirun, against one process.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include "core/random.hpp"
#include "loaders/images/thumbnail.hpp"
#include "nn/model/model_file.hpp"
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"
#include "tests/support/sequences.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

Index count_of(const std::string& text, std::string_view word) {
  Index count = 0;
  for (auto at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) ++count;
  return count;
}

/// 25 examples in batches of 8, so that an epoch ends with one example.
class Cluster : public TempFolder {
 public:
  Cluster() {
    write("c.json", R"({
      "network": {"dtype": "float64", "input": [1, 6, 6], "defaults": {"l2": 0.01},
        "updater": {"type": "nesterovs", "learning_rate": 0.05, "clip_norm": 2},
        "layers": [
          {"type": "conv2d", "n_out": 4, "kernel": 3, "bias": false},
          {"type": "batch_norm", "activation": "tanh"},
          {"type": "dropout", "rate": 0.25},
          {"type": "dense", "n_out": 2100, "bias": false},
          {"type": "batch_norm", "activation": "elu"},
          {"type": "output", "n_out": 3, "label_smoothing": 0.1}]},
      "data": {"train": {"type": "npy", "features": "x.npy", "labels": "y.npy"},
               "validation": {"type": "npy", "features": "x.npy", "labels": "y.npy"}},
      "training": {"batch_size": 8, "epochs": 2}})");
    data = random_data(Config::load(*this / "c.json").network, 25);
    write_npy(*this / "x.npy", data.features);
    write_npy(*this / "y.npy", data.labels);
  }

  /// A hang is ended, and so fails.
  [[nodiscard]] Outcome on(int ranks, std::string_view arguments) const {
    return lamina(arguments, fmt::format("{} timeout -k 5 200 '{}' -n {}", environment,
                                         LAMINA_LAUNCHER, ranks));
  }

  /// Rank 1 runs another command line.
  [[nodiscard]] Outcome on_two(std::string_view first, std::string_view second) const {
    return on(1, fmt::format("{} : -n 1 '{}' {}", first, LAMINA_PROGRAM, second));
  }

  void train(int ranks, const std::string& arguments) const {
    const std::string command = "train c.json " + arguments;
    const Outcome outcome = ranks == 1 ? lamina(command) : on(ranks, command);
    INFO(outcome.err);
    REQUIRE(outcome.status == 0);
    CHECK(count_of(outcome.out, "model: ") == 1);
  }

  [[nodiscard]] std::string difference(const std::string& run, const std::string& expected) const {
    return mismatch(read_model(*this / run / "model.safetensors").tensors,
                    read_model(*this / expected / "model.safetensors").tensors, 1e-9);
  }

  void use_pictures() const {
    Random random(3);
    for (Index n = 0; n < 25; ++n) {
      const Shape shape{1, 9, 9};
      write(fmt::format("pictures/{}/{}.png", n % 3, n),
            thumbnail_of(picture_of(random.uniform_tensor(shape, DType::float32), shape)).bytes);
    }
    Json config = Json::parse(read_file(*this / "c.json"));
    config["data"] = Json::parse(R"({"train": {"type": "image_folder", "path": "pictures"},
        "images": {"augment": {"flip": true, "padded_crop": 1, "brightness": 0.2}}})");
    write("c.json", config.dump());
  }

  void use_sequences(const NetworkConfig& network) const {
    std::vector<Index> lengths(25);
    for (Index n = 0; n < 25; ++n) lengths[n] = 1 + n * n % 20;
    const DataSet padded = padded_data(network, lengths, 20);
    write_npy(*this / "x.npy", padded.features);
    write_npy(*this / "y.npy", padded.labels);
    write_npy(*this / "lengths.npy", padded.lengths);
    Json config = Json::parse(read_file(*this / "c.json"));
    config["network"] = Json::parse(network.to_json());
    for (Json& source : config["data"]) source["lengths"] = "lengths.npy";
    write("c.json", config.dump());
  }

  DataSet data;
  std::string environment;
};

TEST_CASE_METHOD(Cluster, "2, 3 and 4 ranks end where one process does") {
  train(1, "--out one");
  for (const int ranks : {2, 3, 4}) {
    INFO(ranks << " ranks");
    train(ranks, ranks == 3 ? "--out many --helpers reference" : "--out many");
    CHECK_THAT(difference("many", "one"), Catch::Equals(""));
    CHECK(count_of(read_file(*this / "many/metrics.jsonl"), "\n") == 10);
  }
  const std::string command = "eval one/model.safetensors c.json --json";
  const Json alone = Json::parse(lamina(command).out);
  const Json shared = Json::parse(on(3, command).out);
  CHECK(shared["confusion"] == alone["confusion"]);
  CHECK(shared["score"].get<double>() == Approx(alone["score"].get<double>()).epsilon(1e-12));

  train(2, "--out own --set training.rank_statistics=per_rank");
  CHECK_THAT(difference("own", "one"), Contains("differs"));
}

TEST_CASE_METHOD(Cluster, "ranks train an ensemble on a table as one process does") {
  std::string table = "x,shop,y\n";
  for (Index row = 0; row < 60; ++row)
    table += fmt::format("{}.5,s{},{}\n", row, row % 7, row % 7 < 3);
  write("t.csv", table);
  REQUIRE(lamina("init t.csv --out c.json --set training.epochs=2 --set network.dtype=float64 "
                 "--set training.threshold_by=f1")
              .status == 0);
  train(1, "--out one");
  train(2, "--out many");
  CHECK_THAT(difference("many", "one"), Catch::Equals(""));
  const std::string command = "eval one/model.safetensors c.json --json";
  CHECK(Json::parse(on(2, command).out)["confusion"] ==
        Json::parse(lamina(command).out)["confusion"]);
}

TEST_CASE_METHOD(Cluster, "ranks that cache a frozen body, and then unfreeze it, end as one does") {
  const std::string frozen =
      R"( --set 'network.frozen_through="0"' --set training.frozen_cache_mib=1)"
      " --set training.weight_average.decay=0.9 --set training.unfreeze.epochs=";
  train(1, "--out one" + frozen + "2");
  train(3, "--out many" + frozen + "1");
  train(2, "--out many --resume" + frozen + "2");
  CHECK_THAT(difference("many", "one"), Catch::Equals(""));
}

TEST_CASE_METHOD(Cluster, "ranks whose sequences differ in length end where one process does") {
  const std::string body = R"({"type": "embedding", "vocabulary": 30, "n_out": 6, "lazy": true},
      {"type": "conv1d", "n_out": 6, "kernel": 3, "padding": "causal", "bias": false},
      {"type": "dropout", "rate": 0.25}, {"type": "lstm", "n_out": 4},)";
  const std::string with_norm = body + R"({"type": "batch_norm"},)";
  use_sequences(GENERATE_COPY(
      sequence_network("[20]",
                       with_norm + R"({"type": "attention", "heads": 2}, {"type": "loss"})"),
      sequence_network("[20]", with_norm + R"({"type": "loss"})", R"("truncated_backprop": 6)"),
      sequence_network("[20]",
                       body + R"({"type": "gru", "n_out": 3, "keep": "last"}, {"type": "loss"})",
                       R"("truncated_backprop": 6)")));
  train(1, "--out one");
  train(3, "--out many");
  CHECK_THAT(difference("many", "one"), Catch::Equals(""));
  const std::string command = "eval one/model.safetensors c.json --json";
  CHECK(Json::parse(on(2, command).out)["confusion"] ==
        Json::parse(lamina(command).out)["confusion"]);
}

#ifdef STAND_IN_MODULE
TEST_CASE_METHOD(Cluster, "ranks on the cuDNN stand-in end where one process on the CPU does") {
  train(1, "--out one");
  environment = "LAMINA_CUDNN_MODULE='" STAND_IN_MODULE "'";
  train(3, "--out gpus --helpers cudnn");
  CHECK_THAT(difference("gpus", "one"), Catch::Equals(""));
  train(2, "--out mixed --helpers cudnn --set runtime.helpers.dense=cpu");
  CHECK_THAT(difference("mixed", "one"), Catch::Equals(""));
}
#endif

TEST_CASE_METHOD(Cluster,
                 "ranks augment images as one process does, and resume in another number") {
  use_pictures();
  train(1, "--out one");
  train(3, "--out many --set training.epochs=1");
  train(2, "--out many --resume");
  CHECK_THAT(difference("many", "one"), Catch::Equals(""));

  write("pictures/1/bad.png", "\x89PNG\r\n\x1a\n");
  write("pictures/1/bad2.png", "\x89PNG\r\n\x1a\n");
  const Outcome outcome = on(2, "train c.json --out bad");
  CHECK(outcome.status == 2);
  CHECK((count_of(outcome.err, "bad.png") == 1 && count_of(outcome.err, "bad2.png") == 1));
}

TEST_CASE_METHOD(Cluster, "ranks that disagree, or fail alone, all end with one message") {
  Tensor features = data.features;
  features.values<double>()[0] += 1;
  write_npy(*this / "other.npy", features);
  const auto [flags, message] = GENERATE(table<std::string, std::string>({
      {"--set training.batch_size=4",
       "rank 1 differs from rank 0: training.batch_size is 4 and not 8"},
      {"--set data.train.features=other.npy", "rank 1 differs from rank 0: data.train.content"},
      {"--set data.train.features=absent.npy", "rank 1: absent.npy"},
  }));
  const Outcome outcome = on_two("train c.json --out run", "train c.json --out run " + flags);
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, Contains(message));
  CHECK(count_of(outcome.err, "error: ") == 1);
  CHECK(!std::filesystem::exists(*this / "run"));
}

TEST_CASE_METHOD(Cluster,
                 "a score that is not finite, or a folder that is refused, ends all ranks") {
  write("file", "");
  const Outcome refused = on(2, "train c.json --out file/run");
  CHECK(refused.status == 2);
  CHECK(count_of(refused.err, "error: ") == 1);

  // In rank 1's share. The values are finite, as a file's must be, but their sums are not.
  std::ranges::fill(data.features.values<double>().subspan(7 * Index{36}, 36), 1e308);
  write_npy(*this / "x.npy", data.features);
  const Outcome diverged = on(2, "train c.json --out run --set training.shuffle=false");
  CHECK(diverged.status == 1);
  CHECK(count_of(diverged.err, "error: ") == 1);
  CHECK_THAT(diverged.err, Contains("is not finite"));
}

}  // namespace
}  // namespace lamina::test
