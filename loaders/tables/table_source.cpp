#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "data/rows.hpp"
#include "data/table_config.hpp"
#include "loaders/source.hpp"
#include "loaders/tables/labelled_table.hpp"
#include "nn/model/model_file.hpp"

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

/// That of the model which is evaluated or trained further, or else of the training file.
std::optional<TablePreprocessing> known_table(const Opening& opening) {
  const std::filesystem::path& start = opening.config.training.start_from;
  if (opening.data.preprocessing.table || start.empty()) return opening.data.preprocessing.table;
  const Model model = read_model_without_tensors(start);
  if (std::ssize(model.class_names) != opening.task.classes()) return std::nullopt;
  return model.preprocessing.table;
}

LabelledTable open_table(const DataSource& source, const Opening& opening) {
  opening.require_one_position();
  const std::optional<TablePreprocessing> known = known_table(opening);
  return read_labelled_table(source, opening.config.data.table,
                             opening.task.kind() == TaskKind::regression, known ? &*known : nullptr,
                             opening.data.class_names);
}

class TableSource final : public Source {
 public:
  TableSource(const DataSource& source, Opening& opening)
      : path_(source.path.string()), table_(open_table(source, opening)), opening_(opening) {}

  [[nodiscard]] std::vector<Index> strata() const override { return table_.strata(); }

  [[nodiscard]] std::optional<TaskKind> task() const override {
    return table_.classes().empty() ? TaskKind::regression : TaskKind::classification;
  }

  void learn(const std::vector<Index>& rows) override {
    naming(path_, [&] {
      OpenedData& data = opening_.data;
      TablePreprocessing table = table_.learn(rows);
      check_fit(table, opening_.config.network.input);
      data.class_names =
          table.label_scaling ? std::vector{table.label} : table_.class_names(opening_.task);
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
      for (std::size_t i = 0; i < rows.size(); ++i) lines[i] = table_.sheet().line(rows[i]);
      EncodedRows features = table_.features(rows, *table);
      Tensor labels = table_.labels(rows, *table, opening_.data.class_names);
      update_warnings();
      return std::make_unique<TableExamples>(path_, std::move(lines), std::move(features),
                                             std::move(labels), opening_.config.network.dtype);
    });
  }

 private:
  /// The sets that are split from one file share a line for each kind of warning.
  void update_warnings() {
    std::vector<std::string>& all = opening_.data.warnings;
    std::erase_if(all,
                  [&](const std::string& line) { return std::ranges::count(said_, line) > 0; });
    said_ = table_.notes();
    for (std::string& line : said_) line = fmt::format("{}: {}", path_, line);
    all.insert(all.end(), said_.begin(), said_.end());
  }

  std::string path_;
  LabelledTable table_;
  Opening& opening_;
  std::vector<std::string> said_;
};

}  // namespace

std::unique_ptr<Source> table_source(const DataSource& source, Opening& opening) {
  return naming(source.path.string(),
                [&] { return std::make_unique<TableSource>(source, opening); });
}

}  // namespace lamina
