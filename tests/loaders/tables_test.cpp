#include <fmt/core.h>

#include <clocale>
#include <cmath>
#include <cstdlib>
#include <locale>

#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include <lamina/lamina.hpp>
#include <lamina/loaders.hpp>
#include "core/random.hpp"
#include "loaders/opened_data.hpp"
#include "loaders/tables/number.hpp"
#include "tests/support/files.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;
using Names = std::vector<std::string>;
using Values = std::vector<double>;

Values values_in(const Tensor& tensor) {
  Values values(tensor.size());
  for (Index i = 0; i < tensor.size(); ++i) values[i] = tensor.at(i);
  return values;
}

DataSet all_of(const Examples& examples) {
  DataSet batch;
  examples.batches_in_order()->next(batch);
  return batch;
}

class Tables : public TempFolder {
 public:
  /// For a table whose label is y.
  [[nodiscard]] Config config(std::string_view text, Index inputs, std::string_view more_data = "",
                              std::string_view output = R"("n_out": 2)") const {
    write("t.csv", text);
    write("c.json", fmt::format(R"({{
      "network": {{"input": [{}], "dtype": "float64", "layers": [{{"type": "output", {}}}]}},
      "data": {{"train": {{"type": "csv", "path": "t.csv", "label": "y"}}{}}}}})",
                                inputs, output, more_data));
    return Config::load(*this / "c.json");
  }

  [[nodiscard]] std::string run(const std::string& arguments) const {
    return TempFolder::run(arguments + " --threads 1");
  }
  [[nodiscard]] Json run_json(const std::string& arguments) const {
    return Json::parse(run(arguments + " --json"));
  }
};

std::string utf16_of(std::string_view latin1) {
  std::string bytes = "\xff\xfe";
  for (const char letter : latin1) bytes.append(1, letter).append(1, '\0');
  return bytes;
}

TEST_CASE_METHOD(Tables, "a table gives the same examples however it was saved") {
  const std::string text = GENERATE(values<std::string>({
      "x,town,y\n0.5,Zürich,no\n1500.5,Bern,yes\n",
      "\xef\xbb\xbfx,town,y\r\n0.5,Zürich,no\r\n1500.5,Bern,yes",
      "x,town,y\r0.5,Zürich,no\r1500.5,Bern,yes\r",
      "x;town;y\n0,5;Zürich;no\n1.500,5;Bern;yes\n",
      "sep=;\nx;town;y\n0,5;Zürich;no\n1 500,5;Bern;yes\n",
      "x,town,y\n\"0,5\",Zürich,no\n\"1500,5\",Bern,yes\n",
      "x,town,y\n50%,Zürich,no\n\"$1,500.50\",Bern,yes\n",
      "Sales, by town\n\nx\ttown\ty\n5E-1\tZürich\tno\n1500.5\tBern\tyes\n",
      "Report,,,\nMade on,2024-01-02,,\n,,,\nx,town,y,\n0.5,Zürich,no,\n,,,\n\n1500.5,Bern,yes,\n",
      " x , town , Y \n 0.5 , Zürich , no \n1500.5, \"Bern\r\n\", yes\n",
      "y|x|town\nno|.5|Zürich\nyes|+1500.5|Bern\n",
      utf16_of("x\ttown\ty\r\n0.5\tZ\xfcrich\tno\r\n1500.5\tBern\tyes\r\n"),
  }));
  CAPTURE(text);
  const OpenedData data = open_data(config(text, 3));
  CHECK(data.class_names == Names{"no", "yes"});
  CHECK(values_in(all_of(*data.train).features) == Values{-1, 1, 0, 1, 0, 1});
  CHECK(values_in(all_of(*data.train).labels) == Values{0, 1});
  const auto columns = data.preprocessing.table.value_or(TablePreprocessing{}).columns;
  CHECK(columns.at(0).scaling.value_or(Scaling{}).mean == 750.5);
  CHECK(columns.at(1).categories == Names{"Zürich", "Bern"});
}

