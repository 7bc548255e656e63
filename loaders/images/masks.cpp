#include "loaders/images/masks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>
#include <utility>

#include <lamina/error.hpp>
#include "core/limits.hpp"
#include "data/mask_config.hpp"
#include "loaders/images/codecs.hpp"
#include "loaders/images/encode.hpp"

namespace lamina {
namespace {

constexpr Index grey_as_colour = 0x010101;

/// What tells the values of a mask apart: their place, their level or their colour.
using MaskKey = Index MaskValue::*;

MaskValue value_of_level(Index level) {
  return {.level = level, .colour = level <= 255 ? level * grey_as_colour : -1};
}

MaskValue value_of_colour(Index colour) {
  return {.level = is_grey_colour(colour) ? colour % 256 : -1, .colour = colour};
}

bool is_all_grey(const MaskContent& content) {
  return std::ranges::count(content.values, -1, &MaskValue::level) == 0;
}

[[noreturn]] void refuse_black_beside_others() {
  throw InputError(
      "black is drawn on a transparent ground, which counts as black too, and there are other "
      "classes; give the black class another colour, or save the masks without transparency");
}

struct MaskInk {
  bool has_ground = false;
  bool has_black = false;
  bool has_others = false;

  [[nodiscard]] bool is_black_drawing() const { return has_ground && has_black && !has_others; }
};

template <class Sample>
MaskInk ink_of_mask(const Picture& picture) {
  const Index colours = picture.channels - 1;
  const std::span samples = picture.samples<Sample>();
  MaskInk ink;
  for (Index i = 0; i < std::ssize(samples); i += picture.channels) {
    if (samples[i + colours] == 0) {
      ink.has_ground = true;
    } else {
      (std::ranges::max(samples.subspan(i, colours)) == 0 ? ink.has_black : ink.has_others) = true;
    }
  }
  return ink;
}

/// A transparent ground counts as black, and so a drawing that is all black counts as white.
template <class Sample>
Picture without_mask_alpha(const Picture& picture, bool is_black_drawing) {
  const Index colours = picture.channels - 1;
  const std::span from = picture.samples<Sample>();
  Picture result(picture.size, colours, picture.bit_depth);
  auto* to = result.at<Sample>(0, 0);
  for (Index i = 0; i < std::ssize(from); i += picture.channels, to += colours) {
    if (from[i + colours] == 0) continue;
    for (Index c = 0; c < colours; ++c) to[c] = is_black_drawing ? white<Sample> : from[i + c];
  }
  return result;
}

/// A threshold parts levels of light, so with one, floats are scaled as those of an image are.
StoredImage stored_mask(std::string_view file, bool has_threshold) {
  if (is_png(file)) return decode_png_as_stored(file);
  if (is_tiff(file) && !has_threshold) return {decode_tiff(file, TiffFloats::class_ids).picture};
  return {decode_image(file).picture};
}

/// Reads a file's different values, and which of them each pixel has.
class MaskReader {
 public:
  MaskReader(std::string_view file, std::optional<Index> threshold)
      : is_jpeg_(is_jpeg(file)), threshold_(threshold) {
    stored_ = stored_mask(file, threshold.has_value());
    Picture& picture = stored_.picture;
    with_sample_type(picture.bit_depth, [&]<class Sample>() {
      if (PictureView(picture).has_alpha()) remove_alpha<Sample>();
      read_values<Sample>();
    });
    content.format = format();
    const Index count = std::ssize(content.values);
    if (count > 12) count_squares();
    const Index thin = std::ranges::count(content.values, 0, &MaskValue::squares);
    // Interpolation leaves values that occur only along edges. JPEG adds them to the least mask.
    if (is_jpeg_ ? count > 2 : count > 12 && thin > std::max<Index>(count / 2, 10)) {
      refuse_as_blurred(std::to_string(count));
    }
  }

  void count_squares() {
    for (MaskValue& value : content.values) value.squares = 0;
    for (Index y = 1; y < places.size.height; ++y) {
      const std::uint8_t* above = places.at(y - 1, 0);
      const std::uint8_t* row = places.at(y, 0);
      for (Index x = 1; x < places.size.width; ++x) {
        const std::uint8_t own = row[x];
        if (own != row[x - 1] || own != above[x] || own != above[x - 1]) continue;
        ++content.values[own].squares;
      }
    }
  }

  MaskContent content;
  /// For each pixel, a place among the content's values.
  Picture places;

 private:
  template <class Sample>
  void remove_alpha() {
    const MaskInk ink = ink_of_mask<Sample>(stored_.picture);
    if (ink.has_ground && ink.has_black && ink.has_others && !threshold_) {
      refuse_black_beside_others();
    }
    content.is_black_drawing = ink.is_black_drawing();
    stored_.picture = without_mask_alpha<Sample>(stored_.picture, content.is_black_drawing);
  }

