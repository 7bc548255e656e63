// Tables as people and their programs save them, from `propose` through training to prediction.

#include <fmt/format.h>

#include <cmath>
#include <functional>

#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include <lamina/lamina.hpp>
#include <lamina/loaders.hpp>
#include <lamina/propose.hpp>
#include <lamina/training.hpp>
#include "core/random.hpp"
#include "loaders/opened_data.hpp"
#include "tests/support/files.hpp"
#include "tests/support/tables.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;
using Texts = std::vector<std::string>;

class MessyTables : public TempFolder {
 public:
  /// Proposes a config for `text`, and opens its data as training does, from the written file.
  void open(std::string_view text, ProposeOptions options = {}) {
    write("t.csv", text);
    options.out = *this / "c.json";
    const Proposal proposal = propose(*this / "t.csv", options);
    said = proposal.findings_text;
    found = Json::parse(proposal.findings_json);
    rules = Json::parse(proposal.config_json)["data"]["table"];
    data = open_data(Config::load(options.out));
    table = data.preprocessing.table.value_or(TablePreprocessing{});
    CHECK(proposal.config.network.input == Shape{table.width()});
    std::erase_if(data.warnings,
                  [](const std::string& line) { return line.find(" to learn from") != line.npos; });
    REQUIRE(data.warnings.size() == found["notes"].size());
    for (std::size_t i = 0; i < data.warnings.size(); ++i) {
      const std::string note = found["notes"][i];
      CHECK_THAT(data.warnings[i], Contains(note.substr(0, note.find("; others"))));
    }
  }
  [[nodiscard]] std::string refusal(std::string_view text, const ProposeOptions& options = {}) {
    return input_error_of([&] { open(text, options); });
  }

  void train_for(Index epochs) const {
    const Config config = Config::load(
        *this / "c.json", {fmt::format("training.epochs={}", epochs), "runtime.threads=1"});
    (void)train(config, {.out = *this / "run"});
  }
  /// The trained model's outputs. What it warns of goes to `said`.
  Tensor predict(std::string_view text, const TableOptions& options = {}) {
    write("new.csv", text);
    said.clear();
    const auto model = MultiLayerNetwork::load(*this / "run/model.safetensors");
    const auto hear = [&](const std::string& warning) { said += warning + "\n"; };
    return predict_files(model, {*this / "new.csv"}, {.table = options, .on_warning = hear})
        .outputs();
  }

  std::string said;
  Json found;
  Json rules;
  OpenedData data;
  TablePreprocessing table;
};

struct Flats {
  std::string rows;
  Index area = 0;
  Index rent = 0;
};

Flats flats(Index count, std::uint64_t seed) {
  Random random(seed);
  Flats all;
  all.rows = lines_of(count, [&](Index row) {
    const Index area = 30 + random.below(90);
    const Index rent = 20 * area + random.below(100);
    all.area += area;
    all.rent += rent;
    return fmt::format("{},{},{}", row % 2 == 0 ? "Bern" : "Chur", area, rent);
  });
  return all;
}

TEST_CASE_METHOD(MessyTables, "a spread at the level of rounding is none") {
  const auto [one, other] = GENERATE(Catch::Generators::table<std::string, std::string>({
      {"0.3", "0.30000000000000004"},
      {"0.3", "0.30000001192092896"},
      {"0", "5.551115123125783e-17"},
  }));
  open("x,total,y\n" + lines_of(16, [&, &one = one, &other = other](Index row) {
         return fmt::format("{},{},{}", row * row, row % 2 == 0 ? one : other, 0.5 * row);
       }));
  CHECK_THAT(said, Contains("constant in the training rows") && Contains("\"total\""));
  train_for(1);
  CHECK(predict("x,total\n4,0.3001\n") == predict("x,total\n4,0.3\n"));
}

TEST_CASE_METHOD(MessyTables, "small differences that are no rounding stay") {
  open("when,charge,y\n" + lines_of(16, [](Index row) {
         return fmt::format("{},{}e-19,{}", 1700000000.5 + row % 3, 1.6 * (row % 4), 0.5 * row);
       }));
  for (const ColumnEncoding& column : table.columns) CHECK(column.scaling->std > 0);
}

