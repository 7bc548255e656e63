#include <fmt/core.h>

#include <utility>

#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "data/rows.hpp"
#include "data/table_config.hpp"
#include "loaders/source.hpp"
#include "loaders/tables/columns.hpp"
#include "loaders/tables/encoded_rows.hpp"

namespace lamina {
namespace {

class TableExamples final : public Examples {
 public:
  TableExamples(std::string path, std::vector<Index> lines, EncodedRows rows, Tensor labels,
                DType dtype)
      : path_(std::move(path)),
        lines_(std::move(lines)),
        rows_(std::move(rows)),
        labels_(std::move(labels)),
        dtype_(dtype) {}

  [[nodiscard]] Index size() const override { return std::ssize(lines_); }
  [[nodiscard]] std::string name(Index example) const override {
    return fmt::format("{}:{}", path_, lines_[example]);
  }

  [[nodiscard]] Json fingerprint() const override {
    Digest content;
    content.add(rows_.values());
    content.add(labels_.bytes());
    return fingerprint_of("csv", size(), content);
  }

 private:
  class Reader final : public BatchReader {
   public:
    explicit Reader(const TableExamples& set) : set_(set) {}

    void read(const EpochOrder& order, Index first, Index count, DataSet& batch) override {
      const auto examples = std::span(order.examples).subspan(first, count);
      set_.rows_.gather(examples, set_.dtype_, batch.features);
      gather_rows(set_.labels_, examples, batch.labels);
    }

   private:
    const TableExamples& set_;
  };

  [[nodiscard]] Index values_per_example() const override { return rows_.width(); }
  [[nodiscard]] std::unique_ptr<BatchReader> reader() const override {
    return std::make_unique<Reader>(*this);
  }

  std::string path_;
  std::vector<Index> lines_;
  EncodedRows rows_;
  Tensor labels_;
  DType dtype_;
};

std::vector<std::string> expected_names(const DataSource& source, const Opening& opening) {
  const auto& table = opening.data.preprocessing.table;
  std::vector<std::string> names = table ? column_names(*table) : std::vector<std::string>{};
  names.push_back(source.label);
  return names;
}

class TableSource final : public Source {
 public:
  TableSource(const DataSource& source, Opening& opening)
      : path_(source.path.string()),
        sheet_(source.path, opening.config.data.table, expected_names(source, opening)),
        label_(sheet_.column(source.label, "the label")),
        is_regression_(opening.task.kind() == TaskKind::regression),
        opening_(opening) {
    opening.require_one_position();
    if (is_regression_) {
      numbers_ = numeric_labels(sheet_, label_);
    } else {
      classes_ = classes_of(sheet_, label_);
    }
  }

  [[nodiscard]] std::vector<Index> strata() const override {
    return is_regression_ ? std::vector<Index>(sheet_.rows()) : classes_.of_row;
  }

  [[nodiscard]] std::optional<TaskKind> task() const override {
    return is_regression_ ? TaskKind::regression : TaskKind::classification;
  }

  void learn(const std::vector<Index>& rows) override {
    naming(path_, [&] {
      OpenedData& data = opening_.data;
      TablePreprocessing table =
          learn_columns(sheet_, rows, label_, is_regression_, opening_.config.data.table);
      check_fit(table, opening_.config.network.input);
      data.class_names = is_regression_ ? std::vector{table.label}
                                        : class_names_for(opening_.task, classes_.names);
      data.preprocessing.table = std::move(table);
    });
  }

  [[nodiscard]] std::unique_ptr<Examples> examples(std::vector<Index> rows,
                                                   Mode /*mode*/) override {
    return naming(path_, [&] {
      const auto& table = opening_.data.preprocessing.table;
      if (!table) {
        throw InputError(
            "the model is not trained on a table, so it has no columns to match; give data of the "
            "kind that it is trained on");
      }
      std::vector<Index> lines(rows.size());
      for (std::size_t i = 0; i < rows.size(); ++i) lines[i] = sheet_.line(rows[i]);
      EncodedRows encoded(sheet_, rows, *table, opening_.config.data.table);
      if (const auto warning = encoded.warning()) {
        opening_.data.warnings.push_back(fmt::format("{}: {}", path_, *warning));
      }
      return std::make_unique<TableExamples>(path_, std::move(lines), std::move(encoded),
                                             is_regression_ ? targets(rows) : class_ids(rows),
                                             opening_.config.network.dtype);
    });
  }

 private:
  [[nodiscard]] Tensor targets(const std::vector<Index>& rows) const {
    const Scaling scaling = opening_.data.preprocessing.label_scaling();
    std::vector<double> values(rows.size());
    for (std::size_t i = 0; i < rows.size(); ++i) values[i] = scaling.apply(numbers_[rows[i]]);
    return {{std::ssize(rows), 1}, values};
  }

  [[nodiscard]] Tensor class_ids(const std::vector<Index>& rows) const {
    const NameIndex known(opening_.data.class_names);
    std::vector<Index> ids(rows.size());
    for (std::size_t i = 0; i < rows.size(); ++i) {
      try {
        ids[i] = class_id(known, classes_.names[classes_.of_row[rows[i]]]);
      } catch (const InputError& error) {
        sheet_.fail(rows[i], label_, error.what());
      }
    }
    return {{std::ssize(rows)}, ids};
  }

  std::string path_;
  Sheet sheet_;
  Index label_;
  bool is_regression_;
  std::vector<double> numbers_;
  RowClasses classes_;
  Opening& opening_;
};

}  // namespace

std::unique_ptr<Source> table_source(const DataSource& source, Opening& opening) {
  return naming(source.path.string(),
                [&] { return std::make_unique<TableSource>(source, opening); });
}

}  // namespace lamina
