#include "loaders/opened_data.hpp"

#include <fmt/format.h>

#include <algorithm>

#include <nlohmann/json.hpp>

#include "core/team.hpp"
#include "core/text.hpp"
#include "core/threads.hpp"
#include "data/data_fields.hpp"
#include "data/table_config.hpp"
#include "loaders/images/folder_sets.hpp"
#include "loaders/images/pairing.hpp"
#include "loaders/names.hpp"
#include "loaders/prediction.hpp"
#include "loaders/source.hpp"
#include "loaders/split.hpp"
#include "nn/config/config_json.hpp"
#include "nn/model/ensemble.hpp"
#include "nn/model/model_file.hpp"
#include "nn/model/weights.hpp"
#include "nn/tasks/class_names.hpp"
#include "nn/tasks/task_of.hpp"
#include "nn/tasks/thresholds.hpp"

namespace lamina {
namespace {

bool is_table_of_images(const DataSource& source, const Preprocessing& known) {
  return source.type == DataFormat::csv && (!source.images.empty() || known.image_table);
}

std::unique_ptr<Source> open_source(const DataSource& source, Opening& opening) {
  if (has_pairs(source)) return pair_source(source, opening);
  if (is_table_of_images(source, opening.data.preprocessing)) {
    return image_table_source(source, opening);
  }
  if (!source.label_separator.empty()) {
    throw InputError(source.path.string() +
                     ": a cell that lists labels is for a table of image files; give each label a "
                     "column of its own, or name the folder of the images");
  }
  if (source.type == DataFormat::image_folder) return image_source(source, opening);
  if (source.type == DataFormat::csv) return table_source(source, opening);
  if (source.type == DataFormat::text) return text_source(source, opening);
  if (source.type == DataFormat::split) {
    throw InputError("data: a split takes its examples from train; give train files of its own");
  }
  return array_source(source, opening);
}

bool is_split(const std::optional<DataSource>& source) {
  return source && source->type == DataFormat::split;
}

std::unique_ptr<Examples> open_whole(const DataSource& source, Opening& opening) {
  const auto files = open_source(source, opening);
  return files->examples(all_rows(std::ssize(files->strata())), Mode::inference);
}

/// A config that scales or normalises in its own way replaces all of a model's treatment of images.
/// Its rules for reading them only add to that, so that setting one does not lose the rest.
std::optional<ImagePreprocessing> inherited(ImagePreprocessing model,
                                            const ImagePreprocessing& own) {
  const ImagePreprocessing plain;
  const ImagePreprocessing rules{
      .bit_depth = own.bit_depth, .background = own.background, .crop_rounding = own.crop_rounding};
  if (own != rules) return std::nullopt;
  if (own.bit_depth != plain.bit_depth) model.bit_depth = own.bit_depth;
  if (own.background != plain.background) model.background = own.background;
  if (own.crop_rounding != plain.crop_rounding) model.crop_rounding = own.crop_rounding;
  return model;
}

/// A model that training goes on with keeps its columns, its named classes and, unless the config
/// has settings of its own, its treatment of images.
void learn_or_inherit(Source& files, const DataSource& source, const std::vector<Index>& rows,
                      Opening& opening) {
  const Config& config = opening.config;
  const std::filesystem::path start = opening.model_to_follow();
  if (start.empty()) {
    files.learn(rows);
    return;
  }
  const Model model = read_model_without_tensors(start);
  const Index classes = opening.task.classes();
  const bool has_same_head = std::ssize(model.class_names) == classes;
  const auto& table = model.preprocessing.table;
  OpenedData& data = opening.data;
  const DataFormat format = source.type;
  const bool is_table = format == DataFormat::csv && source.images.empty();
  if (is_table && table && has_same_head) {
    data.class_names = model.class_names;
    data.preprocessing.table = table;
    files.go_on_from_model(rows);
    if (!table->more_labels.empty()) data.preprocessing.thresholds = model.preprocessing.thresholds;
  } else if (format == DataFormat::text && model.preprocessing.text && has_same_head) {
    data.class_names = model.class_names;
    data.preprocessing.text = model.preprocessing.text;
  } else if (format == DataFormat::image_folder && !has_pairs(source) && has_same_head &&
             model.class_names != numbered_classes(classes)) {
    data.class_names = model.class_names;
    data.preprocessing.images = config.data.images;
  } else {
    files.learn(rows);
  }
  const std::optional<ImagePreprocessing> known = images_for(model, config.network.input);
  if (is_table || !known) return;
  if (auto images = inherited(*known, config.data.images)) {
    data.preprocessing.images = std::move(images);
  }
}

Subset set_to_evaluate(const DataConfig& data) {
  if (data.test) return Subset::test;
  if (data.validation) return Subset::validation;
  if (data.train) return Subset::train;
  throw InputError("data: there is none to evaluate; add data.test");
}

const DataSource& source_of(const DataConfig& data, Subset set) {
  const auto given = [](const std::optional<DataSource>& source,
                        std::string_view key) -> const DataSource& {
    if (source) return *source;
    throw InputError(fmt::format("data.{}: there is no such set; add it, or name another", key));
  };
  if (set == Subset::train) return given(data.train, "train");
  return set == Subset::test ? given(data.test, "test") : given(data.validation, "validation");
}

const std::vector<Index>& rows_in(const Split& split, Subset set) {
  if (set == Subset::train) return split.train;
  return set == Subset::test ? split.test : split.validation;
}

/// A table that names no label has the one that the model was trained on, or is its plain text.
DataSource with_label(DataSource source, const MultiLayerNetwork& model) {
  if (source.type != DataFormat::csv || !source.label.empty()) return source;
  if (is_table_of_images(source, model.preprocessing())) return source;
  if (model.preprocessing().text) {
    source.type = DataFormat::text;
  } else {
    const TablePreprocessing& table =
        *naming(source.path.string(), [&] { return &table_of(model); });
    source.label = table.label;
    for (const ColumnEncoding& label : table.more_labels) source.more_labels.push_back(label.name);
  }
  return source;
}

/// Opens the training examples, and keeps their range, with which the other sets are compared.
void open_for_training(Source& files, const std::vector<Index>& rows, Opening& opening) {
  OpenedData& data = opening.data;
  const Shape& input = opening.config.network.input;
  data.watch.start(input, data.preprocessing.images);
  data.train = files.examples(rows, Mode::training);
  data.preprocessing.input_range = data.watch.range();
  data.watch.expect(input, data.preprocessing);
}

/// One for all members, unless each can hold out its own part.
std::vector<Split> splits_for(const Source& files, const DataConfig& sources, Index members,
                              Opening& opening) {
  std::vector<Split> splits;
  if (members > 1 && files.has_parts_for_members()) splits = files.member_splits(sources, members);
  if (splits.empty() || splits[0].validation == splits[1].validation)
    splits = {files.split(sources)};
  std::vector<std::string>& warnings = opening.data.warnings;
  for (const Split& split : splits) {
    for (const std::string& note : split.notes) {
      if (std::ranges::count(warnings, note) == 0) warnings.push_back(note);
    }
  }
  return splits;
}

/// `data.train` has the `rows`, which are those of all members.
void deal_to_members(const std::vector<Split>& splits, const std::vector<Index>& rows,
                     OpenedData& data) {
  const std::shared_ptr<const Examples> whole = std::move(data.train);
  const auto subset = [&](std::vector<Index> some) {
    for (Index& row : some) row = std::ranges::lower_bound(rows, row) - rows.begin();
    return std::make_unique<ExampleSubset>(whole, std::move(some));
  };
  std::vector<Index> held_out;
  for (const Split& split : splits) {
    data.members.push_back({subset(split.train), subset(split.validation)});
    std::ranges::copy(split.validation, std::back_inserter(held_out));
  }
  data.train = subset(splits.front().train);
  data.validation = subset(splits.front().validation);
  data.held_out = subset(held_out);
}

std::string summary_of_unreadable(std::size_t count, bool has_other_faults) {
  return fmt::format(
      "{} {} cannot be {}; {} or remove {}, or set data.images.unreadable to \"skip\"", count,
      count == 1 ? "image" : "images", has_other_faults ? "used" : "read",
      has_other_faults ? "mend" : "replace", count == 1 ? "it" : "them");
}

/// Comes last, so that one message names the unreadable images of all sets.
OpenedData finish(Opening& opening) {
  OpenedData& data = opening.data;
  std::ranges::copy(data.watch.warnings(), std::back_inserter(data.warnings));
  settle_unreadable(opening.unreadable, opening.config.data.images.unreadable, data.warnings,
                    opening.has_other_faults);
  for (const auto* set : {&data.train, &data.validation, &data.test}) {
    if (*set && (*set)->size() == 0) {
      throw InputError(fmt::format("no image of one set can be read, as with {}; replace the files",
                                   opening.unreadable.back()));
    }
  }
  return std::move(data);
}

}  // namespace

UnreadableImages::UnreadableImages(const std::vector<std::string>& lines)
    : UnreadableImages(lines, summary_of_unreadable(lines.size(), /*has_other_faults=*/false)) {}

UnreadableImages::UnreadableImages(const std::vector<std::string>& lines,
                                   const std::string& summary)
    : InputError(fmt::format("{}: {}", summary, fmt::join(lines, "; "))),
      lines_(std::make_shared<std::vector<std::string>>(lines)),
      summary_size_(summary.size()) {}

void settle_unreadable(const std::vector<std::string>& lines, Unreadable rule,
                       std::vector<std::string>& warnings, bool has_other_faults) {
  if (lines.empty()) return;
  if (rule == Unreadable::error) {
    throw UnreadableImages(lines, summary_of_unreadable(lines.size(), has_other_faults));
  }
  warnings.insert(warnings.end(), lines.begin(), lines.end());
  warnings.push_back(fmt::format("skipped {} {} image{}", lines.size(),
                                 has_other_faults ? "unusable" : "unreadable",
                                 lines.size() == 1 ? "" : "s"));
}

Share share_in(const Team* team) {
  return team == nullptr ? Share{} : Share{team->rank(), team->size()};
}

int Opening::threads() const { return thread_count(config.runtime.threads); }

std::filesystem::path Opening::model_to_follow() const {
  const TrainingConfig& training = config.training;
  if (training.weights.empty() || config.data.table.inputs == TableInputs::plain)
    return training.start_from;
  return is_model_file(training.weights) ? training.weights : training.start_from;
}

void Opening::require_one_position() const {
  if (!has_positions(task)) return;
  throw InputError(fmt::format(
      "it has one label for each example, but the network's outputs are {} and need one for each "
      "position; give a folder of masks or of targets, give the labels as an npy file, or end the "
      "network with an output layer",
      to_string(task.outputs())));
}

void Opening::replace_warnings(std::vector<std::string>& said, const std::string& file,
                               std::vector<std::string> notes) {
  std::erase_if(data.warnings,
                [&](const std::string& line) { return std::ranges::count(said, line) > 0; });
  said = std::move(notes);
  for (std::string& line : said) line = fmt::format("{}: {}", file, line);
  data.warnings.insert(data.warnings.end(), said.begin(), said.end());
}

void OpenedData::attach_to(MultiLayerNetwork& network) const {
  if (!class_names.empty()) network.set_class_names(class_names);
  if (task) network.set_task(*task);
  network.set_preprocessing(preprocessing);
}

Json OpenedData::fingerprint() const {
  Json json{{"classes", class_names}};
  // Ranges decide no batch, and older checkpoints lack them.
  Preprocessing deciding = preprocessing;
  deciding.input_range.reset();
  if (deciding.table) deciding.table = encoding_alone(*deciding.table);
  deciding.thresholds.clear();
  if (auto& table = deciding.image_table) {
    for (ColumnEncoding& label : table->labels) label.style = {};
    table = ImageTableEncoding{.labels = table->labels};
  }
  if (deciding.text) deciding.text->encoding.clear();
  write_fields(deciding, json["preprocessing"]);
  if (train) json["train"] = train->fingerprint();
  if (validation) json["validation"] = validation->fingerprint();
  if (held_out) json["held_out"] = held_out->fingerprint();
  if (test) json["test"] = test->fingerprint();
  return json;
}

OpenedData open_data(const Config& config, const CheckProgress& progress, Team* team) {
  Opening opening{config, progress, team};
  const FolderSets sets = with_folder_sets(config.data, [&](const std::vector<std::string>& names) {
    return std::ssize(names) == opening.task.classes();
  });
  const DataConfig& sources = sets.data;
  OpenedData& data = opening.data;
  data.warnings = sets.warnings;
  if (sources.train) {
    if (config.data.images.augment != Augmentation{} &&
        sources.train->type != DataFormat::image_folder && sources.train->images.empty()) {
      throw InputError(
          "data.images.augment: it needs data.train to be an image_folder, or a table of images; "
          "remove it");
    }
    const auto files = open_source(*sources.train, opening);
    const std::vector<Split> splits = splits_for(*files, sources, config.training.members, opening);
    const Split& split = splits.front();
    const std::vector<Index> rows = rows_of_members(splits);
    learn_or_inherit(*files, *sources.train, rows, opening);
    data.task = files->task();
    if (const std::vector<double>& thresholds = config.data.thresholds; !thresholds.empty()) {
      naming("data.thresholds", [&] { check_thresholds(thresholds, data.task, opening.task); });
      data.preprocessing.thresholds = thresholds;
    }
    open_for_training(*files, rows, opening);
    if (splits.size() > 1) {
      deal_to_members(splits, rows, data);
    } else if (is_split(sources.validation)) {
      data.validation = files->examples(split.validation, Mode::inference);
    }
    if (is_split(sources.test)) data.test = files->examples(split.test, Mode::inference);
  }
  if (sources.validation && !data.validation) {
    data.validation = open_whole(*sources.validation, opening);
  }
  if (sources.test && !data.test) data.test = open_whole(*sources.test, opening);
  return finish(opening);
}

OpenedData open_one_set(const MultiLayerNetwork& model, const DataConfig& data,
                        std::optional<Subset> set, const CheckProgress& progress, Team* team) {
  const FolderSets sets = with_folder_sets(data, [&](const std::vector<std::string>& names) {
    const NameIndex known(model.class_names());
    return std::ranges::any_of(names,
                               [&](const auto& name) { return known.find(name).has_value(); });
  });
  const Config config{
      .network = model.config(), .data = sets.data, .runtime = {.threads = model.threads()}};
  const DataConfig& sources = config.data;
  const Subset chosen = set ? *set : set_to_evaluate(sources);
  const DataSource& source = source_of(sources, chosen);
  Opening opening{config, progress, team};
  opening.data.class_names = model.class_names();
  opening.data.preprocessing = model.preprocessing();
  opening.data.warnings = sets.warnings;
  opening.data.watch.expect(model.config().input, model.preprocessing());
  opening.byte_targets = data.byte_targets.value_or(model.preprocessing().byte_targets);
  if (sources.train && (chosen == Subset::train || source.type == DataFormat::split)) {
    const auto files = open_source(with_label(*sources.train, model), opening);
    // Even a single member has held out its part as one of several.
    const bool is_by_member = chosen == Subset::validation && is_ensemble(model.config());
    const Index members = is_by_member ? std::max<Index>(members_of(model.config()), 2) : 1;
    const std::vector<Split> splits = splits_for(*files, sources, members, opening);
    if (splits.size() > 1) {
      const std::vector<Index> rows = rows_of_members(splits);
      files->hide_own_labels(rows);
      opening.data.train = files->examples(rows, Mode::inference);
      deal_to_members(splits, rows, opening.data);
      opening.data.test = std::move(opening.data.held_out);
    } else {
      opening.data.test = files->examples(rows_in(splits.front(), chosen), Mode::inference);
    }
  } else {
    opening.data.test = open_whole(with_label(source, model), opening);
  }
  return finish(opening);
}

}  // namespace lamina
