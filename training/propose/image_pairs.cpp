// A proposal for images that each have a mask, or a picture that is their target.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include <lamina/layers/conv2d.hpp>
#include "core/arithmetic.hpp"
#include "core/text.hpp"
#include "loaders/images/folder_sets.hpp"
#include "loaders/images/pair_source.hpp"
#include "loaders/names.hpp"
#include "training/propose/image_draft.hpp"
#include "training/propose/mask_sample.hpp"
#include "training/propose/unet.hpp"

namespace lamina::training {
namespace {

constexpr Index most_mask_pixels = Index{192} * 256;
constexpr Index mask_tile_side = 96;
constexpr Index picture_side = 64;
/// About ten minutes on two cores.
constexpr double flops_for_masks = 6.5e13;

double area_of(Extent size) { return static_cast<double>(size.height * size.width); }

Extent at_scale(Extent size, double scale) {
  return {std::max<Index>(std::llround(static_cast<double>(size.height) * scale), 1),
          std::max<Index>(std::llround(static_cast<double>(size.width) * scale), 1)};
}

/// A rare class counts as much as a common one in the mean IoU. Weights that made up for all of its
/// rarity would have it drawn too wide. They leave the mean weight of a pixel at 1.
Json class_weights_for(const std::vector<double>& shares) {
  const auto weight = [](double share) { return 1 / std::cbrt(std::max(share, 0.001)); };
  double mean = 0;
  for (const double share : shares) mean += share * weight(share);
  Json weights = Json::array();
  for (const double share : shares) weights.push_back(rounded(weight(share) / mean));
  return weights;
}

class PairProposer : ImageDraft {
 public:
  PairProposer(const std::string& folder, const ProposeOptions& options) : ImageDraft(options) {
    Json& masks = draft_.data["masks"]["unlabelled"] = options.unlabelled;
    for (Json& value : masks) {
      const auto text = value.get<std::string>();
      const bool is_number = !text.empty() && text.size() < 6 &&
                             text.find_first_not_of("0123456789") == std::string::npos;
      if (is_number) value = std::stoi(text);
    }
    if (!has_masks()) draft_.data.erase("masks");
    find_sets(folder);
    survey();
  }

  Draft propose() && {
    draft_.findings["examples"] = files_.size();
    draft_.lines.push_back(fmt::format(
        "{} images in {}, with their {} in {}", files_.size(), printable(train().path.string()),
        has_masks() ? "masks" : "targets", printable(folder_of_partners(train()).string())));
    images() = {{"resize", "stretch"}};
    has_masks() ? propose_for_masks() : propose_for_pictures();
    if (has_deep_targets_) keep_depth_of_targets();
    return std::move(draft_);
  }

 private:
  [[nodiscard]] bool has_masks() const { return !options_.masks.empty(); }
  [[nodiscard]] const DataSource& train() const { return sets_.train.value(); }
  [[nodiscard]] Extent usual_size() const { return sample_.sizes[sample_.sizes.size() / 2]; }

  [[nodiscard]] Json source_for(const DataSource& source) const {
    return {
        {"type", "image_folder"},
        {"path", path_in_config(source.path, options_)},
        {has_masks() ? "masks" : "targets", path_in_config(folder_of_partners(source), options_)}};
  }

  void find_sets(const std::string& folder) {
    DataConfig whole{.train = DataSource{.type = DataFormat::image_folder,
                                         .path = folder,
                                         .masks = options_.masks,
                                         .targets = options_.targets}};
    whole.images.subfolders = overridden_images(Json::object()).subfolders;
    const FolderSets found = with_folder_sets(whole, {});
    warn(found.warnings);
    for (const auto& [name, source] : {std::pair{"train", &found.data.train},
                                       {"validation", &found.data.validation},
                                       {"test", &found.data.test}}) {
      if (*source && (source == &found.data.train || has_any_pair(**source))) {
        draft_.data[name] = source_for(**source);
      }
    }
    sets_ = data_from_here();
  }

