// Tables that name pictures, and models that carry the preprocessing of pictures.

#include <fmt/core.h>

#include <lamina/loaders.hpp>
#include "tests/fuzz/parsers.hpp"
#include "tests/support/pictures.hpp"
#include "tests/support/tables.hpp"

namespace lamina::test::fuzz {
namespace {

constexpr Index picture_count = 6;

std::string picture(Index n) {
  return png_of(painted({4, 5}, 1, [&](Index y, Index x, Index) { return (y + x + n) % 2; }));
}

void lay_out_pictures(const TempFolder& folder) {
  if (std::filesystem::exists(folder / "photos")) return;
  for (Index n = 0; n < picture_count; ++n) {
    folder.write(fmt::format("photos/f{}/00{}.png", n % 2, n), picture(n));
  }
}

Config config_with(const std::string& network, const std::string& data, const TempFolder& folder) {
  folder.write("c.json", fmt::format(R"({{"network": {{"input": [1, 4, 4], "layers": [{}]}},
    "data": {}, "runtime": {{"threads": 1}}}})",
                                     network, data));
  return Config::load(folder / "c.json");
}

/// The header chooses the kind of labels.
Config config_for_table(std::string_view table, const TempFolder& folder) {
  const auto has = [&](const char* column) { return table.find(column) != std::string::npos; };
  std::string head = R"("n_out": 2)";
  std::string label = R"("y")";
  if (has("price")) {
    head = R"("n_out": 1, "activation": "identity", "loss": "mse")";
    label = R"("price")";
  } else if (has("tags") || has("red")) {
    head += R"(, "activation": "sigmoid", "loss": "binary_cross_entropy")";
    label = has("tags") ? R"("tags", "label_separator": ";")" : R"(["red", "big"])";
  }
  lay_out_pictures(folder);
  folder.write("input.csv", table);
  return config_with(
      fmt::format(R"({{"type": "output", {}}})", head),
      fmt::format(R"({{"train": {{"type": "csv", "path": "input.csv", "images": "photos",
        "label": {}}}, "images": {{"unreadable": "{}"}}}})",
                  label, table.size() % 2 == 0 ? "skip" : "error"),
      folder);
}

}  // namespace

void parse_image_table(std::string_view bytes, const TempFolder& folder) {
  const Config config = config_for_table(bytes, folder);
  MultiLayerNetwork network(config.network, config.runtime);
  const auto batches = training_batches(network, config);
  batches->reset(0);
  for (DataSet batch; batches->next(batch);) (void)network.score(batch);
  (void)predict_files(network, {folder / "input.csv"},
                      {.images = folder / "photos", .keeps_all = true})
      .to_csv();
}

Seeds image_table_seeds() {
  return {
      table_of("file,y", picture_count,
               [](Index n) { return fmt::format("f{0}/00{1}.png,c{0}", n % 2, n); }),
      table_of("id;price", picture_count, [](Index n) { return fmt::format("{0};{0},5", n); }),
      table_of("file,tags", picture_count,
               [](Index n) { return fmt::format("00{}.PNG,{}", n, n % 2 == 0 ? "a;b" : "['a']"); }),
      table_of("path,red,big", picture_count, [](Index n) {
        return fmt::format("C:\\old\\f{0}\\00{1}.png,{0},{2}", n % 2, n, n / 3);
      })};
}

Seeds picture_model_seeds() {
  const TempFolder folder;
  Seeds seeds;
  for (const std::string& table : image_table_seeds()) {
    seeds.push_back(model_with_input(config_for_table(table, folder), picture(0), folder));
  }
  const Config masks = config_with(
      R"({"type": "conv2d", "n_out": 2, "kernel": 1}, {"type": "loss"})",
      R"({"train": {"type": "image_folder", "path": "photos", "masks": "masks"}})", folder);
  std::filesystem::copy(folder / "photos", folder / "masks",
                        std::filesystem::copy_options::recursive);
  seeds.push_back(model_with_input(masks, picture(0), folder));
  return seeds;
}

}  // namespace lamina::test::fuzz
