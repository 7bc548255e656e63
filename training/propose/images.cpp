#include <fmt/core.h>

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/text.hpp"
#include "core/threads.hpp"
#include "loaders/images/folder_sets.hpp"
#include "loaders/names.hpp"
#include "training/propose/draft.hpp"
#include "training/propose/image_survey.hpp"
#include "training/propose/pretrained.hpp"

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

/// With many examples, a dense layer learns what goes where. With few, pooling over the whole
/// picture generalises better.
Json layers_for(Extent size, Index examples, Index classes) {
  Json layers = Json::array();
  const auto add_norm = [&] { layers.push_back({{"type", "batch_norm"}, {"activation", "relu"}}); };
  Index side = std::min(size.height, size.width);
  Index width = side > 48 ? 16 : 32;
  const auto add_convolution = [&] {
    layers.push_back({{"type", "conv2d"},
                      {"n_out", width},
                      {"kernel", 3},
                      {"padding", "same"},
                      {"bias", false}});
    add_norm();
    width = std::min<Index>(2 * width, 128);
  };
  for (; side > 8; side /= 2) {
    add_convolution();
    layers.push_back({{"type", "pool2d"}, {"kernel", 2}});
  }
  if (examples < many_examples || layers.empty()) add_convolution();
  if (examples < many_examples && side < std::min(size.height, size.width)) {
    layers.push_back({{"type", "global_pool"}});
  } else {
    layers.push_back({{"type", "dense"}, {"n_out", 128}, {"bias", false}});
    add_norm();
  }
  layers.push_back({{"type", "dropout"}, {"rate", 0.2}});
  layers.push_back({{"type", "output"}, {"n_out", classes}});
  return layers;
}

/// A mirror image may be of another class, as with letters, so flipping is left to the user.
Json augmentation_for(Extent size, Index examples) {
  const Index shift = std::min(size.height, size.width) / (examples < many_examples ? 12 : 24);
  return {{"flip", false}, {"padded_crop", shift}, {"brightness", 0.1}, {"contrast", 0.1}};
}

Json with_six_digits(const std::vector<double>& values) {
  Json list = Json::array();
  for (const double value : values) list.push_back(parse_json(fmt::format("{:.6g}", value)));
  return list;
}

/// `data.images` as the overrides would leave it.
ImageOptions overridden_images(const Json& images, ProposeOptions options) {
  std::erase_if(options.overrides,
                [](const std::string& setting) { return !setting.starts_with("data.images"); });
  return overridden_data({{"images", images}}, options).images;
}

/// Surveys a folder, and then fills a draft in.
class ImageProposer {
 public:
  ImageProposer(const std::string& folder, const ProposeOptions& options)
      : root_(folder), options_(options), threads_(thread_count(options.threads)) {
    if (!options.pretrained.empty()) base_.emplace(options.pretrained.string());
    find_sets();
    survey();
  }

  Draft propose() && {
    const Index examples = std::ssize(train_.files);
    draft_.findings["examples"] = examples;
    draft_.lines.push_back(
        fmt::format("{} images in {}", examples, printable(train_path_.string())));
    draft_.add_classes(train_.classes, train_.labels);
    add_sizes();
    add_sets();
    images() = {{"resize", "crop"},
                {"augment", augmentation_for({input_[1], input_[2]}, examples)},
                {"unreadable", survey_.unreadable.empty() ? "error" : "skip"}};
    draft_.lines.emplace_back(
        "if a mirror image keeps its class, set data.images.augment.flip to true");
    add_network();
    add_folder_rule();
    add_unreadable();
    add_background();
    add_bit_depth();
    return std::move(draft_);
  }

 private:
  Json& images() { return draft_.data["images"]; }

  void warn(const std::vector<std::string>& warnings) const {
    if (options_.on_warning) std::ranges::for_each(warnings, std::ref(options_.on_warning));
  }

  static bool never_classes(const std::vector<std::string>& /*names*/) { return false; }

