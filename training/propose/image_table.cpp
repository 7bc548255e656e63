// A proposal for a table that names image files.

#include "loaders/images/image_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/text.hpp"
#include "loaders/split.hpp"
#include "loaders/tables/label_columns.hpp"
#include "loaders/tables/number.hpp"
#include "training/propose/column_split.hpp"
#include "training/propose/image_draft.hpp"
#include "training/propose/table.hpp"
#include "training/propose/table_report.hpp"
#include "training/propose/table_rules.hpp"

namespace lamina::training {
namespace {

/// Spaces and commas also occur in the names of classes. But the words of such a name are not all
/// classes themselves, and each keeps its place, as in "red apple" and "green pear".
bool are_lists(const std::set<std::string_view>& cells, std::string_view separator) {
  std::vector<std::vector<std::string>> lists;
  NameIndex words;
  NameIndex alone;
  NameIndex leading;
  for (const std::string_view cell : cells) {
    std::vector<std::string> parts = listed_labels(cell, separator);
    for (const std::string& part : parts) words.intern(part);
    if (parts.empty()) continue;
    (parts.size() == 1 ? alone : leading).intern(parts.front());
    if (parts.size() == 1) continue;
    if (separator == ";" || separator == "|" || cell.starts_with('[')) return true;
    lists.push_back(std::move(parts));
  }
  const auto is_alone = [&](const std::string& word) { return alone.find(word).has_value(); };
  const auto leads = [&](const std::string& word) { return leading.find(word).has_value(); };
  return std::ranges::any_of(lists, [&](const std::vector<std::string>& parts) {
    return std::ranges::all_of(parts, is_alone) ||
           (words.names().size() < cells.size() &&
            std::any_of(parts.begin() + 1, parts.end(), leads));
  });
}

/// What parts the labels in a column's cells, or an empty string.
std::string likely_label_separator(const Sheet& sheet, Index column) {
  std::set<std::string_view> cells;
  for (Index row = 0; row < sheet.rows(); ++row) cells.insert(sheet.text(row, column));
  const bool has_decimal_commas =
      std::ranges::count_if(cells, is_number) * 2 > std::ssize(cells) &&
      std::ranges::none_of(cells, [](auto cell) { return cell.find(' ') != cell.npos; });
  for (const std::string_view separator : {";", "|", ",", " "}) {
    if (separator == "," && has_decimal_commas) continue;
    if (are_lists(cells, separator)) return std::string(separator);
  }
  return "";
}

class ImageTableProposer : ImageDraft {
 public:
  ImageTableProposer(const std::string& file, const ProposeOptions& options) : ImageDraft(options) {
    source() = {{"type", "csv"},
                {"path", path_in_config(file, options)},
                {"label", options.label},
                {"images", path_in_config(options.images, options)}};
    std::vector<std::string> names = options.more_labels;
    names.insert(names.begin(), options.label);
    if (names.size() > 1) source()["label"] = names;
    naming(file, [&] { read_table(); });
  }

  Draft propose() && {
    const ImageTable& table = table_.value();
    std::vector<Index> strata;
    for (const ListedImage& image : table.images()) {
      if (image.fault.empty()) files_.push_back(image.path);
      strata.push_back(image.label);
    }
    sample_ = sample_of(files_, threads_);
    const Index outputs = std::ssize(table.names());
    survey_named_images(data_from_here(), std::ssize(strata), {{output_for(kind_, outputs)}});
    choose_input(base_ ? Extent{base_->input()[1], base_->input()[2]} : small_input());
    draft_.findings.update({{"examples", files_.size()}, {"file_column", source()["file_column"]}});
    draft_.lines.insert(draft_.lines.begin(),
                        fmt::format("{} images in {}, which the column {} names", files_.size(),
                                    printable(table.folder().string()),
                                    in_quotes(table.sheet().names()[table.file_column()])));
    add_sizes();
    draft_.choose_split(strata);
    split_by_column(draft_, table.sheet(), options_);
    draft_.report_validation(data_from_here().validation);
    report_column_splits(draft_, table.sheet(), strata, data_from_here());
    add_network_for(kind_, outputs, table.images());
    add_reading_rules();
    return std::move(draft_);
  }

 private:
  Json& source() { return draft_.data["train"]; }

  /// The rules that the first reading suggests hold for the second, which is that of training.
  void read_table() {
    DataConfig data = data_from_here();
    DataSource given = data.train.value();
    const Sheet first = open_for_survey(given.path.string(), given.label, data.table);
    split_label_list(given, first);
    const ImageTable rough(given, first.rules(), nullptr);
    const Sheet& sheet = rough.sheet();
    const std::vector<Index> labels = choose_labels(given, rough);
    source()["file_column"] = sheet.names()[rough.file_column()];
    source()["label"] = Json::array();
    for (const Index label : labels) source()["label"].push_back(sheet.names()[label]);
    if (labels.size() == 1) source()["label"] = sheet.names()[labels.front()];
    choose_kind(sheet, labels, given);
    data = data_from_here();
    table_.emplace(data.train.value(), data.table, nullptr)
        .read_labels(data.train.value(), kind_, {});
    report_labels();
  }

  /// As in "cat,dog", unless a column has that name.
  static void split_label_list(DataSource& given, const Sheet& sheet) {
    const std::vector<std::string> names = listed_labels(given.label, ",");
    if (!given.more_labels.empty() || names.size() < 2 || sheet.find(given.label)) return;
    given.label = names.front();
    given.more_labels.assign(names.begin() + 1, names.end());
  }

