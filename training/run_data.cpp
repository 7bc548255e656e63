#include "training/run_data.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "core/random.hpp"
#include "data/data_fields.hpp"
#include "nn/config/config_json.hpp"

namespace lamina::training {
namespace {

/// With no other data, the report looks at this many training examples, which takes little time.
constexpr Index most_training_examples = 1000;

/// Up to `most` of that many positions, in order: a random part, or else the first.
std::vector<Index> some_positions(Index count, Index most, bool is_random = true) {
  std::vector<Index> positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  if (count <= most) return positions;
  if (is_random) Random(0).shuffle(positions);
  positions.resize(most);
  std::ranges::sort(positions);
  return positions;
}

/// Some or all of a set that a config names.
class OpenedSet final : public EvaluationSet {
 public:
  /// Takes a random part of a set that has more than `most` examples.
  OpenedSet(std::string description, const Examples& examples, Share share, Index least_batch,
            Index most)
      : description_(std::move(description)),
        examples_(examples),
        share_(share),
        least_batch_(least_batch),
        ids_(some_positions(examples.size(), most)) {
    if (examples.size() > most) description_ = "a sample of " + description_;
  }

  [[nodiscard]] std::string description() const override { return description_; }
  [[nodiscard]] std::shared_ptr<DataSetIterator> batches() const override {
    return examples_.batches_of(ids_, share_, least_batch_);
  }
  [[nodiscard]] Index size() const override { return std::ssize(ids_); }
  [[nodiscard]] std::string name(Index position) const override {
    return examples_.name(ids_[position]);
  }
  [[nodiscard]] std::optional<EncodedImage> thumbnail(Index position) const override {
    return examples_.thumbnail(ids_[position]);
  }
  [[nodiscard]] std::optional<ForecastOrigin> forecast_origin(Index position) const override {
    return examples_.forecast_origin(ids_[position]);
  }
  [[nodiscard]] Selection selection() const override { return {&examples_, ids_}; }

 private:
  std::string description_;
  const Examples& examples_;
  Share share_;
  Index least_batch_;
  std::vector<Index> ids_;
};

/// Ends each pass with the batch that reaches `most` examples.
class FirstBatches final : public DataSetIterator {
 public:
  FirstBatches(DataSetIterator& batches, Index most) : batches_(batches), most_(most) {}

  void reset(Index epoch) override {
    batches_.reset(epoch);
    given_ = 0;
  }
  bool next(DataSet& batch) override {
    if (given_ >= most_ || !batches_.next(batch)) return false;
    given_ += batch.size();
    return true;
  }

 private:
  DataSetIterator& batches_;
  Index most_;
  Index given_ = 0;
};

/// The batches of one of the caller's iterators.
class IteratedSet final : public EvaluationSet {
 public:
  IteratedSet(std::string description, DataSetIterator& batches, Index most)
      : description_(std::move(description)), batches_(batches), most_(most) {}

  [[nodiscard]] std::string description() const override { return description_; }
  [[nodiscard]] std::shared_ptr<DataSetIterator> batches() const override {
    return std::make_shared<FirstBatches>(batches_, most_);
  }
  [[nodiscard]] Index size() const override { return 0; }
  [[nodiscard]] std::string name(Index position) const override {
    return fmt::format("example {}", position);
  }
  [[nodiscard]] std::optional<EncodedImage> thumbnail(Index /*position*/) const override {
    return std::nullopt;
  }

