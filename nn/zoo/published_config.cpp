#include "nn/zoo/published_config.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>

#include <nlohmann/json.hpp>

#include "core/files.hpp"
#include "core/json.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"

namespace lamina {
namespace {

namespace fs = std::filesystem;

/// Its keys are sorted, because a list of classes may be an object of tens of thousands.
using Settings = nlohmann::json;

constexpr const char* model_config = "config.json";
constexpr const char* processor_config = "preprocessor_config.json";
constexpr double longest_side = 1 << 16;

/// A file has one of these.
constexpr std::array model_keys{"architecture", "model_type"};
constexpr std::array processor_keys{"size", "crop_size", "image_mean", "do_resize", "do_normalize"};

/// Hugging Face's cache links each file into a folder of blobs, so links are followed one by one.
fs::path file_among_configs(fs::path file) {
  constexpr int most_links = 40;
  std::error_code ignored;
  for (int links = 0; links < most_links && fs::is_symlink(file, ignored); ++links) {
    if (fs::exists(file.parent_path() / model_config, ignored)) break;
    file = file.parent_path() / fs::read_symlink(file, ignored);
  }
  return file;
}

/// Null unless the file is there and has one of these keys.
Settings settings_in(const fs::path& path, std::span<const char* const> keys) {
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) return {};
  const std::string text = InputFile(path).read_up_to(limits::json_bytes);
  const auto is_in_text = [&](const char* key) {
    return text.find(fmt::format("\"{}\"", key)) != std::string::npos;
  };
  if (std::ranges::none_of(keys, is_in_text)) return Settings();
  check_json_limits(text);
  Settings settings = Settings::parse(text, nullptr, /*allow_exceptions=*/false,
                                      /*ignore_comments=*/true);
  if (!settings.is_object()) throw InputError("it is not valid JSON; download it again");
  const auto is_key = [&](const char* key) { return settings.contains(key); };
  return std::ranges::any_of(keys, is_key) ? settings : Settings();
}

/// Null if it is absent.
const Settings& member(const Settings& settings, const char* key) {
  static const Settings none;
  const auto found = settings.find(key);
  return found == settings.end() ? none : *found;
}

[[noreturn]] void fail_at(const Settings& settings, const char* key) {
  throw InputError(fmt::format("{} is {:.60}", key, member(settings, key).dump()));
}

template <class T>
std::optional<T> setting(const Settings& settings, const char* key) {
  const Settings& value = member(settings, key);
  if (value.is_null()) return std::nullopt;
  try {
    return value.get<T>();
  } catch (const Settings::exception&) {
    fail_at(settings, key);
  }
}

std::optional<Index> count_at(const Settings& settings, const char* key) {
  const std::optional<double> value = setting<double>(settings, key);
  if (!value) return std::nullopt;
  if (*value < 1 || *value > longest_side) fail_at(settings, key);
  return static_cast<Index>(*value);
}

/// A number for a square, a list that ends with the height and the width, or an object of those.
std::optional<Size2D> size_at(const Settings& settings, const char* key) {
  const Settings& value = member(settings, key);
  if (value.is_array() && value.size() >= 2) {
    const Settings sides{{"height", value[value.size() - 2]}, {"width", value.back()}};
    return size_at({{key, sides}}, key);
  }
  if (!value.is_object()) return count_at(settings, key);
  const std::optional<Index> height = count_at(value, "height");
  const std::optional<Index> width = count_at(value, "width");
  if (!height || !width) return std::nullopt;
  return Size2D(*height, *width);
}

std::optional<std::vector<double>> channels_at(const Settings& settings, const char* key) {
  if (member(settings, key).is_number()) return std::vector{member(settings, key).get<double>()};
  auto values = setting<std::vector<double>>(settings, key);
  if (values && values->empty()) fail_at(settings, key);
  return values;
}

/// How much of the scaled picture's shorter side the crop has.
std::optional<double> crop_share_in(const Settings& settings) {
  const std::optional<double> share = setting<double>(settings, "crop_pct");
  if (share && *share < 0.01) fail_at(settings, "crop_pct");
  return share;
}

/// An object, or null.
const Settings& section_at(const Settings& settings, const char* key) {
  const Settings& section = member(settings, key);
  if (!section.is_object() && !section.is_null()) fail_at(settings, key);
  return section;
}

/// A list, or an object from ids to names.
std::vector<std::string> labels_at(const Settings& settings, const char* key) {
  const Settings& labels = member(settings, key);
  std::vector<std::string> names;
  for (std::size_t id = 0; id < labels.size() && labels.is_structured(); ++id) {
    const Settings& name =
        labels.is_array() ? labels[id] : member(labels, std::to_string(id).c_str());
    names.push_back(name.is_string() ? name.get<std::string>() : std::to_string(id));
  }
  return names;
}

void set_filter(StatedImages& images, const std::string& name) {
  images.filter = name == "bilinear" ? ResizeFilter::bilinear : ResizeFilter::bicubic;
  if (name == "bilinear" || name == "bicubic") return;
  images.notices.push_back(
      fmt::format("pictures are scaled with the bicubic filter, and not by {}", printable(name)));
}

/// Scales the shorter side to `side`, and takes the centre.
void set_crop(StatedImages& images, double side) {
  images.resize = Resize::crop;
  const Size2D size = images.size.value_or(usual_side);
  const auto longer = static_cast<double>(std::max(size.rows, size.columns));
  if (side >= longer && side <= 4 * longer) {
    images.shorter_side = static_cast<Index>(side);
    return;
  }
  images.notices.push_back(fmt::format(
      "pictures are scaled just to cover the input, and not to a shorter side of {:.0f}", side));
}

void set_crop_by_share(StatedImages& images, double share) {
  const Size2D size = images.size.value_or(usual_side);
  set_crop(images, std::floor(static_cast<double>(std::min(size.rows, size.columns)) / share));
}

void set_stretch(StatedImages& images, bool is_cropped) {
  images.resize = Resize::stretch;
  if (is_cropped) {
    images.notices.emplace_back("pictures are stretched to the input, with no margin cut off");
  }
}

void read_timm_images(const Settings& whole, StatedImages& images) {
  const Settings& section = section_at(whole, "pretrained_cfg");
  const Settings& settings = section.is_null() ? whole : section;  // as in early files
  images.size = size_at(settings, "input_size");
  images.mean = channels_at(settings, "mean");
  images.std = channels_at(settings, "std");
  images.crop_rounding = CropRounding::torchvision;
  if (const auto filter = setting<std::string>(settings, "interpolation")) {
    set_filter(images, *filter);
  }
  const std::optional<double> share = crop_share_in(settings);
  const std::string mode = setting<std::string>(settings, "crop_mode").value_or("center");
  if (mode == "squash") return set_stretch(images, share != 1);
  if (share) set_crop_by_share(images, *share);
  if (mode != "center") images.notices.emplace_back("pictures are cropped, and not padded");
}

/// The arguments that show in the tensors, or matter only to training.
bool is_harmless_argument(std::string_view key) {
  constexpr std::array<std::string_view, 20> keys{"num_classes",
                                                  "in_chans",
                                                  "img_size",
                                                  "dynamic_img_size",
                                                  "patch_size",
                                                  "embed_dim",
                                                  "depth",
                                                  "depths",
                                                  "dims",
                                                  "layers",
                                                  "mlp_ratio",
                                                  "num_heads",
                                                  "global_pool",
                                                  "init_values",
                                                  "ls_init_value",
                                                  "conv_mlp",
                                                  "drop_rate",
                                                  "reg_tokens",
                                                  "channel_multiplier",
                                                  "drop_path_rate"};
  return std::ranges::count(keys, key) > 0;
}

void read_timm(const Settings& settings, PublishedConfig& config) {
  for (const char* key : {"label_names", "labels", "id2label"}) {
    if (config.class_names.empty()) config.class_names = labels_at(settings, key);
  }
  const Settings& arguments = section_at(settings, "model_args");
  for (const auto& argument : arguments.items()) {
    if (!is_harmless_argument(argument.key())) fail_at(arguments, argument.key().c_str());
  }
  config.heads = count_at(arguments, "num_heads");
  // timm keeps the heads of the named architecture, which another width no longer tells.
  if (!config.heads && count_at(arguments, "embed_dim")) {
    throw InputError("model_args has embed_dim, and no num_heads to go with it");
  }
  config.pooling = setting<std::string>(arguments, "global_pool")
                       .value_or(setting<std::string>(settings, "global_pool").value_or(""));
  if (const std::optional<Size2D> size = size_at(arguments, "img_size")) config.size = size;
  config.own_size = config.size;
}

std::optional<Activation> activation_in(const Settings& settings) {
  const std::optional<std::string> name = setting<std::string>(settings, "hidden_act");
  if (!name) return std::nullopt;
  if (name == "gelu") return Activation::gelu;
  if (name == "relu") return Activation::relu;
  if (name == "silu" || name == "swish") return Activation::swish;
  fail_at(settings, "hidden_act");
}

void read_transformers(const Settings& settings, PublishedConfig& config) {
  config.class_names = labels_at(settings, "id2label");
  config.heads = count_at(settings, "num_attention_heads");
  config.own_size = size_at(settings, "image_size");
  config.eps = setting<double>(settings, "layer_norm_eps");
  config.activation = activation_in(settings);
  config.downsamples_in_first_stage = member(settings, "downsample_in_first_stage") == true;
  config.downsamples_in_bottleneck = member(settings, "downsample_in_bottleneck") == true;
  const Settings& problem = member(settings, "problem_type");
  if (problem == "multi_label_classification") config.task = TaskKind::multi_label;
  if (problem == "regression") config.task = TaskKind::regression;
}

/// Any other step that is switched on, such as `do_pad`, would change the pictures.
void require_known_steps(const Settings& settings) {
  constexpr std::array<std::string_view, 8> known{
      "do_resize",      "do_center_crop",   "do_rescale",        "do_normalize",
      "do_convert_rgb", "do_reduce_labels", "default_to_square", "disable_grouping"};
  for (const auto& item : settings.items()) {
    const char* key = item.key().c_str();
    if (std::ranges::count(known, item.key()) > 0) {
      (void)setting<bool>(settings, key);
    } else if (item.value() == true) {
      fail_at(settings, key);
    }
  }
  if (member(settings, "do_resize") == false) fail_at(settings, "do_resize");
  const Settings& size = member(settings, "size");
  for (const char* key : {"longest_edge", "max_height", "max_width"}) {
    if (!member(size, key).is_null()) fail_at(settings, "size");
  }
}

/// The processors that read a size in a way of their own.
enum class Processor { convnext, vit, other };

/// Early files leave it to the type of the model.
Processor processor_of(const Settings& settings, const Settings& model_type) {
  const std::string type =
      setting<std::string>(settings, "image_processor_type")
          .value_or(setting<std::string>(settings, "feature_extractor_type").value_or(""));
  if (type.starts_with("ConvNext") || crop_share_in(settings)) return Processor::convnext;
  if (!type.empty()) return type.starts_with("ViT") ? Processor::vit : Processor::other;
  if (model_type == "convnext" || model_type == "resnet") return Processor::convnext;
  return model_type == "vit" ? Processor::vit : Processor::other;
}

/// A bare number is the shorter side too.
std::optional<Index> shorter_side_in(const Settings& settings) {
  const Settings& size = member(settings, "size");
  if (size.is_array()) return std::nullopt;
  return size.is_object() ? count_at(size, "shortest_edge") : count_at(settings, "size");
}

void read_processor_sizes(const Settings& settings, Processor processor, StatedImages& images) {
  const std::optional<Size2D> whole = size_at(settings, "size");
  const std::optional<Index> shorter = shorter_side_in(settings);
  if (!whole && !shorter && !member(settings, "size").is_null()) fail_at(settings, "size");
  const std::optional<bool> crops = setting<bool>(settings, "do_center_crop");
  const std::optional<double> share = crop_share_in(settings);
  const std::optional<Size2D> crop =
      crops == false || (share && shorter) ? std::nullopt : size_at(settings, "crop_size");
  images.size = crop ? crop : shorter ? Size2D(*shorter) : whole;
  if (shorter && crop) return set_crop(images, static_cast<double>(*shorter));
  if (shorter && processor == Processor::convnext) {
    constexpr Index stretched_from = 384;
    if (*shorter >= stretched_from) return set_stretch(images, false);
    if (share) set_crop_by_share(images, *share);
  } else if (whole && (!shorter || processor == Processor::vit || crops == false)) {
    set_stretch(images, crop && (crop->rows != whole->rows || crop->columns != whole->columns));
  } else if (shorter && crops == false) {
    set_crop_by_share(images, 1);
  }
}

void read_processor(const Settings& settings, const Settings& model_type, StatedImages& images) {
  require_known_steps(settings);
  const Processor processor = processor_of(settings, model_type);
  read_processor_sizes(settings, processor, images);
  images.crop_rounding = CropRounding::transformers;
  if (const std::optional<double> code = setting<double>(settings, "resample")) {  // Pillow's
    set_filter(images, code == 2 ? "bilinear" : code == 3 ? "bicubic" : "the file's filter");
  } else if (processor == Processor::vit) {
    images.filter = ResizeFilter::bilinear;
  }
  if (member(settings, "do_normalize") == false) {
    images.mean = images.std = std::vector<double>{};
  } else {
    images.mean = channels_at(settings, "image_mean");
    images.std = channels_at(settings, "image_std");
  }
  images.white = member(settings, "do_rescale") == false
                     ? 255
                     : 255 * setting<double>(settings, "rescale_factor").value_or(1.0 / 255);
  if (images.white <= 0) fail_at(settings, "rescale_factor");
}

/// An unknown family has unknown settings too, and its tensors say more about it than they do. So
/// a fault waits until those have been looked at.
template <class Read>
std::string obstacle_in(const fs::path& file, const Read& read) {
  try {
    read();
    return "";
  } catch (const InputError& error) {
    return fmt::format("in {}, {}", file.string(), printable(error.what()));
  }
}

std::string why_there_is_no_name(const fs::path& file) {
  std::error_code ignored;
  if (!fs::is_regular_file(file, ignored)) return "there is no config.json beside it";
  return fs::is_empty(file, ignored)
             ? "the config.json beside it is empty"
             : "the config.json beside it names no architecture or model_type";
}

void read_images(const fs::path& folder, const Settings& model, StatedImages& images) {
  // timm's own file has the last word, even if one for transformers' wrapper is there too.
  const bool is_timm = model.contains("architecture");
  const fs::path file = folder / (is_timm ? model_config : processor_config);
  images.file = file.string();
  images.obstacle = obstacle_in(file, [&] {
    if (is_timm) return read_timm_images(model, images);
    const Settings processor = settings_in(file, processor_keys);
    if (processor.is_null()) return images.file.clear();
    read_processor(processor, member(model, "model_type"), images);
  });
}

}  // namespace

PublishedConfig config_beside(const fs::path& weights) {
  const fs::path place = file_among_configs(weights);
  const fs::path file = place.parent_path() / model_config;
  PublishedConfig config{.is_surely_own = place.stem() == "model",
                         .absence = why_there_is_no_name(file)};
  Settings model;
  bool is_timm = false;
  config.damage = obstacle_in(file, [&] {
    model = settings_in(file, model_keys);
    is_timm = model.contains("architecture");
    config.name = setting<std::string>(model, is_timm ? "architecture" : "model_type").value_or("");
  });
  read_images(place.parent_path(), model, config.images);
  config.size = config.images.size;
  config.obstacle = obstacle_in(
      file, [&] { is_timm ? read_timm(model, config) : read_transformers(model, config); });
  return config;
}

bool is_published_config(const fs::path& path) try {
  return !settings_in(path, model_keys).is_null() || !settings_in(path, processor_keys).is_null();
} catch (const InputError&) {
  return false;
}

}  // namespace lamina