TEST_CASE_METHOD(Tables, "a faulty or ambiguous table is refused with its place and a remedy") {
  const auto [text, place, remedy] = GENERATE(table<std::string, std::string, std::string>({
      {"x,y\n1,5,a\n2,5,b\n", "line 2, column 3", "double quotes"},
      {"x,y\n1,a\n2\n", "line 3, column 2", "add the cell for \"y\""},
      {"x,y\n1,\"a\nb\"\n\n2,5,b\n3,b\n", "line 5, column 3", "double quotes"},
      {"x,y\n1,a\ntwo,b\n3,a\n", "line 3, column 1 (\"x\"): \"two\"", "data.table.categorical"},
      {"x,y\n1,a\ninf,b\n3,a\n", "line 3, column 1", "not a number"},
      {"x,y\r\n1,a\r\n,b\r\n", "line 3, column 1 (\"x\"): the cell is empty", "empty_cells"},
      {"x,y\n1,a\n2,\n", "line 3, column 2", "label is missing"},
      {"x,y\n1,a\n2,\"b\n3,a\n", "line 3", "never closed"},
      {"x;y\n1.234;a\n5;b\n", "line 2, column 1", "data.table.decimal"},
      {"x,y\n\"1,234\",a\n5,b\n", "1234 or 1.234", "data.table.decimal"},
      {"x,y\n1,a\n2,\xe9t\xe9\n", "line 3", "data.table.encoding"},
      {"size,yy\n1,a\n2,b\n", "did you mean \"yy\"", R"(The columns are "size", "yy")"},
      {"1,2,a\n3,4,b\n", "Line 1", "names the columns"},
      {"x,y\n", "no rows", "add"},
      {"x,z,y\n1,2,a\n3,4,b\n", "2 features", "set that to [2]"},
      {"x,y\n1,a\n2,b\n3,c\n", "3 classes", "n_out to 3"},
  }));
  CHECK_THAT(input_error_of([&, &text = text] { (void)open_data(config(text, 1)); }),
             Contains("t.csv: ") && Contains(place) && Contains(remedy));
}

TEST_CASE_METHOD(Tables, "the config settles what a file leaves open") {
  const OpenedData data =
      open_data(config("x;y\n1.234;\xe9t\xe9\n4;hiver\n", 1,
                       R"(, "table": {"decimal": "comma", "encoding": "windows-1252"})"));
  CHECK(data.class_names == Names{"hiver", "été"});
  CHECK(data.preprocessing.table.value_or(TablePreprocessing{})
            .columns.at(0)
            .scaling.value_or(Scaling{})
            .mean == 619);
  write("wide.json", utf16_of(read_file(*this / "c.json")));
  CHECK(Config::load(*this / "wide.json").to_json() == Config::load(*this / "c.json").to_json());
  CHECK(Config::from_json(Config::load(*this / "c.json").to_json()).data.table.encoding ==
        "windows-1252");
}

TEST_CASE_METHOD(Tables, "a byte-order mark does not hide the first column") {
  const OpenedData data = open_data(config("\xef\xbb\xbfy,x\r\n1,2\r\n", 1));
  CHECK(values_in(all_of(*data.train).labels) == Values{1});
}

TEST_CASE_METHOD(Tables, "scaling and categories come from the training rows alone") {
  write("v.csv", "y,kind,extra,same,x\nB,green,?,9,7\nb,RED,?,0.1,\n");
  const std::string train = "x,same,kind,y\n1,0.1,red,a\n3,0.1,blue,b\nNA,0.1,Red,B\n";
  const auto with = [&](std::string_view rules) {
    return open_data(config(
        train, 4,
        fmt::format(
            R"(, "validation": {{"type": "csv", "path": "v.csv", "label": "y"}}, "table": {{{}}})",
            rules),
        R"("n_out": 3)"));
  };
  const OpenedData data = with(R"("empty_cells": "fill", "unseen_categories": "ignore")");
  CHECK(values_in(all_of(*data.train).features) == Values{-1, 0, 1, 0, 1, 0, 0, 1, 0, 0, 1, 0});
  CHECK(values_in(all_of(*data.validation).features) == Values{5, 0, 0, 0, 0, 0, 1, 0});
  CHECK_THAT(data.warnings.at(1), Contains("t.csv: empty cells, filled"));
  CHECK_THAT(data.warnings.at(5), Contains("v.csv: ") && Contains("ignored: 1"));
  CHECK_THAT(
      input_error_of([&] { with(R"("empty_cells": "fill")"); }),
      Contains("v.csv: line 2, column 2 (\"kind\"): \"green\"") && Contains("unseen_categories"));

  const OpenedData split = open_data(config(
      "x,y\n1,a\n2,a\n4,b\n8,b\n", 1, R"(, "validation": {"type": "split", "fraction": 0.5})"));
  CHECK(values_in(all_of(*split.train).features) == Values{-1, 1});
  CHECK(values_in(all_of(*split.validation).labels) == Values{0, 1});
}

