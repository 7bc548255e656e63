#include "nn/zoo/backbones.hpp"

#include <fmt/format.h>

#include <algorithm>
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

/// Whether the config is that of these tensors, whatever else may be wrong with it.
bool describes(PublishedConfig config, const PublishedTensors& tensors, const Family& family) {
  config.heads = 1;  // neither shows in the tensors
  config.pooling.clear();
  Backbone net(tensors, config, family.title);
  try {
    family.build(net);
    tensors.require_parameters_of(Graph(net.network));
  } catch (const Difference&) {
    return false;
  } catch (const InputError&) {
    return false;
  }
  return net.knows_name;
}

/// Weights may lie among other models' files, as in a folder of downloads. So a processor's file
/// counts only with a config.json, and that one only if it can be theirs.
PublishedConfig config_to_follow(const PublishedConfig& found, const PublishedTensors& tensors,
                                 const Family& family) {
  if (!found.damage.empty()) {
    if (found.is_surely_own) throw InputError(found.damage);
    return {.absence = fmt::format("the config beside it is passed over ({})", found.damage)};
  }
  if (found.name.empty()) {
    constexpr const char* stray = ", and the preprocessor_config.json alone may be another model's";
    return {.absence = found.absence + (found.images.file.empty() ? "" : stray)};
  }
  if (found.is_surely_own || describes(found, tensors, family)) return found;
  return {.absence = fmt::format(
              "the config.json beside it is passed over as that of another network, \"{}\"",
              printable(found.name))};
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
    if (!config.images.obstacle.empty()) throw Difference{config.images.obstacle};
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

void tell_guesses(Model& model, const Backbone& net, std::vector<std::string> guesses) {
  const PublishedConfig& config = net.config;
  std::string reason = config.absence;
  if (!config.name.empty()) {
    reason = config.images.file.empty()
                 ? "there is no preprocessor_config.json beside it that tells of pictures"
                 : config.images.file + " leaves some settings out";
  } else if (!net.assumptions.empty()) {
    guesses.insert(guesses.begin(), net.assumptions);
  }
  if (guesses.empty()) return;
  model.notices.push_back(fmt::format("it is taken for {}; {}, so these are guessed: {}", net.title,
                                      reason, fmt::join(guesses, "; ")));
}

void set_preprocessing(Model& model, const Backbone& net) {
  const Shape& input = net.network.input;
  SettledImages settled;
  if (is_picture(input)) {
    settled = settle_images(net.config.images, net.usual_images, input);
    model.preprocessing.images = std::move(settled.images);
  } else {
    check_fit(ImagePreprocessing{}, {1, input[1], input[2]});  // for the limit on its size
  }
  tell_guesses(model, net, std::move(settled.guesses));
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

Model published_model(const NamedShapes& shapes, NamedTensors tensors,
                      const PublishedConfig& found) {
  const Family family = nearest_family(shapes).family;
  const PublishedTensors published(shapes, family.renames);
  const PublishedConfig config = config_to_follow(found, published, family);
  Backbone net(published, config, family.title);
  const Graph graph = checked_graph(net, family);
  Model model{.network = graph.config(), .task = config.task, .notices = config.images.notices};
  if (!config.name.empty() && !config.is_surely_own) {
    model.notices.push_back(
        fmt::format("the config.json beside it, of \"{}\", is followed; if that belongs to other "
                    "weights, move it",
                    printable(config.name)));
  }
  set_preprocessing(model, net);  // which refuses a vast input, before positions are made for it
  if (!tensors.empty()) model.tensors = published.take(std::move(tensors), graph, config.own_size);
  const bool has_head = !graph.layers().back().parameters.empty();
  if (!has_head) model.task = TaskKind::regression;  // so that features are not ranked as classes
  name_classes(model, config.class_names, has_head);
  model.notices.insert(model.notices.end(), net.notices.begin(), net.notices.end());
  return model;
}

NamedTensors published_weights(const NamedShapes& shapes, NamedTensors tensors,
                               const PublishedConfig& config, const Graph& graph) {
  constexpr double likeness_of_a_member = 0.9;
  const auto [family, likeness] = nearest_family(shapes);
  if (likeness < likeness_of_a_member) return tensors;
  const PublishedTensors published(shapes, family.renames);
  if (!published.suits(graph)) return tensors;
  return published.take(std::move(tensors), graph, config.own_size);
}

}  // namespace lamina
