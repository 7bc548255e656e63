// Predictions that carry columns, and those for a table that arrives in pieces.

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <istream>
#include <string>
#include <utility>
#include <vector>

#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include <lamina/array_files.hpp>
#include <lamina/loaders.hpp>
#include <lamina/prediction_writer.hpp>
#include "core/json.hpp"
#include "loaders/tables/records.hpp"
#include "tests/support/files.hpp"
#include "tests/support/pictures.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;
using Catch::StartsWith;

/// A text that arrives `size` bytes at a time. `on_wait` is called before each piece, and before
/// the end.
class Trickle : public std::streambuf {
 public:
  Trickle(std::string text, std::size_t size) : text_(std::move(text)), size_(size) {}

  std::function<void()> on_wait;

 private:
  int_type underflow() override {
    if (on_wait) on_wait();
    if (given_ == text_.size()) return traits_type::eof();
    char* start = &text_[given_];
    given_ = std::min(given_ + size_, text_.size());
    setg(start, start, text_.data() + given_);
    return traits_type::to_int_type(*start);
  }

  std::string text_;
  std::size_t size_;
  std::size_t given_ = 0;
};

class CarriedColumns : public TempFolder {
 public:
  /// Also saves it as m.safetensors. `source` has further keys of the training data.
  MultiLayerNetwork model_of(std::string_view layers, std::string_view source,
                             std::string_view table, std::string_view input = "[3]") const {
    write("c.json", fmt::format(R"({{"network": {{"input": {}, "layers": [{}]}},
      "data": {{"train": {{"type": "csv", "path": "t.csv", {}}}, "table": {{{}}}}}}})",
                                input, layers, source, table));
    const Config config = Config::load(*this / "c.json");
    MultiLayerNetwork network(config.network, {.threads = 1});
    (void)training_batches(network, config);
    network.save(*this / "m.safetensors");
    return network;
  }

  MultiLayerNetwork classifier(std::string_view head = R"("n_out": 2)") const {
    write("t.csv", "x,town,y\n-1.5,Bern,no\n1,Chur,row\n2,Bern,row\n");
    return model_of(fmt::format(R"({{"type": "output", {}}})", head), R"("label": "y")",
                    R"("empty_cells": "fill", "unseen_categories": "ignore",
                       "ragged_rows": "skip", "extra_rows": "skip")");
  }

  static Records rows_of(std::string_view csv) { return parse_records(csv, {}, 100).records; }
};

TEST_CASE_METHOD(CarriedColumns, "kept cells are as they were written, beside their own answers") {
  (void)classifier();
  write("n.csv",
        "id,x,town,class\n007,-1e-2,Bern,\" a \"\"b\"\"\r\nc\"\nshort,1\n=1+1,\"-1,5\",Chur,-\n");
  const std::string csv =
      run("predict m.safetensors n.csv --keep-all --set data.table.stray_text=missing");
  CHECK_THAT(csv, StartsWith(R"(file,row,"id","x","town","input_class",class,probability)"
                             "\n"));
  CHECK_THAT(csv, Contains(",0,\"007\",\"-1e-2\",\"Bern\",\" a \"\"b\"\"\r\nc\","));
  CHECK_THAT(csv, Contains(R"(,1,"short","1","","",,)"
                           "\n"));
  CHECK_THAT(csv, Contains(R"(,2,"'=1+1","-1,5","Chur","'-",)"));
  const Json items = Json::parse(run(
      "predict m.safetensors n.csv --keep ID --keep id --json --set data.table.stray_text=missing"))
      ["predictions"];
  CHECK(items[2]["columns"] == Json{{"id", "=1+1"}});
}