  void find_sets() {
    // The survey keeps all that a file holds, and goes on past those that it cannot read.
    const ImageOptions wanted =
        overridden_images({{"bit_depth", 16}, {"unreadable", "skip"}}, options_);
    DataConfig data{.train = DataSource{.type = DataFormat::image_folder, .path = root_}};
    data.images.bit_depth = wanted.bit_depth;
    data.images.unreadable = wanted.unreadable;
    data.images.subfolders = wanted.subfolders;
    FolderSets found = with_folder_sets(data, never_classes);
    warn(found.warnings);
    sets_ = std::move(found.data);
    train_path_ = sets_.train.value_or(DataSource{}).path;
    const std::optional<DataSource>& other = sets_.validation ? sets_.validation : sets_.test;
    if (train_path_ != root_ || !other) return;
    throw InputError(
        fmt::format("{}: it holds sets, but none for training; give the one to train on, as {}",
                    root_.string(), other->path.string()));
  }

  void survey() {
    ImageFolder listed = list_image_folder(train_path_);
    if (listed.classes.size() < 2) {
      warn(listed.warnings);
      const std::filesystem::path only = train_path_ / listed.classes.front();
      const bool wraps_classes =
          std::filesystem::is_directory(only) && folders_in(only).size() >= 2;
      throw InputError(
          fmt::format("{}: the only class is {}; give a folder that holds a folder for each of two "
                      "or more classes{}",
                      train_path_.string(), in_quotes(listed.classes.front()),
                      wraps_classes ? ", such as " + only.string() : ""));
    }
    sample_ = sample_of(listed.files, threads_);
    const Extent size = input_size(sample_.sizes[sample_.sizes.size() / 2]);
    survey_ = survey_images(sets_, size, std::ssize(listed.classes), threads_);
    warn(survey_.warnings);
    train_ = survey_.without_unreadable(std::move(listed));
    for (Index id = 0; id < std::ssize(train_.classes); ++id) {
      if (std::ranges::binary_search(train_.labels, id)) continue;
      throw InputError(
          fmt::format("{}: no image of this class can be read; replace them, or remove the folder",
                      (train_path_ / train_.classes[id]).string()));
    }
    sample_.has_colour =
        sample_.has_colour || survey_.watch.images_with(ImageTrait::colour).count > 0;
    input_ = base_ ? base_->input() : Shape{sample_.has_colour ? 3 : 1, size.height, size.width};
  }

  void add_sizes() {
    const auto text = [](Extent size) { return fmt::format("{}x{}", size.width, size.height); };
    const Extent least = sample_.sizes.front();
    const Extent most = sample_.sizes.back();
    draft_.lines.push_back(
        fmt::format("sizes: {}, in {}, in a sample of {}; the network takes {}",
                    least == most ? text(least) : fmt::format("{} to {}", text(least), text(most)),
                    sample_.has_colour ? "colour" : "grey", sample_.sizes.size(),
                    text({input_[1], input_[2]})));
    draft_.findings["smallest"] = {least.height, least.width};
    draft_.findings["largest"] = {most.height, most.width};
  }

  [[nodiscard]] Json source_for(const std::filesystem::path& set) const {
    // That rule is written too, and holds for the folder that was given.
    const bool is_by_rule = sets_.images.subfolders == Subfolders::sets;
    return {{"type", "image_folder"}, {"path", path_in_config(is_by_rule ? root_ : set, options_)}};
  }

  void add_set(const char* name, const DataSource& source) {
    draft_.data[name] = source_for(source.path);
    const ImageFolder folder = survey_.without_unreadable(list_image_folder(source.path));
    draft_.lines.push_back(fmt::format("{}: {} images in {}", name, folder.files.size(),
                                       printable(source.path.string())));
  }

  void add_sets() {
    draft_.data["train"] = source_for(train_path_);
    if (sets_.validation) {
      add_set("validation", *sets_.validation);
    } else {
      draft_.add_split(train_.labels);
    }
    if (sets_.test) add_set("test", *sets_.test);
  }

