// Whole runs in half precision.

#include "tests/training/runs.hpp"

namespace lamina::test {
namespace {

/// Labels of about `size` make a squared error's first gradients overflow.
std::string regression_in_float16(const Runs& runs, double size) {
  Random random(5);
  write_npy(runs / "x.npy", random.uniform_tensor({40, 3}, DType::float32));
  write_npy(runs / "y.npy", random.uniform_tensor({40, 1}, DType::float32, size, 2 * size));
  runs.write("c.json", R"({
    "network": {"input": [3], "updater": {"type": "adam"}, "layers": [
      {"type": "dense", "n_out": 4}, {"type": "output", "n_out": 1, "activation": "identity", "loss": "mse"}]},
    "data": {"train": {"type": "npy", "features": "x.npy", "labels": "y.npy"}},
    "training": {"batch_size": 8, "weight_average": {}},
    "runtime": {"helpers": "cpu", "precision": "float16"}})");
  return "train c.json --out run --set training.epochs=";
}

TEST_CASE_METHOD(Runs, "a float16 run records its skipped steps, and resumes with its loss scale") {
  const std::string command = regression_in_float16(*this, 100);
  const Outcome first = lamina(command + "2");
  CHECK_THAT(first.err, Contains("of 10 iterations overflowed float16"));
  const std::size_t skipped = lines_with("skipped", "run/metrics.jsonl").size();
  CHECK(skipped > 3);
  CHECK_THAT(first.out, Contains(fmt::format("skipped: {} of 10", skipped)));
  CHECK(lines_with("loss_scale", "run/metrics.jsonl").back()["loss_scale"] == 65536 >> skipped);

  const Outcome rest = train("--out run --resume --json --set training.epochs=30");
  CHECK_THAT(rest.err, !Contains("overflowed"));
  CHECK(Json::parse(rest.out)["skipped_steps"] ==
        lines_with("skipped", "run/metrics.jsonl").size());
  train("--out unbroken --threads 1 --set training.epochs=30");
  CHECK(differences("run", "unbroken") == "");
}

TEST_CASE_METHOD(Runs, "a float16 run that reaches the floor, or never updates, has diverged") {
  const auto [epochs, cause] =
      GENERATE(table<std::string, std::string>({{"9", "floor"}, {"1", "5 of 5"}}));
  const Outcome outcome = lamina(regression_in_float16(*this, 1e9) + epochs);
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err, Contains(cause) && Contains("bfloat16"));
  CHECK(!fs::exists(*this / "run/model.safetensors"));
  // The remedy works on what the run left.
  train("--out run --resume --set runtime.precision=bfloat16 --set training.epochs=10");
}

TEST_CASE_METHOD(Runs, "epochs before float16's first update use up no patience") {
  const std::string command = regression_in_float16(*this, 100);
  const Outcome outcome =
      lamina(command +
             "20 --set training.batch_size=40 --set training.early_stopping.patience=2 "
             "--set training.reduce_on_plateau.patience=1 "
             R"(--set 'data.validation={"type": "npy", "features": "x.npy", "labels": "y.npy"}')");
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  CHECK(lines_with("skipped", "run/metrics.jsonl").size() > 3);
  const auto steps = lines_with("learning_rate", "run/metrics.jsonl");
  CHECK(steps.size() == 20);
  CHECK(steps.back()["learning_rate"] == steps.front()["learning_rate"]);
}

TEST_CASE_METHOD(Runs, "every command that overflows float16 names it as the cause") {
  const std::string command = regression_in_float16(*this, 1);
  write_npy(*this / "huge.npy", Tensor({40, 3}, std::vector(120, 1e6F)));
  write_npy(*this / "far.npy", Tensor({40, 1}, std::vector(40, 1e9F)));
  const std::string huge = R"({"type": "npy", "features": "huge.npy", "labels": "y.npy"}')";
  for (const std::string& arguments :
       {command + "4 --set 'data.validation=" + huge,
        "eval run/model.safetensors c.json --set 'data.test=" + huge,
        std::string("predict run/model.safetensors huge.npy --set runtime.precision=float16"),
        std::string("trace c.json --features x.npy --labels far.npy --out trace.safetensors")}) {
    CHECK_THAT(lamina(arguments).err, Contains("float16 ends at 65504"));
  }
}

}  // namespace
}  // namespace lamina::test