  /// The test set of a competition comes without its masks.
  [[nodiscard]] bool has_any_pair(const DataSource& source) const try {
    std::vector<std::string> said_again_below;
    (void)list_pairs(source, said_again_below);
    return true;
  } catch (const InputError&) {
    warn({fmt::format("{}: no image in it has a {}, so it is left out", source.path.string(),
                      has_masks() ? "mask" : "target")});
    return false;
  }

  void survey() {
    std::vector<std::string> said_again_below;
    pairs_ = list_pairs(train(), said_again_below);
    for (const ImagePair& pair : pairs_) files_.push_back(pair.image);
    sample_ = sample_of(files_, threads_);
    if (has_masks()) {
      masks_ = survey_masks(train(), pairs_, sets_.masks, threads_);
      if (masks_.mixes_1_and_255()) merge_1_and_255();
      outputs_ = std::ssize(masks_.encoding.values);
    } else {
      std::vector<std::string> targets;
      for (const ImagePair& pair : pairs_) {
        if (pair.fault.empty()) targets.push_back(pair.partner);
      }
      const ImageSample sample = sample_of(targets, threads_);
      outputs_ = sample.has_colour ? 3 : 1;
      has_deep_targets_ = sample.has_sixteen_bits;
    }
    survey_named_images(
        sets_, std::ssize(pairs_),
        {{Conv2D{.n_out = outputs_, .kernel = 1}},
         {LossLayer{.loss = has_masks() ? Loss::negative_log_likelihood : Loss::mse}}});
  }

  void merge_1_and_255() {
    draft_.data["masks"]["threshold"] = 1;
    sets_ = data_from_here();
    masks_ = survey_masks(train(), pairs_, sets_.masks, threads_);
  }

  void keep_depth_of_targets() {
    images()["bit_depth"] = 16;
    if (overridden_images(images()).bit_depth != 16) return;
    draft_.lines.emplace_back("the targets have 16 bits; data.images.bit_depth keeps them");
  }

  void add_sets() {
    if (!draft_.data.contains("validation") && files_.size() >= 5) {
      draft_.data["validation"] = {{"type", "split"},
                                   {"fraction", files_.size() < 200 ? 0.2 : 0.1}};
    }
    const DataConfig data = data_from_here();
    draft_.report_validation(data.validation);
    if (data.test && data.test->type != DataFormat::split) {
      draft_.lines.push_back("test: " + printable(data.test->path.string()));
    }
  }

  /// Each class's share of the labelled pixels.
  std::vector<double> add_classes() {
    const std::vector<std::string> values = names_of_values(masks_.encoding);
    const std::vector<std::string>& names = sets_.masks.names.empty() ? values : sets_.masks.names;
    const ClassCounts counts = count_classes(masks_);
    std::vector<double> shares;
    Table table({"class", ">of the pixels", ">masks"});
    for (Index id = 0; id < outputs_; ++id) {
      shares.push_back(counts.pixels[id] / counts.labelled);
      table.add({names[id], fmt::format("{:.2f}%", 100 * shares.back()),
                 std::to_string(counts.masks[id])});
    }
    draft_.findings.update({{"classes", names}, {"shares", shares}});
    draft_.lines.push_back(fmt::format("{} classes:\n{}", outputs_, table.to_text()));
    if (draft_.data["masks"].contains("threshold") && sets_.masks.threshold == 1) {
      draft_.lines.emplace_back(
          "some masks have 0 and 1, and the others 0 and 255; data.masks.threshold makes one class "
          "of 1 and 255");
    }
    const std::vector<std::string>& unlabelled = masks_.encoding.unlabelled;
    if (!unlabelled.empty()) {
      draft_.lines.push_back(
          fmt::format("unlabelled: {}, in {:.2f}% of the pixels", listed(unlabelled),
                      100 * counts.unlabelled / (counts.labelled + counts.unlabelled)));
      if (counts.unlabelled == 0)
        warn({"no training mask has a value that is named as unlabelled"});
    } else if (outputs_ > 2 && values.back() == "255" &&
               masks_.encoding.values[outputs_ - 2] < 100) {
      draft_.lines.emplace_back(
          "255 is taken as a class, but often means that a pixel has none; if so, list it in "
          "data.masks.unlabelled");
    }
    return shares;
  }

