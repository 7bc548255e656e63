#include "training/propose/mirror_trial.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include <nlohmann/json.hpp>

#include <lamina/network.hpp>
#include "core/arithmetic.hpp"
#include "core/mean.hpp"
#include "core/random.hpp"
#include "data/rows.hpp"
#include "loaders/images/decode.hpp"
#include "loaders/images/each_image.hpp"
#include "loaders/split.hpp"
#include "training/propose/trials.hpp"

namespace lamina::training {
namespace {

constexpr Index least_examples = 40;
constexpr Index most_examples = 4000;
constexpr Index enough_held_out = 600;
constexpr Index folds = 4;
constexpr Index longest_side = 32;
constexpr Index width = 16;

Shape shrunken(const Shape& input) {
  const Index side = std::max({input[1], input[2], longest_side});
  return {input[0], ceil_div(input[1] * longest_side, side),
          ceil_div(input[2] * longest_side, side)};
}

/// Pictures of 16 bits may use any small part of their range.
void standardise(std::span<float> pixels) {
  Mean level;
  for (const float pixel : pixels) level.add(pixel);
  const double spread = std::max(level.deviation(), 1e-6);
  for (float& pixel : pixels) pixel = static_cast<float>((pixel - level.value()) / spread);
}

/// In a random order, with a target for each output.
DataSet read_sample(const ResidualJob& job, const std::vector<ListedImage>& images,
                    const ImagePreprocessing& preprocessing, int threads) {
  std::vector<Index> chosen = all_rows(std::ssize(images));
  std::erase_if(chosen, [&](Index i) { return !images[i].fault.empty(); });
  Random(0).shuffle(chosen);
  const Index count = std::min(std::ssize(chosen), most_examples);
  const ImageTransform transform(
      {.resize = Resize::stretch, .bit_depth = 16, .background = preprocessing.background},
      job.input);
  DataSet all{{}, Tensor({count, job.outputs}, DType::float32)};
  transform.resize_batch(all.features, count);
  const auto problems = for_each_image(threads, count, [&](Index n) {
    const ListedImage& image = images[chosen[n]];
    transform.finish(transform.prepare(read_image_file(image.path)), std::nullopt, all.features, n);
    const std::span targets = all.labels.values<float>().subspan(n * job.outputs, job.outputs);
    if (job.labels == ImageLabels::classes) targets[image.label] = 1;
    std::ranges::transform(image.values, targets.begin(),
                           [](double value) { return static_cast<float>(value); });
  });
  DataSet sample = rows_where(all, [&](Index n) { return problems[n].empty(); });
  standardise(sample.features.values<float>());
  return sample;
}

Tensor mirrored(Tensor pictures) {
  const std::span pixels = pictures.values<float>();
  const Index columns = pictures.shape()[3];
  for (Index row = 0; row < pictures.size(); row += columns) {
    std::ranges::reverse(pixels.subspan(row, columns));
  }
  return pictures;
}

MultiLayerNetwork trained_on(DataSet data, ResidualJob job, int threads) {
  job.examples = data.size();
  const ResidualNetwork design{job, width, std::clamp<Index>(12'000 / data.size(), 4, 15)};
  MultiLayerNetwork network(NetworkConfig::from_json(dump_json(design.to_json())),
                            {.helpers = Helpers::cpu, .threads = threads});
  InMemoryIterator batches(std::move(data), {.batch_size = 32});
  network.fit(batches, design.epochs);
  return network;
}

/// What a network knows of some plain pictures, and how much of that their mirror images lose.
struct Knowledge {
  Mean plain;
  Mean lost;

  void add(double of_plain, double of_mirrored) {
    plain.add(of_plain);
    lost.add(of_plain - of_mirrored);
  }
  [[nodiscard]] bool loses(double share, double errors) const {
    return lost.value() - errors * lost.error() > share * std::max(plain.value(), 0.0);
  }
};

/// Knowledge is the covariance of outputs and targets. Unlike the loss, it forgives the confidence
/// of a network that had few examples.
class Verdict {
 public:
  explicit Verdict(const Tensor& targets) : shares_(targets.shape()[1]), outputs_(shares_.size()) {
    for (Index i = 0; i < targets.size(); ++i) shares_[i % shares_.size()].add(targets.at(i));
  }

  void add(const Tensor& targets, const Tensor& plain, const Tensor& mirrored) {
    const Index outputs = std::ssize(shares_);
    for (Index first = 0; first < targets.size(); first += outputs) {
      double of_plain = 0;
      double of_mirrored = 0;
      for (Index k = 0, i = first; k < outputs; ++k, ++i) {
        const double share = shares_[k].value();
        of_plain += (targets.at(i) - share) * (plain.at(i) - share);
        of_mirrored += (targets.at(i) - share) * (mirrored.at(i) - share);
        if (targets.at(i) > 0.5) outputs_[k].add(plain.at(i) - share, mirrored.at(i) - share);
      }
      all_.add(of_plain, of_mirrored);
    }
  }

  /// A few classes of many may be each other's mirror images. Each is one more chance of a false
  /// alarm, so they need more proof. A large loss over all of them needs none.
  [[nodiscard]] Mirroring result() const {
    if (!(all_.plain.value() > 2.5 * all_.plain.error())) return Mirroring::unknown;
    const bool misleads_on_one = std::ranges::any_of(outputs_, [](const Knowledge& output) {
      return output.lost.count() >= 8 && output.loses(0.1, 4);
    });
    return misleads_on_one || all_.loses(0.03, 2.5) || all_.loses(0.5, 0) ? Mirroring::misleads
                                                                          : Mirroring::keeps_labels;
  }

 private:
  std::vector<Mean> shares_;
  std::vector<Knowledge> outputs_;
  Knowledge all_;
};

}  // namespace

Mirroring try_mirroring(const ResidualJob& job, const std::vector<ListedImage>& images,
                        const ImagePreprocessing& preprocessing, int threads) {
  if (std::ssize(images) < least_examples) return Mirroring::unknown;
  ResidualJob small = job;
  small.input = shrunken(job.input);
  const DataSet sample = read_sample(small, images, preprocessing, threads);
  if (sample.size() < least_examples) return Mirroring::unknown;
  Verdict verdict(sample.labels);
  const Index used = std::min(ceil_div(folds * enough_held_out, sample.size()), folds);
  for (Index fold = 0; fold < used; ++fold) {
    const auto is_held_out = [&](Index n) { return n % folds == fold; };
    const MultiLayerNetwork network =
        trained_on(rows_where(sample, std::not_fn(is_held_out)), small, threads);
    const DataSet held_out = rows_where(sample, is_held_out);
    verdict.add(held_out.labels, network.output(held_out.features),
                network.output(mirrored(held_out.features)));
  }
  return verdict.result();
}

}  // namespace lamina::training
