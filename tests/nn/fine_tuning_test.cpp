// Frozen layers, learning-rate factors, the built-in ResNets and starting from another model.

#include <fmt/core.h>

#include <algorithm>

#include <catch2/catch.hpp>

#include "core/safetensors.hpp"
#include "nn/model/model_file.hpp"
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

NetworkConfig small_residual_network(Index classes = 3) {
  return NetworkConfig::builder()
      .dtype(DType::float64)
      .input({2, 6, 5})
      .weight_decay(0.1)
      .updater(Adam{.learning_rate = 0.01})
      .layer(Conv2D{.n_out = 4, .kernel = 3, .padding = 1}, {.name = "stem"})
      .layer(BatchNorm{.activation = Activation::elu}, {.name = "stem_norm"})
      .layer(Conv2D{.n_out = 4, .kernel = 3, .padding = 1}, {.name = "conv"})
      .layer(BatchNorm{}, {.name = "norm"})
      .layer(Add{}, {.name = "sum", .inputs = {"norm", "stem_norm"}})
      .layer(Dense{.n_out = 5, .activation = Activation::tanh}, {.name = "dense"})
      .layer(Output{.n_out = classes}, {.name = "head"})
      .build();
}

Index count_parameters(const NetworkConfig& config) {
  const Graph graph(config);
  Index count = 0;
  for (const Layer& layer : graph.layers()) {
    for (const ParameterSpec& spec : layer.parameters) {
      if (!spec.is_statistic) count += spec.shape.elements();
    }
  }
  return count;
}

TEST_CASE("any choice of frozen layers stays as it is, and the rest trains as on the reference") {
  for (unsigned choice = 0; choice < 128; choice += 3) {
    NetworkConfig config = small_residual_network();
    for (std::size_t i = 0; i < 7; ++i) config.layers[i].wiring.frozen = (choice >> i & 1U) != 0;
    config.updater = Nesterovs{};
    MultiLayerNetwork fast(config, {Helpers::cpu});
    MultiLayerNetwork plain(config, {Helpers::reference});
    const NamedTensors before = parameters_of(fast);
    const DataSet batch = random_data(config, 4);
    INFO(config.to_json());
    for (int step = 0; step < 3; ++step)
      CHECK(fast.fit(batch) == Approx(plain.fit(batch)).epsilon(1e-11));
    for (const Parameters::Entry& entry : engine_of(fast).parameters().entries()) {
      if (config.layers[entry.layer].wiring.frozen) {
        CHECK(fast.parameter(entry.name) == before.at(entry.name));
      } else if (!entry.name.ends_with("bias")) {
        CHECK(fast.parameter(entry.name) != before.at(entry.name));
      }
    }
  }
}

TEST_CASE("a frozen body runs as in inference, and nothing in it runs backward") {
  NetworkConfig config = small_residual_network();
  config.frozen_through = "sum";
  MultiLayerNetwork network(NetworkConfig::from_json(config.to_json()), {Helpers::cpu});
  for (const Step& step : engine_of(network).plan(PlanKey::training(4))->steps) {
    CHECK(step.runs_backward == (step.layers.end > 5));
  }
  const DataSet batch = random_data(config, 4);
  CHECK(network.gradients(batch).parameters.size() == 4);
  CHECK(network.score(batch, Mode::training) == Approx(network.score(batch)).epsilon(1e-12));
  const double before = network.fit(batch);
  network.set_parameter("stem.weight", Tensor({4, 2, 3, 3}));  // its packed form must follow
  CHECK(network.score(batch, Mode::training) == Approx(network.score(batch)).epsilon(1e-12));
  CHECK(network.score(batch) != before);

  config.frozen_through = "summ";
  CHECK_THAT(input_error_of([&] { (void)Graph(config); }),
             Contains("network.frozen_through") && Contains("mean \"sum\""));
}

TEST_CASE("the validator passes networks with frozen layers") {
  NetworkConfig config = small_residual_network();
  config.frozen_through = GENERATE("stem_norm", "sum");
  config.layers[5].wiring.frozen = true;
  config.layers[2].wiring.learning_rate_factor = 0.3;
  const ValidationReport report = validate(config, standard_cases(config));
  INFO(report.to_text());
  CHECK(report.passed());
}

