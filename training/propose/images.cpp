#include <fmt/core.h>

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/text.hpp"
#include "core/threads.hpp"
#include "loaders/images/decode.hpp"
#include "loaders/images/each_image.hpp"
#include "loaders/images/folder.hpp"
#include "loaders/names.hpp"
#include "training/propose/draft.hpp"
#include "training/propose/pretrained.hpp"

namespace lamina::training {
namespace {

/// Larger pictures cost more time than a network that is trained from nothing gains by them.
constexpr Index largest_side = 64;
constexpr Index most_samples = 48;
constexpr Index many_examples = 5000;

/// Of a few images from all over the folder.
struct Sample {
  std::vector<Extent> sizes;
  bool has_colour = false;
};

bool has_colour(const Picture& picture) {
  constexpr int noise = 8;  // of lossy compression
  for (std::size_t i = 0; picture.channels == 3 && i < picture.bytes.size(); i += 3) {
    const auto [low, high] =
        std::minmax({picture.bytes[i], picture.bytes[i + 1], picture.bytes[i + 2]});
    if (high - low > noise) return true;
  }
  return false;
}

void warn(const ProposeOptions& options, std::string_view warning) {
  if (options.on_warning) options.on_warning(warning);
}

Sample sample_of(const std::vector<std::string>& files, const ProposeOptions& options) {
  const Index count = std::min(std::ssize(files), most_samples);
  const auto file = [&](Index i) -> auto& { return files[i * std::ssize(files) / count]; };
  std::vector<std::pair<Extent, bool>> seen(count);
  const auto problems = for_each_image(thread_count(options.threads), count, [&](Index i) {
    const Picture picture = decode_image(read_image_file(file(i)));
    seen[i] = {picture.size, has_colour(picture)};
  });
  Sample sample;
  for (Index i = 0; i < count; ++i) {
    if (!problems[i].empty()) {
      warn(options, fmt::format("{}: {}", file(i), problems[i]));
      continue;
    }
    sample.sizes.push_back(seen[i].first);
    sample.has_colour = sample.has_colour || seen[i].second;
  }
  if (sample.sizes.empty())
    throw InputError("none of the images that were tried can be read; replace them");
  std::ranges::sort(sample.sizes, {},
                    [](Extent size) { return std::pair(size.height * size.width, size.height); });
  return sample;
}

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

void add_set(Draft& draft, const char* name, const DataSource& source, const ImageFolder& train,
             const ProposeOptions& options) {
  const ImageFolder folder = list_image_folder(source.path);
  const NameIndex classes(train.classes);
  for (const std::string& found : folder.classes) {
    (void)naming((source.path / found).string(), [&] { return class_id(classes, found); });
  }
  draft.data[name] = {{"type", "image_folder"}, {"path", path_in_config(source.path, options)}};
  draft.lines.push_back(fmt::format("{}: {} images in {}", name, folder.files.size(),
                                    printable(source.path.string())));
}

void add_sizes(Draft& draft, const Sample& sample, Extent input) {
  const auto text = [](Extent size) { return fmt::format("{}x{}", size.width, size.height); };
  const Extent least = sample.sizes.front();
  const Extent most = sample.sizes.back();
  draft.lines.push_back(
      fmt::format("sizes: {}, in {}, in a sample of {}; the network takes {}",
                  least == most ? text(least) : fmt::format("{} to {}", text(least), text(most)),
                  sample.has_colour ? "colour" : "grey", sample.sizes.size(), text(input)));
  draft.findings["smallest"] = {least.height, least.width};
  draft.findings["largest"] = {most.height, most.width};
}

}  // namespace

Draft propose_for_images(const std::string& folder, const ProposeOptions& options) {
  if (!options.label.empty() || options.is_regression) {
    throw InputError(
        folder +
        ": is a folder, whose own folders are the classes; a label and a task are for a table");
  }
  const DataConfig sets =
      with_folder_splits({.train = DataSource{.type = DataFormat::image_folder, .path = folder}});
  const ImageFolder train = list_image_folder(sets.train->path);
  for (const std::string& warning : train.warnings) warn(options, warning);
  if (train.classes.size() < 2) {
    throw InputError(
        fmt::format("{}: the only class is {}; give a folder that holds a folder for each of two "
                    "or more classes",
                    sets.train->path.string(), in_quotes(train.classes.front())));
  }
  const Index examples = std::ssize(train.files);
  Draft draft;
  draft.findings["examples"] = examples;
  draft.lines.push_back(
      fmt::format("{} images in {}", examples, printable(sets.train->path.string())));
  draft.add_classes(train.classes, train.labels);
  const Sample sample = naming(folder, [&] { return sample_of(train.files, options); });
  std::optional<Pretrained> base;
  if (!options.pretrained.empty()) base.emplace(options.pretrained.string());
  const Extent size = base ? Extent{base->input()[1], base->input()[2]}
                           : input_size(sample.sizes[sample.sizes.size() / 2]);
  add_sizes(draft, sample, size);

  draft.data["train"] = {{"type", "image_folder"},
                         {"path", path_in_config(sets.train->path, options)}};
  if (sets.validation) {
    add_set(draft, "validation", *sets.validation, train, options);
  } else {
    draft.add_split(train.labels);
  }
  if (sets.test) add_set(draft, "test", *sets.test, train, options);
  draft.data["images"] = {
      {"resize", "crop"}, {"augment", augmentation_for(size, examples)}, {"unreadable", "error"}};
  draft.lines.emplace_back(
      "if a mirror image keeps its class, set data.images.augment.flip to true");

  const Index batch_size = examples < 1000 ? 16 : examples < many_examples ? 32 : 64;
  const Index batches = ceil_div(examples, batch_size);
  if (base) {
    base->propose(draft, std::ssize(train.classes), batch_size, batches, options);
    return draft;
  }
  const Index steps = std::clamp<Index>(20 * batches, 600, 4000);
  const Index epochs = std::clamp<Index>(ceil_div(steps, batches), 5, 150);
  draft.training = {{"batch_size", batch_size}, {"epochs", epochs}};
  draft.network = {{"input", {sample.has_colour ? 3 : 1, size.height, size.width}},
                   {"updater", updater_for(batches, epochs, 0.003)},
                   {"layers", layers_for(size, examples, std::ssize(train.classes))}};
  return draft;
}

}  // namespace lamina::training
