// Images whose labels are masks or other pictures.

#include "loaders/images/pair_source.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "data/mask_config.hpp"
#include "loaders/images/decode.hpp"
#include "loaders/images/each_image.hpp"
#include "loaders/images/image_examples.hpp"
#include "loaders/images/tiles.hpp"
#include "loaders/names.hpp"
#include "nn/model/model_file.hpp"

namespace lamina {
namespace {

void check_outputs_for_pairs(const DataSource& source, const Task& task) {
  const std::string outputs = to_string(task.outputs());
  if (source.masks.empty()) {
    const bool has_colours = task.channels() == 1 || task.channels() == 3;
    if (task.has_pixels() && has_colours && !task.gives_probabilities()) return;
    throw InputError(
        fmt::format("pictures as targets need outputs of [1, H, W] or [3, H, W], and a \"loss\" "
                    "layer with mse, mae or huber; the network's outputs are {}",
                    outputs));
  }
  if (task.has_pixels() && task.gives_probabilities()) return;
  throw InputError(
      fmt::format("masks need outputs of [classes, H, W], and a \"loss\" layer with a "
                  "cross-entropy; the network's outputs are {}, so let lamina init write one",
                  outputs));
}

/// Values that are class ids need not all occur.
MaskEncoding fitted_to(const Task& task, MaskEncoding found) {
  if (std::ssize(found.values) == task.classes()) return found;
  if (found.format == MaskFormat::grey && found.values.back() < task.classes()) {
    found.values = mask_encoding_of(task, {}).values;
    return found;
  }
  throw InputError(fmt::format(
      "the masks have {0} classes ({1}), but the network has {2}; give the layer before the loss "
      "{0} channels, or list the values that are no class in data.masks.unlabelled",
      found.values.size(), listed(names_of_values(found), 24), task.classes()));
}

/// From a picture of the usual size to one with the input's area. An input that only rounds that
/// size counts as having it.
double usual_scale(const std::vector<MaskContent>& masks, const Shape& input) {
  std::vector<Index> areas;
  areas.reserve(masks.size());
  for (const MaskContent& mask : masks) areas.push_back(mask.size.height * mask.size.width);
  std::ranges::sort(areas);
  const auto area = static_cast<double>(areas[areas.size() / 2]);
  const double scale = std::sqrt(static_cast<double>(input.example().elements()) / area);
  return std::abs(scale - 1) < 0.15 ? 1 : std::min(scale, 16.0);
}

bool has_levels(const MaskEncoding& encoding) {
  return encoding.format != MaskFormat::colour && encoding.format != MaskFormat::palette;
}

bool has_level(const MaskContent& mask, Index level) {
  return std::ranges::count(mask.values, level, &MaskValue::level) > 0;
}

/// Whether the levels between the two extremes only line edges, as smooth resizing leaves them.
/// Class ids lie too close together for that, or all beside one extreme.
bool has_blurred_edges(const MaskSurvey& survey) {
  if (!has_levels(survey.encoding)) return false;
  const Index low = survey.encoding.values.front();
  const Index high = survey.encoding.values.back();
  Index pixels = 0;
  Index squares = 0;
  bool has_middle = false;
  for (const MaskContent& mask : survey.masks) {
    for (const MaskValue& value : mask.values) {
      if (value.level <= low || value.level >= high) continue;
      if (!std::ranges::binary_search(survey.encoding.values, value.level)) continue;
      pixels += value.pixels;
      squares += value.squares;
      has_middle = has_middle || 5 * std::min(value.level - low, high - value.level) > high - low;
    }
  }
  return high - low >= 64 && has_middle && 20 * squares < pixels;
}

class PairSource final : public Source {
 public:
  PairSource(const DataSource& source, Opening& opening) : source_(source), opening_(opening) {
    naming(folder_of_partners(source).string(),
           [&] { check_outputs_for_pairs(source, opening.task); });
    pairs_ = list_pairs(source, opening.data.warnings);
    opening.has_other_faults = true;
  }