TEST_CASE("a learning-rate factor scales its layer's step and weight decay") {
  const Helpers helpers = GENERATE(Helpers::reference, Helpers::cpu);
  const auto change_of = [&](double factor, const char* name) {
    NetworkConfig config = small_residual_network();
    config.layers[5].wiring.learning_rate_factor = factor;
    MultiLayerNetwork network(NetworkConfig::from_json(config.to_json()), {helpers});
    const double before = network.parameter(name).at(1);
    network.fit(random_data(config, 4));
    return network.parameter(name).at(1) - before;
  };
  CHECK(change_of(0.25, "dense.weight") == Approx(change_of(1, "dense.weight") / 4).epsilon(1e-9));
  CHECK(change_of(0.25, "head.weight") == change_of(1, "head.weight"));
}

TEST_CASE("one layer's output is an embedding") {
  const MultiLayerNetwork network(small_residual_network());
  const Tensor features = random_data(network.config(), 300).features;  // more than one part
  const NamedTensors all = network.activations(features);
  for (const char* layer : {"stem", "sum", "dense"}) {
    CHECK(network.output(features, layer) == all.at(layer));
  }
  CHECK_THAT(input_error_of([&] { (void)network.output(features, "dens"); }),
             Contains("mean \"dense\""));
}

TEST_CASE("the ResNets have their published numbers of parameters") {
  CHECK(count_parameters(resnet(18)) == 11'689'512);
  CHECK(count_parameters(resnet(34)) == 21'797'672);
  CHECK(count_parameters(resnet(50)) == 25'557'032);
  CHECK(count_parameters(resnet(101)) == 44'549'160);
  CHECK(count_parameters(resnet(152)) == 60'192'808);
  CHECK(Config::from_json(R"({"network": "resnet34"})").network == resnet(34));
  CHECK_THAT(input_error_of([] { (void)resnet(20); }), Contains("18, 34, 50"));
}

TEST_CASE("a ResNet's bare tensors load as a model, and a variant's are refused") {
  const TempFolder folder;
  const auto path = folder / "bare.safetensors";
  Safetensors file;
  const Graph graph(resnet(18, 7));
  for (const Layer& layer : graph.layers()) {
    for (const ParameterSpec& spec : layer.parameters) {
      file.tensors[fmt::format("{}.{}", layer.name, spec.name)] = Tensor(spec.shape, DType::uint8);
    }
  }
  file.tensors["bn1.num_batches_tracked"] = Tensor({}, DType::int64);
  write_safetensors(path, file);
  const Model model = read_model_without_tensors(path);
  CHECK(model.network == graph.config());
  CHECK(model.preprocessing.images.value_or(ImagePreprocessing{}).shorter_side == 256);

  const auto error = [&] {
    write_safetensors(path, file);
    return input_error_of([&] { (void)MultiLayerNetwork::load(path); });
  };
  file.tensors["layer1.0.se.fc1.weight"] = Tensor({4});
  CHECK_THAT(error(), Contains("ResNet-18") && Contains("also has \"layer1.0.se.fc1.weight\""));
  file.tensors["conv1.weight"] = Tensor({64, 3, 3, 3});
  CHECK_THAT(error(), Contains("[64, 3, 3, 3]") && Contains("[64, 3, 7, 7]"));
}

TEST_CASE("bfloat16 is read, and a pickle is refused with the way to safetensors") {
  const TempFolder folder;
  const std::string header = R"({"w":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]}})";
  std::string bytes(8, '\0');
  bytes[0] = static_cast<char>(header.size());
  folder.write("w.safetensors", bytes + header + "\xc0\x3f\x20\xc1");
  CHECK(values_of(read_weights(folder / "w.safetensors").at("w")) == std::vector{1.5, -10.0});
  for (const char* start : {"\x80\x02\x8a\x0a old format", "PK\x03\x04 archive/data.pkl"}) {
    folder.write("model.pth", start);
    CHECK_THAT(input_error_of([&] { (void)read_weights(folder / "model.pth"); }),
               Contains("pickle") && Contains("safetensors.torch.save_file"));
  }
}

/// A 3-class model at step 100, and data for a job of 10 steps.
class TrainedModel : public TempFolder {
 public:
  TrainedModel() {
    const DataSet data = random_data(small_residual_network(2), 20);
    for (int step = 0; step < 100; ++step) model.fit(data);
    engine_of(model).progress().epoch = 10;
    model.set_class_names({"a", "b", "c"});
    model.save(*this / "old.safetensors");
    write_npy(*this / "x.npy", data.features);
    write_npy(*this / "y.npy", data.labels);
  }