TEST_CASE_METHOD(MessyTables, "a model reads an ambiguous number as its training file wrote it") {
  open("km\tlitres\tprice\n" + lines_of(16, [](Index row) {
         return fmt::format("{}.{}\t2,{}\t{}", 10 + 5 * row, 100 + row, row % 9, 30000 - 700 * row);
       }));
  CHECK(rules["decimal"] == "comma");
  train_for(1);
  const Tensor plain = predict("km,litres\n90000,2\n");
  CHECK(said.empty());
  CHECK(predict("km\tlitres\n90.000\t2\n") == plain);
  CHECK_THAT(said, Contains("\"90.000\" at line 2") && Contains("read as 90000"));
  const Tensor with_points = predict("km,litres\n90.000,2.5\n");
  CHECK_THAT(said, Contains("\"90.000\" at line 2") && Contains("read as 90\n"));
  CHECK(with_points == predict("km,litres\n90,2.5\n"));

  write("t.csv", "km\tlitres\tprice\n1\t2.5\t3\n2\t3.5\t4\n3\t1.5\t5\n");
  CHECK_THAT(input_error_of([&] { (void)open_data(Config::load(*this / "c.json")); }),
             Contains("line 2, column 2") && Contains("other decimal mark"));
}

TEST_CASE_METHOD(MessyTables, "rows that are no examples are left out and named") {
  const Flats a = flats(9, 1);
  const Flats b = flats(9, 2);
  const std::string head = "town,area,rent\n";
  const std::string all = a.rows + b.rows;
  const std::string sums = fmt::format(",{},{}\n", a.area + b.area, a.rent + b.rent);
  const std::string means =
      fmt::format(",{:.1f},{:.1f}\n", (a.area + b.area) / 18.0, (a.rent + b.rent) / 18.0);
  const auto part = [](const Flats& some) { return fmt::format(",{},{}\n", some.area, some.rent); };
  const auto [text, line] = GENERATE_COPY(Catch::Generators::table<std::string, std::string>({
      {head + all + "Total" + sums, ": 1; the first is line 20"},
      {head + all + "Kokku" + sums, ": 1; the first is line 20"},
      {head + all + sums, ": 1; the first is line 20"},
      {head + "Schweiz" + sums + all, ": 1; the first is line 2"},
      {head + all + "ИТОГО:" + sums + "Среднее" + means, ": 2; the first is line 20"},
      {head + a.rows + part(a) + b.rows + part(b) + "合計" + sums, ": 3; the first is line 11"},
      {head + all + "Min,,1\nMax,,9\n", ": 2; the first is line 20"},
      {head + ",m²,CHF\n" + all, "units or headings, left out"},
      {head + "name,(m2),-\n" + all, ": 1; the first is line 2"},
      {head + a.rows + head + b.rows, "the header again"},
      {head + all + "Source: the land registry,,\n* estimated\n", ": 2; the first is line 20"},
      {"Rents in 2024\n\nMade by,us\n" + head + all, "above the table, left out: 2"},
      {"# rents, by town, in CHF\n# 2024\n" + head + all, "above the table, left out: 2"},
      {head + "---,---:,---:\n" + all, ": 1; the first is line 2"},
      {"Place,Flat,Flat\n" + head + all, "above the table, left out: 1"},
  }));
  CAPTURE(text);
  open(head + all);
  CHECK(found["notes"].empty());
  const Json clean = data.fingerprint();
  open(text);
  CHECK_THAT(said, Contains(line));
  CHECK(data.fingerprint() == clean);
}

