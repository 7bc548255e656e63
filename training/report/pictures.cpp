#include "training/report/pictures.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "loaders/images/masks.hpp"
#include "loaders/images/picture_evaluation.hpp"
#include "loaders/images/predict.hpp"
#include "loaders/images/thumbnail.hpp"
#include "loaders/images/tiles.hpp"
#include "training/report/classes.hpp"
#include "training/report/html.hpp"

namespace lamina::training {
namespace {

constexpr Index panel_side = 360;
constexpr Index no_colour = -1;
constexpr Index colour_of_errors = 0xff2020;

/// Twelve that are easy to tell apart, and then the same in other shades.
Index plain_colour(Index id) {
  constexpr std::array<Index, 12> colours{0x3d8bff, 0xff8c1a, 0xffee33, 0x9b4de0,
                                          0x19d3c5, 0x2fb344, 0xff5fa8, 0x8c5a2b,
                                          0xe02020, 0xb6ff7a, 0x00646e, 0x1a2a8c};
  return colours[id % 12] ^ (id / 12 * 0x351b47 & 0x7f7f7f);
}

/// Masks that have colours of their own keep them. Of two classes, the first is left clear.
std::vector<Index> class_colours(const MultiLayerNetwork& model) {
  const MaskEncoding masks = mask_encoding_of(model.task(), model.preprocessing());
  if (masks.values.size() == 2) return {no_colour, plain_colour(1)};
  std::vector<Index> colours = masks.format == MaskFormat::colour ? masks.values : masks.colours;
  if (std::set(colours.begin(), colours.end()).size() == masks.values.size() &&
      !std::ranges::all_of(colours, is_grey_colour)) {
    return colours;
  }
  colours.resize(masks.values.size());
  for (Index id = 0; id < std::ssize(colours); ++id) colours[id] = plain_colour(id);
  return colours;
}

/// `colour_at(pixel)` gives 0xRRGGBB, or `no_colour`.
template <class ColourAt>
Picture tinted(Picture picture, const ColourAt& colour_at) {
  for (std::size_t pixel = 0; 3 * pixel < picture.bytes.size(); ++pixel) {
    const Index colour = colour_at(pixel);
    for (std::size_t c = 0; c < 3 && colour != no_colour; ++c) {
      std::uint8_t& level = picture.bytes[3 * pixel + c];
      level = static_cast<std::uint8_t>((level + (colour >> (16 - 8 * c)) % 256) / 2);
    }
  }
  return picture;
}

Picture shown_at(const Picture& picture, Extent size) {
  return stretched_to_bytes(resized(picture, {.size = picture.size}, size, ResizeFilter::bilinear));
}

std::string panel(std::string_view caption, const Picture& picture) {
  return fmt::format("<div>{}{}</div>", image_element(encoded_for_show(picture)), caption);
}

/// One example, with the model's outputs for it.
struct PictureCase {
  PictureCase(const MultiLayerNetwork& model, const ImageExamples& set, Index example)
      : target(set.whole_target(example)), size(with_longer_side(target.size, panel_side)) {
    const ImageTransform& transform = set.plain_transform();
    const Picture prepared = set.plain_picture(example);
    outputs = std::move(outputs_in_tiles(model, transform, {&prepared, 1}).front());
    const std::string file = read_image_file(set.name(example));
    input = shown_at(transform.flatten(decode_image(file, {panel_side}).picture), size);
  }

