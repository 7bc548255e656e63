// Splits by group and time, and those of an ensemble's members.

#include <algorithm>
#include <set>

#include "loaders/split.hpp"
#include "tests/training/jobs.hpp"

namespace lamina::test::splits {
namespace {

using Rows = std::vector<Index>;

DataSource split_of(double fraction, std::string group = "", std::string time = "") {
  return {.type = DataFormat::split,
          .fraction = fraction,
          .group = std::move(group),
          .time = std::move(time)};
}

/// Classes of these sizes, in a shuffled order.
Rows strata_of(const Rows& sizes) {
  Rows strata;
  for (Index id = 0; id < std::ssize(sizes); ++id) strata.insert(strata.end(), sizes[id], id);
  Random(1).shuffle(strata);
  return strata;
}

std::multiset<Index> keys_in(const Rows& rows, const Rows& keys) {
  std::multiset<Index> found;
  for (const Index row : rows) found.insert(keys[row]);
  return found;
}

bool share_a_key(const Rows& left, const Rows& right, const Rows& keys) {
  const std::multiset<Index> found = keys_in(left, keys);
  return std::ranges::any_of(right, [&](Index row) { return found.contains(keys[row]); });
}

/// Each row is in one set, and training has every class.
void check_whole(const Split& split, const Rows& strata) {
  Rows rows = split.train;
  for (const Rows& set : {split.validation, split.test})
    rows.insert(rows.end(), set.begin(), set.end());
  std::ranges::sort(rows);
  CHECK(rows == all_rows(std::ssize(strata)));
  CHECK_FALSE(split.validation.empty());
  const std::multiset<Index> trained = keys_in(split.train, strata);
  CHECK(std::ranges::all_of(strata, [&](Index id) { return trained.contains(id); }));
}

Rows times_held_out(const std::vector<Split>& splits, const Rows& strata) {
  Rows times(strata.size());
  for (const Split& split : splits) {
    check_whole(split, strata);
    for (const Index row : split.validation) ++times[row];
  }
  return times;
}

/// Groups of 1 to 20 rows, of which every tenth is of a rare class.
struct Patients {
  Rows strata;
  Rows groups;

  explicit Patients(Index count) {
    Random random(2);
    for (Index group = 0; group < count; ++group) {
      const Index size = 1 + random.below(20);
      groups.insert(groups.end(), size, group);
      strata.insert(strata.end(), size, group % 10 == 0 ? 1 : 0);
    }
  }

