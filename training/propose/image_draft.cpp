#include "training/propose/image_draft.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/arithmetic.hpp"
#include "core/text.hpp"
#include "core/threads.hpp"
#include "training/propose/mirror_trial.hpp"
#include "training/propose/run_time.hpp"

namespace lamina::training {
namespace {

/// Larger pictures cost more time than a network that is trained from nothing gains by them.
constexpr Index largest_side = 64;
constexpr Index many_examples = 5000;

/// The usual picture's proportions, within 2 to 1.
Extent input_size(Extent usual) {
  const Index side = std::min(usual.height, usual.width);
  const auto scaled = [&](Index length) {
    return std::min(length, 2 * side) * std::min(side, largest_side) / side;
  };
  return {scaled(usual.height), scaled(usual.width)};
}

Index batch_size_for(Index examples) {
  return examples < 1000 ? 16 : examples < many_examples ? 32 : 64;
}

/// A number may be a place or a size, which pooling over the whole picture would lose.
Json layers_for_numbers(Extent size, Index examples, Index outputs) {
  Json layers = Json::array();
  Index side = std::min(size.height, size.width);
  Index width = side > 48 ? 16 : 32;
  const auto convolve = [&] {
    add_convolution(layers, width);
    add_norm(layers);
    width = std::min<Index>(2 * width, 128);
  };
  for (; side > 8; side /= 2) {
    convolve();
    layers.push_back({{"type", "pool2d"}, {"kernel", 2}});
  }
  if (examples < many_examples || layers.empty()) convolve();
  layers.push_back({{"type", "dense"}, {"n_out", 128}, {"bias", false}});
  add_norm(layers);
  layers.push_back({{"type", "output"}, {"n_out", outputs}});
  return layers;
}

std::string_view line_for(Mirroring mirroring) {
  if (mirroring == Mirroring::keeps_labels) {
    return "mirroring: on, because a trial network knew mirror images as well as the others";
  }
  if (mirroring == Mirroring::misleads) {
    return "mirroring: off, because a trial network knew mirror images less well than the others";
  }
  return "mirroring: off, because a trial could not tell; if a mirror image keeps its class, set "
         "data.images.augment.flip to true";
}

Json with_six_digits(const std::vector<double>& values) {
  Json list = Json::array();
  for (const double value : values) list.push_back(parse_json(fmt::format("{:.6g}", value)));
  return list;
}

}  // namespace

Output output_for(ImageLabels labels, Index outputs) {
  if (labels == ImageLabels::numbers) {
    return {.n_out = outputs, .activation = Activation::identity, .loss = Loss::mse};
  }
  if (labels != ImageLabels::several) return {.n_out = outputs};
  return {.n_out = outputs, .activation = Activation::sigmoid, .loss = Loss::binary_cross_entropy};
}

ImageDraft::ImageDraft(const ProposeOptions& options)
    : options_(options), threads_(thread_count(options.threads)) {
  if (!options.pretrained.empty()) base_.emplace(options);
}

void ImageDraft::warn(const std::vector<std::string>& warnings) const {
  if (options_.on_warning) std::ranges::for_each(warnings, std::ref(options_.on_warning));
}

ImageOptions ImageDraft::overridden_images(const Json& images) const {
  ProposeOptions options = options_;
  std::erase_if(options.overrides,
                [](const std::string& setting) { return !setting.starts_with("data.images"); });
  return overridden_data({{"images", images}}, options).images;
}

DataConfig ImageDraft::data_from_here() const {
  Json json = draft_.data;
  // Until a split is chosen, an override may still refer to one.
  const bool lacks_validation = !json.contains("validation");
  if (lacks_validation) json["validation"] = {{"type", "split"}};
  DataConfig data = overridden_data(json, options_);
  if (lacks_validation && data.validation && data.validation->type == DataFormat::split) {
    data.validation.reset();
  }
  for (std::optional<DataSource>* source : {&data.train, &data.validation, &data.test}) {
    if (!*source) continue;
    for (auto* path :
         {&(*source)->path, &(*source)->masks, &(*source)->targets, &(*source)->images}) {
      if (path->empty() || path->is_absolute()) continue;
      *path = std::filesystem::proximate(std::filesystem::absolute(*path));
    }
  }
  return data;
}

void ImageDraft::survey_sets(const DataConfig& sets, Extent size,
                             std::vector<LayerEntry> last_layers) {
  survey_ = survey_images(
      sets, {.input = {3, size.height, size.width}, .layers = std::move(last_layers)}, threads_);
  warn(survey_.warnings);
  sample_.has_colour =
      sample_.has_colour || survey_.watch.images_with(ImageTrait::colour).count > 0;
}

void ImageDraft::survey_named_images(DataConfig sets, Index count,
                                     std::vector<LayerEntry> last_layers) {
  // The survey keeps all that a file holds, and goes on past those that it cannot use.
  const ImageOptions wanted = overridden_images({{"bit_depth", 16}, {"unreadable", "skip"}});
  sets.images = {};
  sets.images.bit_depth = wanted.bit_depth;
  sets.images.unreadable = wanted.unreadable;
  survey_sets(sets, small_input(), std::move(last_layers));
  const std::vector<std::string>& faults = survey_.unreadable;
  if (4 * std::ssize(faults) > count &&
      overridden_images(Json::object()).unreadable != Unreadable::skip) {
    throw InputError(fmt::format(
        "{} images cannot be used, beside {} for training, which is too many to leave out unasked; "
        "mend them, or set data.images.unreadable to \"skip\"",
        faults.size(), std::ranges::count_if(files_, [&](const std::string& file) {
          return !std::ranges::binary_search(faults, file);
        })));
  }
  std::erase_if(files_, [&](const auto& file) { return std::ranges::binary_search(faults, file); });
}

Extent ImageDraft::small_input() const {
  return input_size(sample_.sizes[sample_.sizes.size() / 2]);
}

void ImageDraft::choose_input(Extent size) {
  input_ = {base_ ? base_->input()[0] : sample_.has_colour ? 3 : 1, size.height, size.width};
}

void ImageDraft::add_sizes() {
  const auto text = [](Extent size) { return fmt::format("{}x{}", size.width, size.height); };
  const Extent least = sample_.sizes.front();
  const Extent most = sample_.sizes.back();
  draft_.lines.push_back(fmt::format(
      "sizes: {}, in {}, in a sample of {}; the network takes {}",
      least == most ? text(least) : fmt::format("{} to {}", text(least), text(most)),
      sample_.has_colour ? "colour" : "grey", sample_.sizes.size(), text({input_[1], input_[2]})));
  draft_.findings["smallest"] = {least.height, least.width};
  draft_.findings["largest"] = {most.height, most.width};
}

void ImageDraft::add_workload(double examples_per_file) {
  const DataConfig data = data_from_here();
  const double listed = examples_per_file * static_cast<double>(files_.size());
  const auto share_of = [&](const std::optional<DataSource>& source) {
    return source && source->type == DataFormat::split ? source->fraction : 0;
  };
  const double held_out = share_of(data.validation);
  const double tested = share_of(data.test);
  draft_.workload = {
      .training = std::max<Index>(std::llround(listed * (1 - held_out - tested)), 1),
      .validation = held_out > 0 ? std::llround(listed * held_out) : survey_.validation_examples,
      .test = tested > 0 ? std::llround(listed * tested) : survey_.test_examples,
      .reading_seconds = survey_.seconds,
      .most_epochs = base_ ? 30 : most_image_epochs,
      .is_long = true};
}

void ImageDraft::add_augmentation(const ResidualJob& job,
                                  const std::vector<ListedImage>& examples) {
  const Index shift = std::min(input_[1], input_[2]) / (job.examples < many_examples ? 12 : 16);
  images()["augment"] = {
      {"flip", true}, {"padded_crop", shift}, {"brightness", 0.1}, {"contrast", 0.1}};
  const bool is_left_on = overridden_images(images()).augment.flip;
  images()["augment"]["flip"] = false;
  const ImageOptions chosen = overridden_images(images());
  if (chosen.augment.flip == is_left_on) return;  // the overrides have settled it
  const Mirroring mirroring = try_mirroring(job, examples, chosen, threads_);
  images()["augment"]["flip"] = mirroring == Mirroring::keeps_labels;
  draft_.findings["flip"] = mirroring == Mirroring::keeps_labels;
  draft_.lines.emplace_back(line_for(mirroring));
}

void ImageDraft::add_residual_network(const ResidualJob& job) {
  const auto write = [&](const ResidualNetwork& network) {
    draft_.network = network.to_json();
    draft_.training = {{"batch_size", network.batch_size()}, {"epochs", network.epochs}};
  };
  ResidualNetwork network = ResidualNetwork::usual(job);
  write(network);
  if (options_.minutes) {
    const RunTime time = time_run(draft_, options_);
    const double epochs = (60 * *options_.minutes - time.once) / time.epoch;
    network = ResidualNetwork::within(job, epochs * network.flops_per_epoch());
    write(network);
  }
  draft_.lines.push_back(
      fmt::format("network: residual, with {} channels in its first block", network.width));
}

void ImageDraft::add_network_for_numbers(Index outputs) {
  const Index examples = std::ssize(files_);
  const Index batch_size = batch_size_for(examples);
  const Index batches = ceil_div(examples, batch_size);
  const Index steps = std::clamp<Index>(20 * batches, 600, 4000);
  const Index epochs = std::clamp<Index>(ceil_div(steps, batches), 5, 150);
  draft_.training = {{"batch_size", batch_size}, {"epochs", epochs}};
  draft_.network = {{"input", {input_[0], input_[1], input_[2]}},
                    {"updater", updater_for(batches, epochs, 0.003)},
                    {"layers", layers_for_numbers({input_[1], input_[2]}, examples, outputs)}};
}

void ImageDraft::add_network_for(ImageLabels labels, Index outputs,
                                 const std::vector<ListedImage>& examples) {
  images() = {{"resize", "crop"}};
  add_workload();
  const ResidualJob job{input_, labels, outputs, draft_.workload.training};
  // A shift or a change of light may change the very number that is to be read. And a body whose
  // outputs are cached never sees them.
  if (labels != ImageLabels::numbers && (!base_ || options_.unfreeze))
    add_augmentation(job, examples);
  if (base_) {
    const Index batch_size = batch_size_for(std::ssize(files_));
    base_->propose(draft_, outputs, batch_size, ceil_div(std::ssize(files_), batch_size), options_);
  } else if (labels == ImageLabels::numbers) {
    add_network_for_numbers(outputs);
  } else {
    add_residual_network(job);
  }
  if (labels == ImageLabels::classes) return;
  // What such a label tells of may lie anywhere, also in the margins that a crop would cut off.
  images()["resize"] = "stretch";
  for (const char* key : {"shorter_side", "crop_rounding"}) images().erase(key);
  const bool are_numbers = labels == ImageLabels::numbers;
  draft_.network["layers"].back().update({{"activation", are_numbers ? "identity" : "sigmoid"},
                                          {"loss", are_numbers ? "mse" : "binary_cross_entropy"}});
}

void ImageDraft::add_reading_rules(Levels levels) {
  add_unreadable();
  add_background();
  add_bit_depth(levels);
}

void ImageDraft::add_unreadable() {
  images()["unreadable"] = survey_.unreadable.empty() ? "error" : "skip";
  if (survey_.unreadable.empty()) return;
  draft_.findings["unreadable"] = survey_.unreadable.size();
  draft_.lines.push_back(fmt::format(
      "unreadable: data.images.unreadable \"skip\" leaves out {} of the images; the first is {}",
      survey_.unreadable.size(), printable(survey_.unreadable.front())));
}

void ImageDraft::add_background() {
  const Tally& transparent = survey_.watch.images_with(ImageTrait::transparent);
  if (transparent.count == 0) return;
  const auto fading = [&](const Background& one) {
    return survey_.watch.images_with(one.fades).count;
  };
  const Background best = std::ranges::min(backgrounds, {}, fading);
  images()["background"] = best.level;
  const double level = overridden_images(images()).background;
  std::string line = fmt::format(
      "transparency: in {} of the images, the first being {}; data.images.background is {}",
      transparent.count, printable(transparent.first), level);
  if (level == best.level) line += fmt::format(", {}", best.name);
  if (level == best.level && level != 1) {
    line += fmt::format(", because {} would fade on white", fading(backgrounds.front()));
  }
  draft_.lines.push_back(line);
  draft_.findings["transparent"] = transparent.count;
}

void ImageDraft::add_bit_depth(Levels levels) {
  const Tally& deep = survey_.watch.images_with(ImageTrait::sixteen_bits);
  if (deep.count == 0) return;
  draft_.findings["sixteen_bits"] = deep.count;
  // A model that was trained on such pictures has a normalisation for them.
  const bool is_normalised = images().contains("bit_depth");
  images()["bit_depth"] = 16;
  const ImageOptions chosen = overridden_images(images());
  if (chosen.bit_depth != 16) return;
  draft_.lines.push_back(fmt::format(
      "16 bits: in {} of the images, the first being {}; data.images.bit_depth keeps them",
      deep.count, printable(deep.first)));
  if (!is_normalised && levels != Levels::kept) add_normalisation(chosen, levels);
}

/// Pictures of 16 bits may use any small part of their range.
void ImageDraft::add_normalisation(const ImageOptions& chosen, Levels levels) {
  const ChannelStatistics found =
      statistics_of(files_, input_, {.bit_depth = 16, .background = chosen.background}, threads_);
  const double spread = std::ranges::max(found.std);
  constexpr double spread_of_a_dull_photo = 0.1;
  if (base_ && spread > spread_of_a_dull_photo) return;
  const bool is_centred = levels == Levels::standardised;
  if (is_centred) images()["mean"] = with_six_digits(found.mean);
  images()["std"] = with_six_digits(is_centred ? found.std : std::vector(found.std.size(), spread));
  draft_.lines.push_back(fmt::format(
      "their levels are about {:.0f}, give or take {:.0f}, of 65535; data.images.{} them",
      found.mean.front() * white<std::uint16_t>, found.std.front() * white<std::uint16_t>,
      is_centred ? "mean and .std scale" : "std scales"));
  // Black margins, and a tenth of such a mean, would drown what the pictures show.
  if (std::ranges::max(found.mean) < 8 * spread) return;
  for (const char* key : {"padded_crop", "brightness"}) {
    if (images().contains("augment") && images()["augment"].contains(key))
      images()["augment"][key] = 0;
  }
}

}  // namespace lamina::training
