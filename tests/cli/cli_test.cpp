#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include "core/safetensors.hpp"
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

/// A folder with c.json and its data: 50 images whose class is the brighter of two channels.
class Project : public TempFolder {
 public:
  Project() {
    write("c.json", R"({
      "network": {"input": [2, 4, 4], "updater": {"learning_rate": 0.05}, "layers": [
        {"type": "conv2d", "name": "stem", "n_out": 4, "kernel": 3},
        {"type": "activation", "activation": "tanh"},
        {"type": "output", "n_out": 2}]},
      "data": {"train": {"type": "npy", "features": "x.npy", "labels": "y.npy"},
               "validation": {"type": "npy", "features": "x.npy", "labels": "y.npy"},
               "test": {"type": "npy", "features": "x.npy", "labels": "y.npy"}},
      "training": {"batch_size": 16, "epochs": 5},
      "runtime": {"helpers": "cpu"}})");
    data = random_data(Config::load(*this / "c.json").network, 50);
    for (Index n = 0; n < 50; ++n) {
      const Index label = data.labels.values<Index>()[n];
      for (float& value : data.features.values<float>().subspan(n * 32 + label * 16, 16)) {
        value += 1;
      }
    }
    write_npy(*this / "x.npy", data.features);
    write_npy(*this / "y.npy", data.labels);
  }

  Json run_json(const std::string& arguments) { return Json::parse(run(arguments + " --json")); }

  DataSet data;
};

TEST_CASE_METHOD(Project, "train writes a model and its metrics, and eval agrees with it") {
  const Outcome training = lamina("train c.json --out run");
  REQUIRE(training.status == 0);
  CHECK_THAT(training.out, Contains("test accuracy: 1.0000"));
  CHECK_THAT(training.err, Contains("epoch 5/5") && Contains("examples/s") && Contains("left") &&
                               !Contains("\r"));

  std::istringstream lines(read_file(*this / "run/metrics.jsonl"));
  Index iterations = 0;
  Index evaluations = 0;
  for (std::string text; std::getline(lines, text);) {
    const Json line = Json::parse(text);
    if (line.contains("evaluation")) {
      ++evaluations;
      continue;
    }
    CHECK(line["epoch"] == iterations / 4);
    CHECK(line["iteration"] == iterations++);
    CHECK(line["learning_rate"] == 0.05);
    CHECK(line["score"] > 0);
  }
  CHECK(iterations == 20);
  CHECK(evaluations == 6);

  const Json result = run_json("eval run/model.safetensors c.json");
  const Evaluation expected =
      MultiLayerNetwork::load(*this / "run/model.safetensors", {Helpers::cpu}).evaluate(data);
  CHECK(result["accuracy"] == 1.0);
  CHECK(result["score"] == expected.score());
  CHECK(result["examples"] == 50);
  CHECK(result["classes"] == Json{"0", "1"});
  CHECK(result["confusion"][1] == Json{0, expected.confusion(1, 1)});
  CHECK(result["per_class"][1]["f1"] == 1.0);
  CHECK_THAT(run("eval run/model.safetensors c.json"),
             Contains("accuracy: 1.0000") && Contains("recall"));
}

TEST_CASE_METHOD(Project, "predict gives outputs in input order, and the top classes") {
  run("train c.json --out run --set network.layers[2].activation=identity");
  write_npy(*this / "one.npy", data.features.rows(7, 1));
  run("predict run/model.safetensors x.npy one.npy --out p.npy --helpers cpu");
  const Tensor outputs = read_npy(*this / "p.npy");
  REQUIRE(outputs.shape() == Shape{51, 2});
  CHECK(Tensor(outputs.rows(50, 1)) == Tensor(outputs.rows(7, 1)));

  const Json top =
      run_json("predict run/model.safetensors one.npy --top 5")["predictions"][0]["top"];
  REQUIRE(top.size() == 2);
  CHECK(top[0]["id"] == data.labels.at(7));
  const double margin = std::abs(outputs.at(14) - outputs.at(15));  // of the logits
  CHECK(top[0]["probability"].get<double>() == Approx(1 / (1 + std::exp(-margin))));
  CHECK_THAT(run("predict run/model.safetensors one.npy"),
             Catch::StartsWith(fmt::format("one.npy[0]\t{}\t", data.labels.at(7))));
}