  void add_network() {
    const Index examples = std::ssize(train_.files);
    const Index classes = std::ssize(train_.classes);
    const Index batch_size = examples < 1000 ? 16 : examples < many_examples ? 32 : 64;
    const Index batches = ceil_div(examples, batch_size);
    if (base_) {
      base_->propose(draft_, classes, batch_size, batches, options_);
      return;
    }
    const Index steps = std::clamp<Index>(20 * batches, 600, 4000);
    const Index epochs = std::clamp<Index>(ceil_div(steps, batches), 5, 150);
    draft_.training = {{"batch_size", batch_size}, {"epochs", epochs}};
    draft_.network = {{"input", {input_[0], input_[1], input_[2]}},
                      {"updater", updater_for(batches, epochs, 0.003)},
                      {"layers", layers_for({input_[1], input_[2]}, examples, classes)}};
  }

  /// So that training does not ask again whether the classes' own folders make them sets.
  void add_folder_rule() {
    const FolderSets again = with_folder_sets(sets_, never_classes);
    if (again.warnings.empty() && again.data.train.value_or(DataSource{}).path == train_path_)
      return;
    images()["subfolders"] = "classes";
  }

  void add_unreadable() {
    if (survey_.unreadable.empty()) return;
    draft_.findings["unreadable"] = survey_.unreadable.size();
    draft_.lines.push_back(fmt::format(
        "unreadable: data.images.unreadable \"skip\" leaves out {} of the images; the first is {}",
        survey_.unreadable.size(), printable(survey_.unreadable.front())));
  }

  void add_background() {
    const Tally& transparent = survey_.watch.images_with(ImageTrait::transparent);
    if (transparent.count == 0) return;
    const auto fading = [&](const Background& one) {
      return survey_.watch.images_with(one.fades).count;
    };
    const Background best = std::ranges::min(backgrounds, {}, fading);
    images()["background"] = best.level;
    const double level = overridden_images(images(), options_).background;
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

  void add_bit_depth() {
    const Tally& deep = survey_.watch.images_with(ImageTrait::sixteen_bits);
    if (deep.count == 0) return;
    draft_.findings["sixteen_bits"] = deep.count;
    // A model that was trained on such pictures has a normalisation for them.
    const bool is_normalised = images().contains("bit_depth");
    images()["bit_depth"] = 16;
    const ImageOptions chosen = overridden_images(images(), options_);
    if (chosen.bit_depth != 16) return;
    draft_.lines.push_back(fmt::format(
        "16 bits: in {} of the images, the first being {}; data.images.bit_depth keeps them",
        deep.count, printable(deep.first)));
    if (!is_normalised) add_normalisation(chosen);
  }

  /// Pictures of 16 bits may use any small part of their range.
  void add_normalisation(const ImageOptions& chosen) {
    const ChannelStatistics found = statistics_of(
        train_.files, input_, {.bit_depth = 16, .background = chosen.background}, threads_);
    const double spread = std::ranges::max(found.std);
    constexpr double spread_of_a_dull_photo = 0.1;
    if (base_ && spread > spread_of_a_dull_photo) return;
    images()["mean"] = with_six_digits(found.mean);
    images()["std"] = with_six_digits(found.std);
    draft_.lines.push_back(fmt::format(
        "their levels are about {:.0f}, give or take {:.0f}, of 65535; data.images.mean and .std "
        "scale them",
        found.mean.front() * white<std::uint16_t>, found.std.front() * white<std::uint16_t>));
    // Black margins, and a tenth of such a mean, would drown what the pictures show.
    if (std::ranges::max(found.mean) < 8 * spread) return;
    images()["augment"]["padded_crop"] = 0;
    images()["augment"]["brightness"] = 0;
  }

  std::filesystem::path root_;
  const ProposeOptions& options_;
  int threads_;
  std::optional<Pretrained> base_;
  DataConfig sets_;
  std::filesystem::path train_path_;
  ImageSample sample_;
  ImageSurvey survey_;
  /// The training images that can be read.
  ImageFolder train_;
  Shape input_;
  Draft draft_;
};

}  // namespace

Draft propose_for_images(const std::string& folder, const ProposeOptions& options) {
  if (!options.label.empty() || options.is_regression) {
    throw InputError(
        folder +
        ": is a folder, whose own folders are the classes; a label and a task are for a table");
  }
  return ImageProposer(folder, options).propose();
}

}  // namespace lamina::training