  static std::vector<Index> choose_labels(const DataSource& given, const ImageTable& table) {
    const Sheet& sheet = table.sheet();
    std::vector<Index> labels;
    if (!given.label.empty()) {
      labels.push_back(sheet.column(given.label, "the label"));
      for (const std::string& name : given.more_labels)
        labels.push_back(sheet.column(name, "a label"));
      return labels;
    }
    labels = all_rows(sheet.columns());
    std::erase(labels, table.file_column());
    if (labels.empty()) throw InputError("no column is left beside the files; add one of labels");
    if (std::ranges::all_of(labels, [&](Index label) { return holds_flags(sheet, label); })) {
      return labels;
    }
    const Index likely = likely_label(sheet);
    return {likely == table.file_column() ? labels.back() : likely};
  }

  void choose_kind(const Sheet& sheet, const std::vector<Index>& labels, const DataSource& given) {
    // With the other columns set aside, these are the rules for just the labels.
    const auto rules_for_label = [&](Index label) {
      TableOptions others = sheet.rules();
      others.ignore = sheet.names();
      others.ignore.erase(others.ignore.begin() + label);
      return TableRules(sheet, label, others);
    };
    const Index label = labels.front();
    const TableRules rules = rules_for_label(label);
    const ColumnSurvey& survey = rules.label();
    const auto is_flag = [&](Index column) { return holds_flags(sheet, column); };
    if (labels.size() > 1 && !std::ranges::all_of(labels, is_flag)) {
      for (const Index column : labels) require_numbers_as_label(sheet, column);
    }
    const bool are_numbers = options_.is_regression.value_or(
        labels.size() > 1
            ? !std::ranges::all_of(labels, is_flag)
            : survey.is_numeric && (!survey.unit.empty() || holds_amounts(sheet, label)));
    std::string separator = given.label_separator;
    if (separator.empty() && labels.size() == 1 && !options_.is_regression && survey.unit.empty()) {
      separator = likely_label_separator(sheet, label);
    }
    if (!separator.empty()) source()["label_separator"] = separator;
    kind_ = !separator.empty()  ? ImageLabels::several
            : are_numbers       ? ImageLabels::numbers
            : labels.size() > 1 ? ImageLabels::several
                                : ImageLabels::classes;
    Json& table = draft_.data["table"] = rules.to_json(sheet, kind_ == ImageLabels::numbers);
    for (const char* key : {"ignore", "empty_cells", "unseen_categories"}) table.erase(key);
    if (kind_ != ImageLabels::numbers) return;
    for (const Index other : std::span(labels).subspan(1)) {
      if (!common_unit(sheet, other).empty()) table["numeric"].push_back(sheet.names()[other]);
    }
  }

  void report_labels() {
    const ImageTable& table = table_.value();
    draft_.findings["label"] = source()["label"];
    draft_.findings["task"] = kind_ == ImageLabels::classes   ? "classification"
                              : kind_ == ImageLabels::numbers ? "regression"
                                                              : "multi_label";
    if (kind_ == ImageLabels::numbers) return report_numbers(table);
    if (kind_ == ImageLabels::several) return report_several(table);
    const Sheet& sheet = table.sheet();
    const Index label = table.label_columns().front();
    report_classes(draft_, LabelledTable(sheet, label, false, {}), label);
    if (!options_.is_regression) hint_at_lists(table.names());
  }

  void hint_at_lists(const std::vector<std::string>& classes) {
    for (const std::string_view separator : {",", " "}) {
      for (const std::string& name : classes) {
        if (listed_labels(name, separator).size() < 2) continue;
        draft_.lines.push_back(
            fmt::format("{} is taken as one class; if it lists labels, set "
                        "data.train.label_separator to \"{}\"",
                        in_quotes(name), separator));
        return;
      }
    }
  }

  void report_numbers(const ImageTable& table) {
    for (std::size_t i = 0; i < table.names().size(); ++i) {
      const auto value = [i](const ListedImage& image) { return image.values[i]; };
      const auto [least, most] = std::ranges::minmax_element(table.images(), {}, value);
      draft_.lines.push_back(fmt::format("label: {}, a number from {} to {} (regression)",
                                         in_quotes(table.names()[i]), value(*least), value(*most)));
    }
  }

  void report_several(const ImageTable& table) {
    constexpr std::size_t most_shown = 30;
    const std::vector<std::string>& names = table.names();
    if (names.size() < 2) throw InputError("the cells list only one label; choose another label");
    Table counts({"label", ">images"});
    for (std::size_t i = 0; i < names.size(); ++i) {
      const auto count = std::ranges::count_if(
          table.images(), [i](const ListedImage& image) { return image.values[i] == 1; });
      draft_.findings["counts"].push_back(count);
      if (i < most_shown) counts.add({names[i], std::to_string(count)});
    }
    draft_.findings["classes"] = names;
    const std::string separator = source().value("label_separator", "");
    draft_.lines.push_back(fmt::format(
        "{} labels, of which an image may have any number{}:\n{}", names.size(),
        separator.empty()
            ? ""
            : fmt::format(
                  ", listed with {} between them (name the task to take each cell as one class)",
                  in_quotes(separator)),
        counts.to_text()));
    if (names.size() > most_shown) {
      draft_.lines.push_back(fmt::format("and {} more", names.size() - most_shown));
    }
  }

  ImageLabels kind_ = ImageLabels::classes;
  std::optional<ImageTable> table_;
};

}  // namespace

Draft propose_for_image_table(const std::string& file, const ProposeOptions& options) {
  return ImageTableProposer(file, options).propose();
}

}  // namespace lamina::training