  [[nodiscard]] std::vector<Index> strata() const override {
    return std::vector<Index>(pairs_.size());
  }
  [[nodiscard]] std::optional<TaskKind> task() const override {
    return has_masks() ? TaskKind::classification : TaskKind::regression;
  }

  /// The classes are those of all its masks, so that a split cannot hold a rare one out.
  void learn(const std::vector<Index>& /*rows*/) override {
    const DataConfig& config = opening_.config.data;
    OpenedData& data = opening_.data;
    data.preprocessing.images = config.images;
    if (!has_masks()) return;
    if (!inherit_classes()) {
      const MaskSurvey survey = survey_masks(source_, pairs_, config.masks, opening_.threads());
      const MaskEncoding encoding =
          naming(source_.masks.string(), [&] { return fitted_to(opening_.task, survey.encoding); });
      for (const std::string& doubt : survey.doubts()) {
        data.warnings.push_back(fmt::format("{}: {}", source_.masks.string(), doubt));
      }
      data.class_names = names_of_values(encoding);
      data.preprocessing.masks = encoding;
      scale_ = usual_scale(survey.masks, opening_.config.network.input);
    }
    if (config.masks.names.empty()) return;
    if (config.masks.names.size() != data.class_names.size()) {
      throw InputError(
          fmt::format("data.masks.names: there are {}, but the classes are {}; give one each",
                      config.masks.names.size(), listed(data.class_names, 24)));
    }
    data.class_names = config.masks.names;
  }

  [[nodiscard]] std::unique_ptr<Examples> examples(std::vector<Index> rows, Mode mode) override {
    settle_reading();
    std::vector<ListedImage> images;
    images.reserve(rows.size());
    for (const Index row : rows) {
      const ImagePair& pair = pairs_[row];
      images.push_back({.path = pair.image, .target = pair.partner, .fault = pair.fault});
    }
    return std::make_unique<ImageExamples>(std::move(images),
                                           has_masks() ? ImageLabels::masks : ImageLabels::pictures,
                                           mode, opening_);
  }

 private:
  [[nodiscard]] bool has_masks() const { return !source_.masks.empty(); }

  /// A model that training goes on with keeps its classes, though these masks may lack some.
  bool inherit_classes() {
    const std::filesystem::path& start = opening_.config.training.start_from;
    if (start.empty()) return false;
    const Model model = read_model_without_tensors(start);
    if (!model.preprocessing.masks || std::ssize(model.class_names) != opening_.task.classes()) {
      return false;
    }
    opening_.data.class_names = model.class_names;
    opening_.data.preprocessing.masks = model.preprocessing.masks;
    return true;
  }

  /// The preprocessing may be a model's, to which the config's rules for masks then add.
  void settle_reading() {
    const DataConfig& config = opening_.config.data;
    Preprocessing& preprocessing = opening_.data.preprocessing;
    ImagePreprocessing images = for_whole_pictures(preprocessing.images.value_or(config.images));
    if (images.resize == Resize::stretch && !images.tile_scale) images.tile_scale = scale_;
    preprocessing.images = images;
    if (!has_masks()) return;
    MaskEncoding masks = mask_encoding_of(opening_.task, preprocessing);
    for (const std::string& value : config.masks.unlabelled) {
      if (std::ranges::count(masks.unlabelled, value) == 0) masks.unlabelled.push_back(value);
    }
    if (config.masks.threshold) masks.threshold = config.masks.threshold;
    preprocessing.masks = masks;
  }

