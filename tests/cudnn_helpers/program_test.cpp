// The lamina program and its module: the real one with no GPU, and the stand-in.

#include <fmt/core.h>

#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

std::string with_module(std::string_view path) {
  return fmt::format("CUDA_VISIBLE_DEVICES= LAMINA_CUDNN_MODULE='{}'", path);
}

class Project : public TempFolder {
 public:
  Project() {
    write("c.json", read_file(source_path("tests/cudnn_helpers/every_layer.json")));
    const DataSet data = random_data(Config::load(*this / "c.json").network, 9);
    write_npy(*this / "x.npy", data.features);
    write_npy(*this / "y.npy", data.labels);
  }

  /// Runs a command that must succeed.
  [[nodiscard]] Json run(const std::string& arguments,
                         const std::string& environment = with_module(STAND_IN_MODULE)) const {
    const Outcome outcome = lamina(arguments + " --json", environment);
    INFO(arguments << ": " << outcome.err << outcome.out);
    REQUIRE(outcome.status == 0);
    return Json::parse(outcome.out);
  }
};

TEST_CASE("with no usable GPU, cudnn exits 3 and auto falls back, and both say why") {
  const Project project;
  std::filesystem::create_symlink(OTHER_BUILD_MODULE, project / "libcuda.so.1");
  const auto [environment, reason] = GENERATE(table<std::string, std::string>({
      {with_module(REAL_MODULE), "CUDA failed to find a GPU"},
      {with_module("") + " LD_LIBRARY_PATH=.:$LD_LIBRARY_PATH", "CUDA failed to find a GPU"},
      {with_module("missing.so"), "missing.so"},
      {with_module(OTHER_BUILD_MODULE), "not the module of this build"},
  }));
  const Outcome refused = project.lamina("summary c.json --helpers cudnn", environment);
  CHECK(refused.status == 3);
  CHECK_THAT(refused.err, Contains(reason) && Contains("\"cpu\""));

  const Json layer = project.run("summary c.json", environment)["layers"][0];
  CHECK(layer["helper"] == "cpu");
  CHECK_THAT(layer["declined"][0].get<std::string>(), Contains(reason));
}

TEST_CASE("the module is loaded only if there is a driver and it is wanted") {
  const Project project;
  const std::string tracing = with_module("") + " LD_DEBUG=files";
  const Outcome automatic = project.lamina("summary c.json", tracing);
  const bool has_driver = automatic.out.find("no NVIDIA driver") == std::string::npos;
  CHECK_THAT(automatic.err, Contains("libcuda.so.1"));
  CHECK((automatic.err.find("libcudnn") != std::string::npos) == has_driver);
  CHECK_THAT(project.lamina("summary c.json --helpers cpu", tracing).err, !Contains("libcuda"));
}

TEST_CASE("auto prefers cuDNN, and passes a layer that it declines to the CPU") {
  const Json summary = Project().run(
      "summary c.json --set network.layers.2.n=17 --set network.dtype=float32 --set "
      "runtime.cudnn.tf32=true");
  for (const Json& layer : summary["layers"]) {
    CHECK(layer["helper"] == (layer["type"] == "lrn" ? "cpu" : "cudnn"));
  }
  CHECK_THAT(summary["layers"][2]["declined"][0].get<std::string>(), Contains("n <= 16"));
  CHECK_THAT(summary["layers"][0]["algorithm"].get<std::string>(),
             Contains("TF32") && Contains("forward engine 6"));
  CHECK_THAT(summary["backends"]["cudnn"].get<std::string>(), Contains("stand-in"));
}

TEST_CASE("a model trained through the module is the reference's") {
  const Project project;
  const auto trained = [&](const char* helpers) {
    (void)project.run(fmt::format("train c.json --helpers {0} --out {0}", helpers));
    return parameters_of(MultiLayerNetwork::load(project / helpers / "model.safetensors",
                                                 {.helpers = Helpers::reference}));
  };
  CHECK_THAT(mismatch(trained("cudnn"), trained("reference"), 1e-10), Catch::Equals(""));
}

TEST_CASE("a run with graphs writes the same files as one without") {
  const Project project;
  (void)project.run("train c.json --helpers cudnn --out plain --set runtime.cudnn.graph=false");
  (void)project.run("train c.json --helpers cudnn --out graphs");
  for (const char* file : {"model.safetensors", "metrics.jsonl"}) {
    CHECK((read_file(project / "graphs" / file) == read_file(project / "plain" / file)));
  }
}

TEST_CASE("validate passes the helpers, names the stand-in, and fails them with TF32") {
  const Project project;
  const Json report = project.run("validate c.json --helpers cudnn");
  CHECK(report["passed"] == true);
  CHECK(report["cases"].size() == 28);
  CHECK_THAT(report.dump(), Contains("stand-in") && Contains("implicit_precomp_gemm"));

  const std::string float32 =
      "validate c.json --helpers cudnn --layers conv2d --set network.dtype=float32";
  CHECK(project.run(float32)["passed"] == true);
  CHECK(project.lamina(float32 + " --set runtime.cudnn.tf32=true", with_module(STAND_IN_MODULE))
            .status == 1);
  CHECK(project.lamina(float32, with_module(REAL_MODULE)).status == 3);
}

TEST_CASE("an error crosses from the module into the program") {
  const Outcome outcome = Project().lamina(
      "train c.json --helpers cudnn --out run --set network.layers.12.n_out=100000000",
      with_module(STAND_IN_MODULE));
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, Contains("out of GPU memory") && Contains("GiB are needed"));
}

TEST_CASE("runtime.cudnn survives the round trip") {
  Config config{.network = network_of({2}, {})};
  config.runtime.cudnn =
      GENERATE(CudnnOptions{.tf32 = true}, CudnnOptions{.timed_search = true},
               CudnnOptions{.deterministic = false}, CudnnOptions{.graph = false});
  CHECK(Config::from_json(config.to_json()).runtime.cudnn == config.runtime.cudnn);
}

}  // namespace
}  // namespace lamina::test
