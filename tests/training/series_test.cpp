// Series in a table, to a class or a number.

#include <cmath>

#include <lamina/input_shape.hpp>
#include "tests/training/jobs.hpp"

namespace lamina::test::series {
namespace {

/// Only the pace of `x` tells the kinds apart, so no single row does.
std::string waves(Index count, Index shortest, std::uint64_t seed) {
  Random random(seed);
  std::string text = "id,t,x,noise,kind\n";
  for (Index n = 0; n < count; ++n) {
    const double phase = 6 * random.uniform();
    const Index length = shortest + random.below(10);
    for (Index t = 0; t < length; ++t) {
      const double angle = phase + (n % 2 == 0 ? 1.5 : 0.4) * static_cast<double>(t);
      text += fmt::format("s{},{},{:.3f},{:.3f},{}\n", n, t, std::sin(angle), random.normal(),
                          n % 2 == 0 ? "fast" : "slow");
    }
  }
  return text;
}

const ProposeOptions by_id{.overrides = {"training.epochs=12"}, .sequence = "id"};

TEST_CASE_METHOD(Job, "a few dozen series of different lengths are classified") {
  const Config config = init("t.csv", waves(36, 12, 1), by_id);
  CHECK_THAT(said, Contains("36 series by \"id\", of 12 to 21 steps") &&
                       Contains("\"t\" only orders the steps"));
  CHECK_FALSE(config.data.validation);
  CHECK(with_input_from_data(config).network.input == Shape{2, 21});
  const MultiLayerNetwork model = trained(config);

  const std::string longer = waves(20, 40, 2);
  const Evaluation evaluation = score(model, longer);
  CHECK(evaluation.examples() == 20);
  CHECK(evaluation.accuracy() == 1);
  CHECK(said == "");

  const Predictions all = predict(model, longer);
  CHECK(all.outputs().shape() == Shape{20, 2});
  CHECK(all.origin(3).series == "s3");
  CHECK_THAT(all.to_csv(),
             Catch::StartsWith("file,row,series,class") && Contains(",3,\"s3\",\"slow\""));
  const Tensor alone = predict(model, waves(1, 40, 2)).outputs();
  CHECK(alone.at(1) == Approx(all.outputs().at(1)).margin(1e-6));

  // Rows need not be together, and the label need not be there.
  const Tensor mixed =
      predict(model, "id,x,noise\nb,1,0\na,0,1\nb,-1,0\na,0.3,1\nb,1,1\n").outputs();
  CHECK(mixed == predict(model, "id,x,noise\nb,1,0\nb,-1,0\nb,1,1\na,0,1\na,0.3,1\n").outputs());
}

TEST_CASE_METHOD(Job, "a series' number is predicted in its own units") {
  const auto levels = [](Index first) {
    return table_of("id,x,y", 200, [&](Index row) {
      const Index level = (first + 7 * (row / 5)) % 40;
      return fmt::format("{},{},{}.5", row / 5, level + row % 2, 1000 + 10 * level);
    });
  };
  ProposeOptions options = by_id;
  options.overrides = {"training.epochs=60"};
  const Evaluation evaluation = score(trained(init("t.csv", levels(0), options)), levels(3));
  CHECK(evaluation.examples() == 40);
  CHECK(evaluation.r2() > 0.9);
}

TEST_CASE_METHOD(Job, "a split keeps each series whole, and a run of series resumes") {
  Config config = init("t.csv", waves(30, 8, 1), by_id);
  config.data.validation = {.type = DataFormat::split, .fraction = 0.2};
  const OpenedData data = open_data(config);
  CHECK(data.train->size() == 24);
  REQUIRE(data.validation->size() == 6);
  DataSet batch;
  REQUIRE(data.validation->batches_in_order()->next(batch));
  CHECK(std::ranges::min(batch.lengths.values<Index>()) >= 8);
  CHECK(std::ranges::max(batch.lengths.values<Index>()) == batch.features.shape()[2]);
  check_shares(config);
  check_resumes(config);
}

TEST_CASE_METHOD(Job, "faults in series are named") {
  const std::string good = waves(12, 10, 1);
  const auto line_after = std::ranges::count(good, '\n') + 1;
  const auto refusal = [&](const std::string& more) {
    return input_error_of([&] { (void)open_data(init("t.csv", good + more, by_id)); });
  };
  CHECK_THAT(refusal("s0,99,0.5,0.1,slow\n"),
             Contains(fmt::format("line {}", line_after)) &&
                 Contains(R"(the series "s0" has the label "slow" here, but "fast" on line 2)"));
  CHECK_THAT(refusal(",0,0.5,0.1,slow\n"), Contains("the id is missing"));

  // One label serves a whole series, and a series with none is left out.
  const Config config = init("t.csv", good + "a,0,1,2,\na,1,2,1,slow\nb,0,1,3,\nb,1,3,1,\n", by_id);
  CHECK_THAT(said, Contains("13 series") && Contains("of 2 to") && Contains("left out"));

  Json edited = written;
  edited["network"]["layers"][0]["padding"] = 0;
  write("c.json", edited.dump());
  CHECK_THAT(input_error_of([&] { (void)open_data(Config::load(*this / "c.json")); }),
             Contains(R"(the series "a" has 2 steps, but the window of network.layers[0])"));
  CHECK(Config::from_json(config.to_json()).data.table == config.data.table);
}

TEST_CASE_METHOD(Job, "init ignores what only names or orders the series, and keeps their traits") {
  init("t.csv",
       table_of("id,session_id,file,age,timestamp,x,kind", 12 * 30,
                [](Index row) {
                  const Index series = row / 30;
                  const Index time = 1'700'000'000 + row - (row == 40 ? 1 : 0);  // one time repeats
                  return fmt::format("s{},{},rec{}.wav,{},{},{},{}", series, 500 + 7 * series,
                                     series, 20 + series * 5 % 37, time, row * row % 11,
                                     series % 2 == 0 ? "a" : "b");
                }),
       by_id);
  CHECK(written["data"]["table"]["ignore"] == Json{"session_id", "file", "timestamp"});
  CHECK_THAT(said, !Contains("back in time"));
}

TEST_CASE_METHOD(Job, "init says when the rows of a series go back in time") {
  const std::string start = GENERATE("", "2020-03-");
  init("t.csv",
       table_of("id,day,x,kind", 12 * 8,
                [&](Index row) {
                  return fmt::format("s{},{}{},{},{}", row / 8, start, 28 - row % 8, row * row % 11,
                                     row / 8 % 2);
                }),
       by_id);
  CHECK_THAT(said, Contains(R"(line 3, column "day")") && Contains("goes back in time"));
}

TEST_CASE_METHOD(Job, "whole numbers that differ for each series are amounts") {
  init("t.csv",
       table_of("id,x,kind", 30 * 6,
                [](Index row) {
                  return fmt::format("s{},{},{}", row / 6, row * row % 11, 1 + row / 6);
                }),
       by_id);
  CHECK_THAT(said, Contains("(regression)"));
}

}  // namespace
}  // namespace lamina::test::series