TEST_CASE_METHOD(CarriedColumns, "each class gets a column with its probability") {
  const MultiLayerNetwork model = classifier(GENERATE(
      R"("n_out": 2)", R"("n_out": 1, "loss": "binary_cross_entropy", "activation": "identity")"));
  const Predictions all = predict_files(model, {*this / "t.csv"}, {.probabilities = true});
  CHECK_THAT(all.to_csv(), StartsWith(R"(file,row,class,probability,"no","class_row")"));
  const Records rows = rows_of(all.to_csv());
  const Json items = Json::parse(all.to_json())["predictions"];
  const auto classes = top_classes(model, all.outputs(), 2);
  for (Index n = 0; n < 3; ++n) {
    for (const PredictedClass& one : classes[n]) {
      CHECK(std::stod(std::string(rows.cell(n + 1, 4 + one.id))) == Approx(one.probability));
      CHECK(items[n]["classes"][one.id]["probability"] == one.probability);
    }
  }
}

TEST_CASE_METHOD(CarriedColumns, "a series keeps its first row, also from standard input") {
  write("t.csv", "id,at,x,y\na,mon,1,2\nb,tue,2,5\na,wed,3,2\nb,thu,1,5\n");
  (void)model_of(
      R"({"type": "global_pool"}, {"type": "output", "n_out": 1, "loss": "mse", "activation": "identity"})",
      R"("label": "y")", R"("sequence": "id", "ignore": ["at"])", "[1, 2]");
  const std::string csv = run("predict m.safetensors - --keep at < t.csv");
  CHECK_THAT(csv, Contains(R"("stdin",0,"a","mon",)") && Contains(R"("stdin",1,"b","tue",)"));
  CHECK_THAT(lamina("predict m.safetensors t.csv --probabilities").err,
             Contains("leave --probabilities out"));
}

TEST_CASE_METHOD(CarriedColumns, "an image keeps its own row when others cannot be read") {
  for (const char* name : {"a", "b", "c"}) {
    write(fmt::format("p/{}.png", name),
          png_of(painted({2, 2}, 1, [&](Index, Index, Index) { return name[0]; })));
  }
  write("t.csv", "file,y\na.png,cat\nb.png,dog\nc.png,dog\n");
  (void)model_of(R"({"type": "output", "n_out": 2})", R"("label": "y", "images": "p")", "",
                 "[1, 2, 2]");
  write("p/b.png", "broken");
  write("n.csv", "file,id\nabsent.png,1\nb.png,2\nc.png,3\n");
  for (const char* input : {"n.csv", "- < n.csv"}) {
    const Records rows =
        rows_of(run(fmt::format("predict m.safetensors {} --images p --keep-all --probabilities "
                                "--set data.images.unreadable=skip",
                                input)));
    REQUIRE(rows.size() == 2);
    CHECK(rows.cell(0, 1) == "input_file");
    CHECK(rows.cell(0, 6) == "dog");
    CHECK(rows.cell(1, 2) == "3");
  }
  CHECK_THAT(lamina("predict m.safetensors p --keep id").err, Contains("leave --keep and"));
}

TEST_CASE_METHOD(CarriedColumns, "columns that cannot be given are refused with the remedy") {
  (void)classifier();
  const auto [arguments, remedy] = GENERATE(table<std::string, std::string>({
      {"t.csv --keep twon", "did you mean \"town\""},
      {"t.csv --keep x --out p.npy", "end the name with .csv or .json"},
      {"t.csv --probabilities --out p/", "end --out with .csv or .json"},
      {"t.csv --probabilities --layer input", "leave --probabilities out"},
      {"- - < t.csv", "only once"},
      {"- < /dev/null", "stdin: the file is empty"},
  }));
  const Outcome outcome = lamina("predict m.safetensors " + arguments);
  CHECK(outcome.status == 2);
  CHECK(outcome.out.empty());
  CHECK_THAT(outcome.err, Contains(remedy));
}

TEST_CASE_METHOD(CarriedColumns, "the layer named input gives what the network is given") {
  const MultiLayerNetwork model = classifier();
  (void)run("predict m.safetensors t.csv --layer input --out x.npy");
  CHECK(model.output(read_npy(*this / "x.npy")) == predict_table(model, *this / "t.csv"));
}

