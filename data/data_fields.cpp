#include "data/data_fields.hpp"

#include <algorithm>

#include "data/image_config.hpp"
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

static void fields(Object& object, DataSource& source) {
  auto type = static_cast<std::size_t>(source.type);
  object.type(type, names_of(source.type), "value");
  source.type = static_cast<DataFormat>(type);
  if (source.type == DataFormat::split) {
    object.optional("fraction", source.fraction,
                    Bounds{.low = 0, .high = 1, .excludes_low = true, .excludes_high = true});
    object.optional("seed", source.seed);
  } else if (source.type != DataFormat::idx && source.type != DataFormat::npy) {
    object.required("path", source.path);
    if (source.type == DataFormat::csv) object.required("label", source.label);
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
}

void anchor_paths(DataConfig& data, const std::filesystem::path& folder) {
  for (auto* source : {&data.train, &data.validation, &data.test}) {
    if (!*source) continue;
    for (auto* path : {&(*source)->features, &(*source)->labels, &(*source)->path}) {
      *path = folder / *path;
    }
    if (!(*source)->lengths.empty()) (*source)->lengths = folder / (*source)->lengths;
  }
}

}  // namespace lamina