  [[nodiscard]] Extent fitting(Extent size) const {
    if (!base_) return size_for_unet(size);
    const auto nearest = [](Index side) { return std::max<Index>((side + 16) / 32 * 32, 64); };
    return {nearest(size.height), nearest(size.width)};
  }

  /// Whole pictures are shrunk to the input, unless that would lose what the masks mark.
  Extent choose_scale(const MaskSample& sample) {
    const Extent usual = usual_size();
    double scale = std::min(std::sqrt(most_mask_pixels / area_of(usual)), 1.0);
    const Extent whole = fitting(at_scale(usual, scale));
    constexpr double enough = 0.6;
    const double stem = base_ || has_strided_stem(whole) ? 0.5 : 1;
    if (!options_.tiles && (sample.iou_at(scale * stem) >= enough || (base_ && scale == 1))) {
      return whole;
    }
    scale = options_.tiles ? 1 : std::exp2(std::ceil(std::log2(scale)));
    while (scale < 1 && sample.iou_at(scale * (base_ ? 0.5 : 1)) < enough) scale *= 2;
    use_tiles(scale, options_.tiles ? "" : ", since shrinking them further would lose thin shapes");
    const Index side = base_ ? 2 * mask_tile_side : mask_tile_side;
    const Extent scaled = at_scale(usual, scale);
    return fitting({std::min(scaled.height, side), std::min(scaled.width, side)});
  }

  void use_tiles(double scale, std::string_view reason) {
    images()["resize"] = "tiles";
    if (scale != 1) images()["tile_scale"] = scale;
    tile_scale_ = scale;
    draft_.lines.push_back(
        fmt::format("tiles: it learns from parts of the pictures, at {}{}",
                    scale == 1 ? "their own scale" : fmt::format("a scale of {}", scale), reason));
  }

  void propose_for_masks() {
    const std::vector<double> shares = add_classes();
    const MaskSample sample(masks_, threads_);
    const Extent size = choose_scale(sample);
    choose_input(size);
    add_sizes();
    add_sets();
    const Json loss{{"type", "loss"}, {"class_weights", class_weights_for(shares)}};
    add_layers(base_ ? Json() : unet_layers(size, outputs_), loss);
    images()["augment"] = {{"flip", !sample.has_sides()},
                           {"resized_crop", tile_scale_ ? 1 : 0.5},
                           {"brightness", 0.2},
                           {"contrast", 0.2}};
    if (sample.has_sides()) {
      draft_.lines.emplace_back("a class keeps to one side, so the pictures are not mirrored");
    }
    add_training(flops_for_masks);
    draft_.training["best_by"] = "mean_iou";
    add_reading_rules();
  }

  /// Resizing would change the noise or the blur that is to be undone, so that takes tiles.
  void propose_for_pictures() {
    const bool is_autoencoder = pairs_.front().image == pairs_.front().partner;
    Extent size = usual_size();
    if (is_autoencoder && !options_.tiles) {
      size = at_scale(size, std::min(picture_side / std::sqrt(area_of(size)), 1.0));
    } else {
      size = {std::min(size.height, picture_side), std::min(size.width, picture_side)};
    }
    size = fitting(size);
    const bool all_fit = sample_.sizes.front() == size && sample_.sizes.back() == size;
    if (options_.tiles || (!is_autoencoder && !all_fit)) use_tiles(1, "");
    choose_input(size);
    add_sizes();
    add_sets();
    if (base_ && is_autoencoder) {
      throw InputError("an autoencoder has no skips to an encoder; do without a pretrained model");
    }
    const Json loss{{"type", "loss"}, {"loss", "mse"}};
    if (base_ || is_autoencoder) {
      add_layers(base_ ? Json() : autoencoder_layers(input_), loss);
      // A model that came with its own decoder may add its input to its outputs.
      add_reading_rules(base_ && !draft_.findings.contains("skips") ? Levels::kept
                                                                    : Levels::standardised);
    } else {
      add_reading_rules(Levels::divided);
      add_layers(denoiser_layers(input_, outputs_, overridden_images(images())), loss);
    }
    images()["augment"] = {{"flip", true}};
    draft_.lines.emplace_back(is_autoencoder
                                  ? "an autoencoder, whose layer \"code\" gives embeddings"
                                  : "a U-Net that makes each target of its image");
    add_training(flops_for_masks / 5);
  }