TEST_CASE_METHOD(Project, "predict gives what the output layer's loss makes of the outputs") {
  const auto [loss, activation, key] = GENERATE(table<std::string, std::string, std::string>({
      {"negative_log_likelihood", "identity", "probability"},
      {"negative_log_likelihood", "softmax", "probability"},
      {"binary_cross_entropy", "identity", "probability"},
      {"binary_cross_entropy", "sigmoid", "probability"},
      {"mse", "identity", "value"},
  }));
  CAPTURE(loss, activation);
  run(
      fmt::format("train c.json --out run --set network.layers.2.n_out=3 --set training.epochs=1 "
                  "--set network.layers.2.loss={} --set network.layers.2.activation={}",
                  loss, activation));
  const Json top =
      run_json("predict run/model.safetensors x.npy --top 2 --out p.npy")["predictions"][0]["top"];
  const Tensor outputs = read_npy(*this / "p.npy");
  const double sum = std::exp(outputs.at(0)) + std::exp(outputs.at(1)) + std::exp(outputs.at(2));
  REQUIRE(top.size() == 2);
  for (const Json& guess : top) {
    double expected = outputs.at(guess["id"].get<Index>());
    if (activation == "identity" && loss != "mse") {
      const double odds = std::exp(expected);
      expected = odds / (loss == "binary_cross_entropy" ? 1 + odds : sum);
    }
    CHECK(guess.size() == 3);
    CHECK(guess.at(key).get<double>() == Approx(expected));
  }
  const Index first = top[0]["id"];
  const Index second = top[1]["id"];
  CHECK(outputs.at(first) > outputs.at(second));
  CHECK(outputs.at(second) > outputs.at(3 - first - second));
}

TEST_CASE_METHOD(Project, "eval gives top-k accuracy on request") {
  constexpr Index classes = 5;
  const std::string wider = " --set network.layers.2.n_out=5";
  run("train c.json --out run --set network.updater.learning_rate=1e-9" + wider);
  const auto network = MultiLayerNetwork::load(*this / "run/model.safetensors", {Helpers::cpu});
  const Tensor outputs = network.output(data.features);
  double within_three = 0;
  for (Index n = 0; n < 50; ++n) {
    const auto row = outputs.rows(n, 1).values<float>();
    const float own = row[data.labels.values<Index>()[n]];
    if (std::ranges::count_if(row, [&](float other) { return other > own; }) < 3) ++within_three;
  }

  const Json result = run_json("eval run/model.safetensors c.json --top 3");
  CHECK(result["top_k"] == 3);
  CHECK(result["top_k_accuracy"] == within_three / 50);
  CHECK((result["accuracy"] < result["top_k_accuracy"] && result["top_k_accuracy"] < 1));
  CHECK_THAT(run("eval run/model.safetensors c.json --top 9"), Contains("top-9 accuracy: 1.0000"));
  CHECK_FALSE(run_json("eval run/model.safetensors c.json").contains("top_k"));
  CHECK(lamina("eval run/model.safetensors c.json --top 0").status == 2);

  const Evaluation evaluation = network.evaluate(data);
  CHECK(evaluation.top_k_accuracy(1) == evaluation.accuracy());
  CHECK(evaluation.top_k_accuracy(classes) == 1);
  CHECK_THROWS_AS(evaluation.top_k_accuracy(0), InputError);
}

TEST_CASE_METHOD(Project, "trace holds the pass that the library computes") {
  run("train c.json --out run");
  run("trace c.json --weights run/model.safetensors --features x.npy --labels y.npy --out t "
      "--activations");
  const NamedTensors tensors = read_safetensors(*this / "t").tensors;
  const Gradients expected =
      MultiLayerNetwork::load(*this / "run/model.safetensors", {Helpers::cpu}).gradients(data);
  CHECK(tensors.size() == 2 + 4 + 3);
  CHECK(tensors.at("score").at(0) == Approx(expected.score));
  CHECK(tensors.at("output") == expected.output);
  CHECK(tensors.at("stem.weight.grad") == expected.parameters.at("stem.weight"));
  CHECK(tensors.at("stem.output").shape() == Shape{50, 4, 2, 2});
}

