#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "data/rows.hpp"
#include "data/table_config.hpp"
#include "loaders/prediction.hpp"
#include "loaders/source.hpp"
#include "loaders/tables/encoded_series.hpp"
#include "loaders/tables/labelled_table.hpp"
#include "loaders/tables/split_keys.hpp"
#include "nn/config/config_json.hpp"
#include "nn/model/model_file.hpp"

namespace lamina {
namespace {

void gather_features(const EncodedRows& rows, std::span<const Index> examples, DType dtype,
                     DataSet& batch) {
  rows.gather(examples, dtype, batch.features);
}

void gather_features(const EncodedSeries& series, std::span<const Index> examples, DType dtype,
                     DataSet& batch) {
  series.gather(examples, dtype, batch);
}

/// Where a table's examples are in their file.
struct TablePlaces {
  std::string path;
  std::vector<Index> lines{};
  /// Only series have them.
  std::vector<std::string> ids{};
};

/// `Features` are EncodedRows or EncodedSeries.
template <class Features>
class TableExamples final : public Examples {
 public:
  TableExamples(TablePlaces places, Features features, Tensor labels, DType dtype)
      : places_(std::move(places)),
        features_(std::move(features)),
        labels_(std::move(labels)),
        dtype_(dtype) {}

  [[nodiscard]] Index size() const override { return std::ssize(places_.lines); }

  [[nodiscard]] std::string name(Index example) const override {
    const std::string place = fmt::format("{}:{}", places_.path, places_.lines[example]);
    return places_.ids.empty() ? place : fmt::format("{} ({})", place, places_.ids[example]);
  }

  [[nodiscard]] Json fingerprint() const override {
    Digest content;
    features_.add_to(content);
    content.add(labels_.bytes());
    return fingerprint_of("csv", size(), content);
  }

 private:
  class Reader final : public BatchReader {
   public:
    explicit Reader(const TableExamples& set) : set_(set) {}

    void read(const EpochOrder& order, Index first, Index count, DataSet& batch) override {
      const auto examples = std::span(order.examples).subspan(first, count);
      gather_features(set_.features_, examples, set_.dtype_, batch);
      gather_rows(set_.labels_, examples, batch.labels);
    }

   private:
    const TableExamples& set_;
  };

  [[nodiscard]] Index values_per_example() const override { return features_.shape().elements(); }
  [[nodiscard]] std::unique_ptr<BatchReader> reader() const override {
    return std::make_unique<Reader>(*this);
  }

  TablePlaces places_;
  Features features_;
  Tensor labels_;
  DType dtype_;
};

/// That of the model which is evaluated or trained further, or else of the training file.
std::optional<TablePreprocessing> known_table(const Opening& opening) {
  const std::filesystem::path start = opening.model_to_follow();
  if (opening.data.preprocessing.table || start.empty()) return opening.data.preprocessing.table;
  const Model model = read_model_without_tensors(start);
  if (std::ssize(model.class_names) != opening.task.classes()) return std::nullopt;
  return model.preprocessing.table;
}

/// Several labels must be the network's outputs, in their order.
void check_several_labels(const DataSource& source, const Opening& opening,
                          const TablePreprocessing* known) {
  const Index count = 1 + std::ssize(source.more_labels);
  const Task& task = opening.task;
  if (count != task.channels()) {
    throw InputError(fmt::format(
        "it has {0} {2}, but the network has {1} outputs; set the output layer's n_out to {0}",
        count, task.channels(), count == 1 ? "label" : "labels"));
  }
  if (task.kind() == TaskKind::classification) {
    throw InputError(
        "it has several labels, but the network chooses one class; give the output layer the loss "
        "\"binary_cross_entropy\", or \"mse\" if they are numbers");
  }
  const NameIndex wanted(opening.data.class_names);
  for (Index id = 0; known != nullptr && id < count; ++id) {
    if (wanted.find(id == 0 ? source.label : source.more_labels[id - 1]).value_or(id) == id)
      continue;
    throw InputError(
        fmt::format("its labels should be in the order {}", listed(wanted.names(), 12)));
  }
}

LabelledTable open_table(const DataSource& source, const Opening& opening,
                         const TablePreprocessing* known) {
  opening.require_one_position();
  const bool has_several =
      !source.more_labels.empty() || (known != nullptr && !known->more_labels.empty());
  if (has_several) check_several_labels(source, opening, known);
  const bool is_regression = has_several ? !opening.task.gives_probabilities()
                                         : opening.task.kind() == TaskKind::regression;
  return read_labelled_table(source, opening.config.data.table, is_regression, known,
                             opening.data.class_names);
}

class TableSource final : public Source {
 public:
  TableSource(const DataSource& source, Opening& opening, const TablePreprocessing* known)
      : path_(source.path.string()),
        table_(open_table(source, opening, known)),
        opening_(opening) {}

