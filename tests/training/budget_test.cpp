// How `propose` fits a run to the data's size, or to a budget. No test here depends on the
// machine's speed: the budgets are far too short, or far more than enough.

#include "training/propose/residual_network.hpp"

#include "tests/support/pictures.hpp"
#include "tests/training/jobs.hpp"

namespace lamina::test {
namespace {

using training::ResidualJob;
using training::ResidualNetwork;

TEST_CASE("a residual network uses the work that it is given, and widens with it") {
  const ResidualJob job{.input = {3, 32, 32}, .outputs = 10, .examples = 45'000};
  Index width = 0;
  for (const double flops : {2e13, 2e14, 2e15}) {
    const ResidualNetwork network = ResidualNetwork::within(job, flops);
    CHECK(network.flops_per_epoch() * static_cast<double>(network.epochs) ==
          Approx(flops).epsilon(0.05));
    CHECK(network.width > std::exchange(width, network.width));
  }
}

TEST_CASE("a residual network is valid for pictures of any size") {
  const Index side = GENERATE(1, 2, 5, 6, 11, 28, 63, 64);
  const auto labels = GENERATE(ImageLabels::classes, ImageLabels::several);
  const Json json = ResidualNetwork::usual({{3, side, 2 * side}, labels, 4, 300}).to_json();
  const MultiLayerNetwork network(NetworkConfig::from_json(json.dump()));
  CHECK(
      network.output(Tensor({1, 3, side, 2 * side}, std::vector<float>(6 * side * side))).shape() ==
      Shape{1, 4});
}

struct Budgets : TempFolder {
  Budgets() {
    for (Index n = 0; n < 20; ++n) {
      const auto level = [&](Index y, Index x, Index /*channel*/) { return n + y * x; };
      write(fmt::format("photos/{}/{}.png", n % 2, n), png_of(painted({8, 8}, 1, level)));
    }
    write("table.csv",
          table_of("x,y", 30, [](Index n) { return fmt::format("{},{}", n, n < 15 ? "a" : "b"); }));
  }

  [[nodiscard]] Proposal within(const std::string& data, double minutes,
                                std::vector<std::string> overrides = {}) const {
    ProposeOptions options{.overrides = std::move(overrides)};
    if (data == "table.csv") options.label = "y";
    options.minutes = minutes;
    return propose(*this / data, options);
  }
};

TEST_CASE_METHOD(Budgets, "a budget too short for one epoch says what one would take") {
  const std::string data = GENERATE("photos", "table.csv");
  CHECK_THAT(input_error_of([&] { (void)within(data, 1e-12); }),
             Contains("one epoch would take about") && Contains("give it at least"));
}

TEST_CASE_METHOD(Budgets,
                 "a budget that is no number above 0, or has epochs beside it, is refused") {
  for (const double minutes : {0.0, -1.0, std::nan(""), HUGE_VAL}) {
    CHECK_THAT(input_error_of([&] { (void)within("photos", minutes); }), Contains("above 0"));
  }
  CHECK_THAT(input_error_of([&] { (void)within("photos", 5, {"training.epochs=3"}); }),
             Contains("training.epochs=3"));
}

TEST_CASE_METHOD(Budgets, "a long budget buys a wider network, and says what it leaves unused") {
  const Proposal usual = propose(*this / "photos");
  CHECK_THAT(usual.findings_text, Contains("time: about"));
  CHECK(Json::parse(usual.findings_json).at("expected_seconds") > 0);

  const Proposal ample = within("photos", 1e9);
  CHECK(ample.config.training.epochs == training::most_image_epochs);
  CHECK_THAT(ample.findings_text, Contains("128 channels") && Contains("not used up"));
  CHECK(lamina("init photos --minutes 1e9 --out c.json").status == 0);
  CHECK(Config::load(*this / "c.json").network.to_json() == ample.config.network.to_json());
}

}  // namespace
}  // namespace lamina::test
