#include "loaders/images/image_examples.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include <nlohmann/json.hpp>

#include "core/team.hpp"
#include "core/text.hpp"
#include "core/threads.hpp"
#include "loaders/images/decode.hpp"
#include "loaders/images/decode_ahead.hpp"
#include "loaders/images/each_image.hpp"
#include "loaders/images/masks.hpp"
#include "loaders/images/mixing.hpp"
#include "loaders/images/pair_source.hpp"
#include "loaders/images/thumbnail.hpp"
#include "loaders/images/tiles.hpp"

namespace lamina {
namespace {

constexpr Index batches_ahead = 2;
constexpr int most_workers = 8;

void refuse_meaningless(const Augmentation& augmentation, ImageLabels labels) {
  const auto refuse = [](std::string_view key, std::string_view reason) {
    throw InputError(fmt::format("data.images.augment.{}: {}", key, reason));
  };
  if (labels == ImageLabels::masks && augmentation.mixup > 0) {
    refuse("mixup", "a blend of two masks has no class at a pixel; use cutmix");
  }
  if (labels == ImageLabels::numbers && augmentation.cutmix > 0) {
    refuse("cutmix", "a part of a picture does not carry its share of a number; use mixup");
  }
  if (labels == ImageLabels::pictures && augmentation.brightness + augmentation.contrast > 0) {
    refuse(augmentation.brightness > 0 ? "brightness" : "contrast",
           "it would change each picture and not its target; remove it");
  }
}

ImagePreprocessing preprocessing_in(const Opening& opening) {
  return opening.data.preprocessing.images.value_or(opening.config.data.images);
}

/// A file that could be read before training, but no longer can, is named as such.
template <class Read>
Picture read_again(const std::string& path, const Read& read) {
  return naming(path + ": it has changed since it was checked",
                [&] { return read(read_image_file(path)); });
}

void warn_of_turned(const std::array<Tally, 2>& turned, std::vector<std::string>& warnings) {
  constexpr std::array outcomes{
      "whose masks are taken to fit the upright picture",
      "whose masks have the size of the picture as it is stored, and so are turned with it"};
  for (std::size_t i = 0; i < turned.size(); ++i) {
    if (turned[i].count == 0) continue;
    warnings.push_back(fmt::format("images that an EXIF tag turns, {}: {}; the first is {}",
                                   outcomes[i], turned[i].count, turned[i].first));
  }
}

}  // namespace

ImageExamples::ImageExamples(std::vector<ListedImage> images, ImageLabels labels, Mode mode,
                             Opening& opening)
    : labels_(labels),
      task_(opening.task),
      transform_(preprocessing_in(opening), opening.config.network.input,
                 mode == Mode::training ? opening.config.data.images.augment : Augmentation{}),
      plain_(transform_.preprocessing(), transform_.input()),
      dtype_(opening.config.network.dtype),
      threads_(opening.threads()),
      cache_bytes_left_(opening.cache_bytes_left) {
  refuse_meaningless(transform_.augmentation(), labels);
  check_tiles(transform_, task_);
  if (has_masks()) masks_ = mask_encoding_of(task_, opening.data.preprocessing);
  files_.reserve(images.size());
  for (ListedImage& image : images) files_.push_back({std::move(image)});
  check_all(opening);
  for (Index i = 0; i < std::ssize(files_); ++i) {
    file_of_.insert(file_of_.end(), mode == Mode::training ? files_[i].tiles : 1, i);
  }
}

void ImageExamples::check_all(Opening& opening) {
  const Index count = std::ssize(files_);
  const Blocks ranges(count, Index{128} * threads_);
  Faults faults;
  InputWatch watch = opening.data.watch.for_a_share();
  std::array<Tally, 2> turned;
  for (Index i = 0; i < ranges.count(); ++i) {
    check(ranges[i], share_in(opening.team), faults, watch, turned);
    if (opening.progress) opening.progress(ranges[i].end, count);
  }
  if (opening.team != nullptr) {
    for (const std::string& text : opening.team->exchange("checking images", dump_json(faults))) {
      faults.merge(Json::parse(text).get<Faults>());
    }
  }
  opening.data.watch.add_shares(watch, opening.team);
  warn_of_turned(turned, opening.data.warnings);
  for (const auto& [index, fault] : faults) {
    if (index >= count) continue;  // of a rank with other files, which its fingerprint will show
    opening.unreadable.push_back(fmt::format("{}: {}", files_[index].path, fault));
    opening.data.skipped_files.push_back(std::exchange(files_[index].path, {}));
  }
  std::erase_if(files_, [](const File& file) { return file.path.empty(); });
  warn_of_rounded_targets(opening.data.warnings);
}

void ImageExamples::warn_of_rounded_targets(std::vector<std::string>& warnings) const {
  const auto first = std::ranges::find_if(files_, &File::has_rounded_target);
  if (first == files_.end()) return;
  warnings.push_back(
      fmt::format("targets with 16 bits, which are rounded to 8 unless the model is trained with "
                  "data.images.bit_depth 16: {}; the first is {}",
                  std::ranges::count_if(files_, &File::has_rounded_target), first->target));
}

/// Each file is decoded once, by one rank, unless all need its size for its target. All ranks take
/// its checksum, to compare their copies.
void ImageExamples::check(Range range, Share share, Faults& faults, InputWatch& watch,
                          std::array<Tally, 2>& turned) {
  const auto is_own = [&](Index i) { return (range.begin + i) % share.ranks == share.rank; };
  std::vector<ImageFacts> facts(range.size());
  const auto problems = for_each_image(threads_, range.size(), [&](Index i) {
    File& file = files_[range.begin + i];
    if (!file.fault.empty()) throw InputError(file.fault);
    const std::string bytes = read_image_file(file.path);
    Digest digest;
    digest.add<char>(bytes);
    if (is_own(i) || has_targets()) {
      offer_to_cache(file.cached[0], transform_.prepare(bytes, &facts[i]));
    }
    if (has_targets()) {
      naming(fmt::format("its {} {}", has_masks() ? "mask" : "target", file.target), [&] {
        const std::string target = read_image_file(file.target);
        digest.add<char>(target);
        check_target(file, target, facts[i]);
      });
    }
    file.checksum = digest.value();
  });
  for (Index i = 0; i < range.size(); ++i) {
    const File& file = files_[range.begin + i];
    if (!problems[i].empty()) {
      faults.emplace(range.begin + i, problems[i]);
      continue;
    }
    if (is_own(i)) watch.add_image(facts[i], file.path);
    if (!has_masks() || facts[i].orientation == 1) continue;
    Tally& tally = turned[file.target_orientation == 1 ? 0 : 1];
    if (tally.count++ == 0) tally.first = file.path;
  }
}

void ImageExamples::check_target(File& file, std::string_view bytes,
                                 const ImageFacts& picture) const {
  const Extent size = picture.size;
  const auto fit = [&](Extent own) { file.target_orientation = orientation_to_fit(own, picture); };
  Picture target = has_masks() ? decode_mask(bytes, masks_, fit) : decode_image(bytes).picture;
  if (!has_masks()) {
    // A network that enlarges its input has targets that are as much larger.
    if (target.size != in_proportion({.size = size}, transform_.size(), output_size(task_)).size) {
      fit(target.size);
    }
    file.has_rounded_target = target.bit_depth > transform_.preprocessing().bit_depth;
    target = as_target(std::move(target));
  }
  target = upright(std::move(target), file.target_orientation);
  if (transform_.makes_tiles()) {
    const Extent prepared = transform_.prepared_size(size);
    file.tiles = ceil_div(prepared.height * prepared.width, task_.positions());
  }
  offer_to_cache(file.cached[1], prepare_target(target));
}

Picture ImageExamples::decode_target(std::string_view bytes) const {
  return has_masks() ? decode_mask(bytes, masks_) : as_target(decode_image(bytes).picture);
}

Picture ImageExamples::as_target(Picture decoded) const {
  return with_channels(transform_.flatten(std::move(decoded)), task_.channels());
}

Picture ImageExamples::prepare_target(const Picture& whole) const {
  const Extent size = in_proportion({.size = transform_.prepared_size(whole.size)},
                                    transform_.size(), output_size(task_))
                          .size;
  if (has_masks()) return resized_mask(whole, size);
  return resized(whole, {.size = whole.size}, size, transform_.preprocessing().filter);
}

Picture ImageExamples::read_target(const File& file) const {
  return read_again(file.target, [&](std::string_view bytes) {
    return upright(decode_target(bytes), file.target_orientation);
  });
}

Picture ImageExamples::load(Index part) const {
  const File& file = files_[part / 2];
  if (part % 2 == 1) return prepare_target(read_target(file));
  return read_again(file.path, [&](std::string_view bytes) { return transform_.prepare(bytes); });
}

void ImageExamples::offer_to_cache(Picture& slot, Picture picture) const {
  if ((*cache_bytes_left_ -= std::ssize(picture.bytes)) >= 0) slot = std::move(picture);
}

Picture ImageExamples::plain_picture(Index example) const {
  const Picture& kept = file(example).cached[0];
  if (!kept.bytes.empty() && transform_.augmentation().resized_crop == 1) return kept;
  return read_again(name(example), [&](std::string_view bytes) { return plain_.prepare(bytes); });
}

Picture ImageExamples::prepared_target(Index example) const {
  const Picture& kept = file(example).cached[1];
  return kept.bytes.empty() ? load(2 * file_of_[example] + 1) : kept;
}

Picture ImageExamples::whole_target(Index example) const { return read_target(file(example)); }

std::optional<EncodedImage> ImageExamples::thumbnail(Index example) const {
  try {
    const std::string bytes = read_image_file(name(example));
    return thumbnail_of(transform_.flatten(decode_image(bytes, {thumbnail_side}).picture));
  } catch (const InputError&) {
    return std::nullopt;
  }
}

Json ImageExamples::fingerprint() const {
  Digest content;
  for (const File& file : files_) {
    content.add<Index>(std::array<Index, 2>{file.label, file.checksum});
    content.add<double>(file.values);
  }
  return fingerprint_of("image_folder", size(), content);
}

void ImageExamples::resize_labels(Tensor& labels, Index count) const {
  if (has_masks()) {
    labels.resize(task_.outputs().example().batched(count), DType::int64);
  } else if (has_targets()) {
    labels.resize(task_.outputs().batched(count), DType::float32);
  } else if (labels_ != ImageLabels::classes || mixes(transform_.augmentation())) {
    labels.resize({count, task_.channels()}, DType::float64);
  } else {
    labels.resize({count}, DType::int64);
  }
}

void ImageExamples::write_label(const File& file, Tensor& labels, Index n) const {
  if (labels.dtype() == DType::int64) {
    labels.values<Index>()[n] = file.label;
    return;
  }
  const std::span row = labels.values<double>().subspan(n * task_.channels(), task_.channels());
  if (labels_ != ImageLabels::classes) {
    std::ranges::copy(file.values, row.begin());
  } else if (row.size() == 1) {
    row[0] = static_cast<double>(file.label);
  } else {
    std::ranges::fill(row, 0);
    row[file.label] = 1;
  }
}

void ImageExamples::write_target(const Picture& prepared, const Placement& placement,
                                 Tensor& labels, Index n) const {
  const Index area = task_.positions();
  const Picture target = placed(prepared, placement, output_size(task_),
                                has_masks() ? Content::mask : Content::picture);
  if (has_masks()) {
    std::ranges::transform(target.bytes, labels.values<Index>().begin() + n * area,
                           [](std::uint8_t id) { return id == no_class ? -1 : id; });
    return;
  }
  const Index channels = target.channels;
  float* planes = &labels.values<float>()[n * channels * area];
  with_sample_type(target.bit_depth, [&]<class Sample>() {
    const std::span samples = target.samples<Sample>();
    for (Index c = 0; c < channels; ++c) {
      for (Index p = 0; p < area; ++p) {
        planes[c * area + p] = static_cast<float>(samples[p * channels + c]) / white<Sample>;
      }
    }
  });
}

class ImageExamples::Reader final : public BatchReader {
 public:
  explicit Reader(const ImageExamples& set) : set_(set) {
    std::vector<Index> missing;
    for (Index file = 0; file < std::ssize(set.files_); ++file) add_uncached(file, missing);
    if (missing.empty()) return;
    ahead_.emplace([&set](Index part) { return set.load(part); },
                   std::min(available_cpus(), most_workers));
  }