TEST_CASE_METHOD(MessyTables, "without a rule, a row of totals is refused with its line") {
  const Flats some = flats(12, 1);
  open(fmt::format("town,area,rent\n{}Total,{},{}\n", some.rows, some.area, some.rent));
  Config config = Config::load(*this / "c.json");
  config.data.table.extra_rows.reset();
  CHECK_THAT(input_error_of([&] { (void)open_data(config); }),
             Contains("line 14") && Contains("data.table.extra_rows"));
  config.data.table.extra_rows = ExtraRows::keep;
  const OpenedData kept = open_data(config);
  CHECK(kept.train->size() + kept.validation->size() == 13);
}

TEST_CASE_METHOD(MessyTables, "ordinary rows are not taken for totals") {
  Random random(GENERATE(range(0, 20)));
  const char* grades[] = {"Average", "Total", "Good", "", "All"};
  write("t.csv", "grade,count,amount,y\n" + lines_of(300, [&](Index /*row*/) {
                   return fmt::format("{},{},{:.1f},{:.2f}", grades[random.below(5)],
                                      random.below(4), std::exp(2 * random.normal()),
                                      random.normal());
                 }));
  Config config{
      .network = {
          .layers = {{Output{.n_out = 1, .activation = Activation::identity, .loss = Loss::mse}}}}};
  config.data.train = {.type = DataFormat::csv, .path = *this / "t.csv", .label = "y"};
  config.data.table.empty_cells = EmptyCells::fill;
  CHECK(open_data(config).train->size() == 300);
}

TEST_CASE_METHOD(MessyTables, "a name, a doubling or a few small numbers make no total") {
  const std::string rows = GENERATE(
      flats(16, 1).rows + "Max,,1000\n",
      flats(16, 1).rows + "Total Energies,,1000\n" + flats(2, 2).rows,
      "Bern,1,2\nChur,1,2\nBern,1,2\nChur,3,6\n" + flats(16, 1).rows,
      lines_of(24, [](Index row) { return fmt::format("Bern,{},{}", 1 << row, 3 << row); }));
  open("town,area,rent\n" + rows);
  CHECK(found["examples"] == std::ranges::count(rows, '\n'));
}

TEST_CASE_METHOD(MessyTables, "a row that predict leaves out moves no other from its place") {
  const std::string head = "town,area,rent\n";
  open(head + flats(16, 1).rows);
  train_for(1);
  const Tensor clean = predict(head + "Bern,50,1\nChur,70,2\n");
  const Tensor outputs =
      predict(head + ",m2,CHF\nBern,1,2,3\nBern,50,1\n" + head + "Chur,70,2\nChur,1,2,3\nSource\n",
              {.ragged_rows = BadRows::skip});
  REQUIRE(outputs.size() == 5);
  for (const Index row : {0, 2, 4}) CHECK(std::isnan(outputs.at(row)));
  CHECK(outputs.at(1) == Approx(clean.at(0)));
  CHECK(outputs.at(3) == Approx(clean.at(1)));
  CHECK_THAT(said, Contains("too many or too few cells") && !Contains("infinite"));
}

TEST_CASE_METHOD(MessyTables, "an odd first row is judged by the rows below it") {
  const std::string rows = flats(16, 1).rows;
  open("Bern,n.v.,1000\n" + rows);
  CHECK_THAT(said, Contains("line 1") && Contains("data.table.header"));
  open("Zug,n.v.,2,1000\n" + lines_of(16, [](Index row) {
         return fmt::format("Bern,{},{},{}", 50 + row % 7, row % 3, 900 + 9 * row);
       }));
  CHECK_THAT(said, Contains("could be an example"));
  open(lines_of(16, [](Index row) {
    return fmt::format("{},{},{}", row % 4 == 0 ? "3+" : "1", row % 7, row % 2);
  }));
  CHECK(found["examples"] == 16);
  open(lines_of(40, [](Index row) {
    return row < 4 ? "drug,ill" : row < 20 ? "drug,well" : "none,ill";
  }));
  CHECK(found["examples"] == 40);
  open("1,2,5,10,y\n" + lines_of(16, [](Index row) {
         return fmt::format("0.{},0.1{},0.9,0.{}1,{}", 5 + row % 4, row, row,
                            row % 2 == 0 ? "a" : "b");
       }));
  CHECK(data.class_names == Texts{"a", "b"});
}