  template <class Sample>
  void read_values() {
    const Picture& picture = stored_.picture;
    content.size = picture.size;
    places = Picture(picture.size, 1);
    const auto* samples = picture.at<Sample>(0, 0);
    Index last = -1;
    std::uint8_t place = 0;
    for (std::uint8_t& to : places.bytes) {
      Index bits = 0;
      for (Index c = 0; c < picture.channels; ++c) bits = bits * 65536 + *samples++;
      if (bits != std::exchange(last, bits)) place = place_of(bits);
      ++content.values[place].pixels;
      to = place;
    }
  }

  /// `bits` has 16 for each of a pixel's samples.
  [[nodiscard]] MaskValue value_of(Index bits) const {
    if (!stored_.palette.empty()) {
      MaskValue value =
          value_of_colour(bits < std::ssize(stored_.palette) ? stored_.palette[bits] : 0);
      value.place = bits;
      return value;
    }
    const Index last = bits % 65536;
    if (stored_.picture.channels == 1 || bits == last * 0x100010001) return value_of_level(last);
    const Index unit = stored_.picture.bit_depth == 16 ? 257 : 1;
    return value_of_colour((bits >> 32) / unit * 65536 + (bits >> 16) % 65536 / unit * 256 +
                           last / unit);
  }

  std::uint8_t place_of(Index bits) {
    MaskValue value = value_of(bits);
    if (threshold_) {
      const Index colour = value.colour;
      const Index level = std::max({value.level, colour >> 16, (colour >> 8) % 256, colour % 256});
      bits = level >= *threshold_ ? 255 : 0;
      value = value_of_level(bits);
    }
    const auto [found, is_new] = known_.try_emplace(bits, known_.size());
    if (known_.size() > 256) refuse_as_blurred("over 256");
    if (is_new) content.values.push_back(value);
    return static_cast<std::uint8_t>(found->second);
  }

  [[nodiscard]] MaskFormat format() const {
    if (threshold_) return MaskFormat::grey;
    if (!stored_.palette.empty()) return MaskFormat::palette;
    if (!is_all_grey(content)) return MaskFormat::colour;
    if (stored_.has_one_bit) return MaskFormat::one_bit;
    return stored_.picture.bit_depth == 16 ? MaskFormat::sixteen_bits : MaskFormat::grey;
  }

  [[noreturn]] void refuse_as_blurred(const std::string& count) const {
    // In a mask of 0 and 1, the noise is as large as the level itself.
    const Index highest = std::ranges::max(content.values, {}, &MaskValue::level).level;
    const Index level = !is_all_grey(content) ? 128 : highest < 8 ? 1 : (highest + 1) / 2;
    const std::string otherwise =
        fmt::format("or for two classes set data.masks.threshold to a level such as {}", level);
    if (is_jpeg_) {
      throw InputError(
          fmt::format("it is a JPEG, whose compression has blurred its edges into {} values; save "
                      "the masks as PNG from their source, {}",
                      count, otherwise));
    }
    throw InputError(fmt::format(
        "it has {} values, as a photo has, or a mask that was once a JPEG or was resized smoothly; "
        "make the masks again with one value for each class, {}",
        count, otherwise));
  }

