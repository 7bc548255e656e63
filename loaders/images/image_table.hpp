#pragma once

// A table whose rows name image files. Proposing a config, training, evaluating and predicting all
// read it through this. Errors and notes leave the table's path out.

#include <optional>
#include <string>
#include <vector>

#include "loaders/images/file_index.hpp"
#include "loaders/images/image_examples.hpp"
#include "loaders/tables/labelled_table.hpp"

namespace lamina {

/// The table, and where its images are.
class ImageTable {
 public:
  /// `known` is that of the model or of the training file, or null. With it, the source may leave
  /// its folder out. Any `bytes` stand in for the content of the source's file.
  ImageTable(const DataSource& source, TableOptions options, const ImageTableEncoding* known,
             const std::string* bytes = nullptr);

  [[nodiscard]] const Sheet& sheet() const { return sheet_; }
  [[nodiscard]] Index file_column() const { return file_column_; }
  [[nodiscard]] const std::filesystem::path& folder() const { return files_.value().folder(); }

  /// Leaves out or refuses the rows that have no label, as the sheet's rules say, and gives the
  /// rest theirs. The classes are `known_classes`, unless there are none.
  void read_labels(const DataSource& source, ImageLabels kind,
                   const std::vector<std::string>& known_classes);
  [[nodiscard]] const std::vector<Index>& label_columns() const { return label_columns_; }
  /// Of the classes or the labels, which `ListedImage` counts in this order.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }

  /// One for each row, with numbers in their own units.
  [[nodiscard]] const std::vector<ListedImage>& images() const { return images_; }
  /// A line for each kind of thing that has been left out, merged or guessed.
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  void find_files(const DataSource& source, const ImageTableEncoding* known);
  void drop_rows_of_dashes();
  void list_images();
  void note_rival_labels();
  void read_classes(const std::vector<std::string>& known);
  void read_values(bool are_numbers);
  void read_lists(const std::string& separator, const std::vector<std::string>& known);

  std::string path_;
  Sheet sheet_;
  std::optional<FileIndex> files_;
  Index file_column_ = 0;
  std::vector<Index> label_columns_;
  std::vector<std::string> names_;
  std::vector<ListedImage> images_;
  std::vector<std::string> file_notes_;
  CellNotes cell_notes_;
};

/// The labels in a cell that lists some. Brackets and quotes around them are left out.
[[nodiscard]] std::vector<std::string> listed_labels(std::string_view cell,
                                                     std::string_view separator);

}  // namespace lamina