TEST_CASE_METHOD(MessyTables, "a word that may mean a missing label is pointed out") {
  open("x,y\n" + lines_of(16, [](Index row) {
         return fmt::format("{},{}", row % 5, row % 4 == 3 ? "Unknown" : row % 2 == 0 ? "0" : "1");
       }));
  CHECK_THAT(said, Contains("taken as a class: \"Unknown\""));
}

TEST_CASE_METHOD(MessyTables, "plain inputs take times of day as categories if they recur") {
  open("hour,moment,day,y\n" + lines_of(24,
                                        [](Index row) {
                                          return fmt::format("{:02}.00.00,9:{:02},{:02}.03.04,{}",
                                                             row % 6, row, 1 + row % 6, row % 2);
                                        }),
       {.overrides = {"data.table.inputs=plain"}});
  CHECK(found["categorical"] == Texts{"hour"});
  CHECK_THAT(said, Contains("\"moment\" holds times of day") && Contains("\"day\" holds dates"));
}

TEST_CASE_METHOD(MessyTables, "row names between commas are told from a decimal comma") {
  const auto rows = [](std::string_view quote, Index step) {
    return lines_of(24, [&](Index row) {
      return fmt::format("{0}{1}{0},{2},{3}", quote, 1 + row * step % 101, row % 5, row % 2);
    });
  };
  open("x,y\n" + GENERATE_COPY(rows("\"", 37), rows("", 3)));
  CHECK(found["examples"] == 24);
  CHECK(table.columns.at(0).range->max == 4);
  train_for(1);
  CHECK(predict("x,y\n\"7\",2,1\n") == predict("x\n2\n"));
  CHECK_THAT(input_error_of([&] { predict("town,x\nBern,2,5\n"); }), Contains("has 3 cells"));
  CHECK_THAT(refusal("x,y\n" + rows("", 37)), Contains("has 3 cells"));
}

TEST_CASE_METHOD(MessyTables, "the columns of a table with no header go by number") {
  const Flats some = flats(16, 1);
  open(some.rows, {.label = "2"});
  CHECK(rules["header"] == false);
  CHECK(found["examples"] == 16);
  CHECK(found["label"] == "column 2");
  CHECK_THAT(said, Contains("there is no header, so line 1 is an example"));
  train_for(1);
  const Tensor outputs = predict("Bern,50,1000\nChur,70,1400\n");
  CHECK(outputs.size() == 2);
  CHECK(predict("Bern,1000\nChur,1400\n") == outputs);
  CHECK(predict("column 3,column 1\n1000,Bern\n1400,Chur\n") == outputs);
  CHECK(predict("town,area,rent\nBern,50,1000\nChur,70,1400\n") == outputs);
  CHECK(predict("Bern,,\nBern,50,1000\nChur,70,1400\n").size() == 3);
  CHECK_THAT(input_error_of([&] { predict("Bern,1,2,3\n"); }), Contains("had 3 and no header"));

  open(lines_of(12, [](Index row) { return row % 3 == 0 ? "red,round,no" : "blue,flat,yes"; }));
  CHECK(found["examples"] == 12);
  open("town,2019,2020\n" + some.rows);
  CHECK(found["label"] == "2020");
  open(some.rows, {.overrides = {"data.table.header=true"}});
  CHECK(found["examples"] == 15);
}

TEST_CASE_METHOD(MessyTables, "a marker among classes is a missing label") {
  const std::string marker = GENERATE("", "NA", "NaN", "N/A", "null", "?", "-", "#N/A", "k.A.");
  const std::string rows = lines_of(16, [&](Index row) {
    return fmt::format("{},{}", row % 5, row % 8 == 3 ? marker : row % 2 == 0 ? "yes" : "no");
  });
  open("x,y\n" + rows);
  CHECK(data.class_names == Texts{"no", "yes"});
  CHECK(found["examples"] == 14);
  CHECK_THAT(said, Contains("label is missing") && Contains(": 2; ") && Contains("line 5"));
  Config config = Config::load(*this / "c.json");
  config.data.table = {};
  CHECK_THAT(input_error_of([&] { (void)open_data(config); }),
             Contains("line 5") && Contains("data.table.missing_labels"));
}