TEST_CASE_METHOD(Project, "summary shows shapes, counts and helpers, under any override") {
  const Json summary = run_json("summary c.json");
  CHECK(summary["parameters"] == 76 + 34);
  CHECK(summary["flops"] == 2 * (72 * 4 + 32));
  CHECK(summary["layers"][0]["output_shape"] == Json{4, 2, 2});
  CHECK(summary["layers"][1]["algorithm"] == "fused into stem");
  CHECK(summary["memory_bytes"]["training"] > summary["memory_bytes"]["inference"]);

  const Json changed = run_json(
      "summary --set network.layers.0.n_out=5 c.json --helpers reference --threads 3 "
      "--set runtime.helpers.output=cpu --set network.dtype=float64");
  CHECK(changed["layers"][0]["output_shape"][0] == 5);
  CHECK(changed["layers"][0]["helper"] == "reference");
  CHECK(changed["layers"][2]["helper"] == "cpu");
  CHECK(changed["threads"] == 3);
  CHECK(changed["dtype"] == "float64");

  run("train c.json --out run");
  CHECK_THAT(run("summary run/model.safetensors"), Contains("stem") && Contains("parameters: 110"));
}

TEST_CASE_METHOD(Project, "summary's memory to train covers the run's evaluations") {
  const auto memory_at = [&](Index batch) {
    return run_json(fmt::format("summary c.json --set training.batch_size={}", batch))
        .at("memory_bytes");
  };
  const Json of_evaluation = memory_at(1024);
  CHECK(memory_at(1)["training"] >= of_evaluation["inference"]);
  CHECK(memory_at(1)["training"] < of_evaluation["training"]);
}

TEST_CASE_METHOD(Project, "bench reports whole steps and each step of the plan") {
  const Json result = run_json("bench c.json --set network.updater.learning_rate=1e30");
  for (const char* key : {"train_step_ms", "inference_ms"}) {
    const Json& time = result[key];
    CHECK((0 < time["min"] && time["min"] <= time["median"] && time["median"] <= time["max"]));
    CHECK((time["min"] <= time["mean"] && time["stdev"] >= 0));
  }
  const Json& first = result["layers"][0];
  CHECK(first["type"] == "conv2d+activation");
  CHECK((first["forward_gflops"] > 0 && first["backward_share_of_peak"] > 0));
  CHECK((result["machine"]["peak_gflops"] > 0 && result["machine"]["peak_gb_per_s"] > 0));
}

TEST_CASE_METHOD(Project, "validate makes a case for each layer type, on a config or a model") {
  const Json report = run_json("validate c.json");
  CHECK(report["passed"] == true);
  REQUIRE(report["cases"].size() == 8);
  CHECK(report["cases"][0]["name"] == "cpu conv2d, workspace none");
  CHECK(report["cases"][7]["name"] == "cpu all, workspace enabled");
  CHECK(report["cases"][7]["phases"].size() == 4);
  CHECK(report["cases"][7]["max_relative_error"] > 0);
  CHECK(report["cases"][7]["algorithms"]["1"] == "fused into stem");
  CHECK(report["environment"].contains("processor"));

  run("train c.json --out run");
  CHECK_THAT(run("validate run/model.safetensors --helpers cpu --layers conv2d output"),
             Contains("cpu conv2d+output") && Contains("PASSED: 6 of 6"));
  CHECK_THAT(run("validate c.json --weights run/model.safetensors --data --workspace none"),
             Contains("PASSED: 4 of 4"));
}

TEST_CASE_METHOD(Project, "a failed validation exits with 1, and its command repeats it") {
  // The CPU helpers flush denormals and the reference does not, so these features tell them apart.
  write_npy(*this / "it's tiny.npy", Tensor({50, 32}, std::vector<float>(1600, 1e-40F)));
  const Outcome outcome =
      lamina(R"(validate c.json --json --data --set "data.train.features=it's tiny.npy" )"
             "--set network.layers.0.bias=false");
  REQUIRE(outcome.status == 1);
  const Json failure = Json::parse(outcome.out)["cases"][0]["failure"];
  CHECK(failure["layer"] == "stem");
  CHECK(failure["tensor"] == "stem.output");
  CHECK(failure["index"].size() == 4);

  const auto command = failure["reproduce"].get<std::string>();
  const Outcome again = lamina(command.substr(command.find(" validate ")));
  CHECK(again.status == 1);
  CHECK_THAT(again.out,
             Contains("FAILED: 0 of 1") && Contains("stem.output at [") && Contains(command));
}

