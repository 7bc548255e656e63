// Data as `init` meets it: columns of unknown kinds, dates, series, free text and plain text.

#include <fmt/core.h>

#include <sstream>

#include <lamina/training.hpp>
#include "tests/fuzz/parsers.hpp"
#include "tests/support/tables.hpp"

namespace lamina::test::fuzz {
namespace {

/// Words such as "label y forecast 2". Others are passed over.
ProposeOptions options_in(const std::string& line) {
  ProposeOptions options{.threads = 1};
  std::istringstream words(line);
  for (std::string word; words >> word;) {
    if (word == "label") words >> options.label;
    if (word == "also") words >> options.more_labels.emplace_back();
    if (word == "text") words >> options.text.emplace_back();
    if (word == "sequence") words >> options.sequence;
    if (word == "forecast") words >> options.forecast;
    if (word == "group") words >> options.group;
    if (word == "time") words >> options.time;
    if (word == "regression") options.is_regression = true;
  }
  return options;
}

/// Each is the words for `options_in`, and a file.
std::vector<std::pair<std::string, std::string>> data_of_each_kind() {
  constexpr Index rows = 28;
  const std::string mixed = table_of("day,town,x,y,z", rows, [](Index n) {
    return fmt::format("2024-02-{:02},t{},{},{},{}", n + 1, n % 7, n % 5 == 0 ? "NA" : "1.5", n % 2,
                       n * n % 13);
  });
  const std::string notes = table_of("note;when;y", rows, [](Index n) {
    return fmt::format("\"né {} 字 to w{}\";{}.3.2021 10:{:02};{}", n, n % 3, n + 1, n,
                       n % 2 == 0 ? "yes" : "no");
  });
  const std::string series = table_of(
      "id,a,y", rows, [](Index n) { return fmt::format("s{},{},{}", n / 3, n % 5, n / 3 % 2); });
  const std::string months = table_of("month,v", rows, [](Index n) {
    return fmt::format("{}-{:02},{}", 2020 + n / 12, n % 12 + 1, n * 7 % 11);
  });
  const std::string verse =
      table_of("Ünë", rows, [](Index n) { return fmt::format("the {} cats sat on the mat", n); });
  return {{"label y", mixed},
          {"label y group town", mixed},
          {"label z also y regression time day", mixed},
          {"label y text note", notes},
          {"label y sequence id", series},
          {"label v forecast 2", months},
          {"", verse}};
}

Config config_for(const std::string& words, const std::string& content, const TempFolder& folder) {
  const char* name = words.empty() ? "input.txt" : "input.csv";
  folder.write(name, content);
  return propose(folder / name, options_in(words)).config;
}

/// With the fewest weights that take the same data, so that most of a model's bytes are structure.
Config small_config_for(const std::string& words, const std::string& content,
                        const TempFolder& folder) {
  Config config = config_for(words, content, folder);
  const NetworkConfig& network = config.network;
  auto builder = NetworkConfig::builder().input(network.input);
  if (const auto* ids = network.layers.front().config.get_if<Embedding>()) {
    builder.layer(Embedding{.vocabulary = ids->vocabulary, .n_out = 1});
    builder.layer(Conv1D{.n_out = ids->vocabulary, .kernel = 1});
  } else if (network.input.rank() > 1) {
    builder.layer(GlobalPool{});
  }
  config.network = builder.layer(network.layers.back().config).build();
  return config;
}

}  // namespace

void parse_init(std::string_view bytes, const TempFolder& folder) {
  const std::vector<std::string> parts = parts_of(bytes);
  // A table of 100 rows would start trials, which only slow the search.
  if (parts.size() != 2 || std::ranges::count_if(parts[1], [](char c) { return c < ' '; }) > 90)
    return;
  if (options_in(parts[0]).forecast > 30) return;
  const Config config = config_for(parts[0], parts[1], folder);

  MultiLayerNetwork network(config.network, one_thread);
  const auto batches = training_batches(network, config);
  batches->reset(0);
  for (DataSet batch; batches->next(batch);) continue;
  if (parts[0].empty()) return;
  (void)predict_files(network, {config.data.train->path}, {.keeps_all = true}).to_csv();
  std::istringstream stream(parts[1]);
  (void)predict_files(network, {"-"}, {.stream = &stream}).to_json();
}

Seeds init_seeds() {
  Seeds seeds;
  for (const auto& [words, content] : data_of_each_kind())
    seeds.push_back(joined({words, content}));
  return seeds;
}

Seeds proposed_configs() {
  const TempFolder folder;
  Seeds seeds;
  for (const auto& [words, content] : data_of_each_kind()) {
    seeds.push_back(small_config_for(words, content, folder).to_json());
  }
  return seeds;
}

Seeds proposed_model_seeds() {
  const TempFolder folder;
  Seeds seeds;
  for (const auto& [words, content] : data_of_each_kind()) {
    seeds.push_back(model_with_input(small_config_for(words, content, folder), content, folder));
  }
  return seeds;
}

}  // namespace lamina::test::fuzz
