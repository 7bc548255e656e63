#include "data/data_fields.hpp"

#include <algorithm>

#include "data/image_config.hpp"
#include "data/mask_config.hpp"
#include "data/table_config.hpp"

namespace lamina {

std::span<const std::string_view> names_of(DataFormat /*format*/) {
  static constexpr std::string_view names[] = {"idx", "npy",   "image_folder",
                                               "csv", "split", "text"};
  return names;
}

static std::span<const std::string_view> names_of(ByteTargets /*meaning*/) {
  static constexpr std::string_view names[] = {"numbers", "pixels"};
  return names;
}

/// In JSON, the name of a column or a list of them.
struct LabelColumns {
  DataSource& source;
};

static void transfer(const Field& field, LabelColumns& columns) {
  DataSource& source = columns.source;
  transfer_either(
      field, field.reading() ? !field.is_array() : source.more_labels.empty(),
      [&](const Field& one) { one.transfer(source.label); },
      [&](const Field& list) {
        std::vector<std::string> names = source.more_labels;
        names.insert(names.begin(), source.label);
        transfer(list, names);
        if (names.empty()) list.expected("the names of one or more columns");
        source.label = names.front();
        source.more_labels.assign(names.begin() + 1, names.end());
      });
}

static void table_fields(Object& object, DataSource& source) {
  LabelColumns labels{source};
  object.required("label", labels);
  object.optional_if("images", !source.images.empty(), source.images);
  object.optional_if("file_column", !source.file_column.empty(), source.file_column);
  object.optional_if("label_separator", !source.label_separator.empty(), source.label_separator);
}

static void folder_fields(Object& object, DataSource& source) {
  object.optional_if("masks", !source.masks.empty(), source.masks);
  object.optional_if("targets", !source.targets.empty(), source.targets);
  if (object.reading() && !source.masks.empty() && !source.targets.empty()) {
    object.field().fail(R"("masks" and "targets" do not combine; keep one of them)");
  }
}

static void split_fields(Object& object, DataSource& source) {
  object.optional("fraction", source.fraction,
                  Bounds{.low = 0, .high = 1, .excludes_low = true, .excludes_high = true});
  object.optional("seed", source.seed);
  object.optional_if("group", !source.group.empty(), source.group);
  object.optional_if("time", !source.time.empty(), source.time);
  if (object.reading() && !source.group.empty() && !source.time.empty()) {
    object.field().fail(R"("group" and "time" do not combine; keep one of them)");
  }
}

static constexpr Bounds threshold_bounds{
    .low = 0, .high = 1, .excludes_low = true, .excludes_high = true};

static void fields(Object& object, DataSource& source) {
  auto type = static_cast<std::size_t>(source.type);
  object.type(type, names_of(source.type), "value");
  source.type = static_cast<DataFormat>(type);
  if (source.type == DataFormat::split) {
    split_fields(object, source);
  } else if (source.type != DataFormat::idx && source.type != DataFormat::npy) {
    object.required("path", source.path);
    if (source.type == DataFormat::csv) table_fields(object, source);
    if (source.type == DataFormat::image_folder) folder_fields(object, source);
  } else {
    object.required("features", source.features);
    object.required("labels", source.labels);
    object.optional_if("lengths", !source.lengths.empty(), source.lengths);
  }
}

static void fields(Object& object, TextOptions& text) {
  object.optional("encoding", text.encoding);
}

void fields(Object& object, DataConfig& data) {
  object.optional("train", data.train);
  object.optional("validation", data.validation);
  object.optional("test", data.test);
  object.optional_if("images", data.images != ImageOptions{}, data.images);
  object.optional_if("table", data.table != TableOptions{}, data.table);
  object.optional("byte_targets", data.byte_targets);
  object.optional_if("text", data.text != TextOptions{}, data.text);
  object.optional_if("masks", data.masks != MaskOptions{}, data.masks);
  object.optional_if("thresholds", !data.thresholds.empty(), data.thresholds, threshold_bounds);
  if (!object.reading()) return;
  for (const auto* source : {&data.train, &data.validation, &data.test}) {
    if (!*source || (*source)->type != DataFormat::split) continue;
    if (source == &data.train || !data.train) {
      object.field().fail("a split takes its examples from train; give train files of its own");
    }
  }
}

static void fields(Object& object, FeatureRange& range) {
  object.required("low", range.low);
  object.required("high", range.high);
  if (!object.reading()) return;
  if (range.low.empty() || !std::ranges::equal(range.low, range.high, std::less_equal())) {
    object.field().fail("expected a high for each low, and none that is below it");
  }
}

static void fields(Object& object, TextPreprocessing& text) {
  object.required("characters", text.characters);
  object.optional("encoding", text.encoding);
  if (object.reading() && text.characters.empty()) object.field().fail("expected some characters");
}

void fields(Object& object, Preprocessing& preprocessing) {
  object.optional("images", preprocessing.images);
  object.optional("table", preprocessing.table);
  object.optional("input_range", preprocessing.input_range);
  object.optional_if("byte_targets", preprocessing.byte_targets != ByteTargets::numbers,
                     preprocessing.byte_targets);
  object.optional("text", preprocessing.text);
  object.optional("masks", preprocessing.masks);
  object.optional("image_table", preprocessing.image_table);
  object.optional_if("thresholds", !preprocessing.thresholds.empty(), preprocessing.thresholds,
                     threshold_bounds);
}

void anchor_paths(DataConfig& data, const std::filesystem::path& folder) {
  for (auto* source : {&data.train, &data.validation, &data.test}) {
    if (!*source) continue;
    for (auto* path : {&(*source)->features, &(*source)->labels, &(*source)->path}) {
      *path = folder / *path;
    }
    for (auto* path :
         {&(*source)->lengths, &(*source)->masks, &(*source)->targets, &(*source)->images}) {
      if (!path->empty()) *path = folder / *path;
    }
  }
}

}  // namespace lamina
