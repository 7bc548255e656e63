// The check that `auto` makes of a GPU, on stand-ins with planted faults.

#include <fmt/core.h>

#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

class FaultyGpu : public TempFolder {
 public:
  /// `fault` is what the stand-in reads from its environment.
  explicit FaultyGpu(const std::string& fault = "")
      : environment_(fmt::format("LAMINA_CUDNN_MODULE='{}' {}", STAND_IN_MODULE, fault)) {
    write("my net.json", R"({
      "network": {"input": [2, 9, 9], "layers": [
        {"type": "conv2d", "name": "plain", "n_out": 4, "kernel": 3, "activation": "relu"},
        {"type": "lrn", "name": "norm", "n": 3},
        {"type": "conv2d", "name": "strided", "n_out": 4, "kernel": 3, "stride": 2},
        {"type": "dense", "name": "hidden", "n_out": 6, "activation": "tanh"},
        {"type": "output", "name": "head", "n_out": 3}]},
      "data": {"train": {"type": "npy", "features": "x.npy", "labels": "y.npy"}},
      "training": {"batch_size": 4, "epochs": 2}})");
    const DataSet data = random_data(Config::load(*this / "my net.json").network, 12);
    write_npy(*this / "x.npy", data.features);
    write_npy(*this / "y.npy", data.labels);
  }

  [[nodiscard]] Outcome on_gpu(const std::string& arguments) const {
    return lamina(arguments, environment_);
  }

  /// Returns what it wrote to standard error.
  [[nodiscard]] std::string train(const std::string& options = "") const {
    const Outcome outcome = on_gpu("train 'my net.json' --out run " + options);
    INFO(outcome.err);
    REQUIRE(outcome.status == 0);
    return outcome.err;
  }

  /// How the trained model differs from the reference's, or nothing.
  [[nodiscard]] std::string fault_in_model(const std::string& options = "",
                                           double tolerance = 1e-5) const {
    run("train 'my net.json' --out right --helpers reference " + options);
    const auto model_in = [&](const char* folder) {
      return parameters_of(
          MultiLayerNetwork::load(*this / folder / "model.safetensors", {Helpers::reference}));
    };
    return mismatch(model_in("run"), model_in("right"), tolerance);
  }

 private:
  std::string environment_;
};

TEST_CASE("a sound GPU passes auto's check in every type, and its steps are captured") {
  const std::string setting =
      GENERATE("network.dtype=float64", "runtime.precision=full", "runtime.precision=bfloat16",
               "runtime.precision=float16", "runtime.cudnn.tf32=true");
  CHECK_THAT(FaultyGpu().train("--set " + setting), !Contains("GPU") && !Contains("graph"));
}

TEST_CASE("auto keeps sequences on a sound GPU, and names a faulty recurrent layer") {
  const auto [fault, blames] =
      GENERATE(table<std::string, bool>({{"", false}, {"rnn_gate", true}, {"rnn_reverse", true}}));
  const FaultyGpu gpu("LAMINA_STAND_IN_FAULT=" + fault);
  gpu.write("my net.json", R"({
    "network": {"input": [2, 9], "layers": [
      {"type": "attention", "name": "mixer", "heads": 2},
      {"type": "lstm", "name": "memory", "n_out": 4, "bidirectional": true, "keep": "last"},
      {"type": "output", "n_out": 3}]},
    "data": {"train": {"type": "npy", "features": "x.npy", "labels": "y.npy", "lengths": "n.npy"}},
    "training": {"batch_size": 2, "epochs": 2}})");
  const DataSet data = random_data(Config::load(gpu / "my net.json").network, 4);
  write_npy(gpu / "x.npy", data.features);
  write_npy(gpu / "y.npy", data.labels);
  write_npy(gpu / "n.npy", Tensor({4}, std::vector<Index>{9, 2, 5, 7}));
  const std::string log = gpu.train();
  INFO(log);
  CHECK((log.find("memory") != std::string::npos) == blames);
  CHECK_THAT(log, !Contains("mixer") && !Contains("graph"));
  CHECK_THAT(gpu.fault_in_model(), Catch::Equals(""));
}

