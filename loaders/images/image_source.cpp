#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include <nlohmann/json.hpp>

#include "core/arithmetic.hpp"
#include "core/team.hpp"
#include "core/text.hpp"
#include "loaders/images/decode.hpp"
#include "loaders/images/decode_ahead.hpp"
#include "loaders/images/each_image.hpp"
#include "loaders/images/folder.hpp"
#include "loaders/images/thumbnail.hpp"
#include "loaders/images/transform.hpp"
#include "loaders/names.hpp"
#include "loaders/source.hpp"

namespace lamina {
namespace {

constexpr Index batches_ahead = 2;
constexpr int most_workers = 8;

struct ImageFile {
  std::string path;
  Index label = 0;
  std::uint32_t checksum = 0;
  /// The cache takes images until it is full, and then keeps them: a shuffled epoch uses each once,
  /// so replacing any would gain nothing. A rank caches an image that another rank checked when it
  /// first needs it.
  mutable Picture cached{};

  [[nodiscard]] bool is_cached() const { return !cached.bytes.empty(); }
};

/// By the index of the file.
using Faults = std::map<Index, std::string>;

void add_other_ranks_faults(Team& team, Faults& faults) {
  for (const std::string& text : team.exchange("checking images", dump_json(faults))) {
    faults.merge(Json::parse(text).get<Faults>());
  }
}

class ImageExamples final : public Examples {
 public:
  ImageExamples(std::vector<ImageFile> files, const ImagePreprocessing& preprocessing,
                const Augmentation& augmentation, Opening& opening)
      : files_(std::move(files)),
        transform_(preprocessing, opening.config.network.input, augmentation),
        dtype_(opening.config.network.dtype),
        threads_(opening.threads()),
        cache_bytes_left_(opening.cache_bytes_left) {
    const Blocks parts(size(), Index{128} * threads_);
    Faults faults;
    InputWatch watch = opening.data.watch.for_a_share();
    for (Index i = 0; i < parts.count(); ++i) {
      check(parts[i], share_in(opening.team), faults, watch);
      if (opening.progress) opening.progress(parts[i].end, size());
    }
    if (opening.team != nullptr) add_other_ranks_faults(*opening.team, faults);
    opening.data.watch.add_shares(watch, opening.team);
    for (const auto& [index, fault] : faults) {
      if (index >= size()) continue;  // of a rank with other files, which its fingerprint will show
      opening.unreadable.push_back(fmt::format("{}: {}", files_[index].path, fault));
      opening.data.skipped_files.push_back(std::exchange(files_[index].path, {}));
    }
    std::erase_if(files_, [](const ImageFile& file) { return file.path.empty(); });
  }

  [[nodiscard]] Index size() const override { return std::ssize(files_); }
  [[nodiscard]] std::string name(Index example) const override { return files_[example].path; }

  [[nodiscard]] std::optional<EncodedImage> thumbnail(Index example) const override {
    try {
      const std::string file = read_image_file(files_[example].path);
      return thumbnail_of(transform_.flatten(decode_image(file, {thumbnail_side}).picture));
    } catch (const InputError&) {
      return std::nullopt;
    }
  }

  [[nodiscard]] Json fingerprint() const override {
    Digest content;
    for (const ImageFile& file : files_)
      content.add<Index>(std::array<Index, 2>{file.label, file.checksum});
    return fingerprint_of("image_folder", size(), content);
  }

 private:
  class Reader;

  /// Each file is decoded once, by one rank. All ranks take its checksum, to compare their copies.
  void check(Range part, Share share, Faults& faults, InputWatch& watch) {
    std::vector<std::optional<ImageFacts>> facts(part.size());
    const auto problems = for_each_image(threads_, part.size(), [&](Index i) {
      ImageFile& file = files_[part.begin + i];
      const std::string bytes = read_image_file(file.path);
      Digest digest;
      digest.add<char>(bytes);
      file.checksum = digest.value();
      if ((part.begin + i) % share.ranks != share.rank) return;
      offer_to_cache(file, transform_.prepare(bytes, &facts[i].emplace()));
    });
    for (Index i = 0; i < part.size(); ++i) {
      if (!problems[i].empty()) {
        faults.emplace(part.begin + i, problems[i]);
      } else if (const std::optional<ImageFacts>& found = facts[i]) {
        watch.add_image(*found, files_[part.begin + i].path);
      }
    }
  }

  void offer_to_cache(const ImageFile& file, Picture picture) const {
    if ((*cache_bytes_left_ -= std::ssize(picture.bytes)) >= 0) file.cached = std::move(picture);
  }

  [[nodiscard]] Picture load(Index example) const {
    return transform_.prepare(read_image_file(files_[example].path));
  }

  [[nodiscard]] Index values_per_example() const override { return transform_.input().elements(); }
  [[nodiscard]] std::unique_ptr<BatchReader> reader() const override;

  std::vector<ImageFile> files_;
  ImageTransform transform_;
  DType dtype_;
  int threads_;
  std::shared_ptr<std::atomic<Index>> cache_bytes_left_;
};

class ImageExamples::Reader final : public BatchReader {
 public:
  explicit Reader(const ImageExamples& set) : set_(set) {
    if (std::ranges::all_of(set.files_, &ImageFile::is_cached)) return;
    ahead_.emplace([&set](Index example) { return set.load(example); },
                   std::min(available_cpus(), most_workers));
  }