  [[nodiscard]] Outcome train(const std::string& network, std::string_view flags = "") const {
    write("c.json", fmt::format(R"({{"network": {}, "training": {{"batch_size": 2}}, "data":
        {{"train": {{"type": "npy", "features": "x.npy", "labels": "y.npy"}}}}}})",
                                network));
    return lamina(fmt::format("train c.json --out run {}", flags));
  }
  [[nodiscard]] MultiLayerNetwork result() const {
    return MultiLayerNetwork::load(*this / "run/model.safetensors");
  }

  MultiLayerNetwork model{small_residual_network()};
};

TEST_CASE_METHOD(TrainedModel, "a head of another name is no warning, but any other layer is") {
  NetworkConfig job = small_residual_network(2);
  job.layers.back().wiring.name = "new";
  const Outcome outcome = train(job.to_json(), "--weights old.safetensors");
  CHECK_THAT(outcome.err, Contains("left fresh: new.weight, new.bias") && !Contains("warning"));
  job.layers[5].wiring.name = "renamed";
  CHECK_THAT(train(job.to_json(), "--weights old.safetensors").err,
             Contains("warning: 4 tensors not taken from the file, so left fresh: renamed.weight"));
}

TEST_CASE_METHOD(TrainedModel, "a job with other classes runs its own steps under a fresh head") {
  NetworkConfig job = small_residual_network(2);
  job.frozen_through = "dense";
  const Outcome outcome = train(job.to_json(), "--weights old.safetensors");
  REQUIRE(outcome.status == 0);
  CHECK_THAT(outcome.err, Contains("[2, 5] in the network and [3, 5] in the file") &&
                              Contains("left fresh: head.weight, head.bias") &&
                              Contains("skipped: head.bias, head.weight") && !Contains("warning"));
  CHECK(outcome.err.find('\n') < 100);
  CHECK(result().iteration() == 10);
  CHECK(result().parameter("dense.weight") == model.parameter("dense.weight"));

  job.layers[5].config = Dense{.n_out = 6};
  const Outcome refusal = train(job.to_json(), "--weights old.safetensors");
  CHECK(refusal.status == 2);
  CHECK_THAT(refusal.err, Contains("[6, 120]") && Contains("[5, 120]"));
}

TEST_CASE_METHOD(TrainedModel, "a model as the network goes on as it would have in C++") {
  REQUIRE(train("\"old.safetensors\"").status == 0);
  InMemoryIterator batches({read_npy(*this / "x.npy"), read_npy(*this / "y.npy")}, {2});
  model.fit(batches);
  CHECK(result().iteration() == 110);
  CHECK(result().class_names() == model.class_names());
  CHECK(parameters_of(result()) == parameters_of(model));
  CHECK_THAT(train("\"old.safetensors\"", "--resume").err, Contains("finished already"));

  REQUIRE(train("\"old.safetensors\"", "--set network.layers[6].n_out=2").status == 0);
  CHECK(result().iteration() == 10);
  CHECK_THAT(train("\"absent.safetensors\"").err, Contains("network") && Contains("absent"));
}

TEST_CASE_METHOD(TrainedModel, "predict gives a layer's outputs in each format") {
  const std::string command = "predict old.safetensors x.npy --layer ";
  REQUIRE(lamina(command + "sum --out e.npy").status == 0);
  const Tensor embeddings = read_npy(*this / "e.npy");
  CHECK(embeddings.shape() == Shape{20, 120});
  CHECK(values_of(embeddings) == values_of(model.output(read_npy(*this / "x.npy"), "sum")));
  REQUIRE(lamina(command + "dense --out e.csv").status == 0);
  CHECK_THAT(read_file(*this / "e.csv"), Contains("value_4,value_5\n"));
  CHECK(std::ranges::count(lamina(command + "dense").out, '\t') == 100);
  CHECK_THAT(lamina(command + "dense --json").out, Contains("\"values\""));
  CHECK_THAT(lamina(command + "dens").err, Contains("--layer") && Contains("mean \"dense\""));
}

}  // namespace
}  // namespace lamina::test