  [[nodiscard]] std::vector<Index> strata() const override { return table_.strata(); }
  [[nodiscard]] SplitKeys split_keys(const DataConfig& data) const override {
    return naming(path_, [&] { return read_split_keys(table_.sheet(), data); });
  }

  [[nodiscard]] std::optional<TaskKind> task() const override { return table_.task(); }

  [[nodiscard]] bool has_parts_for_members() const override { return true; }

  void hide_own_labels(const std::vector<Index>& rows) override {
    naming(path_, [&] {
      table_.hide_own_labels(rows, table_of(opening_.data.preprocessing),
                             groups_kept_together(table_.sheet(), opening_.config.data));
    });
  }

  // Weights alone bring only their columns' codes, and leave the classes to this table.
  void go_on_from_model(const std::vector<Index>& rows) override {
    OpenedData& data = opening_.data;
    if (!data.preprocessing.table) return;
    naming(path_, [&] {
      table_.refit_labels(rows, *data.preprocessing.table);
      const bool has_weights_alone =
          opening_.model_to_follow() != opening_.config.training.start_from;
      if (has_weights_alone) data.class_names = table_.class_names(opening_.task);
    });
    hide_own_labels(rows);
  }

  void learn(const std::vector<Index>& rows) override {
    naming(path_, [&] {
      OpenedData& data = opening_.data;
      TablePreprocessing table =
          table_.learn(rows, groups_kept_together(table_.sheet(), opening_.config.data));
      check_fit(table, opening_.config.network.input);
      for (const std::string& line : table_.scarcities(rows))
        data.warnings.push_back(fmt::format("{}: {}", path_, line));
      data.class_names = table_.class_names(opening_.task);
      if (table_.task() == TaskKind::multi_label) data.preprocessing.thresholds = {0.5};
      data.preprocessing.table = std::move(table);
    });
  }

  [[nodiscard]] std::unique_ptr<Examples> examples(std::vector<Index> rows, Mode mode) override {
    return naming(path_, [&] {
      const auto& table = opening_.data.preprocessing.table;
      if (!table) {
        throw InputError(
            "the model is not trained on a table, so it has no columns to match; give data of the "
            "kind that it is trained on");
      }
      EncodedRows features = table_.features(rows, *table);
      if (!table_.groups().are_series())
        return with_labels(std::move(features), rows, *table, mode);
      return with_labels(EncodedSeries(std::move(features), table_.groups().lengths_of(rows)), rows,
                         *table, mode);
    });
  }

 private:
  template <class Features>
  [[nodiscard]] std::unique_ptr<Examples> with_labels(Features features,
                                                      const std::vector<Index>& examples,
                                                      const TablePreprocessing& table, Mode mode) {
    OpenedData& data = opening_.data;
    if (mode == Mode::training) data.input = features.shape();
    if (table_.groups().are_series()) check_lengths_of(examples);
    Tensor labels = table_.labels(examples, table, data.class_names);
    opening_.replace_warnings(said_, path_, table_.notes());
    return std::make_unique<TableExamples<Features>>(
        places_of(examples), std::move(features), std::move(labels), opening_.config.network.dtype);
  }

  void check_lengths_of(const std::vector<Index>& series) const {
    NetworkConfig network = opening_.config.network;
    if (leaves_input_out(network)) network.input = opening_.data.input;
    check_series_lengths(network, table_.sheet(), table_.groups(), series);
  }

  [[nodiscard]] TablePlaces places_of(const std::vector<Index>& examples) const {
    const RowGroups& groups = table_.groups();
    TablePlaces places{path_};
    for (const Index example : examples) {
      places.lines.push_back(table_.sheet().line(groups[example].front()));
      if (groups.are_series()) places.ids.push_back(groups.id(example));
    }
    return places;
  }

  std::string path_;
  LabelledTable table_;
  Opening& opening_;
  std::vector<std::string> said_;
};

}  // namespace

std::unique_ptr<Source> table_source(const DataSource& source, Opening& opening) {
  return naming(source.path.string(), [&]() -> std::unique_ptr<Source> {
    const std::optional<TablePreprocessing> table = known_table(opening);
    const TablePreprocessing* known = table ? &*table : nullptr;
    if (rules_for(opening.config.data.table, known).forecast) {
      if (!source.more_labels.empty()) {
        throw InputError("a forecast continues one column; name one label");
      }
      return forecast_source(source, opening, known);
    }
    return std::make_unique<TableSource>(source, opening, known);
  });
}

}  // namespace lamina