  bool is_jpeg_;
  std::optional<Index> threshold_;
  StoredImage stored_;
  std::unordered_map<Index, std::size_t> known_;
};

bool is_unlabelled_value(const MaskValue& value, MaskKey key, const MaskEncoding& encoding) {
  return std::ranges::any_of(encoding.unlabelled, [&](const std::string& text) {
    const NamedMaskValue named = parse_mask_value(text);
    if (named.is_colour) return named.value == value.colour;
    return named.value == (key == &MaskValue::place ? value.place : value.level);
  });
}

std::optional<Index> class_of_value(const MaskValue& value, MaskKey key,
                                    const MaskEncoding& encoding) {
  if (is_unlabelled_value(value, key, encoding)) return no_class;
  // The model's own masks may have had any two values.
  if (encoding.threshold && encoding.values.size() == 2) return value.level == 0 ? 0 : 1;
  const bool is_by_palette = key == &MaskValue::colour && encoding.format == MaskFormat::palette;
  const std::vector<Index>& known = is_by_palette ? encoding.colours : encoding.values;
  const auto found = std::ranges::find(known, value.*key);
  return found == known.end() ? std::nullopt : std::optional<Index>(found - known.begin());
}

/// Tools that shrink files swap grey, palette and colour, and reorder palettes, but keep colours.
/// Other tools write a palette's places as grey levels.
MaskKey key_for(const MaskContent& content, const MaskEncoding& encoding) {
  if (encoding.format == MaskFormat::colour) return &MaskValue::colour;
  const bool has_palette = content.format == MaskFormat::palette;
  if (encoding.format != MaskFormat::palette) {
    return has_palette && !is_all_grey(content) ? &MaskValue::place : &MaskValue::level;
  }
  const auto has_own_colour = [&](const MaskValue& value) {
    const Index id = class_of_value(value, &MaskValue::place, encoding).value_or(no_class);
    return id == no_class || encoding.colours[id] == value.colour;
  };
  if (has_palette && std::ranges::all_of(content.values, has_own_colour)) return &MaskValue::place;
  const auto has_known_colour = [&](const MaskValue& value) {
    return class_of_value(value, &MaskValue::colour, encoding).has_value();
  };
  const bool is_grey = !has_palette && content.format != MaskFormat::colour;
  return is_grey && !std::ranges::all_of(content.values, has_known_colour) ? &MaskValue::level
                                                                           : &MaskValue::colour;
}

std::string name_of_value(Index value, bool is_colour) {
  return is_colour ? fmt::format("#{:06x}", value) : std::to_string(value);
}

/// Whether each place that the palettes use has one colour in all of them.
bool palettes_agree(std::span<const MaskContent> masks) {
  std::map<Index, Index> colours;
  for (const MaskContent& mask : masks) {
    for (const MaskValue& value : mask.values) {
      if (value.place < 0) continue;
      if (colours.try_emplace(value.place, value.colour).first->second != value.colour)
        return false;
    }
  }
  return true;
}

MaskFormat common_format(std::span<const MaskContent> masks) {
  const auto count = [&](MaskFormat format) {
    return std::ranges::count(masks, format, &MaskContent::format);
  };
  if (count(MaskFormat::colour) > 0) return MaskFormat::colour;
  const bool are_grey = std::ranges::all_of(masks, is_all_grey);
  if (!are_grey || count(MaskFormat::palette) == std::ssize(masks)) {
    if (palettes_agree(masks)) return MaskFormat::palette;
    if (!are_grey) return MaskFormat::colour;
  }
  if (count(MaskFormat::sixteen_bits) > 0) return MaskFormat::sixteen_bits;
  return count(MaskFormat::one_bit) == std::ssize(masks) ? MaskFormat::one_bit : MaskFormat::grey;
}

void add_mask_values(const MaskContent& mask, MaskEncoding& encoding) {
  const MaskKey key = key_for(mask, encoding);
  for (const MaskValue& value : mask.values) {
    if (class_of_value(value, key, encoding) || value.*key < 0) continue;
    if (encoding.format == MaskFormat::palette && value.*key > 255) continue;
    const auto place = std::ranges::lower_bound(encoding.values, value.*key);
    if (encoding.format == MaskFormat::palette) {
      encoding.colours.insert(encoding.colours.begin() + (place - encoding.values.begin()),
                              value.colour);
    }
    encoding.values.insert(place, value.*key);
    if (std::ssize(encoding.values) <= limits::mask_classes) continue;
    throw InputError(fmt::format(
        "the masks are past the limit of {} classes; give each class one value in all of them",
        limits::mask_classes));
  }
}

/// One set of masks may mark its objects with 1, and another with 255.
std::string advice_for_two_levels(Index level, const MaskEncoding& encoding) {
  if (encoding.values.size() != 2 || !encoding.unlabelled.empty() ||
      level <= encoding.values.front()) {
    return "";
  }
  return fmt::format("if it means the same as {}, set data.masks.threshold to {}, and ",
                     encoding.values.back(), std::min(level, encoding.values.back()));
}

}  // namespace

bool is_grey_colour(Index colour) { return colour == colour % 256 * grey_as_colour; }

MaskContent mask_content(std::string_view file, std::optional<Index> threshold) {
  MaskReader mask(file, threshold);
  mask.count_squares();
  return std::move(mask.content);
}

MaskEncoding learn_masks(std::span<const MaskContent> masks, const MaskOptions& options) {
  MaskEncoding encoding{.format = common_format(masks),
                        .unlabelled = options.unlabelled,
                        .threshold = options.threshold};
  // The palettes come first, since they say what the colours of the other files mean.
  for (const bool has_palette : {true, false}) {
    for (const MaskContent& mask : masks) {
      if ((mask.format == MaskFormat::palette) == has_palette) add_mask_values(mask, encoding);
    }
  }
  const auto has_other_ink = [](const MaskContent& mask) {
    return !mask.is_black_drawing &&
           std::ranges::count(mask.values, 0, &MaskValue::level) < std::ssize(mask.values);
  };
  if (!options.threshold && std::ranges::any_of(masks, &MaskContent::is_black_drawing) &&
      std::ranges::any_of(masks, has_other_ink)) {
    refuse_black_beside_others();
  }
  return encoding;
}

MaskEncoding mask_encoding_of(const Task& task, const Preprocessing& preprocessing) {
  if (task.classes() > limits::mask_classes) {
    throw InputError(fmt::format("the network's {} classes are past the limit of {} for a mask",
                                 task.classes(), limits::mask_classes));
  }
  if (!preprocessing.masks) {
    MaskEncoding ids{.values = std::vector<Index>(task.classes())};
    std::iota(ids.values.begin(), ids.values.end(), 0);
    return ids;
  }
  if (std::ssize(preprocessing.masks->values) == task.classes()) return *preprocessing.masks;
  throw InputError(
      fmt::format("preprocessing.masks.values: there are {}, but the network has {} classes; give "
                  "one each",
                  preprocessing.masks->values.size(), task.classes()));
}

std::vector<std::string> names_of_values(const MaskEncoding& encoding) {
  std::vector<std::string> names;
  names.reserve(encoding.values.size());
  for (const Index value : encoding.values) {
    names.push_back(name_of_value(value, encoding.format == MaskFormat::colour));
  }
  return names;
}

std::vector<Index> unlabelled_classes(const MaskEncoding& encoding) {
  const bool has_palette = encoding.format == MaskFormat::palette;
  std::vector<Index> ids;
  for (Index id = 0; id < std::ssize(encoding.values); ++id) {
    const Index own = encoding.values[id];
    const MaskValue value = has_palette ? MaskValue{.place = own, .colour = encoding.colours[id]}
                            : encoding.format == MaskFormat::colour ? value_of_colour(own)
                                                                    : value_of_level(own);
    const MaskKey key = has_palette ? &MaskValue::place : &MaskValue::level;
    if (is_unlabelled_value(value, key, encoding)) ids.push_back(id);
  }
  return ids;
}

std::vector<std::uint8_t> classes_of_values(const MaskContent& content,
                                            const MaskEncoding& encoding) {
  if (content.is_black_drawing && encoding.values.size() > 2) refuse_black_beside_others();
  const MaskKey key = key_for(content, encoding);
  std::vector<std::uint8_t> classes;
  for (const MaskValue& value : content.values) {
    if (const std::optional<Index> id = class_of_value(value, key, encoding)) {
      classes.push_back(static_cast<std::uint8_t>(*id));
      continue;
    }
    const bool is_colour = value.colour >= 0 && (key == &MaskValue::colour || value.*key < 0);
    const Index own = is_colour ? value.colour : std::max(value.*key, value.level);
    throw InputError(fmt::format(
        "{} of its pixels have the value {}, which no training mask had; {}if it is no "
        "class, list it in data.masks.unlabelled",
        value.pixels, name_of_value(key == &MaskValue::place ? value.place : own, is_colour),
        key == &MaskValue::level ? advice_for_two_levels(value.level, encoding) : ""));
  }
  return classes;
}

Picture decode_mask(std::string_view file, const MaskEncoding& encoding,
                    const std::function<void(Extent)>& check_size) {
  MaskReader mask(file, encoding.threshold);
  if (check_size) check_size(mask.content.size);
  const std::vector<std::uint8_t> classes = classes_of_values(mask.content, encoding);
  for (std::uint8_t& place : mask.places.bytes) place = classes[place];
  return std::move(mask.places);
}

std::string encode_mask(const Picture& classes, const MaskEncoding& encoding) {
  const MaskFormat format = encoding.format;
  PngStorage storage{.has_one_bit = format == MaskFormat::one_bit};
  if (format == MaskFormat::palette) storage.palette.resize(256);
  for (std::size_t id = 0; id < encoding.colours.size(); ++id) {
    storage.palette.at(encoding.values.at(id)) = encoding.colours[id];
  }
  Picture mask(classes.size, format == MaskFormat::colour ? 3 : 1,
               format == MaskFormat::sixteen_bits ? 16 : 8);
  with_sample_type(mask.bit_depth, [&]<class Sample>() {
    auto* to = mask.at<Sample>(0, 0);
    for (const std::uint8_t id : classes.bytes) {
      const Index value = storage.has_one_bit ? encoding.values[id] / 255 : encoding.values[id];
      for (Index c = mask.channels; c-- > 0;) *to++ = static_cast<Sample>(value >> (8 * c));
    }
  });
  return encode_png(mask, storage);
}

}  // namespace lamina