  void read(const EpochOrder& order, Index first, Index count, DataSet& batch) override {
    const ImagePreprocessing& preprocessing = set_.transform_.preprocessing();
    const bool is_normalised = normalises(preprocessing);
    Tensor& pixels = is_normalised ? pixels_ : batch.features;
    const Range positions{first, first + count};
    const bool is_mixed = order.augmentation_key && mixes(set_.transform_.augmentation());
    set_.transform_.resize_batch(pixels, count);
    set_.resize_labels(batch.labels, count);
    if (is_mixed) {
      set_.transform_.resize_batch(others_.features, count);
      set_.resize_labels(others_.labels, count);
    }
    load_batch(order, positions);
    throw_first(for_each_image(set_.threads_, count, [&](Index n) {
      write(order.examples[first + n], key_at(order, first + n), pixels, batch.labels, n);
      const std::optional<Mix> mix = mix_at(order, first + n);
      if (!mix) return;
      write(order.examples[mix->position()], mix->key(), others_.features, others_.labels, n);
      mix->apply(others_.features, pixels, n);
      mix->apply(others_.labels, batch.labels, n);
    }));
    for (auto& [part, picture] : loaded_)
      set_.offer_to_cache(set_.cached(part), std::move(picture));
    loaded_.clear();
    if (is_normalised) normalise_pixels(preprocessing, pixels, set_.dtype_, batch.features);
  }