  void read(const EpochOrder& order, Index first, Index count, DataSet& batch) override {
    const ImagePreprocessing& preprocessing = set_.transform_.preprocessing();
    const bool is_normalised = normalises(preprocessing);
    Tensor& pixels = is_normalised ? pixels_ : batch.features;
    set_.transform_.resize_batch(pixels, count);
    batch.labels.resize({count}, DType::int64);
    std::vector<std::optional<Picture>> ready = take_ready(order, first, count);
    const auto problems = for_each_image(
        set_.threads_, count, [&](Index n) { write(order, first + n, ready[n], pixels, n); });
    for (Index n = 0; n < count; ++n) {
      const ImageFile& file = set_.files_[order.examples[first + n]];
      batch.labels.values<Index>()[n] = file.label;
      if (problems[n].empty()) continue;
      throw InputError(
          fmt::format("{}: it has changed since it was checked: {}", file.path, problems[n]));
    }
    if (is_normalised) normalise_pixels(preprocessing, pixels, set_.dtype_, batch.features);
  }

 private:
  /// Those of the reads that will follow this one.
  [[nodiscard]] std::vector<Index> uncached(const EpochOrder& order, Index first,
                                            Index count) const {
    std::vector<Index> examples;
    for (Index batch = 1; batch <= batches_ahead; ++batch) {
      const Index start = first + batch * order.batch_size;
      for (Index at = start; at < std::min(start + count, std::ssize(order.examples)); ++at) {
        if (!set_.files_[order.examples[at]].is_cached()) examples.push_back(order.examples[at]);
      }
    }
    return examples;
  }

  /// What the workers have of this batch. They then go on to the next ones.
  std::vector<std::optional<Picture>> take_ready(const EpochOrder& order, Index first,
                                                 Index count) {
    std::vector<std::optional<Picture>> ready(count);
    if (!ahead_) return ready;
    for (Index n = 0; n < count; ++n) ready[n] = ahead_->take(order.examples[first + n]);
    ahead_->want(uncached(order, first, count));
    return ready;
  }

  void write(const EpochOrder& order, Index position, std::optional<Picture>& ready, Tensor& pixels,
             Index n) const {
    const Index example = order.examples[position];
    std::optional<std::uint64_t> key = order.augmentation_key;
    if (key) key = derive_key(*key, position);
    const ImageFile& file = set_.files_[example];
    if (file.is_cached()) {
      set_.transform_.finish(file.cached, key, pixels, n);
      return;
    }
    Picture picture = ready ? std::move(*ready) : set_.load(example);
    set_.transform_.finish(picture, key, pixels, n);
    set_.offer_to_cache(file, std::move(picture));
  }

  const ImageExamples& set_;
  Tensor pixels_;
  std::optional<DecodeAhead> ahead_;
};

std::unique_ptr<BatchReader> ImageExamples::reader() const {
  return std::make_unique<Reader>(*this);
}

class ImageSource final : public Source {
 public:
  ImageSource(const DataSource& source, Opening& opening)
      : path_(source.path), folder_(list_image_folder(source.path)), opening_(opening) {
    naming(path_.string(), [&] { opening.require_one_position(); });
    std::ranges::copy(folder_.warnings, std::back_inserter(opening.data.warnings));
  }

  [[nodiscard]] std::vector<Index> strata() const override { return folder_.labels; }
  [[nodiscard]] std::optional<TaskKind> task() const override {
    return opening_.task.kind().value_or(TaskKind::classification);
  }

  void learn(const std::vector<Index>& /*rows*/) override {
    opening_.data.preprocessing.images = opening_.config.data.images;
    opening_.data.class_names =
        naming(path_.string(), [&] { return class_names_for(opening_.task, folder_.classes); });
  }

  [[nodiscard]] std::unique_ptr<Examples> examples(std::vector<Index> rows, Mode mode) override {
    if (opening_.data.preprocessing.table) {
      throw InputError(path_.string() + ": the model takes a table's rows, not images; give a CSV");
    }
    const std::vector<Index> ids = class_ids();
    std::vector<ImageFile> files;
    files.reserve(rows.size());
    for (const Index row : rows) {
      files.push_back({std::move(folder_.files[row]), ids[folder_.labels[row]]});
    }
    const ImageOptions& options = opening_.config.data.images;
    return std::make_unique<ImageExamples>(
        std::move(files), opening_.data.preprocessing.images.value_or(options),
        mode == Mode::training ? options.augment : Augmentation{}, opening_);
  }

 private:
  /// The model's id for each class of this folder, which need not have them all.
  [[nodiscard]] std::vector<Index> class_ids() const {
    const auto& named = opening_.data.class_names;
    const NameIndex known(named.empty() ? class_names_for(opening_.task, {}) : named);
    std::vector<Index> ids;
    ids.reserve(folder_.classes.size());
    for (const std::string& name : folder_.classes) {
      ids.push_back(naming((path_ / name).string(), [&] { return class_id(known, name); }));
    }
    return ids;
  }

  std::filesystem::path path_;
  ImageFolder folder_;
  Opening& opening_;
};

}  // namespace

std::unique_ptr<Source> image_source(const DataSource& source, Opening& opening) {
  return std::make_unique<ImageSource>(source, opening);
}

}  // namespace lamina
