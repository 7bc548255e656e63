#include "data/data_fields.hpp"

namespace lamina {

std::span<const std::string_view> names_of(DataFormat /*format*/) {
  static constexpr std::string_view names[] = {"idx", "npy", "image_folder", "csv", "split"};
  return names;
}

static std::span<const std::string_view> names_of(Resize /*resize*/) {
  static constexpr std::string_view names[] = {"crop", "stretch"};
  return names;
}

static std::span<const std::string_view> names_of(ResizeFilter /*filter*/) {
  static constexpr std::string_view names[] = {"bilinear", "bicubic"};
  return names;
}

static std::span<const std::string_view> names_of(Unreadable /*rule*/) {
  static constexpr std::string_view names[] = {"error", "skip"};
  return names;
}

static std::span<const std::string_view> names_of(EmptyCells /*rule*/) {
  static constexpr std::string_view names[] = {"error", "fill"};
  return names;
}

static std::span<const std::string_view> names_of(UnseenCategories /*rule*/) {
  static constexpr std::string_view names[] = {"error", "ignore"};
  return names;
}

static std::span<const std::string_view> names_of(DecimalMark /*mark*/) {
  static constexpr std::string_view names[] = {"point", "comma"};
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
  } else if (source.type == DataFormat::image_folder || source.type == DataFormat::csv) {
    object.required("path", source.path);
    if (source.type == DataFormat::csv) object.required("label", source.label);
  } else {
    object.required("features", source.features);
    object.required("labels", source.labels);
  }
}

static void fields(Object& object, ImagePreprocessing& images) {
  object.optional("resize", images.resize);
  object.optional("shorter_side", images.shorter_side, size_from_one);
  object.optional("filter", images.filter);
  object.optional("mean", images.mean);
  object.optional("std", images.std, positive);
}

static void fields(Object& object, Augmentation& augment) {
  object.optional("flip", augment.flip);
  object.optional("padded_crop", augment.padded_crop, size_from_zero);
  object.optional("resized_crop", augment.resized_crop, Bounds{.low = 0.01, .high = 1});
  object.optional("brightness", augment.brightness, zero_to_one);
  object.optional("contrast", augment.contrast, zero_to_one);
}

static void fields(Object& object, ImageOptions& images) {
  fields(object, static_cast<ImagePreprocessing&>(images));
  object.optional("augment", images.augment);
  object.optional("unreadable", images.unreadable);
  object.optional("cache_mib", images.cache_mib, size_from_zero);
}

static void fields(Object& object, TableOptions& table) {
  object.optional("ignore", table.ignore);
  object.optional("categorical", table.categorical);
  object.optional("empty_cells", table.empty_cells);
  object.optional("unseen_categories", table.unseen_categories);
  object.optional("separator", table.separator);
  object.optional("decimal", table.decimal);
  object.optional("encoding", table.encoding);
  if (object.reading() && table.separator && table.separator->size() != 1) {
    object.field().member("separator").expected(R"(one character, such as ";" or "\t")");
  }
}

void fields(Object& object, DataConfig& data) {
  object.optional("train", data.train);
  object.optional("validation", data.validation);
  object.optional("test", data.test);
  object.optional_if("images", data.images != ImageOptions{}, data.images);
  object.optional_if("table", data.table != TableOptions{}, data.table);
  if (!object.reading()) return;
  for (const auto* source : {&data.train, &data.validation, &data.test}) {
    if (!*source || (*source)->type != DataFormat::split) continue;
    if (source == &data.train || !data.train) {
      object.field().fail("a split takes its examples from train; give train files of its own");
    }
  }
}

static void fields(Object& object, Scaling& scaling) {
  object.required("mean", scaling.mean);
  object.required("std", scaling.std, non_negative);
}

static void fields(Object& object, ColumnEncoding& column) {
  object.required("name", column.name);
  object.optional("scaling", column.scaling);
  if (!column.scaling) object.required("categories", column.categories);
}

static void fields(Object& object, TablePreprocessing& table) {
  object.required("columns", table.columns);
  object.required("label", table.label);
  object.optional("label_scaling", table.label_scaling);
  object.required("empty_cells", table.empty_cells);
  object.required("unseen_categories", table.unseen_categories);
}

void fields(Object& object, Preprocessing& preprocessing) {
  object.optional("images", preprocessing.images);
  object.optional("table", preprocessing.table);
}

void anchor_paths(DataConfig& data, const std::filesystem::path& folder) {
  for (auto* source : {&data.train, &data.validation, &data.test}) {
    if (!*source) continue;
    for (auto* path : {&(*source)->features, &(*source)->labels, &(*source)->path}) {
      *path = folder / *path;
    }
  }
}

}  // namespace lamina