TEST_CASE("info and --version say what can run, and why anything cannot") {
  const TempFolder folder;
  const Json info = Json::parse(folder.run("info --json --threads 3"));
  CHECK(info["threads"] == 3);
  CHECK(info["back_ends"]["cpu"]["available"] == true);
  const Json& gpu = info["back_ends"]["cudnn"];
  CHECK_FALSE(gpu.value(gpu["available"] ? "description" : "reason", "").empty());
  CHECK_THAT(folder.run("--version"),
             Catch::StartsWith(fmt::format("lamina {}\n", info.value("version", "?"))) &&
                 Contains(info.value("instruction_set", "?")) && Contains("cudnn"));
}

TEST_CASE_METHOD(Project, "every command has help with an example") {
  for (const char* command :
       {"train", "eval", "predict", "summary", "trace", "bench", "validate"}) {
    CHECK_THAT(run(fmt::format("{} --help", command)),
               Contains(fmt::format("Example:\n  lamina {} ", command)) && Contains("--threads"));
  }
}

TEST_CASE_METHOD(Project, "a failed run says why, and harms nothing in its folder") {
  run("train c.json --out run");
  const std::string model = read_file(*this / "run/model.safetensors");
  const std::string metrics = read_file(*this / "run/metrics.jsonl");
  write("cut.npy", read_file(*this / "x.npy").substr(0, 500));
  write("cut.safetensors", model.substr(0, model.size() - 1));
  write_npy(*this / "high.npy", Tensor({50}, std::vector<Index>(50, 2)));

  const auto [options, status, place, cause] =
      GENERATE(table<std::string, int, std::string, std::string>({
          {"--set training.epoch=1", 2, "c.json (with --set): training.epoch", "mean \"epochs\""},
          {"--set network.layers.0.kernel=5", 2, "network.layers[0] (conv2d \"stem\")",
           "smaller kernel"},
          {"--set network.layers.9.kernel=5", 2, "--set network.layers.9", "list of 3"},
          {"--set data.test.labels=high.npy", 2, "high.npy", "n_out"},
          {"--set data.train.features=y.npy", 2, "y.npy", "[N, 2, 4, 4]"},
          {"--set data.validation.features=cut.npy", 2, "cut.npy", "truncated"},
          {"--set data.train.labels=c.json", 2, "c.json", "not a .npy"},
          {"--set data={}", 2, "data.train", "no training data"},
          {"--weights cut.safetensors", 2, "cut.safetensors", "truncated"},
          {"--threads 0", 2, "--threads", "range"},
          {"--set network.updater.learning_rate=1e38", 1, "iteration ", "learning rate"},
          {"--set network.updater.learning_rate=1e300 --set training.epochs=1 "
           "--set training.batch_size=50",
           1, "after iteration 0", "learning rate"},
      }));
  INFO(options);
  const Outcome outcome = lamina("train c.json --out run " + options);
  CHECK(outcome.status == status);
  CHECK_THAT(outcome.err, Contains(place) && Contains(cause));
  CHECK(outcome.out.empty());
  CHECK((read_file(*this / "run/model.safetensors") == model));
  CHECK((read_file(*this / "run/metrics.jsonl") == metrics));
  if (status == 2) CHECK_THAT(outcome.err, !Contains("examples/s"));
}

TEST_CASE_METHOD(Project, "bad usage exits with 2") {
  const auto [arguments, cause] = GENERATE(table<std::string, std::string>({
      {"", "subcommand"},
      {"trian c.json", "mean \"train\""},
      {"train c.json", "--out"},
      {"train absent.json --out run", "absent.json"},
      {"train c.json --out x.npy", "x.npy: cannot make this folder"},
      {"eval c.json c.json", "not a safetensors file"},
      {"predict c.json x.npy --out p.txt", ".npy"},
      {"validate c.json --layers lrn", "the network has no lrn layer"},
      {"validate c.json --layers conv2", "mean \"conv2d\""},
      {"validate c.json --helpers reference", "against itself"},
      {"summary x.npy", "not valid JSON"},
  }));
  const Outcome outcome = lamina(arguments);
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, Contains(cause));
}

}  // namespace
}  // namespace lamina::test
