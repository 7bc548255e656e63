#include "nn/zoo/backbones.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/text.hpp"
#include "data/image_config.hpp"
#include "nn/plan/graph.hpp"
#include "nn/zoo/family.hpp"

namespace lamina {
namespace {

struct NearestFamily {
  Family family;
  /// From 0 to 1.
  double likeness;
};

NearestFamily nearest_family(const NamedShapes& shapes) {
  NearestFamily nearest{{}, -1};
  for (const Family& family : {resnet_family(), mobile_family(), convnext_family(), vit_family()}) {
    const double likeness =
        PublishedTensors(shapes, family.renames).share_of_words_in(family.words);
    if (likeness > nearest.likeness) nearest = {family, likeness};
  }
  return nearest;
}

Graph checked_graph(Backbone& net, const Family& family) {
  const PublishedConfig& config = net.config;
  std::string difference;
  try {
    family.build(net);
    Graph graph(net.network);
    net.tensors.require_parameters_of(graph);
    if (!config.name.empty() && !net.knows_name) {
      throw Difference{
          "that name may stand for other maths (if config.json belongs to other weights, move it)"};
    }
    if (!config.obstacle.empty()) throw Difference{config.obstacle};
    return graph;
  } catch (const Difference& found) {
    difference = found.text;
  } catch (const InputError& error) {
    difference = fmt::format("its sizes make no such network ({})", error.what());
  }
  throw InputError(
      fmt::format("the file holds tensors but no Lamina network{}; the nearest that Lamina knows "
                  "is {}, but {}; "
                  "describe the network in a config and give this file as its training.weights, or "
                  "export it to "
                  "ONNX and convert that",
                  config.name.empty()
                      ? ""
                      : fmt::format(", and config.json calls it \"{}\"", printable(config.name)),
                  net.title, difference));
}

/// A family's crop keeps its share of the picture at any size.
ImagePreprocessing usual_images_for(const Backbone& net) {
  ImagePreprocessing images = net.usual_images;
  const Shape& input = net.network.input;
  if (images.shorter_side) *images.shorter_side = *images.shorter_side * input[1] / 224;
  return images;
}

std::string guesses_for(const Backbone& net, const std::optional<ImagePreprocessing>& images) {
  const bool has_config = !net.config.name.empty();
  std::vector<std::string> guesses;
  if (!has_config && !net.assumptions.empty()) guesses.push_back(net.assumptions);
  if (!net.config.images && images) {
    const Shape& input = net.network.input;
    guesses.push_back(fmt::format(
        "pictures {} {}x{}, with the mean {:.3g} and the deviation {:.3g}",
        images->shorter_side ? fmt::format("scaled to {} and cropped to", *images->shorter_side)
                             : "stretched to",
        input[2], input[1], fmt::join(images->mean, ", "), fmt::join(images->std, ", ")));
  }
  if (guesses.empty()) return "";
  return fmt::format("it is taken for {}, and with no {} beside it, these are guessed: {}",
                     net.title, has_config ? "preprocessor_config.json" : "config.json",
                     fmt::join(guesses, "; "));
}

void name_classes(Model& model, const std::vector<std::string>& names, bool has_head) {
  const Index classes = Task(model.network).classes();
  model.class_names = std::ssize(names) == classes && has_head ? names : numbered_classes(classes);
  if (!has_head || classes == 0 || names.empty() || std::ssize(names) == classes) return;
  model.notices.push_back(
      fmt::format("config.json names {} classes and the file has {}, so they are "
                  "named by their ids",
                  names.size(), classes));
}

}  // namespace

std::optional<ImagePreprocessing> fitted_to(ImagePreprocessing images, const Shape& input) {
  if (input.rank() != 3 || (input[0] != 1 && input[0] != 3)) return std::nullopt;
  for (std::vector<double>* values : {&images.mean, &images.std}) {
    if (values->empty() || std::ssize(*values) == input[0]) continue;
    const double sum = std::accumulate(values->begin(), values->end(), 0.0);
    values->assign(input[0], sum / static_cast<double>(values->size()));
  }
  check_values(images, "its preprocessing");
  check_fit(images, input);
  return images;
}

Model published_model(const NamedShapes& shapes, NamedTensors tensors,
                      const PublishedConfig& config) {
  const Family family = nearest_family(shapes).family;
  const PublishedTensors published(shapes, family.renames);
  Backbone net(published, config, family.title);
  const Graph graph = checked_graph(net, family);
  Model model{.network = graph.config(), .task = config.task, .notices = config.notices};
  if (!tensors.empty()) model.tensors = published.take(std::move(tensors), graph);
  model.preprocessing.images =
      fitted_to(config.images.value_or(usual_images_for(net)), graph.input());
  const bool has_head = !graph.layers().back().parameters.empty();
  if (!has_head) model.task = TaskKind::regression;  // so that features are not ranked as classes
  name_classes(model, config.class_names, has_head);
  model.notices.insert(model.notices.end(), net.notices.begin(), net.notices.end());
  if (std::string guesses = guesses_for(net, model.preprocessing.images); !guesses.empty()) {
    model.notices.push_back(std::move(guesses));
  }
  return model;
}

NamedTensors published_weights(const NamedShapes& shapes, NamedTensors tensors,
                               const Graph& graph) {
  constexpr double likeness_of_a_member = 0.9;
  const auto [family, likeness] = nearest_family(shapes);
  if (likeness < likeness_of_a_member) return tensors;
  const PublishedTensors published(shapes, family.renames);
  if (!published.suits(graph)) return tensors;
  return published.take(std::move(tensors), graph);
}

}  // namespace lamina
