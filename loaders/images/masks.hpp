#pragma once

// Mask files as pictures of class ids, and back. Errors leave the path out.

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <lamina/network.hpp>
#include "loaders/images/picture.hpp"

namespace lamina {

/// In a picture of class ids.
constexpr std::uint8_t no_class = 255;

/// One of the different values in a file. What does not apply to it is -1.
struct MaskValue {
  /// In the file's palette.
  Index place = -1;
  /// If it is a grey.
  Index level = -1;
  /// As 0xRRGGBB.
  Index colour = -1;
  Index pixels = 0;
  /// How many squares of two by two pixels it fills.
  Index squares = 0;
};

/// What a file holds, apart from where.
struct MaskContent {
  MaskFormat format = MaskFormat::grey;
  std::vector<MaskValue> values{};
  Extent size{};
  /// Whether it is all black on a transparent ground, and so is read as white.
  bool is_black_drawing = false;
};

/// For a colour of 0xRRGGBB.
[[nodiscard]] bool is_grey_colour(Index colour);

/// Throws InputError if the file is no image, or its values are blurred.
[[nodiscard]] MaskContent mask_content(std::string_view file, std::optional<Index> threshold);

/// The classes of some training masks, in the order of their values. Throws InputError if there are
/// too many.
[[nodiscard]] MaskEncoding learn_masks(std::span<const MaskContent> masks,
                                       const MaskOptions& options);
/// That of a model, for which the values are the class ids unless it is trained on mask files.
[[nodiscard]] MaskEncoding mask_encoding_of(const Task& task, const Preprocessing& preprocessing);
/// Such as "255" or "#804080".
[[nodiscard]] std::vector<std::string> names_of_values(const MaskEncoding& encoding);

/// The classes whose values are also named as unlabelled.
[[nodiscard]] std::vector<Index> unlabelled_classes(const MaskEncoding& encoding);

/// The class of each of the content's values. Throws InputError if one has none.
[[nodiscard]] std::vector<std::uint8_t> classes_of_values(const MaskContent& content,
                                                          const MaskEncoding& encoding);
/// It throws as those above do. `check_size` is called before the values are looked up.
[[nodiscard]] Picture decode_mask(std::string_view file, const MaskEncoding& encoding,
                                  const std::function<void(Extent)>& check_size = {});
/// A PNG file in the encoding's own values.
[[nodiscard]] std::string encode_mask(const Picture& classes, const MaskEncoding& encoding);

}  // namespace lamina