TEST_CASE_METHOD(Tables,
                 "the spellings of one name are one class, but single letters keep their case") {
  const OpenedData data = open_data(config(
      "x,y\n1,Été\n2,e\u0301te\u0301\n3,ÉTÉ.\n4,a\n5,A\n6,1\n7,1.0\n", 1, "", R"("n_out": 4)"));
  CHECK(data.class_names == Names{"1", "A", "a", "Été"});
  CHECK(values_in(all_of(*data.train).labels) == Values{3, 3, 3, 2, 1, 0, 0});
}

TEST_CASE("numbers are read as spreadsheets show them, and nothing else is") {
  CHECK(parse_number("(1,234.5)", DecimalMark::point) == -1234.5);
  CHECK(parse_number("\u22121.234,5 \u20ac", DecimalMark::comma) == -1234.5);
  CHECK(parse_number("12,34,567", DecimalMark::point) == 1234567);
  CHECK(parse_number("1,5E+03", DecimalMark::comma) == 1500);
  CHECK(parse_number("0,7 %", DecimalMark::comma) == 0.007);
  for (const char* word : {"", "-", "$", "1,5", "0,123", "1.2.3", "12 kg", "--1", "nan", "1e999",
                           "0x10", "2024-01-02"}) {
    CAPTURE(word);
    CHECK_FALSE(parse_number(word, DecimalMark::point));
  }
}

TEST_CASE_METHOD(Tables, "the host's locale changes no number") {
  struct German : std::numpunct<char> {
    [[nodiscard]] char do_decimal_point() const override { return ','; }
    [[nodiscard]] char do_thousands_sep() const override { return '.'; }
    [[nodiscard]] std::string do_grouping() const override { return "\3"; }
  };
  const Config table = config("x,y\n0.5,0\n2000.25,1\n", 1);
  const auto saved = [&] {
    MultiLayerNetwork network(table.network);
    (void)training_batches(network, table);
    network.save(*this / "m.safetensors");
    CHECK(predict_cells(network, {{"x", 1234.5}}) == predict_row(network, {{"x", "1234.5"}}));
    return std::pair(read_file(*this / "m.safetensors"),
                     predict_row(MultiLayerNetwork::load(*this / "m.safetensors"), {{"x", "0.5"}}));
  };
  const auto before = saved();
  std::locale::global(std::locale(std::locale::classic(), new German));
  const std::string compile =
      fmt::format("localedef -i de_DE -f ISO-8859-1 '{}/de'", path().string());
  setenv("LOCPATH", path().c_str(), 1);
  if (std::system(compile.c_str()) != 0 || std::setlocale(LC_NUMERIC, "de") == nullptr) {
    WARN("without Debian's package locales, only the C++ locale is tested");
  }
  unsetenv("LOCPATH");
  const auto after = saved();
  std::locale::global(std::locale::classic());
  CHECK(before == after);
  CHECK_THAT(after.first, Contains("1000.375"));
}

TEST_CASE("a model of format version 2 predicts from a raw row or table") {
  // price = 200 + 100 * (0.5 * (area - 50) / 10 + (1 in Bern, -1 in Chur))
  const auto model = MultiLayerNetwork::load(source_path("tests/fixtures/model_v2.safetensors"));
  CHECK(predict_row(model, {{"Town", "bern"}, {"area", "70"}, {"note", "x"}}).at(0) == 400);
  CHECK(predict_row(model, {{"town", "Chur"}, {"area", "45"}}).at(0) == 75);
  const TempFolder folder;
  folder.write("t.csv", "town;note;area\nBern;x;70\nChur;y;45,5\n");
  CHECK(values_in(predict_table(model, folder / "t.csv")) == Values{400, 77.5});
  CHECK_THAT(input_error_of([&] { (void)predict_row(model, {{"area", "1"}}); }),
             Contains("no column \"town\""));
  CHECK_THAT(input_error_of([&] { (void)predict_row(model, {{"area", ""}, {"town", ""}}); }),
             Contains("column \"area\": the cell is empty"));
}

