// Images whose labels are in a table.

#include <fmt/core.h>

#include <algorithm>

#include "core/encoding.hpp"
#include "core/mean.hpp"
#include "core/text.hpp"
#include "loaders/images/image_table.hpp"
#include "loaders/tables/columns.hpp"
#include "loaders/tables/split_keys.hpp"
#include "nn/model/model_file.hpp"

namespace lamina {
namespace {

namespace fs = std::filesystem;

/// A source that names no label has those of the model.
DataSource with_known_labels(DataSource source, const std::optional<ImageTableEncoding>& known) {
  if (!known) return source;
  if (source.label_separator.empty()) source.label_separator = known->label_separator;
  if (!source.label.empty()) return source;
  source.label = known->labels.front().name;
  for (const ColumnEncoding& label : std::span(known->labels).subspan(1)) {
    source.more_labels.push_back(label.name);
  }
  return source;
}

ImageLabels labels_for(const DataSource& source, const Task& task) {
  const Index columns = 1 + std::ssize(source.more_labels);
  if (!source.label_separator.empty()) return ImageLabels::several;
  if (columns == 1) {
    return task.kind() == TaskKind::regression ? ImageLabels::numbers : ImageLabels::classes;
  }
  if (columns == task.channels()) {
    return task.gives_probabilities() ? ImageLabels::several : ImageLabels::numbers;
  }
  throw InputError(fmt::format(
      "it has {0} labels, but the network has {1} outputs; set the output layer's n_out to {0}",
      columns, task.channels()));
}

Scaling scaling_of_label(const std::vector<ListedImage>& images, const std::vector<Index>& rows,
                         std::size_t label) {
  Mean mean;
  for (const Index row : rows) mean.add(images[row].values[label]);
  if (mean.has_overflowed()) {
    throw InputError("the labels are too large to standardise; use a larger unit");
  }
  return {mean.value(), mean.deviation()};
}

/// Those that a model file can hold.
std::vector<std::string> places_of_folder(const fs::path& folder, const fs::path& table) {
  std::error_code ignored;
  std::vector<std::string> places{
      fs::relative(folder, fs::absolute(table, ignored).parent_path(), ignored).string(),
      fs::weakly_canonical(fs::absolute(folder, ignored), ignored).string()};
  std::erase_if(places, [](const std::string& place) { return place.empty() || !is_utf8(place); });
  return places;
}

class ImageTableSource final : public Source {
 public:
  ImageTableSource(const DataSource& source, Opening& opening)
      : opening_(opening),
        inherits_(inherit_labels(opening)),
        source_(with_known_labels(source, known())),
        kind_(labels_for(source_, opening.task)),
        table_(source_, opening.config.data.table, known() ? &known().value() : nullptr) {
    opening.require_one_position();
    opening.has_other_faults = true;
    // A model that was trained on a folder of classes knows no column.
    if (source_.label.empty() && table_.sheet().columns() == 2) {
      source_.label = table_.sheet().names()[1 - table_.file_column()];
    }
    table_.read_labels(source_, kind_, opening.data.class_names);
    check_labels();
    for (const std::string& note : table_.notes()) {
      opening.data.warnings.push_back(fmt::format("{}: {}", source.path.string(), note));
    }
  }

  [[nodiscard]] std::vector<Index> strata() const override {
    std::vector<Index> labels(table_.images().size());
    std::ranges::transform(table_.images(), labels.begin(), &ListedImage::label);
    return labels;
  }

  [[nodiscard]] SplitKeys split_keys(const DataConfig& data) const override {
    return naming(source_.path.string(), [&] { return read_split_keys(table_.sheet(), data); });
  }

  [[nodiscard]] std::optional<TaskKind> task() const override {
    if (kind_ == ImageLabels::classes) return TaskKind::classification;
    return kind_ == ImageLabels::numbers ? TaskKind::regression : TaskKind::multi_label;
  }