TEST_CASE_METHOD(MessyTables, "a class that only looks like a marker stays") {
  const Texts classes =
      GENERATE(Texts{"+", "-"}, Texts{"AF", "EU", "NA", "OC"}, Texts{"Mild", "None", "Severe"});
  open("x,y\n" + lines_of(16, [&](Index row) {
         return fmt::format("{},{}", row % 5, classes[row % classes.size()]);
       }));
  CHECK(data.class_names == classes);
  CHECK_THAT(said, Contains("taken as a class"));
}

TEST_CASE_METHOD(MessyTables, "text among amounts is missing, and is named") {
  const std::string text = GENERATE("inf", "-Infinity", "750 - 800", "#DIV/0!", "unknown");
  const Index every = GENERATE(5, 19);
  open("area,y\n" + lines_of(19, [&](Index row) {
         return fmt::format("{},{}", row % every == 2 ? text : std::to_string(row * row), row % 2);
       }));
  CHECK(found["numeric"] == Texts{"area"});
  CHECK_THAT(said, Contains("taken as missing") && Contains(text + "\" at line 4"));
  train_for(1);
  const Tensor filled = predict("area,note\n5,a\n,b\n");
  CHECK_THAT(said, Contains("empty cells, filled") && Contains(": 1; the first is at line 3"));
  CHECK(predict("area,note\n5,a\n9 - 12,b\n") == filled);
  CHECK_THAT(said, Contains(": 1; the first is \"9 - 12\" at line 3"));
  CHECK_THAT(input_error_of([&] { predict("area\n1 ha\n2 ha\n3 ha\n"); }),
             Contains("nor is any other cell"));
}

TEST_CASE_METHOD(MessyTables, "units and numbers that stand for a gap are recognised") {
  open("mass;depth;price\n" + lines_of(16, [](Index row) {
         return fmt::format("{},5 kg;{};CHF 1'{}00", row, row == 4 ? -999 : row % 7, row % 10);
       }));
  CHECK(found["task"] == "regression");
  CHECK(rules["missing"] == Texts{"-999"});
  CHECK(table.columns.at(1).range->min == 0);
  CHECK_THAT(said, Contains("numbers in \"kg\"") && Contains("from 1000 to 1900"));
  train_for(1);
  CHECK(predict("mass,depth\n2.5 kg,-999.0\n") == predict("mass,depth\n2.5,\n"));
  (void)predict("mass,depth\n2.5 lb,1\n");
  CHECK_THAT(said, Contains("\"2.5 lb\""));
}

TEST_CASE_METHOD(MessyTables, "common spellings stay apart, and stray ones are merged aloud") {
  const Texts names = GENERATE(Texts{"3.1", "3.10", "3.2", "3.20"}, Texts{"AA", "Aa", "aa"});
  open("kind,town,y\n" + lines_of(18, [&](Index row) {
         const std::string& name = names[row % names.size()];
         return fmt::format("{},{},{}", name, row == 0 ? "BERN." : row % 2 ? "Chur" : "Bern", name);
       }));
  CHECK(data.class_names == names);
  CHECK(table.columns.at(0).width() == std::ssize(names));
  CHECK_THAT(table.columns.at(1).categories, Catch::UnorderedEquals(Texts{"Bern", "Chur"}));
  CHECK_THAT(said, Contains("kept apart") && Contains(": 1; the first is \"BERN.\" at line 2") &&
                       Contains("read as \"Bern\""));
  train_for(1);
  const auto with = [&](const std::string& name) {
    return predict("kind,town\n" + name + ",Bern");
  };
  CHECK_FALSE(with(names[0]) == with(names[1]));
  CHECK(said.empty());
}