  /// A pretrained model takes the place of the `layers`.
  void add_layers(const Json& layers, const Json& loss) {
    if (base_) {
      add_pretrained_layers();
    } else {
      draft_.network = {
          {"input", {input_[0], input_[1], input_[2]}}, {"updater", nullptr}, {"layers", layers}};
    }
    draft_.network["defaults"]["weight_decay"] = 0.05;
    draft_.network["layers"].push_back(loss);
  }

  void add_pretrained_layers() {
    const PretrainedUnet unet = naming(options_.pretrained.string(), [&] {
      return unet_on(base_.value().model().network, {input_[1], input_[2]}, outputs_);
    });
    const Json own = images();
    base_.value().propose_body(draft_, unet.encoder, options_);
    for (const char* key : {"shorter_side", "crop_rounding", "tile_scale"}) images().erase(key);
    images().update(own);
    for (const Json& layer : unet.decoder) draft_.network["layers"].push_back(layer);
    if (unet.skips.empty()) {
      draft_.lines.push_back(fmt::format(
          "pretrained: its {} layers, which have outputs at each pixel already; those that it has "
          "trained go on at a tenth of the rate",
          unet.encoder.layers.size()));
      return;
    }
    draft_.findings["skips"] = unet.skips;
    draft_.lines.push_back(fmt::format(
        "pretrained: {} layers as the encoder, at a tenth of the rate; the decoder reads {}",
        unet.encoder.layers.size(), listed(unet.skips)));
  }

  /// Small batches take more steps for the same work, and each picture has many labels.
  void add_training(double most_flops) {
    add_workload(tile_scale_ ? std::ceil(area_of(at_scale(usual_size(), *tile_scale_)) /
                                         static_cast<double>(input_.example().elements()))
                             : 1);
    const auto examples = static_cast<double>(draft_.workload.training);
    const Index batch_size = examples < 2000 ? 4 : 16;
    const Index batches = ceil_div(draft_.workload.training, batch_size);
    draft_.network["updater"] = updater_for(batches, 1, 0.003);
    const Index affordable =
        std::llround(most_flops / (examples * training_flops(draft_.network, input_)));
    // The rarer of many classes are learnt late.
    const Index usual = (base_ ? 20 : 40) * (outputs_ > 4 ? 2 : 1);
    const Index wanted = std::clamp<Index>(ceil_div(800, batches), usual, 200);
    const Index epochs = std::clamp<Index>(affordable, 2, wanted);
    draft_.network["updater"] = updater_for(batches, epochs, 0.003);
    draft_.training.update({{"batch_size", batch_size}, {"epochs", epochs}});
    if (constexpr Index steps = 50; batches < steps)
      draft_.training["checkpoint_every"] = 4 * steps;
  }

  DataConfig sets_;
  std::vector<ImagePair> pairs_;
  MaskSurvey masks_;
  /// The classes, or the channels of the targets.
  Index outputs_ = 0;
  bool has_deep_targets_ = false;
  /// Set if it trains on tiles.
  std::optional<double> tile_scale_;
};

}  // namespace

Draft propose_for_pairs(const std::string& folder, const ProposeOptions& options) {
  return PairProposer(folder, options).propose();
}

}  // namespace lamina::training