  void learn(const std::vector<Index>& rows) override {
    Preprocessing& preprocessing = opening_.data.preprocessing;
    preprocessing.images = opening_.config.data.images;
    if (kind_ == ImageLabels::several && preprocessing.thresholds.empty()) {
      preprocessing.thresholds = {0.5};
    }
    if (inherits_) return;
    naming(source_.path.string(), [&] {
      opening_.data.class_names = kind_ == ImageLabels::classes
                                      ? class_names_for(opening_.task, table_.names())
                                      : table_.names();
      preprocessing.image_table = encoding_for(rows);
    });
  }

  [[nodiscard]] std::unique_ptr<Examples> examples(std::vector<Index> rows, Mode mode) override {
    const OpenedData& data = opening_.data;
    const NameIndex classes(data.class_names);
    std::vector<ListedImage> images;
    images.reserve(rows.size());
    for (const Index row : rows) {
      ListedImage& image = images.emplace_back(table_.images()[row]);
      if (kind_ == ImageLabels::classes)
        image.label = class_id(classes, table_.names()[image.label]);
      for (Index i = 0; i < std::ssize(image.values); ++i) {
        image.values[i] = data.preprocessing.output_scaling(i).apply(image.values[i]);
      }
    }
    return std::make_unique<ImageExamples>(std::move(images), kind_, mode, opening_);
  }

 private:
  [[nodiscard]] const std::optional<ImageTableEncoding>& known() const {
    return opening_.data.preprocessing.image_table;
  }

  /// A model that training goes on with keeps its labels, their order and their units.
  static bool inherit_labels(Opening& opening) {
    const fs::path& start = opening.config.training.start_from;
    Preprocessing& own = opening.data.preprocessing;
    if (start.empty() || own.image_table) return false;
    const Model model = read_model_without_tensors(start);
    if (!model.preprocessing.image_table ||
        std::ssize(model.class_names) != opening.task.classes()) {
      return false;
    }
    opening.data.class_names = model.class_names;
    own.image_table = model.preprocessing.image_table;
    own.thresholds = model.preprocessing.thresholds;
    return true;
  }

  void check_labels() const {
    if (kind_ == ImageLabels::classes) return;
    const std::vector<std::string>& names = table_.names();
    if (std::ssize(names) != opening_.task.channels()) {
      throw InputError(fmt::format(
          "it has {0} labels ({1}), but the network has {2} outputs; set the output layer's n_out "
          "to {0}",
          names.size(), listed(names, 12), opening_.task.channels()));
    }
    if (kind_ == ImageLabels::several && opening_.task.kind() == TaskKind::classification) {
      throw InputError(
          "an image may have several labels, but the network chooses one class; give the output "
          "layer the loss \"binary_cross_entropy\"");
    }
    const NameIndex wanted(opening_.data.class_names);
    for (Index id = 0; known() && names.size() > 1 && id < std::ssize(names); ++id) {
      if (wanted.find(names[id]).value_or(id) == id) continue;
      throw InputError(fmt::format("its labels are {}, but should be in the order {}",
                                   listed(names, 12), listed(wanted.names(), 12)));
    }
  }

  [[nodiscard]] ImageTableEncoding encoding_for(const std::vector<Index>& rows) const {
    const Sheet& sheet = table_.sheet();
    ImageTableEncoding encoding{.file_column = sheet.names()[table_.file_column()],
                                .label_separator = source_.label_separator,
                                .reading = rules_to_keep(sheet.rules()),
                                .folders = places_of_folder(table_.folder(), source_.path)};
    for (const Index column : table_.label_columns()) {
      ColumnEncoding label{.name = sheet.names()[column]};
      if (kind_ == ImageLabels::numbers) {
        label.scaling = scaling_of_label(table_.images(), rows, encoding.labels.size());
        label.style = sheet.style(column);
      }
      encoding.labels.push_back(std::move(label));
    }
    return encoding;
  }

  Opening& opening_;
  bool inherits_;
  DataSource source_;
  ImageLabels kind_;
  ImageTable table_;
};

}  // namespace

std::unique_ptr<Source> image_table_source(const DataSource& source, Opening& opening) {
  return naming(source.path.string(),
                [&] { return std::make_unique<ImageTableSource>(source, opening); });
}

}  // namespace lamina