TEST_CASE_METHOD(CarriedColumns, "a stream gives what its file gives, however it is cut up") {
  const MultiLayerNetwork model = classifier();
  const std::string text = GENERATE("x,town\n1,Bern\n2,Chur",
                                    "\xef\xbb\xbfPrices\r\n\r\nid;x;town\r\n;kg;\r\na;1;"
                                    "Bern\r\n\"b\r\n\"\"c\"\"\";2,5;Z\xc3\xbcrich\r\nd;;Genf\r\n",
                                    "id,x,town\ra,1,Bern\rb,2\rid,x,town\rc,3,Chur\rd,4,5,6\r27\" "
                                    "e,5,Bern\rf,6,Chur\rTotal,21,\rFrom the office,,\r",
                                    "\"x\",\"town\"\n\"1\",1,Bern\n\"2\",2,Chur\n");
  write("stdin", text);
  std::vector<std::string> warnings;
  PredictionOptions options{
      .on_warning =
          [&](const std::string& line) { warnings.push_back(line.substr(line.find("stdin"))); },
      .keeps_all = true};
  const Predictions file = predict_files(model, {*this / "stdin"}, options);
  std::vector<std::string> expected = std::exchange(warnings, {});
  std::ranges::sort(expected);
  const Json items = Json::parse(file.to_json())["predictions"];
  for (const std::size_t size : {1, 7, 30, 1000}) {
    CAPTURE(text, size);
    Trickle pieces(text, size);
    std::istream stream(&pieces);
    options.stream = &stream;
    const Json streamed =
        Json::parse(predict_files(model, {"-"}, options).to_json())["predictions"];
    REQUIRE(streamed.size() == items.size());
    for (std::size_t n = 0; n < items.size(); ++n) {
      for (const char* key : {"row", "line", "columns", "top"})
        CHECK(streamed[n][key] == items[n][key]);
    }
    std::ranges::sort(warnings);
    CHECK(std::exchange(warnings, {}) == expected);
  }
}

TEST_CASE_METHOD(CarriedColumns, "each row of a stream is answered before the next is awaited") {
  const MultiLayerNetwork model = classifier();
  Trickle rows("x,town\n1,Bern\n2,Chur\n3,Bern\n", 7);
  std::istream stream(&rows);
  std::string printed;
  std::vector<Index> answers;
  rows.on_wait = [&] { answers.push_back(std::ranges::count(printed, '\n')); };
  write_predictions(model, {"-"}, {.stream = &stream},
                    {.print = [&](std::string_view text) { printed += text; }});
  CHECK(answers == std::vector<Index>{0, 0, 1, 2, 3});
}

TEST_CASE_METHOD(CarriedColumns, "a fault late in a stream has its true line") {
  const MultiLayerNetwork model = classifier();
  const auto [text, message] = GENERATE(table<std::string, std::string>({
      {"x,town\r\n1,Bern\r\n\r\nten,Bern\r\n", "stdin: line 4, column 1"},
      {"x,town\r\n1,Bern\r\n2,Z\xfcrich\r\n", "stdin: line 3: the text is not in the encoding"},
      {"x,town\n1,Bern\n2,\"Chur\n3,Bern\n", "stdin: line 3: a double quote"},
      {"x;town\n1.234;Bern\n2,5;Bern\n", "stdin: line 3: the rows up to here show another decimal"},
  }));
  Trickle bytes(text, 1);
  std::istream stream(&bytes);
  CHECK_THAT(input_error_of([&] { (void)predict_files(model, {"-"}, {.stream = &stream}); }),
             StartsWith(message));
}

TEST_CASE_METHOD(CarriedColumns,
                 "a pipe is read by its name, and a closed one ends the program quietly") {
  (void)classifier();
  CHECK_THAT(lamina("predict m.safetensors /dev/stdin", "cat t.csv |").out,
             Contains("/dev/stdin:4\t"));
  const Outcome outcome =
      lamina("predict m.safetensors - 2>errors | head -n 1", "(echo x,town; yes 1,Bern) |");
  CHECK_THAT(outcome.out, StartsWith("stdin:2\t"));
  CHECK(read_file(*this / "errors").empty());
}

}  // namespace
}  // namespace lamina::test