 private:
  static std::optional<std::uint64_t> key_at(const EpochOrder& order, Index position) {
    if (!order.augmentation_key) return std::nullopt;
    return derive_key(*order.augmentation_key, position);
  }

  [[nodiscard]] std::optional<Mix> mix_at(const EpochOrder& order, Index position) const {
    const std::optional<std::uint64_t> key = key_at(order, position);
    const ImageTransform& transform = set_.transform_;
    if (!key || !mixes(transform.augmentation())) return std::nullopt;
    return Mix(transform.augmentation(), derive_key(*key, mixing_draws), std::ssize(order.examples),
               transform.size());
  }

  void add_uncached(Index file, std::vector<Index>& parts) const {
    for (Index part = 2 * file; part < 2 * file + (set_.has_targets() ? 2 : 1); ++part) {
      if (set_.cached(part).bytes.empty()) parts.push_back(part);
    }
  }

  void add_uncached(const EpochOrder& order, Range positions, std::vector<Index>& parts) const {
    for (Index at = positions.begin; at < std::min(positions.end, std::ssize(order.examples));
         ++at) {
      add_uncached(set_.file_of_[order.examples[at]], parts);
      if (const std::optional<Mix> mix = mix_at(order, at)) {
        add_uncached(set_.file_of_[order.examples[mix->position()]], parts);
      }
    }
  }