  DataSource source_;
  Opening& opening_;
  std::vector<ImagePair> pairs_;
  std::optional<double> scale_;
};

}  // namespace

bool MaskSurvey::mixes_1_and_255() const {
  return has_levels(encoding) && encoding.values == std::vector<Index>{0, 1, 255} &&
         std::ranges::any_of(
             masks,
             [](const MaskContent& mask) { return has_level(mask, 0) && has_level(mask, 255); }) &&
         std::ranges::none_of(masks, [](const MaskContent& mask) {
           return mask.values.size() > 2 || (has_level(mask, 1) && has_level(mask, 255));
         });
}

std::vector<std::string> MaskSurvey::doubts() const {
  std::vector<std::string> lines;
  if (mixes_1_and_255()) {
    lines.emplace_back(
        "some masks have 0 and 1, and the others 0 and 255, which makes three classes; if 1 and "
        "255 mean the same, set data.masks.threshold to 1");
  }
  if (has_blurred_edges(*this)) {
    const Index low = encoding.values.front();
    const Index high = encoding.values.back();
    lines.push_back(fmt::format(
        "the values between {} and {} are only thin edges, as in masks that were resized smoothly, "
        "but each is taken as a class; for two classes set data.masks.threshold to {}",
        low, high, (low + high + 1) / 2));
  }
  for (const std::string& text : encoding.unlabelled) {
    const NamedMaskValue named = parse_mask_value(text);
    const auto has_it = [&](const MaskContent& mask) { return has_level(mask, named.value); };
    if (encoding.format != MaskFormat::colour || named.is_colour ||
        std::ranges::any_of(masks, has_it)) {
      continue;
    }
    lines.push_back(fmt::format(
        "the masks are read by colour, so the unlabelled value {} means a grey, which none has; "
        "name one of the colours {}",
        text, listed(names_of_values(encoding), 24)));
  }
  return lines;
}

int orientation_to_fit(Extent target, const ImageFacts& picture) {
  const Extent size = picture.size;
  if (target == size) return 1;
  if (picture.orientation >= 5 && target == Extent{size.width, size.height}) {
    return picture.orientation;
  }
  throw InputError(fmt::format("its size is {}x{}, but the image's is {}x{}", target.width,
                               target.height, size.width, size.height));
}

MaskSurvey survey_masks(const DataSource& source, const std::vector<ImagePair>& pairs,
                        const MaskOptions& options, int threads) {
  std::vector<MaskContent> contents(pairs.size());
  const auto problems = for_each_image(threads, std::ssize(pairs), [&](Index i) {
    const ImagePair& pair = pairs[i];
    if (!pair.fault.empty()) throw InputError(pair.fault);
    ImageFacts picture;
    picture.note_decoded(decode_image(read_image_file(pair.image), {.enough_side = 8}), {});
    naming("its mask " + pair.partner, [&] {
      contents[i] = mask_content(read_image_file(pair.partner), options.threshold);
      (void)orientation_to_fit(contents[i].size, picture);
    });
  });
  MaskSurvey survey;
  std::vector<std::string> faults;
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    if (problems[i].empty()) {
      survey.masks.push_back(std::move(contents[i]));
      survey.files.push_back(pairs[i].partner);
    } else {
      faults.push_back(fmt::format("{}: {}", pairs[i].image, problems[i]));
    }
  }
  survey.encoding =
      naming(source.masks.string(), [&] { return learn_masks(survey.masks, options); });
  if (survey.encoding.values.size() >= 2) return survey;
  if (!faults.empty()) {
    throw UnreadableImages(faults, fmt::format("{} of the {} images have no mask that can be used",
                                               faults.size(), pairs.size()));
  }
  if (options.threshold && options.unlabelled.empty()) {
    throw InputError(fmt::format(
        "{}: all levels of the masks lie on one side of data.masks.threshold, which is {}; choose "
        "one between those of the two classes, such as 1 for 0 and 1",
        source.masks.string(), *options.threshold));
  }
  throw InputError(fmt::format(
      "{}: the masks have {}, so there is nothing to learn; a background counts as a class too, so "
      "it must not be unlabelled",
      source.masks.string(),
      survey.encoding.values.empty()
          ? "no class"
          : "only the class " + listed(names_of_values(survey.encoding))));
}

std::unique_ptr<Source> pair_source(const DataSource& source, Opening& opening) {
  return std::make_unique<PairSource>(source, opening);
}

}  // namespace lamina
