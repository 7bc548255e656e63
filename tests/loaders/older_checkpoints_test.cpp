#include <fmt/core.h>

#include <catch2/catch.hpp>

#include "nn/model/model_file.hpp"
#include "tests/support/files.hpp"
#include "tests/support/pictures.hpp"

namespace lamina::test::older_checkpoints {
namespace {

TEST_CASE_METHOD(TempFolder,
                 "a run that was begun with a PNG's gamma applied warns as it resumes") {
  write("p/a/1.png", png_of(Picture({4, 4}, 1), {.gamma = 1}));
  write("p/b/1.png", png_of(Picture({4, 4}, 1)));
  write("c.json", R"({"network": {"input": [1, 4, 4], "layers": [{"type": "output", "n_out": 2}]},
                      "data": {"train": {"type": "image_folder", "path": "p"}}})");
  const auto messages_up_to = [&](int epochs) {
    const Outcome outcome = lamina(fmt::format(
        "train c.json --out run --resume --threads 1 --set training.epochs={}", epochs));
    REQUIRE(outcome.status == 0);
    return outcome.err;
  };
  CHECK_THAT(messages_up_to(1), !Catch::Contains("gamma"));
  CHECK_THAT(messages_up_to(2), !Catch::Contains("gamma"));

  const std::filesystem::path path = *this / "run/checkpoint.safetensors";
  Model checkpoint = read_model(path);
  checkpoint.preprocessing.input_range.reset();
  write_model(path, checkpoint);
  CHECK_THAT(messages_up_to(3), Catch::Contains("1 image has a gamma"));
}

}  // namespace
}  // namespace lamina::test::older_checkpoints