  Picture target;
  /// As it is shown, and the input at that size.
  Extent size;
  Picture input;
  Tensor outputs;
};

/// `panels(example)` gives those of one row.
template <class Panels>
std::string worst_pictures(const Inspection& inspection, const MultiLayerNetwork& model,
                           const Panels& panels) {
  const EvaluationSet::Selection selection = inspection.set->selection();
  const ImageExamples* set = as_image_pairs(selection.examples);
  if (set == nullptr) return {};
  std::string html;
  for (const Mistake& mistake : inspection.mistakes) {
    const Index example = selection.ids[mistake.example];
    try {
      html += fmt::format(
          "<figure class='panels'><figcaption>{} <span>{}</span></figcaption>{}</figure>\n",
          escaped(mistake.predicted), escaped(set->name(example)),
          panels(PictureCase(model, *set, example)));
    } catch (const InputError& error) {
      html += fmt::format("<p class='note'>{}</p>\n", escaped(error.what()));
    }
  }
  return html;
}

std::string swatch(Index colour) {
  if (colour == no_colour) return "<b class='swatch'></b>";
  return fmt::format("<b class='swatch' style='background:#{:06x}'></b>", colour);
}

std::string mask_table(const Evaluation& evaluation, std::span<const std::string> names) {
  Index pixels = 0;
  for (Index id = 0; id < evaluation.classes(); ++id) pixels += evaluation.support(id);
  HtmlTable table({"class", ">of the pixels", ">IoU", ">Dice", ">precision", ">recall"});
  for (Index id = 0; id < evaluation.classes(); ++id) {
    const double share = static_cast<double>(evaluation.support(id)) /
                         static_cast<double>(std::max<Index>(pixels, 1));
    table.add({names[id], fmt::format("{:.2f}%", 100 * share), ratio_text(evaluation.iou(id)),
               ratio_text(evaluation.f1(id)), ratio_text(evaluation.precision(id)),
               ratio_text(evaluation.recall(id))});
  }
  table.add({"mean", "", ratio_text(evaluation.mean_iou()), ratio_text(evaluation.f1()),
             ratio_text(evaluation.precision()), ratio_text(evaluation.recall())});
  return table.html();
}

std::string worst_masks(const Inspection& inspection, const MultiLayerNetwork& model) {
  if (inspection.mistakes.empty()) return {};
  const std::vector<Index> colours = class_colours(model);
  std::string legend;
  for (std::size_t id = 0; id < colours.size(); ++id) {
    legend +=
        fmt::format("<span>{}{}</span> ", swatch(colours[id]), escaped(model.class_names()[id]));
  }
  const auto panels = [&](PictureCase one) {
    const Picture actual = resized_mask(one.target, one.size);
    const Picture predicted =
        best_classes_at(class_scores(model.task(), std::move(one.outputs)), one.size);
    const Picture grey = with_channels(with_channels(one.input, 1), 3);
    const auto under = [&](const Picture& mask) {
      return tinted(grey, [&](std::size_t i) {
        return mask.bytes[i] == no_class ? no_colour : colours[mask.bytes[i]];
      });
    };
    const Picture errors = tinted(grey, [&](std::size_t i) {
      const bool is_right = actual.bytes[i] == no_class || actual.bytes[i] == predicted.bytes[i];
      return is_right ? no_colour : colour_of_errors;
    });
    return panel("picture", one.input) + panel("its mask", under(actual)) +
           panel("predicted", under(predicted)) + panel("wrong pixels", errors);
  };
  return fmt::format(
      "<h3>Worst masks</h3><p class='note'>Those with the lowest mean IoU of their own come first. "
      "Unlabelled pixels are left grey.</p><section><p class='legend'>{}</p>\n{}</section>",
      legend, worst_pictures(inspection, model, panels));
}

}  // namespace

std::string image_element(const EncodedImage& image) {
  return fmt::format("<img alt='' src='{}'>", data_url(image.media_type, image.bytes));
}

std::string mask_sections(const Inspection& inspection, const MultiLayerNetwork& model) {
  const Evaluation& evaluation = inspection.evaluation;
  const std::vector<std::string>& names = model.class_names();
  return fmt::format(
      "<div class='columns'><section><h3>Each class</h3>{}</section><section>{}</section></div>\n"
      "{}{}",
      mask_table(evaluation, names), commonest_confusions(evaluation, names),
      worst_masks(inspection, model), confusion_matrix_section(evaluation, names));
}

std::string picture_sections(const Inspection& inspection, const MultiLayerNetwork& model) {
  const auto panels = [](const PictureCase& one) {
    const Picture made = picture_at(one.outputs, one.target.size, one.target.bit_depth);
    return panel("input", one.input) + panel("target", shown_at(one.target, one.size)) +
           panel("predicted", shown_at(made, one.size));
  };
  return fmt::format(
      "<h3>Worst pictures</h3><p class='note'>Errors are on a scale on which white is 1.</p>\n{}",
      worst_pictures(inspection, model, panels));
}

Explainer::Explainer(const MultiLayerNetwork& model, const EvaluationSet& set)
    : model_(model), set_(set) {
  if (set.selection().examples == nullptr || model.config().input.rank() != 3) return;
  try {
    grad_cam_.emplace(model);
  } catch (const InputError&) {
    grad_cam_.reset();  // such as a network of dense layers, whose report does without
  }
}

std::string Explainer::overlay(const Mistake& mistake) const try {
  const auto [examples, ids] = set_.selection();
  const Index example = ids[mistake.example];
  Picture picture;
  Tensor features;
  std::optional<ImageTransform> transform;
  if (const auto* files = dynamic_cast<const ImageExamples*>(examples)) {
    transform = files->plain_transform();
    features = features_of(model_, *transform, files->plain_picture(example));
    const std::string file = read_image_file(files->name(example));
    picture = transform->flatten(decode_image(file, {thumbnail_side}).picture);
  } else {
    DataSet batch;
    (void)examples->batches_of({example}, {}, 1)->next(batch);
    features = std::move(batch.features);
    picture = picture_of(features, model_.config().input);
  }
  picture = shown_at(picture, with_longer_side(picture.size, thumbnail_side));
  const Region seen = transform ? transform->seen_part(picture.size) : Region{.size = picture.size};
  const HeatMap map = grad_cam_.value().of(features, mistake.output);
  return image_element(encoded_for_show(with_heat_map(picture, seen, map)));
} catch (const InputError&) {
  return {};
}

}  // namespace lamina::training