TEST_CASE_METHOD(MessyTables, "a bare double quote is text") {
  const char separator = GENERATE('\t', ',', ';');
  const Texts items = separator == '\t' ? Texts{"27\" screen", "\"Hi there", "5\"", "\"A\" grade"}
                                        : Texts{"27\" screen", "5\"", "\"A\" grade", "cable"};
  open(fmt::format("item{0}x{0}y\n", separator) + lines_of(16, [&](Index row) {
         return fmt::format("{1}{0}{2}{0}{3}", separator, items[row % 4], row % 3, row % 2);
       }));
  CHECK(found["examples"] == 16);
  CHECK_THAT(table.columns.at(0).categories, Catch::UnorderedEquals(items));
  CHECK_THAT(said, Contains("bare double quote") && Contains("line 2"));
}

TEST_CASE_METHOD(MessyTables, "R's row names and repeated column names are read") {
  const std::string separator = GENERATE("\t", ",", " ", "   ");
  open(fmt::format("\"x\"{0}\"x\"{0}\"y\"\n", separator) + lines_of(16, [&](Index row) {
         return fmt::format("\"{1}\"{0}{2}{0}{3}{0}{4}", separator, row + 1, row % 3, row % 5,
                            row % 2);
       }));
  CHECK(found["numeric"] == Texts{"x", "x (2)"});
  CHECK(table.columns.at(1).range->max == 4);
  CHECK(data.class_names == Texts{"0", "1"});
  CHECK_THAT(said, Contains("first cell is its name") && Contains("repeat a name"));
}

TEST_CASE_METHOD(MessyTables, "columns may be lined up with spaces and tabs") {
  open(lines_of(16, [](Index row) {
    return fmt::format("{:5.1f}   {:<4}\t\"a {}\"", 1.5 * row, row * row, row % 2);
  }));
  CHECK(found["numeric"] == Texts{"column 1", "column 2"});
  CHECK(data.class_names == Texts{"a 0", "a 1"});
}

TEST_CASE_METHOD(MessyTables, "a few ragged rows are left out, and many are refused") {
  const std::string head = "town,area,rent\n";
  open(head + "Bern,50,1000\nBern,1,2,3\n" + flats(60, 1).rows);
  CHECK(rules["ragged_rows"] == "skip");
  CHECK_THAT(said, Contains(": 1; the first is line 3, which has 4 and not 3"));
  train_for(1);
  const Predictions predictions =
      predict_files(MultiLayerNetwork::load(*this / "run/model.safetensors"), {*this / "t.csv"});
  CHECK(predictions.outputs().size() == 62);
  CHECK(predictions.origin(2).row == 2);
  open("town,area,rent,\n" + lines_of(40, [](Index row) {
         return fmt::format("{},{},{}{}", row == 7 ? "Biel, BE" : "Bern", row % 9, row % 2,
                            row == 7 ? "" : ",");
       }));
  CHECK_THAT(said, Contains(": 1; the first is line 9, which has 4 and not 3"));
  CHECK_THAT(refusal(head + flats(9, 1).rows + "Bern,1,2,3\n"),
             Contains("line 11") && Contains("data.table.ragged_rows"));
}

TEST_CASE_METHOD(MessyTables, "labels with a large offset keep their differences") {
  open("x,when\n" + lines_of(16, [](Index row) {
         return fmt::format("{},{}", 0.25 * row, 1700000000.5 + 2.5 * row);
       }));
  train_for(200);
  const Tensor outputs = predict("x\n1\n3\n");
  CHECK(outputs.at(0) - 1700000000 == Approx(10.5).margin(2));
  CHECK(outputs.at(1) - 1700000000 == Approx(30.5).margin(2));
}