TEST_CASE_METHOD(Tables, "regression is measured and predicted in the label's own units") {
  write("t.csv", "town,price,area\nBern,430,70\nChur,60,50\n");  // the model gives 400 and 100
  const std::string model = source_path("tests/fixtures/model_v2.safetensors").string();
  const Json result = run_json(fmt::format("eval '{}' t.csv", model));
  CHECK(result["rmse"].get<double>() == Approx(std::sqrt(1250.0)));
  CHECK(result["mae"].get<double>() == Approx(35));
  CHECK(result["r2"].get<double>() == Approx(1 - 2500.0 / (2 * 185 * 185)));
  CHECK(run(fmt::format("predict '{}' t.csv", model)) == "t.csv:2\t400\nt.csv:3\t100\n");
  (void)run(fmt::format("predict '{}' t.csv --out p.csv", model));
  CHECK(read_file(*this / "p.csv") == "file,row,value\n\"t.csv\",0,400\n\"t.csv\",1,100\n");
  (void)run(fmt::format("predict '{}' t.csv --out p.npy", model));
  CHECK(values_in(read_npy(*this / "p.npy")) == Values{400, 100});
  CHECK_THAT(lamina(fmt::format("predict '{}' t.csv --out t.csv", model)).err,
             Contains("replace an input"));
}

/// Its outputs are its inputs, before the activation.
MultiLayerNetwork pass_through(Index width, Loss loss, Activation activation) {
  MultiLayerNetwork network(
      NetworkConfig::builder()
          .input({width})
          .dtype(DType::float64)
          .layer(Output{.n_out = width, .activation = activation, .loss = loss})
          .build());
  network.set_parameter(
      "0.weight", width == 1 ? Tensor({1, 1}, Values{1}) : Tensor({2, 2}, Values{1, 0, 0, 1}));
  return network;
}

TEST_CASE("a single sigmoid output is two classes") {
  const auto network = pass_through(1, Loss::binary_cross_entropy,
                                    GENERATE(Activation::sigmoid, Activation::identity));
  const Tensor logits({4, 1}, Values{-1, 0.2, 3, -2});
  const Evaluation result = network.evaluate({logits, Tensor({4}, std::vector<Index>{0, 1, 1, 1})});
  CHECK(network.class_names() == Names{"0", "1"});
  CHECK(result.accuracy() == 0.75);
  CHECK(result.confusion(1, 0) == 1);
  CHECK(result.precision(0) == 0.5);
  CHECK(result.score() == network.evaluate({logits, Tensor({4, 1}, Values{0, 1, 1, 1})}).score());
}

TEST_CASE("several sigmoid outputs are judged one by one, and mse on numbers is regression") {
  const DataSet data{Tensor({3, 2}, Values{1, 2, -1, -2, 1, -1}),
                     Tensor({3, 2}, Values{1, 1, 0, 0, 1, 1})};
  const Evaluation labels =
      pass_through(2, Loss::binary_cross_entropy, Activation::sigmoid).evaluate(data);
  CHECK(labels.is_multi_label());
  CHECK(labels.accuracy() == Approx(2.0 / 3));
  CHECK(labels.recall(1) == 0.5);
  const auto network = pass_through(2, Loss::mse, Activation::identity);
  const Evaluation numbers = network.evaluate(data);
  CHECK(numbers.is_regression());
  CHECK(numbers.mae() == 1);
  CHECK(numbers.rmse() == Approx(std::sqrt(10.0 / 6)));
  CHECK(numbers.r2() == Approx((-0.5 - 12.5) / 2));
  CHECK_FALSE(
      network.evaluate({data.features, Tensor({3}, std::vector<Index>{1, 0, 0})}).is_regression());
  CHECK(pass_through(1, Loss::mse, Activation::identity)
            .evaluate({Tensor({2, 1}, Values{1, 2}), Tensor({2}, Values{-2.5, 2})})
            .mae() == 1.75);
}

}  // namespace
}  // namespace lamina::test
