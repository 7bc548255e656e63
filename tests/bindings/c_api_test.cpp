#include "tests/bindings/c_api.hpp"

#include <cmath>
#include <cstddef>

#include <lamina/lamina.hpp>
#include "tests/support/files.hpp"

namespace lamina::test::c {
namespace {

using Catch::Contains;

// Programs that were built against version 1 rely on these.
static_assert(sizeof(void*) != 8 ||
              (sizeof(lamina_array) == 80 && offsetof(lamina_array, shape) == 16 &&
               sizeof(lamina_data) == 320 && sizeof(lamina_pixels) == 48 &&
               sizeof(lamina_column) == 24 && sizeof(lamina_rows) == 24 &&
               offsetof(lamina_event, done) == 32 && offsetof(lamina_event, learning_rate) == 64));
static_assert(LAMINA_CANCELLED == 5 && LAMINA_TEXT == 6 && LAMINA_EVENT_EPOCH == 16);

void write_job(const TempFolder& folder, const Points& points) {
  write_npy(folder / "x.npy", TensorView({points.count, 4}, points.features.data()));
  write_npy(folder / "y.npy", TensorView({points.count}, points.labels.data()));
  folder.write("job.json", std::string(R"({"network": )") + small_network + R"(,
    "data": {"train": {"type": "npy", "features": "x.npy", "labels": "y.npy"}},
    "training": {"epochs": 3, "batch_size": 10}, "runtime": {"helpers": "cpu"}})");
}

Network load_network(const std::filesystem::path& path) {
  lamina_network* network = nullptr;
  ok(lamina_network_load(path.c_str(), R"({"helpers": "cpu"})", nullptr, &network));
  return {network, lamina_network_free};
}

std::vector<float> outputs_of(const Network& network, const lamina_data& data) {
  return Result(lamina_network_output, network.get(), &data, nullptr, nullptr).values();
}

TEST_CASE("the C API gives the bits of the program") {
  const TempFolder folder;
  const Points points;
  const lamina_data data = points.data();
  write_job(folder, points);
  folder.run("train job.json --out by_program");
  const std::filesystem::path model = folder / "by_program/model.safetensors";

  ok(lamina_train((folder / "job.json").c_str(), (folder / "by_c").c_str(), nullptr, nullptr,
                  nullptr));
  CHECK(read_file(folder / "by_c/model.safetensors") == read_file(model));

  const Network network = make_network();
  const Result fit(lamina_network_fit, network.get(), &data, nullptr,
                   R"({"epochs": 3, "batch_size": 10})", nullptr);
  CHECK(fit.json()["history"].size() == 3);
  CHECK(outputs_of(network, data) == outputs_of(load_network(model), data));
  CHECK(Result(lamina_network_evaluate, network.get(), &data, nullptr, nullptr).json() ==
        Json::parse(folder.run("eval by_program/model.safetensors job.json --json")));

  const std::string features = folder / "x.npy";
  const char* paths[] = {features.c_str()};
  const Result predictions(lamina_network_predict_files, network.get(), paths, 1, nullptr, nullptr);
  CHECK(predictions.values() == outputs_of(network, data));
  CHECK(predictions.json() ==
        Json::parse(folder.run("predict by_program/model.safetensors --json " + features)));
}

TEST_CASE("a handle that is null, freed or of another type is refused") {
  lamina_network* freed = make_network().get();
  const Network later = make_network();
  const Result result(lamina_schema);
  auto* mistyped = reinterpret_cast<lamina_network*>(result.get());
  for (lamina_network* handle : {freed, mistyped, static_cast<lamina_network*>(nullptr)}) {
    lamina_result* place = result.get();
    CHECK_THAT(refusal(lamina_network_to_bytes(handle, &place)), Contains("the network is"));
    CHECK(place == nullptr);
    CHECK_THAT(refusal(lamina_network_set(handle, "learning_rate", "1")), Contains("network"));
  }
  CHECK_THAT(refusal(lamina_network_free(freed)), Contains("freed"));
  CHECK_THAT(refusal(lamina_network_free(mistyped)), Contains("freed"));
  CHECK(lamina_network_free(nullptr) == LAMINA_OK);
  CHECK(result.json().contains("properties"));
  CHECK(property(later, "iteration") == 0);

  lamina_array array{};
  CHECK_THAT(refusal(lamina_result_array(result.get(), &array)), Contains("has no array"));
  CHECK_THAT(refusal(lamina_network_to_bytes(later.get(), nullptr)), Contains("result is NULL"));
  CHECK_THAT(refusal(lamina_network_save(later.get(), nullptr)), Contains("path is NULL"));
}

TEST_CASE("bad arrays and options are refused, and change nothing") {
  const Network network = make_network();
  const std::string before = bytes_of(network);
  Points points;
  lamina_data data = points.data();
  const char* options = R"({"batch_size": 4, "shuffle": false})";
  std::string expected;
  SECTION("shape") { data.features.shape[1] = 2, expected = "[64, 2]"; }
  SECTION("negative size") { data.features.shape[0] = -1, expected = "features"; }
  SECTION("huge size") { data.features.shape[0] = INT64_MAX, expected = "features"; }
  SECTION("rank") { data.features.rank = 9, expected = "features: its rank is 9"; }
  SECTION("type") { data.labels.dtype = LAMINA_TEXT, expected = "labels: its dtype is 6"; }
  SECTION("null") { data.features.data = nullptr, expected = "features: its values are NULL"; }
  SECTION("no labels") { data.labels = {}, expected = "there are no labels"; }
  SECTION("alignment") {
    data.features.data = static_cast<const char*>(data.features.data) + 1;
    expected = "not aligned";
  }
  SECTION("last label") { points.labels.back() = 2, expected = "example 63"; }
  SECTION("last feature") { points.features.back() = std::nanf(""), expected = "row 63"; }
  SECTION("key") { options = R"({"epoch": 2})", expected = R"(did you mean "epochs")"; }
  SECTION("JSON") { options = "{", expected = "options: "; }
  CHECK_THAT(refusal(lamina_network_fit(network.get(), &data, nullptr, options, nullptr, nullptr)),
             Contains(expected));
  CHECK(bytes_of(network) == before);
}

TEST_CASE("each kind of failure has its status") {
  const Network network = make_network();
  Points points;
  points.features[0] = std::nanf("");
  const lamina_data data = points.data();
  CHECK(lamina_network_fit_batch(network.get(), &data, nullptr) == LAMINA_DIVERGED);

  const Monitor cancelled(0, {});
  ok(lamina_monitor_cancel(cancelled.get()));
  lamina_result* result = nullptr;
  CHECK(lamina_network_output(network.get(), &data, nullptr, cancelled.get(), &result) ==
        LAMINA_CANCELLED);

  const Monitor throwing(LAMINA_EVENT_STEP, [](const lamina_event&) -> bool { throw 1; });
  points.features[0] = 0;
  CHECK(lamina_network_fit(network.get(), &data, nullptr, nullptr, throwing.get(), nullptr) ==
        LAMINA_FAILED);
  CHECK(lamina_network_fit_batch(network.get(), &data, nullptr) == LAMINA_OK);
  CHECK(property(network, "iteration") == 2);
}

TEST_CASE("a callback stops training after its step, and resuming gives the same bits") {
  const Points points;
  const lamina_data data = points.data();
  const Network whole = make_network();
  ok(lamina_network_fit(whole.get(), &data, nullptr, R"({"epochs": 2, "batch_size": 10})", nullptr,
                        nullptr));

  const Network parted = make_network();
  const Monitor monitor(LAMINA_EVENT_STEP, [&](const lamina_event& event) {
    CHECK(property(parted, "iteration") == event.iteration + 1);
    CHECK_THAT(refusal(lamina_network_fit_batch(parted.get(), &data, nullptr)),
               Contains("training already"));
    return event.iteration == 8;
  });
  const Result stopped(lamina_network_fit, parted.get(), &data, nullptr,
                       R"({"epochs": 2, "batch_size": 10})", monitor.get());
  CHECK(stopped.json()["finished"] == false);
  CHECK(stopped.json()["iterations"] == 9);
  ok(lamina_network_fit(parted.get(), &data, nullptr, R"({"batch_size": 10, "resume": true})",
                        nullptr, nullptr));
  CHECK(bytes_of(parted) == bytes_of(whole));
}

TEST_CASE("a cancelled run is saved and resumes") {
  const TempFolder folder;
  write_job(folder, Points());
  folder.run("train job.json --out whole");
  const std::string config = folder / "job.json";
  const std::string out = folder / "parted";
  const Monitor monitor(LAMINA_EVENT_EPOCH, [](const lamina_event& event) {
    return Json::parse(event.json)["epoch"] == 1;
  });
  CHECK(
      Result(lamina_train, config.c_str(), out.c_str(), nullptr, monitor.get()).json()["epochs"] ==
      2);
  ok(lamina_train(config.c_str(), out.c_str(), R"({"resume": true})", nullptr, nullptr));
  CHECK(read_file(folder / "parted/model.safetensors") ==
        read_file(folder / "whole/model.safetensors"));
}

TEST_CASE("a network is kept as bytes, changed, validated and converted") {
  const Network network = make_network();
  const std::vector<double> bias{0.5, -0.25};
  const lamina_array values{bias.data(), LAMINA_FLOAT64, 1, {2}};
  ok(lamina_network_set_parameter(network.get(), "1.bias", &values));
  ok(lamina_network_set(network.get(), "class_names", R"(["left", "right"])"));
  CHECK_THAT(refusal(lamina_network_set(network.get(), "epoch", "3")), Contains("only be read"));

  const std::string bytes = bytes_of(network);
  lamina_network* handle = nullptr;
  CHECK(lamina_network_from_bytes(bytes.data(), bytes.size() - 1, nullptr, nullptr, &handle) ==
        LAMINA_INPUT_ERROR);
  ok(lamina_network_from_bytes(bytes.data(), bytes.size(), nullptr, nullptr, &handle));
  const Network again(handle, lamina_network_free);
  CHECK(Result(lamina_network_get_parameter, handle, "1.bias").values() ==
        std::vector{0.5F, -0.25F});

  const std::vector<float> outputs{0.25F, 0.75F};
  const lamina_array row{outputs.data(), LAMINA_FLOAT32, 2, {1, 2}};
  CHECK(Result(lamina_network_top_classes, handle, &row, 0).json() ==
        Json::parse(R"([[{"id": 1, "name": "right", "probability": 0.75}]])"));
  CHECK(Result(lamina_network_validate, handle, nullptr, nullptr).json()["passed"] == true);

  const TempFolder folder;
  const std::string model = folder / "model.safetensors";
  const std::string onnx = folder / "model.onnx";
  ok(lamina_network_save(handle, model.c_str()));
  CHECK(Result(lamina_convert, model.c_str(), onnx.c_str(), nullptr, nullptr).json()["layers"] ==
        2);
  CHECK_THAT(refusal(lamina_convert(model.c_str(), onnx.c_str(), R"({"weights_only": true})",
                                    nullptr, nullptr)),
             Contains(R"("weights_only" are for an import)"));
}

TEST_CASE("pixels take a stride and an order") {
  const Network network = make_network(R"({"input": [3, 2, 2], "layers": [
    {"type": "conv2d", "n_out": 3, "kernel": 2}, {"type": "output", "n_out": 2}]})");
  const std::uint8_t rgb[] = {1, 50, 99, 2, 60, 199, 3, 70, 250, 4, 80, 9};
  const std::uint8_t padded_bgr[] = {99, 50, 1, 199, 60, 2, 0, 0, 250, 70, 3, 9, 80, 4};
  const lamina_pixels pictures[] = {{rgb, 2, 2, 3, 0, 0}, {padded_bgr, 2, 2, 3, 8, 1}};
  const std::vector found =
      Result(lamina_network_predict_pixels, network.get(), pictures, 2, nullptr, nullptr).values();

  const std::uint8_t planes[] = {1, 2, 3, 4, 50, 60, 70, 80, 99, 199, 250, 9};
  const std::vector expected =
      outputs_of(network, {{planes, LAMINA_UINT8, 4, {1, 3, 2, 2}}, {}, {}, {}});
  CHECK(found == std::vector{expected[0], expected[1], expected[0], expected[1]});
}

}  // namespace
}  // namespace lamina::test::c
