// What the program writes: for NaN, for many outputs, and where files may not grow.

#include <fmt/core.h>

#include <cmath>
#include <filesystem>
#include <set>

#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include <lamina/prediction.hpp>
#include "core/json.hpp"
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

class ModelAndRows : public TempFolder {
 public:
  MultiLayerNetwork save(const Output& head, Index rows) {
    const NetworkConfig config = network_of({2}, {head}, DType::float32);
    MultiLayerNetwork model(config, {.threads = 1});
    model.save(*this / "m.safetensors");
    data = random_data(config, rows);
    write_npy(*this / "x.npy", data.features);
    return model;
  }

  DataSet data;
};

TEST_CASE_METHOD(ModelAndRows, "outputs that are NaN get no class") {
  const MultiLayerNetwork model =
      save(GENERATE(Output{.n_out = 3}, Output{.n_out = 3, .activation = Activation::identity},
                    Output{.n_out = 1, .loss = Loss::binary_cross_entropy},
                    Output{.n_out = 3, .loss = Loss::binary_cross_entropy}),
           3);
  data.features.values<float>()[2] = std::nanf("");
  write_npy(*this / "x.npy", data.features);
  const Outcome outcome = lamina("predict m.safetensors x.npy --top 2 --json --out p.csv");
  CHECK_THAT(outcome.err, Contains("x.npy[1]: its outputs are NaN"));
  const Json printed = Json::parse(outcome.out)["predictions"];
  CHECK(printed[1]["top"] == Json::array());
  CHECK(printed[2]["top"].size() == 2);
  CHECK_THAT(read_file(*this / "p.csv"), Contains(",1,,,,\n"));
  CHECK_THAT(run("predict m.safetensors x.npy"), Contains("\nx.npy[1]\t\tnan\n"));

  const Tensor outputs = model.output(data.features);
  CHECK(model.task().best_classes(outputs.rows(1, 1)).empty());
  CHECK_THAT(input_error_of([&] { (void)top_classes(model, outputs); }), Contains("example 1"));
  const Evaluation evaluation = model.evaluate(data.features.rows(1, 1), Tensor({1}, DType::int64));
  CHECK(evaluation.unclassified() == 1);
  CHECK(evaluation.accuracy() == 0);
  CHECK(evaluation.top_k_accuracy(3) == 0);
  CHECK(evaluation.confusion().empty());
  CHECK_THAT(evaluation.to_text(), Contains("no class: 1"));
}

TEST_CASE_METHOD(ModelAndRows, "a number is never given as a class") {
  // The second is what an import of a regression used to be.
  const MultiLayerNetwork model =
      save(GENERATE(Output{.n_out = 1, .activation = Activation::identity, .loss = Loss::mse},
                    Output{.n_out = 1, .activation = Activation::identity}),
           1);
  const Json item = Json::parse(run("predict m.safetensors x.npy --json"))["predictions"][0];
  CHECK(!item.contains("top"));
  CHECK(item["values"][0] == Approx(model.output(data.features).at(0)));
}

TEST_CASE_METHOD(ModelAndRows, "outputs that are written in parts are those of one pass") {
  const MultiLayerNetwork model = save(Output{.n_out = 1000}, 2500);
  const Predictions whole = predict_files(model, {*this / "x.npy", *this / "x.npy"});
  CHECK(Tensor(whole.outputs().rows(2500, 2500)) == model.output(data.features));
  CHECK(whole.origin(4999).row == 2499);
  const std::string command =
      fmt::format("predict m.safetensors {0} {0}", (*this / "x.npy").string());
  const std::string printed = run(command + " --out p.npy --json");
  CHECK(printed == dump_json(Json::parse(whole.to_json()), 2) + "\n");
  CHECK(read_npy(*this / "p.npy") == whole.outputs());
}

#ifndef LAMINA_SANITIZED  // the sanitizers reserve terabytes
TEST_CASE_METHOD(ModelAndRows, "predict's memory does not grow with the outputs") {
  (void)save(Output{.n_out = 10'000}, 3000);  // 120 MB of them
  const char* to = GENERATE("--out p.csv", "--out p.npy", "--json");
  const Outcome outcome =
      lamina(fmt::format("predict m.safetensors x.npy --helpers cpu --threads 1 {}", to),
             "ulimit -d 80000 &&");
  CHECK(outcome.status == 0);
}

TEST_CASE_METHOD(ModelAndRows, "a summary takes no memory for each value of the input") {
  const std::string conv = R"({"type": "conv2d", "n_out": 1, "kernel": 1, "padding": 1},)";
  const auto [input, layer] =
      GENERATE_COPY(table<std::string, std::string>({{"67108864", ""},
                                                     {"1, 8192, 8192", conv},
                                                     {"1, 2, 33554432", conv},
                                                     {"4194304, 1, 1", conv}}));
  write("c.json", fmt::format(R"({{"network": {{"input": [{}], "layers": [{} {{"type": "output",
                                  "n_out": 2}}]}}}})",
                              input, layer));
  const Json summary = Json::parse(run("summary c.json --helpers cpu --json"));
  CHECK(summary["memory_bytes"]["program"] < 50'000'000);
}
#endif

TEST_CASE_METHOD(ModelAndRows, "a limit on file sizes gives status 2, and leaves nothing") {
  (void)save(Output{.n_out = 1000}, 500);
  write_npy(*this / "y.npy", data.labels);
  write("c.json", R"({"network": "m.safetensors"})");
  write("p.csv", "earlier");
  const auto names = [&] {
    std::set<std::string> found{".out", ".err"};
    for (const auto& entry : std::filesystem::directory_iterator(path())) {
      found.insert(entry.path().filename());
    }
    return found;
  };
  const std::set<std::string> before = names();
  for (const char* command :
       {"predict m.safetensors x.npy --out p.csv", "predict m.safetensors x.npy --out p.npy",
        "predict m.safetensors x.npy --out p.json", "predict m.safetensors x.npy",
        "convert m.safetensors m.onnx", "schema",
        "trace c.json --features x.npy --labels y.npy --out t.safetensors"}) {
    CAPTURE(command);
    CHECK(lamina(command, "ulimit -f 2 &&").status == 2);
    CHECK(names() == before);
  }
  CHECK(read_file(*this / "p.csv") == "earlier");
}

TEST_CASE_METHOD(ModelAndRows, "only a near name is suggested") {
  const auto error_for = [](std::string_view key) {
    return input_error_of([&] {
      (void)Config::from_json(
          fmt::format(R"({{"network": "resnet18", "training": {{"{}": 1}}}})", key));
    });
  };
  for (const char* key : {"epcohs", "epoch", "num_epochs", "Epochs"}) {
    CHECK_THAT(error_for(key), Contains(R"(did you mean "epochs")"));
  }
  CHECK_THAT(error_for("mixup"), !Contains("did you mean") && Contains("Valid: batch_size"));
  CHECK_THAT(lamina("trian").err, Contains(R"(did you mean "train")"));
  CHECK_THAT(lamina("serve").err, !Contains("did you mean") && Contains("Valid: train"));
}

}  // namespace
}  // namespace lamina::test
