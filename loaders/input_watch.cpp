#include "loaders/input_watch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include <nlohmann/json.hpp>

#include "core/dtype.hpp"
#include "core/json.hpp"
#include "core/layout.hpp"
#include "core/team.hpp"
#include "loaders/images/transform.hpp"
#include "nn/runtime/sequences.hpp"

namespace lamina {

// These let ranks exchange their findings.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Tally, count, first)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FeatureRange, low, high)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(InputWatch::Findings, images, far_outside, examples, has_floats,
                                   range)

namespace {

/// More channels or flat features than this share one range, which keeps a model's header small.
constexpr Index most_ranges = 4096;

template <class Name>
void count_in(Tally& tally, const Name& name) {
  if (tally.count++ == 0) tally.first = name();
}

void merge_tallies(Tally& tally, const Tally& other) {
  if (tally.count == 0) tally.first = other.first;
  tally.count += other.count;
}

/// One pair for all channels.
FeatureRange overall(const FeatureRange& range) {
  return {{std::ranges::min(range.low)}, {std::ranges::max(range.high)}};
}

void widen(FeatureRange& range, const FeatureRange& other) {
  if (other.low.empty()) return;
  if (range.low.empty()) range = other;
  if (range.low.size() != other.low.size()) {
    range = overall(range);
    widen(range, overall(other));
    return;
  }
  for (std::size_t i = 0; i < range.low.size(); ++i) {
    range.low[i] = std::min(range.low[i], other.low[i]);
    range.high[i] = std::max(range.high[i], other.high[i]);
  }
}

/// A model from before ranges were kept, or from elsewhere, may still say that it takes pixels.
FeatureRange trained_range(const Shape& input, const Preprocessing& preprocessing) {
  if (const auto& range = preprocessing.input_range) {
    return std::ssize(range->low) == input[0] ? *range : overall(*range);
  }
  if (!preprocessing.images || input.rank() != 3) return {};
  return normalised(*preprocessing.images,
                    {std::vector(input[0], 0.0), std::vector(input[0], 1.0)});
}

/// Adds some of a range's own width on each side. A channel has many values in each example, so
/// training saw more of its tails than of a flat feature's.
FeatureRange with_margins(FeatureRange range, const Shape& input) {
  const double share = input.elements() > std::ssize(range.low) ? 0.5 : 2;
  std::vector<double> widths;
  for (std::size_t i = 0; i < range.low.size(); ++i) {
    if (range.high[i] > range.low[i]) widths.push_back(range.high[i] - range.low[i]);
  }
  // What hardly varied in training, as a picture's corner may, gets the room of a narrow neighbour.
  // Many features are usually of one kind and often sparse, as words are, so there it is a wide
  // one.
  std::ranges::sort(widths);
  const std::size_t percentile = range.low.size() >= 100 ? 90 : 25;
  const double least = widths.empty() ? 1 : widths[(widths.size() - 1) * percentile / 100];
  for (std::size_t i = 0; i < range.low.size(); ++i) {
    const double margin = share * std::max(range.high[i] - range.low[i], least);
    range.low[i] -= margin;
    range.high[i] += margin;
  }
  return range;
}

/// Cuts one example into as many equal parts as `range` has pairs. NaN counts for nothing.
template <class T>
void measure(std::span<const T> values, FeatureRange& range) {
  constexpr double unit = std::is_same_v<T, std::uint8_t> ? 255 : 1;
  const std::size_t part = values.size() / range.low.size();
  for (std::size_t i = 0; i < range.low.size(); ++i) {
    T low = std::numeric_limits<T>::max();
    T high = std::numeric_limits<T>::lowest();
    for (const T value : values.subspan(i * part, part)) {
      low = value < low ? value : low;
      high = value > high ? value : high;
    }
    range.low[i] = static_cast<double>(low) / unit;
    range.high[i] = static_cast<double>(high) / unit;
  }
}

/// As in "3 images have".
std::string subject_of(const Tally& tally, std::string_view noun) {
  return fmt::format("{} {}{}", tally.count, noun, tally.count == 1 ? " has" : "s have");
}

std::string_view harm_of(ImageTrait trait) {
  switch (trait) {
    case ImageTrait::more_frames: return "several frames or pages, of which only the first is read";
    case ImageTrait::more_channels: return "further channels that are no alpha, which are left out";
    case ImageTrait::rounded:
      return "16 bits, which are rounded to 8 unless the model is trained with "
             "data.images.bit_depth 16";
    case ImageTrait::vanishes:
      return "a drawing on a transparent ground that all but vanishes, unless the model is trained "
             "with another data.images.background";
    case ImageTrait::own_gamma:
      return "a gamma, which is not applied, though the Lamina that trained this model may have "
             "applied it; if it was trained on such files, train it again";
    default: return {};
  }
}

}  // namespace