  [[nodiscard]] double share_of(const Rows& rows, Index id) const {
    return static_cast<double>(keys_in(rows, strata).count(id)) /
           static_cast<double>(std::ranges::count(strata, id));
  }
};

/// The lines of the file that a set has, from 0 for the first example.
Rows rows_of(const Examples& examples) {
  Rows rows;
  for (Index n = 0; n < examples.size(); ++n) {
    const std::string name = examples.name(n);
    rows.push_back(std::stol(name.substr(name.rfind(':') + 1)) - 2);
  }
  return rows;
}

std::string visits(const std::function<std::string(Index)>& key) {
  return table_of("key,x,y", 100, [&](Index row) {
    return fmt::format("{},{},{}", key(row), row * 37 % 11, row % 3 == 0 ? "a" : "b");
  });
}

TEST_CASE("a split with no column holds out the rows that it always has") {
  const Split split =
      split_rows(strata_of({12, 7, 1}), {.validation = split_of(0.2), .test = split_of(0.25)});
  // The first of each class in the seed's order, with the test set taken first.
  Rows rows = all_rows(20);
  for (auto [held, quotas] :
       {std::pair(split.test, Rows{3, 2, 0}), {split.validation, {2, 1, 0}}}) {
    Rows order = rows;
    Random(stream_key(0, Stream::split, 0)).shuffle(order);
    Rows expected;
    for (const Index row : order) {
      if (quotas[strata_of({12, 7, 1})[row]]-- > 0) expected.push_back(row);
    }
    std::ranges::sort(expected);
    CHECK(held == expected);
    for (const Index row : expected) std::erase(rows, row);
  }
}

TEST_CASE("whole groups come near the fraction of each class") {
  const Patients data(200);
  DataConfig config{.validation = split_of(0.2, "g"), .test = split_of(0.1, "g")};
  const SplitKeys keys{data.groups, data.groups};
  const Split split = split_rows(data.strata, config, keys);
  check_whole(split, data.strata);
  CHECK_FALSE(share_a_key(split.train, split.validation, data.groups));
  CHECK_FALSE(share_a_key(split.train, split.test, data.groups));
  CHECK_FALSE(share_a_key(split.validation, split.test, data.groups));
  for (const Index id : {0, 1}) {
    CHECK(data.share_of(split.validation, id) == Approx(0.2).margin(0.03));
    CHECK(data.share_of(split.test, id) == Approx(0.1).margin(0.03));
  }
  CHECK(split.notes.empty());
  config.validation.value().seed = 1;
  const Split other = split_rows(data.strata, config, keys);
  CHECK(other.test == split.test);
  CHECK(other.validation != split.validation);
}

TEST_CASE("groups that are too few or too large are told of") {
  const DataConfig config{.validation = split_of(0.1, "g")};
  const Rows halves = strata_of({20, 20});
  const Split split = split_rows(Rows(40), config, {halves});
  CHECK(split.validation.size() == 20);
  CHECK_THAT(split.notes.at(0), Contains("20 of the 40 examples") && Contains("asks for 4"));
  CHECK_THAT(input_error_of([&] { (void)split_rows(halves, config, {halves}); }),
             Contains("data.validation.group: no group of \"g\" can be held out"));
}

TEST_CASE("members whose fractions add up to 1 hold each row out once") {
  const Rows sizes =
      GENERATE(Rows{20}, Rows{2, 3, 2, 3, 2, 3, 2, 3}, Rows{16, 1, 3}, Rows{503, 8, 2});
  const auto [members, fraction] =
      GENERATE(std::pair<Index, double>(5, 0.2), std::pair<Index, double>(3, 0.333));
  const Rows strata = strata_of(sizes);
  DataConfig config{.validation = split_of(fraction)};
  if (GENERATE(false, true)) config.test = split_of(0.25);
  const std::vector<Split> splits = split_for_members(strata, config, members);
  REQUIRE(std::ssize(splits) == members);

  const Rows test = split_rows(strata, config).test;
  const std::multiset<Index> tested = keys_in(test, strata);
  Rows expected;
  for (const Index id : strata)
    expected.push_back(sizes[id] - static_cast<Index>(tested.count(id)) > 1 ? 1 : 0);
  for (const Index row : test) expected[row] = 0;
  CHECK(times_held_out(splits, strata) == expected);
  for (const Split& split : splits) {
    CHECK(split.test == test);
    for (const Split& other : splits) {
      CHECK(split.validation.size() <= other.validation.size() + 1);
      for (Index id = 0; id < std::ssize(sizes); ++id) {
        CHECK(keys_in(split.validation, strata).count(id) <=
              keys_in(other.validation, strata).count(id) + 1);
      }
    }
  }
}

TEST_CASE("with another fraction, members take windows that wrap round") {
  const Rows strata = strata_of({60, 40});
  const Rows few =
      times_held_out(split_for_members(strata, {.validation = split_of(0.1)}, 5), strata);
  CHECK(std::ranges::count(few, 1) == 50);
  CHECK(std::ranges::count(few, 0) == 50);
  const Rows many =
      times_held_out(split_for_members(strata, {.validation = split_of(0.3)}, 5), strata);
  CHECK(std::ranges::count(many, 1) == 50);
  CHECK(std::ranges::count(many, 2) == 50);
  // Even with fewer rows than members, each has one.
  const Rows tiny =
      times_held_out(split_for_members(Rows(3), {.validation = split_of(0.2)}, 5), Rows(3));
  CHECK(std::ranges::min(tiny) >= 1);
}

TEST_CASE("members hold out whole groups") {
  Patients data(GENERATE(4, 10, 200));
  const Index count = data.groups.back() + 1;
  const double fraction = GENERATE(0.2, 0.3);
  const std::vector<Split> splits =
      split_for_members(data.strata, {.validation = split_of(fraction, "g")}, 5, {data.groups});
  const Rows times = times_held_out(splits, data.strata);
  for (const Split& split : splits) {
    CHECK_FALSE(share_a_key(split.train, split.validation, data.groups));
    if (count < 200) continue;
    for (const Index id : {0, 1})
      CHECK(data.share_of(split.validation, id) == Approx(fraction).margin(0.03));
  }
  CHECK(splits[0].validation != splits[1].validation);
  if (fraction != 0.2 || count < 10) return;
  // Of ten groups, the first is the only one of its class.
  Rows expected;
  for (const Index group : data.groups) expected.push_back(count == 10 && group == 0 ? 0 : 1);
  CHECK(times == expected);
}

TEST_CASE("members share a split that leaves them no choice") {
  const Rows strata = strata_of({12, 8});
  const SplitKeys keys{all_rows(20)};
  const DataConfig by_time{.validation = split_of(0.2, "", "t")};
  for (const Split& split : split_for_members(strata, by_time, 5, keys)) {
    CHECK(split.validation == Rows{16, 17, 18, 19});
  }
  const std::vector<Split> unsplit = split_for_members(strata, {.validation = DataSource{}}, 2);
  CHECK(unsplit.at(1).train == all_rows(20));
  const DataConfig plain{.validation = split_of(0.2)};
  CHECK(split_for_members(strata, plain, 1).at(0).train == split_rows(strata, plain).train);
}

TEST_CASE_METHOD(Job, "init keeps groups together, and does not feed their column") {
  const std::string table =
      visits([](Index row) { return row == 7 ? "" : fmt::format("p{}", row % 20); });
  Config config = init("t.csv", table, {.overrides = {"training.epochs=1"}, .group = "KEY"});
  CHECK(written["data"]["validation"]["group"] == "key");
  CHECK(written["data"]["table"]["ignore"] == Json{"key"});
  CHECK_THAT(said,
             Contains("the validation data is whole groups of \"key\"") &&
                 Contains("examples with no group, which the split takes as a group each: 1"));
  const OpenedData data = open_data(config);
  Rows groups = all_rows(100);
  for (Index& row : groups) row = row == 7 ? 20 : row % 20;
  CHECK_FALSE(share_a_key(rows_of(*data.train), rows_of(*data.validation), groups));
  CHECK_THAT(data.warnings.at(0), Contains("examples with no group"));
  CHECK(evaluate(trained(config), config.data).examples() == data.held_out->size());

  config.data.validation.value().group.clear();
  CHECK_THAT(input_error_of([&] { (void)train(config, {.out = *this / "run", .resume = true}); }),
             Contains("cannot resume"));
}

TEST_CASE_METHOD(Job, "a split by time holds out the latest rows, and the test set is last") {
  // Four rows to a time, in no order. As texts, they would sort otherwise.
  const auto time_of = [](Index row) { return row * 7 % 25; };
  const bool has_dates = GENERATE(true, false);
  const std::string table = visits([&](Index row) -> std::string {
    const Index time = time_of(row);
    if (row == 0 || row == 25) return row == 0 ? "" : "NA";
    return has_dates ? fmt::format("{}/{}/2020", 20 + time % 5, 1 + time / 5)
                     : fmt::format("{}", time - 3);
  });
  const Config config =
      init("t.csv", table,
           {.overrides = {"data.test.type=split", "data.test.fraction=0.09"}, .time = "key"});
  CHECK_THAT(
      said,
      Contains("examples with no time, which the split by time leaves in training: 2") &&
          Contains(has_dates ? R"(from "23/4/2020" to "22/5/2020")" : R"(from "15" to "19")"));
  const OpenedData data = open_data(config);
  CHECK(data.validation->size() == 20);
  CHECK(data.test->size() == 8);
  for (const Index row : rows_of(*data.train)) CHECK(time_of(row) < 18);
  for (const Index row : rows_of(*data.test)) CHECK(time_of(row) >= 23);
}

TEST_CASE("a class that only the latest rows have is told of") {
  const Split split =
      split_rows({0, 1, 0, 1, 2}, {.validation = split_of(0.2, "", "t")}, {all_rows(5)});
  CHECK_THAT(split.notes.at(0), Contains("occur only among the latest examples"));
}

TEST_CASE_METHOD(Job, "series go by their group, or by their last time") {
  const std::string table = table_of("id,who,day,x,y", 120, [](Index row) {
    return fmt::format("s{},w{},{},{},{}", row / 4, row / 12, row / 4 + row % 4, row % 7,
                       row / 4 % 2);
  });
  const OpenedData by_group = open_data(init("t.csv", table, {.sequence = "id", .group = "who"}));
  Rows owners = all_rows(120);
  for (Index& row : owners) row /= 12;
  CHECK(by_group.validation->size() == 6);
  CHECK_FALSE(share_a_key(rows_of(*by_group.train), rows_of(*by_group.validation), owners));
  CHECK(rows_of(*open_data(init("t.csv", table, {.sequence = "id", .time = "day"})).validation) ==
        Rows{96, 100, 104, 108, 112, 116});
  CHECK_THAT(input_error_of([&] { init("t.csv", table, {.sequence = "id", .group = "day"}); }),
             Contains("line 3") && Contains("the series \"s0\" is in the group \"1\" here"));
}

TEST_CASE_METHOD(Job, "a column that cannot split the data is refused with the remedy") {
  const std::string table =
      visits([](Index row) { return row == 50 ? "soon" : std::to_string(row % 30); });
  const auto refusal = [&](const ProposeOptions& options) {
    return input_error_of([&] { init("t.csv", table, options); });
  };
  CHECK_THAT(refusal({.group = "kye"}), Contains("there is no column \"kye\""));
  CHECK_THAT(refusal({.group = "y"}), Contains("cannot also be the split's group"));
  CHECK_THAT(refusal({.time = "key"}), Contains("line 52") && Contains("\"soon\" is not a number"));
  CHECK_THAT(refusal({.group = "x", .time = "key"}), Contains("choose one"));
  CHECK_THAT(refusal({.forecast = 2, .time = "key"}), Contains("always holds out its last part"));
  CHECK_THAT(refusal({.overrides = {"data.validation.time=x"}, .group = "key"}),
             Contains("do not combine"));
  const DataConfig by_time{.validation = split_of(0.2, "", "t")};
  CHECK_THAT(input_error_of([&] { (void)split_rows(Rows(9), by_time); }),
             Contains("data.validation.time: it names a column, but data.train is no table"));
  CHECK_THAT(input_error_of([&] { (void)split_in_order(9, by_time, 0); }),
             Contains("remove the key"));
  CHECK_THAT(input_error_of([&] { (void)split_rows(Rows(9), by_time, {Rows(9)}); }),
             Contains("fewer than two different times"));
}

TEST_CASE_METHOD(Job, "a table deals its rows out to members, and a forecast does not") {
  const std::string table =
      table_of("key,y", 100, [](Index row) { return fmt::format("{},{}.5", row % 20, row % 7); });
  for (const Index horizon : {0, 1}) {
    Config config = init("t.csv", table, {.forecast = horizon});
    config.data.validation = split_of(0.2, horizon == 0 ? "key" : "");
    config.training.members = 5;
    CHECK(open_data(config).members.size() == (horizon == 0 ? 5 : 0));
  }
}

}  // namespace
}  // namespace lamina::test::splits