TEST_CASE(
    "auto names a faulty layer, trains correctly without it, and gives a command that shows why") {
  const auto [fault, layers] = GENERATE(
      table<std::string, std::string>({{"lrn", R"(layer "norm" (lrn),)"},
                                       {"strided_convolution", R"(layer "strided" (conv2d),)"},
                                       {"gemm", R"(layers "hidden" (dense), "head" (output),)"}}));
  const std::string type = GENERATE("--set network.dtype=float64", "--set network.dtype=float32");
  const FaultyGpu gpu("LAMINA_STAND_IN_FAULT=" + fault);
  const std::string log = gpu.train(type);
  REQUIRE_THAT(log, Contains(layers) && Contains("run: lamina validate 'my net.json' " + type));
  CHECK(gpu.fault_in_model(type) == "");

  const std::size_t start = log.find("validate '");
  CHECK(gpu.on_gpu(log.substr(start, log.find('\n', start) - start)).status == 1);
}

TEST_CASE("the check also guards half precision and prediction") {
  const FaultyGpu gpu("LAMINA_STAND_IN_FAULT=lrn");
  const std::string precision =
      GENERATE("--set runtime.precision=bfloat16", "--set runtime.precision=float16");
  CHECK_THAT(gpu.train(precision), Contains(R"(layer "norm" (lrn),)"));
  CHECK_THAT(gpu.on_gpu("predict run/model.safetensors x.npy").err,
             Contains("norm") && Contains("validate run/model.safetensors"));
  CHECK_THAT(gpu.on_gpu("eval run/model.safetensors 'my net.json'").err, Contains("norm"));
}

TEST_CASE("with the check off, or cuDNN named, the faulty layer is used") {
  const FaultyGpu gpu("LAMINA_STAND_IN_FAULT=lrn");
  CHECK_THAT(gpu.train(GENERATE("--set runtime.cudnn.check=false", "--helpers cudnn")),
             !Contains("warning"));
  CHECK(gpu.fault_in_model() != "");
}

TEST_CASE("a graph that is wrong, or cannot be captured, is not used") {
  const FaultyGpu gpu(GENERATE("LAMINA_STAND_IN_FAULT=graph", "LAMINA_STAND_IN_FAULT=capture"));
  CHECK_THAT(gpu.train(GENERATE("", "--helpers cudnn")),
             Contains("do not run as one CUDA graph") && !Contains("CPU"));
  CHECK(gpu.fault_in_model() == "");
}

TEST_CASE("a network with nothing to train passes the check, and its norm is 0") {
  const std::string setting =
      GENERATE("runtime.precision=float16", R"('network.updater={"type": "sgd", "clip_norm": 1}')");
  CHECK_THAT(FaultyGpu().train("--set network.frozen_through=head --set " + setting),
             !Contains("GPU") && !Contains("graph"));
}

TEST_CASE("a GPU that fails its check or runs out of memory leaves the checkpoint usable") {
  // This GPU has room for cuBLAS's 32 MiB, but not for such a wide layer too.
  const std::string wide = "--set 'network.layers[3].n_out=30000'";
  const std::string module = fmt::format("LAMINA_CUDNN_MODULE='{}' ", STAND_IN_MODULE);
  const std::string small = module + "LAMINA_STAND_IN_BYTES=40000000";
  const FaultyGpu sound;
  (void)sound.train(wide + " --helpers cpu");
  const std::string checkpoint = read_file(sound / "run/checkpoint.safetensors");
  const std::string longer = wide + " --set training.epochs=4";
  const std::string resume = "train 'my net.json' --out run --resume " + longer;
  const Outcome full = sound.lamina(resume + " --helpers cudnn", small);
  CHECK(full.status != 0);
  CHECK_THAT(full.err, Contains("memory"));
  CHECK((read_file(sound / "run/checkpoint.safetensors") == checkpoint));

  const bool is_faulty = GENERATE(false, true);
  const Outcome moved =
      sound.lamina(resume, is_faulty ? module + "LAMINA_STAND_IN_FAULT=gemm" : small);
  CHECK(moved.status == 0);
  CHECK_THAT(moved.err, Contains("CPU") && Contains("resuming after 6 iterations"));
  CHECK(sound.fault_in_model(longer) == "");
}

}  // namespace
}  // namespace lamina::test