InputWatch::InputWatch(const Shape& input, const Preprocessing& preprocessing) {
  expect(input, preprocessing);
}

void InputWatch::start(const Shape& input, const std::optional<ImagePreprocessing>& images) {
  input_ = input;
  images_ = images.value_or(ImagePreprocessing{});
  trained_ = {};
  found_ = {.images = found_.images, .far_outside = found_.far_outside};
}

void InputWatch::expect(const Shape& input, const Preprocessing& preprocessing) {
  start(input, preprocessing.images);
  takes_tables_ = preprocessing.table.has_value();
  // The versions that applied it kept no range, and had no other rounding.
  may_expect_gamma_ = preprocessing.images && !preprocessing.input_range &&
                      images_.crop_rounding == CropRounding::down;
  trained_ = trained_range(input, preprocessing);
  tolerated_ = with_margins(trained_, input);
}

template <class Name>
void InputWatch::add_example(const FeatureRange& values, bool are_floats, const Name& name) {
  count_in(found_.examples, name);
  if (are_floats) found_.has_floats = true;
  widen(found_.range, values);
  const std::size_t pairs = trained_.low.size();
  for (std::size_t i = 0; i < values.low.size() && pairs > 0; ++i) {
    const bool is_low = values.low[i] < tolerated_.low[i % pairs];
    if (!is_low && values.high[i] <= tolerated_.high[i % pairs]) continue;
    count_in(found_.far_outside, [&] {
      const char* part = input_.rank() == 1 ? "feature" : "channel";
      return fmt::format("{}, with {:.4g}{} where training had {:.4g} to {:.4g}", name(),
                         is_low ? values.low[i] : values.high[i],
                         pairs > 1 ? fmt::format(" in {} {}", part, i) : "",
                         trained_.low[i % pairs], trained_.high[i % pairs]);
    });
    return;
  }
}

void InputWatch::add_image(const ImageFacts& facts, const std::string& file) {
  const auto name = [&] { return file; };
  for (std::size_t trait = 0; trait < image_traits; ++trait) {
    if (facts.traits[trait]) count_in(found_.images[trait], name);
  }
  add_example(facts.range, /*are_floats=*/false, name);
}

void InputWatch::add_array(const BatchView& array, const std::string& file,
                           std::span<const Index> rows) {
  const TensorView& features = array.features;
  const Shape& shape = features.shape();
  if (takes_tables_ || shape.rank() == 0) return;
  const bool are_sequences = is_sequence(input_) && shape.rank() == 3 && shape[1] == input_[0];
  if (!are_sequences && shape.example().elements() != input_.elements()) return;
  const bool are_bytes = features.dtype() == DType::uint8;
  const bool are_alike = input_[0] > most_ranges || (are_bytes && input_.rank() == 1);
  const std::size_t pairs = trained_.low.size() > 1 || !are_alike ? input_[0] : 1;
  FeatureRange values{std::vector(pairs, 0.0), std::vector(pairs, 0.0)};
  with_type(features.dtype(), [&]<class T>() {
    for (Index n = 0; n < (rows.empty() ? shape[0] : std::ssize(rows)); ++n) {
      const Index row = rows.empty() ? n : rows[n];
      const TensorView example = features.rows(row, 1);
      if (array.lengths) {
        const auto length = static_cast<Index>(array.lengths->at(row));
        const Tensor real =
            pack_steps(example, {.of_input = &length, .steps = example.size() / input_[0]});
        measure(real.values<T>(), values);
      } else {
        measure(example.values<T>(), values);
      }
      if (are_bytes) values = normalised(images_, std::move(values));
      add_example(values, !are_bytes, [&] { return fmt::format("{}[{}]", file, row); });
    }
  });
}

