// A config for plain text to continue.

#include "loaders/text/plain_text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

#include "core/files.hpp"
#include "core/text.hpp"
#include "loaders/file_kinds.hpp"
#include "loaders/tables/dialect.hpp"
#include "nn/config/overrides.hpp"
#include "training/propose/sequence_networks.hpp"

namespace lamina::training {
namespace {

/// Prose has commas too, but not the same number on most lines, and a space follows them.
bool is_laid_out_as_table(std::string_view text) {
  const Dialect dialect = find_dialect(text, std::nullopt);
  const Records records = parse_records(text, dialect, sample_rows).records;
  if (records.size() < 2) return false;
  const Index width = usual_width(records, 0);
  Index even_rows = 0;
  Index words = 0;
  for (Index row = 0; row < records.size(); ++row) {
    if (records.width(row) == width) ++even_rows;
    words += records.count_cells(
        row, [](std::string_view cell) { return cell.find(' ') != std::string_view::npos; });
  }
  const bool are_clauses = dialect.separator == ',' && 4 * words > 3 * width * records.size();
  return width > 1 && 5 * even_rows >= 3 * records.size() && !are_clauses;
}

}  // namespace

bool is_plain_text(const std::string& file, const ProposeOptions& options) {
  const Json given = with_overrides({{"data", Json::object()}}, options.overrides)["data"];
  if (const auto type = "/train/type"_json_pointer; given.contains(type)) {
    return given[type] == "text";
  }
  if (given.contains("text")) return true;
  if (is_named_as_table(file) || given.contains("table") || given.contains("train") ||
      !options.label.empty() || options.is_regression) {
    return false;
  }
  const std::string extension = lower_case_extension(file);
  if (extension == ".json" || extension == ".jsonl")
    return false;  // it is meant as data, or a config
  try {
    return !is_laid_out_as_table(read_plain_text(file, {}, nullptr));
  } catch (const InputError&) {
    // The reader that is tried next says what is wrong, and which of its keys would help.
    return (extension == ".txt" || extension == ".md") &&
           !is_laid_out_as_table(naming(file, [&] { return InputFile(file).read_up_to(1 << 16); }));
  }
}

Draft propose_for_text(const std::string& file, const ProposeOptions& options) {
  constexpr Index least_characters = 100;
  // The rarest would cost more time than they are worth.
  constexpr Index most_characters = 3000;
  Draft draft;
  draft.data = {{"train", {{"type", "text"}, {"path", path_in_config(file, options)}}},
                {"validation", {{"type", "split"}, {"fraction", 0.1}}}};
  const DataConfig data = overridden_data(draft.data, options);
  const std::string text = naming(file, [&] { return read_plain_text(file, data.text, nullptr); });
  const Index count = count_characters(text);
  if (count < least_characters) {
    throw InputError(fmt::format(
        "{}: it is read as plain text, and its {} characters are too few to learn from; give a "
        "longer text, or name the label if it is a table",
        file, count));
  }
  const bool is_split = data.validation && data.validation->type == DataFormat::split;
  const Index training = std::max<Index>(
      std::llround(static_cast<double>(count) * (is_split ? 1 - data.validation->fraction : 1)), 2);
  const Index different = std::ssize(characters_in(text));
  draft.lines.push_back(fmt::format(
      "plain text to continue: {} characters, of {} kinds; if it is a table, name the label", count,
      different));
  if (different > most_characters) {
    draft.lines.push_back(fmt::format(
        "all but the {} commonest are taken as one, and never written", most_characters));
  }
  if (is_split) {
    draft.lines.push_back(
        fmt::format("validation: the last {:.3g}% of the text", 100 * data.validation->fraction));
  }
  draft.findings = {{"task", "text"}, {"characters", count}, {"different_characters", different}};
  add_character_network(draft, training, std::min(different, most_characters) + 1);
  return draft;
}

}  // namespace lamina::training