 private:
  std::string description_;
  DataSetIterator& batches_;
  Index most_;
};

Json fingerprint_for_run(const OpenedData& data, const DataConfig& config) {
  Json fingerprint = data.fingerprint();
  if (config.images.augment != Augmentation{}) {
    Json section;
    write_fields(config, section);
    fingerprint["images"]["augment"] = section["images"]["augment"];
  }
  // Unless the config sets it, this comes with the model that the run starts from, and a checkpoint
  // that lacks it is still of the same run.
  if (config.images.crop_rounding == CropRounding::down && data.preprocessing.images) {
    fingerprint["preprocessing"]["images"].erase("crop_rounding");
  }
  // The preprocessing goes last. It is learnt from the data, so in a list of differences its
  // changes would crowd out their cause.
  Json preprocessing = std::move(fingerprint["preprocessing"]);
  fingerprint.erase("preprocessing");
  fingerprint["preprocessing"] = std::move(preprocessing);
  return fingerprint;
}

std::string gamma_warning_for(const OpenedData& data) {
  const Tally& images = data.watch.images_with(ImageTrait::own_gamma);
  if (images.count == 0) return "";
  return fmt::format(
      "{} {} a gamma, which is not applied, though the Lamina that began this run applied it; "
      "start "
      "a new run to train on one reading alone; the first is {}",
      images.count, images.count == 1 ? "image has" : "images have", images.first);
}

/// Augmentation also decides how pictures are scaled as they are read, so they are read again.
std::shared_ptr<EvaluationSet> plain_training_set(const OpenedData& data, Config config, Team* team,
                                                  Index least_batch) {
  struct Plain {
    std::unique_ptr<const Examples> examples;
    std::optional<OpenedSet> set;
  };
  const auto plain = std::make_shared<Plain>();
  if (std::exchange(config.data.images.augment, {}) != Augmentation{}) {
    plain->examples = open_data(config, {}, team).train;
  }
  return {plain,
          &plain->set.emplace("the training data", plain->examples ? *plain->examples : *data.train,
                              share_in(team), least_batch, Shape::max_elements)};
}

DataSet first_batch_of(DataSetIterator& batches) {
  DataSet batch;
  batches.reset(0);
  return batches.next(batch) ? batch : DataSet{};
}

}  // namespace

RunData run_data_of(const OpenedData& data, const Config& config, Team* team, Index least_batch) {
  const Share share = share_in(team);
  const auto set_of = [&](const char* description, const Examples* examples, Index most) {
    return examples ? std::make_unique<OpenedSet>(description, *examples, share, least_batch, most)
                    : nullptr;
  };
  const Index batch_size = config.training.batch_size;
  const BatchOptions batches{batch_size, config.training.shuffle, config.network.seed, share};
  std::vector<RunData> members;
  members.reserve(data.members.size());
  for (const MemberSets& sets : data.members) {
    members.push_back({.is_from_config = true,
                       .train = sets.train->training_batches(batches),
                       .examples_per_epoch = sets.train->size(),
                       .validation = set_of("one member's validation data", sets.validation.get(),
                                            Shape::max_elements)});
  }
  return {.is_from_config = true,
          .train = data.train->training_batches(batches),
          .examples_per_epoch = data.train->size(),
          .validation = set_of("the validation data", data.validation.get(), Shape::max_elements),
          .test = set_of("the test data", data.test.get(), Shape::max_elements),
          .training_sample = set_of("the training data", data.train.get(), most_training_examples),
          .first_batch =
              [&data, batch_size] {
                return first_batch_of(
                    *data.train->training_batches({.batch_size = batch_size, .shuffle = false}));
              },
          .fingerprint = fingerprint_for_run(data, config.data),
          .gamma_warning = gamma_warning_for(data),
          .open_training_set =
              [&data, config, team, least_batch] {
                return plain_training_set(data, config, team, least_batch);
              },
          .is_augmented = config.data.images.augment != Augmentation{},
          .members = std::move(members),
          .held_out = set_of("the validation data", data.held_out.get(), Shape::max_elements)};
}

RunData run_data_of(const TrainingData& data) {
  const auto set_of = [](const char* description, DataSetIterator* batches, Index most) {
    return batches ? std::make_unique<IteratedSet>(description, *batches, most) : nullptr;
  };
  Json fingerprint{{"train", {{"type", "iterator"}}}};
  if (data.validation != nullptr) fingerprint["validation"] = {{"type", "iterator"}};
  if (data.test != nullptr) fingerprint["test"] = {{"type", "iterator"}};
  return {.train = {&data.train, [](DataSetIterator* /*the caller's*/) {}},
          .validation = set_of("the validation data", data.validation, Shape::max_elements),
          .test = set_of("the test data", data.test, Shape::max_elements),
          .training_sample =
              set_of("the start of the training data", &data.train, most_training_examples),
          .first_batch = [&data] { return first_batch_of(data.train); },
          .fingerprint = fingerprint,
          .open_training_set =
              [&data, set_of] {
                return set_of("the training data", &data.train, Shape::max_elements);
              }};
}

std::vector<Index> sample_positions(const RunData& data, Index examples) {
  return some_positions(examples, most_training_examples, data.is_from_config);
}

}  // namespace lamina::training
