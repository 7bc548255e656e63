// Plain text to continue.

#include <cmath>

#include <lamina/generate.hpp>
#include "core/encoding.hpp"
#include "loaders/text/plain_text.hpp"
#include "tests/training/jobs.hpp"

namespace lamina::test::plain_text {
namespace {

std::string verses(Index count, std::string_view line_break = "\n") {
  std::string text;
  for (Index n = 0; n < count; ++n) text += fmt::format("the café {{sings}}, 月 ok{}", line_break);
  return text;
}

ProposeOptions quickly() {
  return {.overrides = {"training.epochs=25", "network.layers[1].n_out=32",
                        "network.updater.learning_rate.initial=0.02"}};
}

TEST_CASE_METHOD(Job, "plain text is learnt and continued") {
  const MultiLayerNetwork model = trained(init("t.txt", verses(100), quickly()));
  CHECK_THAT(said, Contains("plain text to continue: 2300 characters"));
  CHECK(generate(model, {.prompt = "ok\nthe c", .length = 21, .temperature = 0}) ==
        "afé {sings}, 月 ok\nthe");
  CHECK_THAT(report(), Contains("nats for each character") && Contains("café {sings}"));

  const std::string wild = generate(model, {.length = 300, .temperature = 5, .seed = 1});
  CHECK(is_utf8(wild));
  CHECK(count_characters(wild) == 300);
  CHECK(wild == generate(model, {.length = 300, .temperature = 5, .seed = 1}));
  CHECK(wild != generate(model, {.length = 300, .temperature = 5, .seed = 2}));

  const Outcome outcome =
      lamina("generate run/model.safetensors --prompt 'Z ok\nthe caf' --length 4 --temperature 0");
  CHECK(outcome.out == "Z ok\nthe café {s\n");
  CHECK_THAT(outcome.err, Contains("does not know") && Contains("U+005A"));
  CHECK(lamina("generate run/model.safetensors --prompt the --temperature -1").out == "");
  CHECK_THAT(lamina("predict run/model.safetensors t.txt").err, Contains("lamina generate"));
  CHECK(Json::parse(run("eval run/model.safetensors t.txt --json"))["characters"] == 2299);
}

TEST_CASE_METHOD(Job, "a text's score is the mean over its characters, however its lines end") {
  Config config = init("t.txt", verses(20), quickly());
  config.training.epochs = 1;
  const MultiLayerNetwork model = trained(config);
  // It is scored in two pieces, of which the second is short.
  const std::vector ids = character_ids(verses(45), model.preprocessing().text.value()).ids;
  double total = 0;
  for (const auto& [first, steps] : {std::pair<Index, Index>{0, 1024}, {1024, 10}}) {
    const std::vector<Index> piece(ids.begin() + first, ids.begin() + first + steps);
    const Tensor odds = model.output(Tensor({1, steps}, piece));
    for (Index t = 0; t < steps; ++t) total -= std::log(odds.at(ids[first + t + 1] * steps + t));
  }
  const double loss = score(model, verses(45), "new.txt").score();
  CHECK(loss == Approx(total / 1034).epsilon(1e-4));
  CHECK(score(model, "\xef\xbb\xbf" + verses(45, "\r\n"), "new.txt").score() == loss);
  CHECK(score(model, "the cafe\u0301" + verses(45).substr(9), "new.txt").score() == loss);
}

TEST_CASE_METHOD(Job, "the end of a text is held out, and its run resumes") {
  const Config config = init("t.txt", verses(100) + "QQ", quickly());
  const OpenedData data = open_data(config);
  CHECK(std::ranges::count(data.preprocessing.text.value().characters, "Q") == 0);
  CHECK_THAT(data.warnings.at(0), Contains("does not know, all taken as one: 2"));
  CHECK_THAT(data.validation->name(0), Catch::EndsWith("from character 2049"));
  check_shares(config);
  check_resumes(config);
}

TEST_CASE_METHOD(Job, "attention writes on past its window, but may not read ahead") {
  init("t.txt", verses(100), quickly());
  Json& layers = written["network"]["layers"];
  written["network"]["input"] = {16};
  layers[1] = {{"type", "position_embedding"}};
  layers[2] = {{"type", "attention"}, {"heads", 4}};
  write("c.json", written.dump());
  CHECK_THAT(input_error_of([&] { (void)open_data(Config::load(*this / "c.json")); }),
             Contains("needs the whole sequence"));
  const MultiLayerNetwork model = trained(
      Config::load(*this / "c.json", {"network.layers[2].causal=true", "runtime.threads=1"}));
  CHECK(generate(model, {.prompt = verses(1), .length = 69, .temperature = 0}) == verses(3));
}

TEST_CASE_METHOD(Job, "a table in a .txt file is still a table") {
  const Config config = init("t.txt", table_of("x\ty", 16, [](Index row) {
                               return fmt::format("{}\t{}", row * row % 7, row % 2);
                             }));
  CHECK(config.data.train.value().type == DataFormat::csv);
  CHECK_THAT(input_error_of([&] { (void)generate(trained(config)); }),
             Contains("not trained on plain text"));
  CHECK_THAT(input_error_of([&] { init("t.txt", "Too short."); }), Contains("too few"));
  CHECK_THAT(input_error_of([&] { init("t.txt", verses(9) + "caf\xe9"); }),
             Contains("line 10") && Contains("data.text.encoding"));
}

TEST_CASE_METHOD(Job, "a text with braces is not taken for a config") {
  write("code.cpp", "// A program.\nint main() { return 0; }\n");
  write("braces.txt", "{a} and {b}\n");
  write("settings", "// A config.\n{ \"data\": {} }\n");
  CHECK(data_source_at(*this / "code.cpp"));
  CHECK(data_source_at(*this / "braces.txt"));
  CHECK_FALSE(data_source_at(*this / "settings"));
}

}  // namespace
}  // namespace lamina::test::plain_text
