// Data as `init` meets it: columns of unknown kinds, dates, series, free text and plain text.

#include <fmt/core.h>

#include <sstream>

#include <lamina/training.hpp>
#include "tests/fuzz/parsers.hpp"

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

template <class Row>
std::string table_of(const std::string& header, const Row& row) {
  std::string table = header + "\n";
  for (int n = 0; n < 28; ++n) table.append(row(n)).append("\n");
  return table;
}

}  // namespace

void parse_init(std::string_view bytes, const TempFolder& folder) {
  const std::vector<std::string> parts = parts_of(bytes);
  // A table of 100 rows would start trials, which only slow the search.
  if (parts.size() != 2 || std::ranges::count_if(parts[1], [](char c) { return c < ' '; }) > 90)
    return;
  const bool is_plain = parts[0].empty();
  const std::string name = is_plain ? "input.txt" : "input.csv";
  folder.write(name, parts[1]);
  const ProposeOptions options = options_in(parts[0]);
  if (options.forecast > 30) return;
  const Config config = propose(folder / name, options).config;

  MultiLayerNetwork network(config.network, {.helpers = Helpers::cpu, .threads = 1});
  const auto batches = training_batches(network, config);
  batches->reset(0);
  for (DataSet batch; batches->next(batch);) continue;
  if (is_plain) return;
  (void)predict_files(network, {folder / name}, {.keeps_all = true}).to_csv();
  std::istringstream stream(parts[1]);
  (void)predict_files(network, {"-"}, {.stream = &stream}).to_json();
}

Seeds init_seeds() {
  const std::string mixed = table_of("day,town,x,y,z", [](int n) {
    return fmt::format("2024-02-{:02},t{},{},{},{}", n + 1, n % 7, n % 5 == 0 ? "NA" : "1.5", n % 2,
                       n * n % 13);
  });
  const std::string notes = table_of("note;when;y", [](int n) {
    return fmt::format("\"né {} 字 to w{}\";{}.3.2021 10:{:02};{}", n, n % 3, n + 1, n,
                       n % 2 == 0 ? "yes" : "no");
  });
  const std::string series =
      table_of("id,a,y", [](int n) { return fmt::format("s{},{},{}", n / 3, n % 5, n / 3 % 2); });
  const std::string months = table_of("month,v", [](int n) {
    return fmt::format("{}-{:02},{}", 2020 + n / 12, n % 12 + 1, n * 7 % 11);
  });
  const std::string verse =
      table_of("Ünë", [](int n) { return fmt::format("the {} cats sat on the mat", n); });
  return {joined({"label y", mixed}),
          joined({"label y group town", mixed}),
          joined({"label z also y regression time day", mixed}),
          joined({"label y text note", notes}),
          joined({"label y sequence id", series}),
          joined({"label v forecast 2", months}),
          joined({"", verse})};
}

}  // namespace lamina::test::fuzz
