// The windows of a table that is one series, as examples.

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "data/table_config.hpp"
#include "loaders/prediction.hpp"
#include "loaders/source.hpp"
#include "loaders/tables/forecast_table.hpp"
#include "loaders/tables/labelled_table.hpp"
#include "nn/model/data_fit.hpp"

namespace lamina {
namespace {

class WindowExamples final : public Examples {
 public:
  WindowExamples(std::string path, std::shared_ptr<const ForecastTable> table,
                 std::vector<Index> origins, Index width, DType dtype)
      : path_(std::move(path)),
        table_(std::move(table)),
        origins_(std::move(origins)),
        width_(width),
        dtype_(dtype) {}

  [[nodiscard]] Index size() const override { return std::ssize(origins_); }

  [[nodiscard]] std::string name(Index example) const override {
    return fmt::format("{}:{}", path_, table_->name(origins_[example]));
  }

  [[nodiscard]] std::optional<ForecastOrigin> forecast_origin(Index example) const override {
    return ForecastOrigin{origins_[example], table_->value(origins_[example])};
  }

  [[nodiscard]] Json fingerprint() const override {
    Digest content;
    table_->add_to(content);
    content.add<Index>(origins_);
    return fingerprint_of("csv", size(), content);
  }

 private:
  class Reader final : public BatchReader {
   public:
    explicit Reader(const WindowExamples& set) : set_(set) {}

    void read(const EpochOrder& order, Index first, Index count, DataSet& batch) override {
      origins_.resize(count);
      for (Index n = 0; n < count; ++n) origins_[n] = set_.origins_[order.examples[first + n]];
      set_.table_->features(origins_, set_.dtype_, batch.features);
      set_.table_->targets(origins_, batch.labels);
    }

   private:
    const WindowExamples& set_;
    std::vector<Index> origins_;
  };

  [[nodiscard]] Index values_per_example() const override { return width_; }
  [[nodiscard]] std::unique_ptr<BatchReader> reader() const override {
    return std::make_unique<Reader>(*this);
  }

  std::string path_;
  std::shared_ptr<const ForecastTable> table_;
  std::vector<Index> origins_;
  Index width_;
  DType dtype_;
};

ForecastTable open_series(const DataSource& source, const Opening& opening,
                          const TablePreprocessing* known) {
  Sheet sheet = sheet_with_label(source, opening.config.data.table, known);
  const Index label = sheet.column(source.label, "the label");
  check_fit(sheet.rules().forecast.value(), opening.task);
  return {std::move(sheet), label, known ? &known->forecast.value() : nullptr};
}

class ForecastSource final : public Source {
 public:
  ForecastSource(const DataSource& source, Opening& opening, const TablePreprocessing* known)
      : path_(source.path.string()),
        table_(std::make_shared<ForecastTable>(open_series(source, opening, known))),
        origins_(table_->find_windows(/*may_be_short=*/known != nullptr)),
        opening_(opening) {}

  [[nodiscard]] std::vector<Index> strata() const override {
    return std::vector<Index>(origins_.size());
  }

  [[nodiscard]] Split split(const DataConfig& data) const override {
    return table_->split(origins_, data);
  }

  [[nodiscard]] std::optional<TaskKind> task() const override { return TaskKind::regression; }

  void learn(const std::vector<Index>& rows) override {
    naming(path_, [&] {
      OpenedData& data = opening_.data;
      const TablePreprocessing& table =
          data.preprocessing.table.emplace(table_->learn(origins_of(rows)));
      check_fit(table, opening_.config.network.input);
      for (Index step = 1; step <= table_->options().horizon; ++step) {
        data.class_names.push_back(fmt::format("{} +{}", table.label, step));
      }
    });
  }

  [[nodiscard]] std::unique_ptr<Examples> examples(std::vector<Index> rows,
                                                   Mode /*mode*/) override {
    const TablePreprocessing& table = naming(path_, [&]() -> const TablePreprocessing& {
      return table_of(opening_.data.preprocessing);
    });
    naming(path_, [&] { table_->encode(table); });
    opening_.data.input = {table.width()};
    opening_.replace_warnings(said_, path_, table_->notes());
    return std::make_unique<WindowExamples>(path_, table_, origins_of(rows), table.width(),
                                            opening_.config.network.dtype);
  }

 private:
  [[nodiscard]] std::vector<Index> origins_of(std::vector<Index> windows) const {
    for (Index& window : windows) window = origins_[window];
    return windows;
  }

  std::string path_;
  std::shared_ptr<ForecastTable> table_;
  std::vector<Index> origins_;
  Opening& opening_;
  std::vector<std::string> said_;
};

}  // namespace

std::unique_ptr<Source> forecast_source(const DataSource& source, Opening& opening,
                                        const TablePreprocessing* known) {
  return std::make_unique<ForecastSource>(source, opening, known);
}

}  // namespace lamina