InputWatch InputWatch::for_a_share() const {
  InputWatch share = *this;
  share.found_ = {};
  return share;
}

void InputWatch::add_shares(const InputWatch& share, Team* team) {
  const auto add = [&](const Findings& other) {
    for (std::size_t i = 0; i < image_traits; ++i) merge_tallies(found_.images[i], other.images[i]);
    merge_tallies(found_.far_outside, other.far_outside);
    merge_tallies(found_.examples, other.examples);
    found_.has_floats = found_.has_floats || other.has_floats;
    widen(found_.range, other.range);
  };
  if (team == nullptr) {
    add(share.found_);
    return;
  }
  const std::string mine = dump_json(nlohmann::json(share.found_));
  for (const std::string& text : team->exchange("comparing images", mine)) {
    add(nlohmann::json::parse(text).get<Findings>());
  }
}

std::optional<FeatureRange> InputWatch::range() const {
  if (found_.range.low.empty()) return std::nullopt;
  return found_.range;
}

/// Pixels that lack a model's scaling may well lie inside its range, so this looks at all at once.
std::optional<std::string> InputWatch::scale_warning() const {
  if (trained_.low.empty() || found_.examples.count == 0) return std::nullopt;
  const FeatureRange given = overall(found_.range);
  const FeatureRange trained = overall(trained_);
  const double width = given.high[0] - given.low[0];
  const bool are_floats = found_.has_floats;
  const bool are_pictures = input_.rank() == 3 || !are_floats;
  const bool is_too_narrow = are_pictures && 100 * width < trained.high[0] - trained.low[0];
  const bool lacks_normalising = are_floats && normalises(images_) && trained.low[0] < -0.5 &&
                                 given.low[0] >= 0 && given.high[0] <= 1;
  if (width <= 0 || (!is_too_narrow && !lacks_normalising)) return std::nullopt;
  return fmt::format(
      "{} only values from {:.4g} to {:.4g}, far from the {:.4g} to {:.4g} that the model was "
      "trained on; the first is {}",
      subject_of(found_.examples, "example"), given.low[0], given.high[0], trained.low[0],
      trained.high[0], found_.examples.first);
}

std::string InputWatch::warning_of(ImageTrait trait) const {
  const Tally& tally = images_with(trait);
  if (tally.count == 0 || harm_of(trait).empty()) return "";
  if (trait == ImageTrait::own_gamma && !may_expect_gamma_) return "";
  return fmt::format("{} {}; the first is {}", subject_of(tally, "image"), harm_of(trait),
                     tally.first);
}

std::vector<std::string> InputWatch::warnings() const {
  std::vector<std::string> lines(image_traits);
  for (std::size_t trait = 0; trait < image_traits; ++trait)
    lines[trait] = warning_of(ImageTrait{trait});
  std::erase(lines, "");
  std::optional<std::string> line = scale_warning();
  if (const Tally& far = found_.far_outside; far.count > 0) {
    line = fmt::format("{} values far outside those that the model was trained on; the first is {}",
                       subject_of(far, "example"), far.first);
  }
  if (!line) return lines;
  if (input_.rank() == 3 && found_.has_floats) {
    *line += ". Only unsigned bytes are scaled as pixels, and other values are taken as they are";
  }
  lines.push_back(*line);
  return lines;
}

}  // namespace lamina
