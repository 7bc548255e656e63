#include "training/propose/column_split.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <set>
#include <string_view>

#include <lamina/error.hpp>
#include "loaders/tables/row_groups.hpp"
#include "loaders/tables/split_keys.hpp"

namespace lamina::training {
namespace {

bool asks_for_column_split(const ProposeOptions& options) {
  return !options.group.empty() || !options.time.empty();
}

const char* split_key_of(const ProposeOptions& options) {
  return options.time.empty() ? "group" : "time";
}

/// As the sheet spells it. Throws InputError if there is none, or if it is a label.
std::string name_of_split_column(const Draft& draft, const Sheet& sheet,
                                 const ProposeOptions& options) {
  const std::string role = fmt::format("the split's {}", split_key_of(options));
  const std::string& name =
      sheet.names()[sheet.column(options.time.empty() ? options.group : options.time, role)];
  for (const Json& label : draft.data["train"]["label"]) {
    if (label != name) continue;
    throw InputError(
        fmt::format("the label {} cannot also be {}; choose another label", in_quotes(name), role));
  }
  return name;
}

/// One set of a split, with the keys of all examples.
struct KeyedSet {
  std::string_view name;
  const std::optional<DataSource>& source;
  const std::vector<Index>& examples;
  const std::vector<Index>& keys;
};

void report_held_groups(Draft& draft, const KeyedSet& set) {
  std::set<Index> held;
  for (const Index example : set.examples) held.insert(set.keys[example]);
  const Index groups = std::ranges::max(set.keys) + 1;
  const std::string column = split_column(set.source);
  draft.lines.push_back(fmt::format(
      "the {} data is whole groups of {}: {} of the {}, with {} of the {} examples", set.name,
      in_quotes(column), held.size(), groups, set.examples.size(), set.keys.size()));
  draft.findings["held_out"][set.name] = {
      {"group", column}, {"examples", set.examples.size()}, {"groups", held.size()}};
}

void report_held_times(Draft& draft, const Sheet& sheet, const KeyedSet& set) {
  const std::string name = split_column(set.source);
  const Index column = sheet.column(name, "the split's time");
  const RowGroups examples(sheet);
  const auto [first, last] =
      std::ranges::minmax(set.examples, {}, [&](Index example) { return set.keys[example]; });
  const std::string_view from = sheet.text(examples[first].back(), column);
  const std::string_view to = sheet.text(examples[last].back(), column);
  draft.lines.push_back(fmt::format(
      "the {} data is later than the training data: {} of the {} examples, {} {} from {} to {}",
      set.name, set.examples.size(), set.keys.size(), examples.are_series() ? "ending at" : "with",
      in_quotes(name), in_quotes(from), in_quotes(to)));
  draft.findings["held_out"][set.name] = {
      {"time", name}, {"examples", set.examples.size()}, {"from", from}, {"to", to}};
}

void report_keyed_set(Draft& draft, const Sheet& sheet, const KeyedSet& set) {
  if (!set.source || set.source->type != DataFormat::split) return;
  if (!set.source->time.empty()) return report_held_times(draft, sheet, set);
  if (!set.source->group.empty()) return report_held_groups(draft, set);
  draft.lines.push_back(fmt::format(
      "the {0} data is chosen at random, since data.{0} has no \"group\" or \"time\"", set.name));
}

/// The overrides may replace the list that `ignore_group` has added to.
void report_group_as_input(Draft& draft, const Sheet& sheet, const DataConfig& data) {
  if (!data.validation || data.validation->group.empty()) return;
  if (data.train && !data.train->images.empty()) return;
  const std::optional<Index> group = sheet.find(data.validation->group);
  const auto is_group = [&](const std::string& name) { return sheet.find(name) == group; };
  if (is_group(data.table.sequence) || std::ranges::any_of(data.table.ignore, is_group)) return;
  draft.lines.push_back(
      fmt::format("{} is an input, though a new group tells nothing; list it in data.table.ignore",
                  in_quotes(data.validation->group)));
}

}  // namespace

void check_split_choice(const ProposeOptions& options) {
  if (!asks_for_column_split(options)) return;
  if (!options.group.empty() && !options.time.empty()) {
    throw InputError("a split goes by group or by time; choose one");
  }
  if (options.forecast != 0) {
    throw InputError(
        "a split by group or time is not for a forecast, which always holds out its last part; "
        "leave that out");
  }
}

void check_split_options(const std::string& data, const ProposeOptions& options) {
  if (!asks_for_column_split(options)) return;
  check_split_choice(options);
  if (std::filesystem::is_directory(data)) {
    throw InputError(data +
                     ": a split by group or time is for a table; list the images in one, with "
                     "that column, and name the folder of the images");
  }
  const bool is_table = !options.images.empty() || !options.text.empty() ||
                        !options.sequence.empty() || !is_plain_text(data, options);
  if (is_table) return;
  throw InputError(
      data +
      ": a split by group or time is for a table, and this is plain text, which always "
      "holds out its last part; leave that out");
}

void ignore_group(Draft& draft, const Sheet& sheet, const ProposeOptions& options) {
  if (options.group.empty()) return;
  const std::string name = name_of_split_column(draft, sheet, options);
  if (sheet.find(sheet.rules().sequence) == sheet.find(name)) return;
  Json& table = draft.data["table"];
  for (const char* key : {"text", "numeric", "categorical"}) {
    if (!table.contains(key)) continue;
    std::erase(table[key].get_ref<Json::array_t&>(), Json(name));
    if (table[key].empty()) table.erase(key);
  }
  Json& ignored = table["ignore"];
  if (std::count(ignored.begin(), ignored.end(), name) == 0) ignored.push_back(name);
}

void split_by_column(Draft& draft, const Sheet& sheet, const ProposeOptions& options) {
  if (!asks_for_column_split(options)) return;
  const std::string name = name_of_split_column(draft, sheet, options);
  const char* key = split_key_of(options);
  if (!draft.data.contains("validation")) {
    draft.data["validation"] = {{"type", "split"}, {"fraction", DataSource{}.fraction}};
  }
  draft.data["validation"][key] = name;
  if (const std::optional<DataSource> test = overridden_data(draft.data, options).test;
      test && test->type == DataFormat::split && split_column(test).empty()) {
    draft.data["test"] = {{"type", "split"}, {key, name}};
  }
  const DataConfig data = overridden_data(draft.data, options);
  if (!split_column(data.validation).empty() || !split_column(data.test).empty()) return;
  throw InputError(fmt::format(
      R"(overrides: they leave no split that goes by {}; give data.validation the key "{}")",
      in_quotes(name), key));
}

void report_column_splits(Draft& draft, const Sheet& sheet, const std::vector<Index>& strata,
                          const DataConfig& data) {
  if (split_column(data.validation).empty() && split_column(data.test).empty()) return;
  const SplitKeys keys = read_split_keys(sheet, data);
  const Split split = split_rows(strata, data, keys);
  report_keyed_set(draft, sheet,
                   {"validation", data.validation, split.validation, keys.validation});
  report_keyed_set(draft, sheet, {"test", data.test, split.test, keys.test});
  report_group_as_input(draft, sheet, data);
  draft.lines.insert(draft.lines.end(), split.notes.begin(), split.notes.end());
}

}  // namespace lamina::training