TEST_CASE_METHOD(MessyTables, "a table whose only input is ids or file names is refused") {
  const auto [pattern, reason] = GENERATE(Catch::Generators::table<std::string, std::string>({
      {"ticket-x{}", "looks like an id"},
      {"cats/{}.jpg", "holds file names"},
  }));
  const std::string text = "a,y\n" + lines_of(18, [&pattern = pattern](Index row) {
                             return fmt::format(fmt::runtime(pattern + ",{}"), 10 + row, row % 2);
                           });
  CHECK_THAT(refusal(text), Contains("no column can serve as an input") && Contains(reason));
  open(text, {.overrides = {R"(data.table.categorical=["a"])"}});
  Config config = Config::load(*this / "c.json");
  config.data.table.categorical.clear();
  CHECK_THAT(input_error_of([&] { (void)open_data(config); }), Contains("no column can serve"));
}

TEST_CASE_METHOD(MessyTables, "init says what it writes, and leaves the width to the data") {
  const std::string text = "id,kind,x,y\n" + lines_of(18, [](Index row) {
                             return fmt::format("{},k{},{},{}", 7 * row, row % 9, row % 5, row % 2);
                           });
  open(text, {.overrides = {R"(data.table.ignore=["x"])", "data.validation.fraction=0.5"}});
  CHECK(rules["ignore"] == Texts{"x"});
  CHECK(found["ignored"] == Texts{"x"});
  CHECK_THAT(said, Contains("\"id\" looks like an id, but is an input") &&
                       Contains("\"x\" is ignored") && Contains("validation: 50%"));
  const Json network = read_json(*this / "c.json")["network"];
  CHECK_FALSE(network.contains("input"));
  CHECK_FALSE(network["updater"]["learning_rate"].contains("length"));
  CHECK(lamina("train c.json --out a --set training.epochs=1 --set data.validation.seed=5 "
               "--set 'data.table.ignore=[]'")
            .status == 0);

  write("v.csv", "id,kind,x,y\n1,k1,1,7\n");
  CHECK_THAT(
      refusal(text, {.overrides = {R"(data.test={"type":"csv","path":"v.csv","label":"y"})"}}),
      Contains("v.csv: line 2") && Contains("\"7\" is unknown"));
}

TEST_CASE_METHOD(MessyTables, "values unlike those of training get one warning of each kind") {
  open("town,area,rent\n" + flats(16, 1).rows);
  train_for(1);
  const std::string text = "town,area,rent\nBern,130,1\nGenf,9000,2\nThun,-700,3\n";
  (void)predict(text);
  CHECK(std::ranges::count(said, '\n') == 2);
  for (const std::string& warnings : {said, lamina("eval run/model.safetensors new.csv").err}) {
    CHECK_THAT(warnings,
               Contains("ignored: 2; the first is \"Genf\" at line 3") &&
                   Contains("training rows: 2; the first is \"9000\" at line 3, column 2") &&
                   Contains("where training had"));
  }
}

TEST_CASE_METHOD(MessyTables, "a model reads files in the encoding that it was trained on") {
  open("x,town,y\n" + lines_of(16,
                               [](Index row) {
                                 return fmt::format("{},{},{}", row % 5,
                                                    row % 3 == 0 ? "Z\xfcrich" : "Bern", row % 2);
                               }),
       {.overrides = {"data.table.encoding=windows-1252"}});
  train_for(1);
  CHECK(predict("x,town\n1,Z\xfcrich\n") == predict("x,town\n1,Zürich\n"));
  CHECK(said.empty());
}

TEST_CASE_METHOD(MessyTables, "init keeps every config that it replaces") {
  write("t.csv", "town,area,rent\n" + flats(16, 1).rows);
  CHECK_THAT(run("init t.csv --out c.json"), !Contains(".bak"));
  write("c.json", "my edits");
  CHECK_THAT(run("init t.csv --out c.json"), Contains("kept the earlier c.json as c.json.bak"));
  CHECK(read_file(*this / "c.json.bak") == "my edits");
  CHECK(lamina("init t.csv --out c.json --label none").status == 2);
  CHECK(read_file(*this / "c.json.bak") == "my edits");
  (void)run("init t.csv --out c.json");
  CHECK(read_file(*this / "c.json.bak.1") == "my edits");
}

}  // namespace
}  // namespace lamina::test
