// Columns of free text.

#include "loaders/tables/tokens.hpp"
#include "tests/training/jobs.hpp"

namespace lamina::test::table_text {
namespace {

using Words = std::vector<std::string>;

/// One word among others that mean nothing gives the mood away.
std::string remark(Random& random, const Words& words, std::string_view space, bool is_glad) {
  std::string text;
  const Index telling = random.below(7);
  for (Index place = 0; place < 7; ++place) {
    text += words[place == telling ? (is_glad ? 0 : 1) : 2 + random.below(std::ssize(words) - 2)];
    text += space;
  }
  return text;
}

const Words english{"good", "bad", "the", "soup", "was", "very", "and", "bread", "today", "here"};
const Words chinese{"好", "差", "这", "汤", "很", "和", "面", "今", "天", "里"};

TEST_CASE("words are found in any script") {
  CHECK(words_of("Don’t STOP, Straße  ４2!") ==
        Words{"don", "'", "t", "stop", ",", "strasse", "42", "!"});
  CHECK(words_of("Cafe\u0301 ПРИВЕТ") == Words{"café", "привет"});
  CHECK(words_of("很好ok的") == Words{"很", "好", "ok", "的"});
  CHECK(words_of("ไม่ดี") == Words{"ไ", "ม่", "ดี"});
  CHECK(words_of("हिन्दी भाषा") == Words{"हिन्दी", "भाषा"});
  CHECK(words_of("\u0301 a\xff-") == Words{"a", "-"});
}

TEST_CASE_METHOD(Job, "text alone is learnt, with or without spaces") {
  const bool has_spaces = GENERATE(true, false);
  const auto remarks = [&](std::uint64_t seed) {
    Random random(seed);
    return table_of("mood,remark", 200, [&](Index row) {
      return fmt::format(
          "{},{}", row % 2 == 0 ? "glad" : "sad",
          remark(random, has_spaces ? english : chinese, has_spaces ? " " : "", row % 2 == 0));
    });
  };
  const Config config = init("t.csv", remarks(1), {.overrides = {"training.epochs=20"}});
  CHECK(written["data"]["table"]["text"] == Words{"remark"});
  const MultiLayerNetwork model = trained(config);
  CHECK(score(model, remarks(2)).accuracy() > 0.97);

  const Tensor blank = predict(model, "id,remark\n1,\n2,quite unheard-of\n").outputs();
  CHECK(blank.at(0) == blank.at(2));
  CHECK(said == "");
  const std::string word = has_spaces ? " good" : "好";
  CHECK(top_classes(model, predict_row(model, {{"remark", word}}))[0][0].name == "glad");
  const Tensor cut = predict(model, "id,remark\n1," + std::string(20'000, 'x') + word).outputs();
  CHECK(cut.at(0) == blank.at(0));
  CHECK_THAT(said, Contains("texts that are cut short (data.table.text_length): 1"));
}

TEST_CASE_METHOD(Job, "text and other columns are learnt together") {
  const auto orders = [](std::uint64_t seed) {
    Random random(seed);
    return table_of("remark,size,price", 300, [&](Index row) {
      const double size = random.normal();
      return fmt::format("{},{:.3f},{:.3f}", remark(random, english, " ", row % 2 == 0), size,
                         (row % 2 == 0 ? 2 : 0) + 2 * std::abs(size));
    });
  };
  const Config config = init("t.csv", orders(1), {.overrides = {"training.epochs=40"}});
  CHECK(score(trained(config), orders(2)).r2() > 0.85);
  check_shares(config);
  check_resumes(config);
  CHECK(Config::from_json(config.to_json()).data.table == config.data.table);
}

TEST_CASE_METHOD(Job, "tokens come from the training rows, and the text columns can be named") {
  const std::string table = table_of("tag,note,y", 40, [](Index row) {
    return fmt::format("w{0} w{0},this is note number {1} of many,{2}", row / 2, row, row % 2);
  });
  init("t.csv", table, {.overrides = {"data.table.text=[]"}});
  CHECK(written["data"]["table"]["ignore"] == Words{"note"});

  const OpenedData data = open_data(init("t.csv", table, {.text = {"tag"}}));
  const TablePreprocessing& learnt = data.preprocessing.table.value();
  REQUIRE(learnt.columns.size() == 1);
  const TextEncoding& text = learnt.columns[0].text.value();
  CHECK(text.rows == data.train->size());
  // Each tag is in two rows, so one that has a row held out is in too few.
  DataSet held_out;
  REQUIRE(data.validation->batches_in_order()->next(held_out));
  CHECK_FALSE(text.tokens.empty());
  CHECK(std::ranges::max(held_out.features.values<float>()) == 0);

  CHECK_THAT(input_error_of([&] { init("t.csv", table, {.text = {"notes"}}); }),
             Contains("did you mean \"note\""));
}

TEST_CASE_METHOD(Job, "a file of only texts gives a row for each, whatever they hold") {
  const auto model =
      trained(init("t.csv",
                   table_of("text,label", 40,
                            [](Index row) {
                              return fmt::format("this one is {} number {},{}",
                                                 row % 2 == 0 ? "great" : "awful", row, row % 2);
                            }),
                   {.overrides = {"training.epochs=2"}}));
  const Tensor outputs = predict(model, "text\ngreat; one\n\"\"\nawful; one\n").outputs();
  REQUIRE(outputs.shape()[0] == 3);
  CHECK(Tensor(outputs.rows(1, 1)) == predict_row(model, {{"text", ""}}));
  CHECK(Tensor(outputs.rows(2, 1)) == predict_row(model, {{"text", "awful; one"}}));
  CHECK(predict(model, "text\n\"great\none\"\n\nawful\n").outputs().shape()[0] == 2);
  CHECK_THAT(said, Contains("empty lines, which are not taken as rows: 1; the first is line 4"));
}

}  // namespace
}  // namespace lamina::test::table_text
