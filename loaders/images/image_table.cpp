#include "loaders/images/image_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/limits.hpp"
#include "core/text.hpp"
#include "loaders/images/folder.hpp"
#include "loaders/images/folder_sets.hpp"
#include "loaders/split.hpp"
#include "loaders/tables/label_columns.hpp"
#include "loaders/tables/number.hpp"

namespace lamina {
namespace {

namespace fs = std::filesystem;

constexpr Index rows_to_try = 200;

std::vector<std::string> label_names_of(const DataSource& source) {
  std::vector<std::string> names = source.more_labels;
  if (!source.label.empty()) names.insert(names.begin(), source.label);
  return names;
}

Sheet open_image_sheet(const DataSource& source, const TableOptions& options,
                       const ImageTableEncoding* known, const std::string* bytes) {
  std::vector<std::string> expected = label_names_of(source);
  if (!source.file_column.empty()) expected.push_back(source.file_column);
  const auto open = [&](const TablePreprocessing* model) -> Sheet {
    if (bytes == nullptr) return {source.path, options, expected, model};
    return {TableText{TableDecoder(options, model).decode(*bytes)}, options, expected, model};
  };
  if (known == nullptr) return open(nullptr);
  expected.push_back(known->file_column);
  const TablePreprocessing model{.columns = known->labels, .reading = known->reading};
  return open(&model);
}

struct FileColumnGuess {
  Index column = 0;
  /// Of the rows that were tried: those that name a file, and how much that says.
  Index found = 0;
  Index weight = 0;
  /// Those of `found` that name it only without their first folders.
  Index shortened = 0;
};

/// Files that are named by numbers may also match a column that counts the rows, so a name that is
/// no number says more, and so does a heading such as "file".
FileColumnGuess guess_for(const Sheet& sheet, Index column, const FileIndex& files) {
  FileColumnGuess guess{column};
  std::set<std::string> different;
  const Index tried = std::min(sheet.rows(), rows_to_try);
  for (Index i = 0; i < tried; ++i) {
    const std::string_view cell = sheet.text(i * sheet.rows() / tried, column);
    const FileIndex::Match match = files.find(cell);
    if (match.path.empty()) continue;
    ++guess.found;
    if (match.is_shortened) ++guess.shortened;
    if (different.insert(match.path).second) guess.weight += is_number(cell) ? 1 : 4;
  }
  const std::string heading = lower_case(sheet.names()[column]);
  for (const char* word : {"file", "image", "img", "path", "name", "photo", "id"}) {
    if (heading.find(word) != std::string::npos)
      return {column, guess.found, 2 * guess.weight, guess.shortened};
  }
  return guess;
}

fs::path folder_of_table(const fs::path& table) {
  return table.has_parent_path() ? table.parent_path() : ".";
}

bool is_same_folder(const fs::path& first, const fs::path& second) {
  std::error_code ignored;
  return fs::equivalent(first, second, ignored);
}

/// Whether most rows name a file that lies right in the folder, or at its path from there.
bool holds_named_files(const fs::path& folder, const Sheet& sheet,
                       const std::vector<Index>& columns) try {
  const FileIndex files(folder, folder, images_directly_in(folder));
  return std::ranges::any_of(columns, [&](Index column) {
    const FileColumnGuess guess = guess_for(sheet, column, files);
    return 2 * (guess.found - guess.shortened) > std::min(sheet.rows(), rows_to_try);
  });
} catch (const InputError&) {
  return false;  // a folder that cannot be listed is no candidate
}

/// Those beside the table, or beside the place that the training images had, that hold its files.
/// It goes no deeper, since a table may lie anywhere.
std::vector<fs::path> folders_near(const fs::path& table, const ImageTableEncoding& known,
                                   const Sheet& sheet, const std::vector<Index>& columns) {
  const fs::path beside = folder_of_table(table);
  std::set<fs::path> parents{""};
  for (const fs::path folder : known.folders) {
    if (folder.is_relative() && *folder.begin() != "..") parents.insert(folder.parent_path());
  }
  std::vector<fs::path> folders;
  for (const fs::path& parent : parents) {
    if (std::error_code ignored; !fs::is_directory(beside / parent, ignored)) continue;
    for (const std::string& name : folders_in(beside / parent)) {
      const fs::path folder = (beside / parent / name).lexically_normal();
      const auto is_it = [&](const fs::path& other) { return is_same_folder(folder, other); };
      if (std::ranges::none_of(folders, is_it) && holds_named_files(folder, sheet, columns)) {
        folders.push_back(folder);
      }
    }
  }
  return folders;
}

/// Files are often numbered from 0 in each set, so only the table's name tells such folders apart.
fs::path folder_meant_by(const fs::path& table, const std::vector<fs::path>& folders) {
  if (folders.size() == 1) return folders.front();
  const std::string stem = table.stem().string();
  std::vector<fs::path> namesakes;
  for (const fs::path& folder : folders) {
    const std::string name = folder.filename().string();
    if (caseless(name) == caseless(stem)) return folder;
    if (name_the_same_set(stem, name)) namesakes.push_back(folder);
  }
  if (namesakes.size() == 1) return namesakes.front();
  throw InputError(
      fmt::format("{} and {} both have files of the names in it; name the folder of the images",
                  folders[0].string(), folders[1].string()));
}

/// Where a model looks for the images of a table that comes with no folder, the likeliest first.
/// The training images' own folder comes late, since other pictures often have the same names.
std::vector<fs::path> folders_to_try(const fs::path& table, const ImageTableEncoding& known,
                                     const Sheet& sheet, const std::vector<Index>& columns) {
  const fs::path beside = folder_of_table(table);
  std::vector<fs::path> folders{beside / table.stem()};
  if (holds_named_files(beside, sheet, columns)) {
    folders.push_back(beside);
  } else if (const auto near = folders_near(table, known, sheet, columns); !near.empty()) {
    folders.push_back(folder_meant_by(table, near));
  }
  for (const std::string& folder : known.folders) folders.push_back(beside / folder);
  folders.push_back(beside);
  for (fs::path& folder : folders) folder = folder.lexically_normal();
  std::erase_if(folders, [](const fs::path& folder) {
    std::error_code ignored;
    return !fs::is_directory(folder, ignored);
  });
  return folders;
}

std::vector<Index> possible_file_columns(const Sheet& sheet, const DataSource& source,
                                         const ImageTableEncoding* known) {
  if (!source.file_column.empty()) return {sheet.column(source.file_column, "the files")};
  if (known != nullptr && sheet.has_header()) {
    if (const auto column = sheet.find(known->file_column)) return {*column};
  }
  std::vector<Index> columns = all_rows(sheet.columns());
  for (const std::string& label : label_names_of(source)) {
    if (const auto column = sheet.find(label)) std::erase(columns, *column);
  }
  return columns;
}

}  // namespace

ImageTable::ImageTable(const DataSource& source, TableOptions options,
                       const ImageTableEncoding* known, const std::string* bytes)
    : path_(source.path.string()), sheet_(open_image_sheet(source, options, known, bytes)) {
  if (!options.sequence.empty() || options.forecast) {
    throw InputError("a table of images is no series; remove data.table.sequence and .forecast");
  }
  find_files(source, known);
  // A bare list of files has nothing by which to tell its first row from a header.
  if (sheet_.has_header() && !options.header &&
      !files_.value().find(sheet_.names()[file_column_]).path.empty()) {
    options.header = false;
    sheet_ = open_image_sheet(source, options, known, bytes);
    find_files(source, known);
  }
  if (source.images.empty()) {
    sheet_.add_note(fmt::format("its images are taken from {}, unless their folder is named",
                                folder().string()));
  }
  drop_rows_of_dashes();
  list_images();
}

/// Such a row underlines the header, or holds a place.
void ImageTable::drop_rows_of_dashes() {
  const std::vector<Index> columns = all_rows(sheet_.columns());
  std::vector<Index> rows = all_rows(sheet_.rows());
  std::erase_if(rows, [&](Index row) {
    return std::ranges::any_of(columns, [&](Index column) {
      return sheet_.text(row, column).find_first_not_of("-=") != std::string_view::npos;
    });
  });
  if (rows.empty()) return;
  sheet_.add_note(fmt::format("rows of only dashes, left out: {}; the first is line {}",
                              rows.size(), sheet_.line(rows.front())));
  sheet_.drop_rows(rows);
}

void ImageTable::find_files(const DataSource& source, const ImageTableEncoding* known) {
  const std::vector<Index> columns = possible_file_columns(sheet_, source, known);
  const std::vector<fs::path> folders = source.images.empty() && known != nullptr
                                            ? folders_to_try(source.path, *known, sheet_, columns)
                                            : std::vector{source.images};
  FileColumnGuess best;
  for (const fs::path& folder : folders) {
    FileIndex files(folder, source.path.parent_path());
    const Index before = best.weight;
    for (const Index column : columns) {
      const FileColumnGuess guess = guess_for(sheet_, column, files);
      if (guess.weight > best.weight) best = guess;
    }
    if (best.weight > before) files_ = std::move(files);
    if (2 * best.found > std::min(sheet_.rows(), rows_to_try)) break;
  }
  file_column_ = best.column;
  if (best.found > 0) return;
  const std::string cell = in_quotes(sheet_.text(0, columns.empty() ? 0 : columns.front()));
  throw InputError(
      source.images.empty()
          ? fmt::format("its images, such as {}, are not found; name the folder of the images",
                        cell)
          : fmt::format("no column names an image in {}, as {} on line {} does not; check both",
                        source.images.string(), cell, sheet_.line(0)));
}

void ImageTable::list_images() {
  images_.clear();
  file_notes_.clear();
  CellTally shortened;
  CellTally repeated;
  std::set<std::string> seen;
  std::vector<FileIndex::Match> matches;
  // Where the folders of some names are right, those of the others are no stale paths.
  bool has_right_folders = false;
  for (Index row = 0; row < sheet_.rows(); ++row) {
    const std::string_view cell = sheet_.text(row, file_column_);
    const FileIndex::Match& match = matches.emplace_back(files_.value().find(cell));
    has_right_folders = has_right_folders || (!match.path.empty() && !match.is_shortened &&
                                              cell.find_first_of("/\\") != std::string_view::npos);
  }
  for (Index row = 0; row < sheet_.rows(); ++row) {
    const std::string_view cell = sheet_.text(row, file_column_);
    const FileIndex::Match& match = matches[row];
    ListedImage& image = images_.emplace_back(ListedImage{match.path});
    if (match.path.empty() || (match.is_shortened && has_right_folders)) {
      image.fault = fmt::format("there is no file {} in {}", in_quotes(cell), folder().string());
    } else if (!match.rival.empty()) {
      image.fault = fmt::format("{} may be {} or {}; write more of its path", in_quotes(cell),
                                match.path, match.rival);
    } else if (!seen.insert(match.path).second) {
      repeated.add(sheet_, row, file_column_);
    } else if (match.is_shortened) {
      shortened.add(sheet_, row, file_column_, [&] { return ", taken as " + match.path; });
    }
    if (!image.fault.empty()) image.path = fmt::format("{}:{}", path_, sheet_.line(row));
  }
  shortened.report("paths that lead to a file only without their first folders", file_notes_);
  repeated.report("rows that name an image again, each an example of its own", file_notes_);
}

void ImageTable::read_labels(const DataSource& source, ImageLabels kind,
                             const std::vector<std::string>& known_classes) {
  for (const std::string& name : label_names_of(source)) {
    const Index column = sheet_.column(name, "a label");
    if (column == file_column_ || std::ranges::count(label_columns_, column) > 0) {
      throw InputError(fmt::format("the label {} {}; choose another label", in_quotes(name),
                                   column == file_column_ ? "names the files" : "is given twice"));
    }
    label_columns_.push_back(column);
    names_.push_back(sheet_.names()[column]);
  }
  if (label_columns_.empty()) throw InputError("no column is named as the label; name one");
  if (kind == ImageLabels::classes) return read_classes(known_classes);
  if (kind == ImageLabels::numbers) return read_values(/*are_numbers=*/true);
  if (source.label_separator.empty()) return read_values(/*are_numbers=*/false);
  read_lists(source.label_separator, known_classes);
}

void ImageTable::read_classes(const std::vector<std::string>& known) {
  LabelledTable table(std::move(sheet_), label_columns_.front(), false, known);
  names_ = known.empty() ? table.classes() : known;
  const Tensor ids = table.labels(all_rows(table.groups().size()), {}, names_);
  cell_notes_ = table.cell_notes();
  sheet_ = std::move(table).release_sheet();
  if (sheet_.rows() != std::ssize(images_)) list_images();
  for (Index row = 0; row < sheet_.rows(); ++row) images_[row].label = ids.values<Index>()[row];
  note_rival_labels();
}

void ImageTable::note_rival_labels() {
  std::map<std::string_view, Index> first_labels;
  CellTally rivals;
  for (Index row = 0; row < sheet_.rows(); ++row) {
    const ListedImage& image = images_[row];
    if (first_labels.try_emplace(image.path, image.label).first->second == image.label) continue;
    rivals.add(sheet_, row, file_column_);
  }
  rivals.report(
      "rows that give an image another class (for several labels, give it one row that lists them, "
      "as in cat;dog)",
      file_notes_);
}

void ImageTable::read_values(bool are_numbers) {
  const std::vector values = read_label_columns(sheet_, label_columns_, are_numbers, cell_notes_);
  if (sheet_.rows() != std::ssize(images_)) list_images();
  const Index count = std::ssize(label_columns_);
  for (Index row = 0; row < sheet_.rows(); ++row) {
    images_[row].values.assign(values.begin() + row * count, values.begin() + (row + 1) * count);
  }
}

void ImageTable::read_lists(const std::string& separator, const std::vector<std::string>& known) {
  const Index column = label_columns_.front();
  if (label_columns_.size() > 1) {
    throw InputError("label_separator is for one column that lists the labels; name just that");
  }
  const auto labels_in = [&](Index row) {
    return listed_labels(sheet_.is_empty(row, column) ? "" : sheet_.text(row, column), separator);
  };
  names_ = known;
  if (known.empty()) {
    NameIndex found;
    for (Index row = 0; row < sheet_.rows(); ++row) {
      for (const std::string& label : labels_in(row)) found.intern(label);
    }
    names_ = found.names();
    sort_classes(names_);
  }
  if (std::ssize(names_) > limits::categories) {
    throw InputError(fmt::format("the column {} is past the limit of {} labels",
                                 in_quotes(sheet_.names()[column]), limits::categories));
  }
  const NameIndex ids(names_);
  for (Index row = 0; row < sheet_.rows(); ++row) {
    images_[row].values.resize(names_.size());
    for (const std::string& label : labels_in(row)) {
      images_[row].values[naming(sheet_.place(row, column), [&] { return class_id(ids, label); })] =
          1;
    }
  }
}

std::vector<std::string> ImageTable::notes() const {
  std::vector<std::string> lines = sheet_.notes();
  lines.insert(lines.end(), file_notes_.begin(), file_notes_.end());
  cell_notes_.report(lines);
  return lines;
}

std::vector<std::string> listed_labels(std::string_view cell, std::string_view separator) {
  constexpr std::string_view wrapping = " \t[]{}'\"";
  std::vector<std::string> labels;
  for (std::size_t start = 0, end = 0; start < cell.size(); start = end + separator.size()) {
    end = std::min(cell.find(separator, start), cell.size());
    const std::string_view label = cell.substr(start, end - start);
    const std::size_t first = label.find_first_not_of(wrapping);
    if (first == std::string_view::npos) continue;
    labels.emplace_back(label.substr(first, label.find_last_not_of(wrapping) + 1 - first));
  }
  return labels;
}

}  // namespace lamina
