#include "nn/zoo/published_config.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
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

/// Hugging Face's cache links each file into a folder of blobs, so links are followed one by one.
fs::path folder_with_configs(fs::path file) {
  constexpr int most_links = 40;
  std::error_code ignored;
  for (int links = 0; links < most_links && fs::is_symlink(file, ignored); ++links) {
    if (fs::exists(file.parent_path() / model_config, ignored)) break;
    file = file.parent_path() / fs::read_symlink(file, ignored);
  }
  return file.parent_path();
}

/// Null unless the file is there and has one of these keys.
Settings settings_in(const fs::path& path, std::initializer_list<const char*> keys) {
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) return {};
  return naming(path.string(), [&] {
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
  });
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

std::vector<double> channels_at(const Settings& settings, const char* key) {
  if (member(settings, key).is_number()) return {member(settings, key).get<double>()};
  return setting<std::vector<double>>(settings, key).value_or(std::vector<double>{});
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

ResizeFilter filter_named(const std::string& name, PublishedConfig& config) {
  if (name == "bilinear") return ResizeFilter::bilinear;
  if (name != "bicubic") {
    config.notices.push_back(
        fmt::format("pictures are scaled with the bicubic filter, and not by {}", printable(name)));
  }
  return ResizeFilter::bicubic;
}

/// Scales the shorter side to `side`, and takes the centre.
void set_crop(PublishedConfig& config, ImagePreprocessing& images, Size2D size, double side) {
  config.size = size;
  const auto longer = static_cast<double>(std::max(size.rows, size.columns));
  if (side >= longer && side <= 4 * longer) {
    images.shorter_side = static_cast<Index>(side);
    return;
  }
  config.notices.push_back(fmt::format(
      "pictures are scaled just to cover the input, and not to a shorter side of {:.0f}", side));
}

void set_stretch(PublishedConfig& config, ImagePreprocessing& images, Size2D size,
                 bool is_cropped) {
  config.size = size;
  images.resize = Resize::stretch;
  if (is_cropped) {
    config.notices.emplace_back("pictures are stretched to the input, with no margin cut off");
  }
}

void read_timm_images(const Settings& settings, PublishedConfig& config) {
  const std::optional<Size2D> size = size_at(settings, "input_size");
  if (!size) return;
  ImagePreprocessing images{
      .filter =
          filter_named(setting<std::string>(settings, "interpolation").value_or("bicubic"), config),
      .mean = channels_at(settings, "mean"),
      .std = channels_at(settings, "std"),
      .crop_rounding = CropRounding::torchvision};
  const double share = setting<double>(settings, "crop_pct").value_or(0.875);
  const std::string mode = setting<std::string>(settings, "crop_mode").value_or("center");
  if (mode == "squash") {
    set_stretch(config, images, *size, share != 1);
  } else {
    const auto side = static_cast<double>(std::min(size->rows, size->columns));
    set_crop(config, images, *size, std::floor(side / share));
    if (mode != "center") config.notices.emplace_back("pictures are cropped, and not padded");
  }
  config.images = std::move(images);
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
  const Settings& own = member(settings, "pretrained_cfg");
  read_timm_images(own.is_object() ? own : settings, config);  // early files have no such section
  for (const char* key : {"label_names", "labels", "id2label"}) {
    if (config.class_names.empty()) config.class_names = labels_at(settings, key);
  }
  const Settings& arguments = member(settings, "model_args");
  for (const auto& argument : arguments.items()) {
    if (!is_harmless_argument(argument.key())) fail_at(arguments, argument.key().c_str());
  }
  config.heads = count_at(arguments, "num_heads");
  config.pooling = setting<std::string>(arguments, "global_pool")
                       .value_or(setting<std::string>(settings, "global_pool").value_or(""));
  if (const std::optional<Size2D> size = size_at(arguments, "img_size");
      size && config.size && config.images && size->rows != config.size->rows) {
    config.images->shorter_side.reset();
    config.size = size;
  }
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
  config.eps = setting<double>(settings, "layer_norm_eps");
  config.activation = activation_in(settings);
  config.downsamples_in_first_stage = member(settings, "downsample_in_first_stage") == true;
  config.downsamples_in_bottleneck = member(settings, "downsample_in_bottleneck") == true;
  const Settings& problem = member(settings, "problem_type");
  if (problem == "multi_label_classification") config.task = TaskKind::multi_label;
  if (problem == "regression") config.task = TaskKind::regression;
}

void read_processor_sizes(const Settings& settings, PublishedConfig& config,
                          ImagePreprocessing& images) {
  const Settings& size = member(settings, "size");
  const std::optional<Size2D> whole = size_at(settings, "size");
  const std::optional<Index> shorter =
      size.is_object() ? count_at(size, "shortest_edge") : count_at(settings, "size");
  const std::optional<Size2D> crop = size_at(settings, "crop_size");
  const bool crops = crop && member(settings, "do_center_crop") != false;
  if (const std::optional<double> share = setting<double>(settings, "crop_pct"); share && shorter) {
    constexpr Index stretched_from =
        384;  // the rule of ConvNeXt's processor, which ResNets use too
    if (*shorter >= stretched_from) return set_stretch(config, images, *shorter, false);
    set_crop(config, images, *shorter, std::floor(static_cast<double>(*shorter) / *share));
  } else if (shorter && (crops || !whole)) {
    set_crop(config, images, crops ? *crop : *shorter, static_cast<double>(*shorter));
  } else if (whole) {
    const Size2D kept = crops ? *crop : *whole;
    set_stretch(config, images, kept, kept.rows != whole->rows || kept.columns != whole->columns);
  } else {
    fail_at(settings, "size");
  }
}

void read_processor(const Settings& settings, PublishedConfig& config) {
  const double code = setting<double>(settings, "resample").value_or(2);  // as Pillow numbers them
  const std::string filter = code == 2 ? "bilinear" : code == 3 ? "bicubic" : "the file's filter";
  ImagePreprocessing images{.filter = filter_named(filter, config),
                            .crop_rounding = CropRounding::transformers};
  read_processor_sizes(settings, config, images);
  if (member(settings, "do_normalize") != false) {
    images.mean = channels_at(settings, "image_mean");
    images.std = channels_at(settings, "image_std");
  }
  // Lamina's pixels end at 1, so any other white goes into the mean and the deviation.
  const double white = member(settings, "do_rescale") == false
                           ? 255
                           : 255 * setting<double>(settings, "rescale_factor").value_or(1.0 / 255);
  if (std::abs(white - 1) > 1e-6) {
    if (images.std.empty()) images.std = {1};
    for (std::vector<double>* values : {&images.mean, &images.std}) {
      for (double& value : *values) value /= white;
    }
  }
  config.images = std::move(images);
}

}  // namespace

PublishedConfig config_beside(const fs::path& weights) {
  const fs::path folder = folder_with_configs(weights);
  const Settings model = settings_in(folder / model_config, {"architecture", "model_type"});
  const Settings processor = settings_in(folder / processor_config, {"size", "crop_size"});
  const bool is_timm = model.contains("architecture");
  PublishedConfig config;
  // An unknown family has unknown settings too, and its tensors say more about it than they do.
  const auto read = [&](const char* file, const auto& action) {
    try {
      action();
    } catch (const InputError& error) {
      config.obstacle = fmt::format("in {}, {}", (folder / file).string(), printable(error.what()));
    }
  };
  read(model_config, [&] {
    config.name = setting<std::string>(model, is_timm ? "architecture" : "model_type").value_or("");
    is_timm ? read_timm(model, config) : read_transformers(model, config);
  });
  if (!config.images && !processor.is_null()) {
    read(processor_config, [&] { read_processor(processor, config); });
  }
  return config;
}

}  // namespace lamina