  /// Takes what the workers have of this batch, and loads the rest. They go on to the next ones.
  void load_batch(const EpochOrder& order, Range positions) {
    loaded_.clear();
    if (!ahead_) return;
    std::vector<Index> parts;
    add_uncached(order, positions, parts);
    std::vector<std::pair<Index, Picture*>> missing;
    for (const Index part : parts) {
      const auto [slot, is_new] = loaded_.try_emplace(part);
      if (!is_new) continue;
      slot->second = ahead_->take(part).value_or(Picture{});
      if (slot->second.bytes.empty()) missing.emplace_back(part, &slot->second);
    }
    parts.clear();
    for (Index batch = 1; batch <= batches_ahead; ++batch) {
      const Index start = positions.begin + batch * order.batch_size;
      add_uncached(order, {start, start + positions.size()}, parts);
    }
    ahead_->want(parts);
    throw_first(for_each_image(set_.threads_, std::ssize(missing),
                               [&](Index i) { *missing[i].second = set_.load(missing[i].first); }));
  }

  [[nodiscard]] const Picture& prepared(Index part) const {
    const Picture& cached = set_.cached(part);
    return cached.bytes.empty() ? loaded_.at(part) : cached;
  }

  void write(Index example, std::optional<std::uint64_t> key, Tensor& pixels, Tensor& labels,
             Index n) const {
    const Index part = 2 * set_.file_of_[example];
    const Placement placement = set_.transform_.finish(prepared(part), key, pixels, n);
    if (set_.has_targets()) {
      set_.write_target(prepared(part + 1), placement, labels, n);
    } else {
      set_.write_label(set_.file(example), labels, n);
    }
  }

  const ImageExamples& set_;
  Tensor pixels_;
  /// The examples that those of the batch are mixed with.
  DataSet others_;
  /// The batch's parts that are not in the cache.
  std::map<Index, Picture> loaded_;
  std::optional<DecodeAhead> ahead_;
};

std::unique_ptr<BatchReader> ImageExamples::reader() const {
  return std::make_unique<Reader>(*this);
}

}  // namespace lamina
