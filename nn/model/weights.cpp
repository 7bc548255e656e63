#include "nn/model/weights.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <lamina/config.hpp>
#include "core/text.hpp"
#include "data/image_config.hpp"
#include "nn/model/model_file.hpp"
#include "nn/model/network_state.hpp"
#include "nn/zoo/positions.hpp"
#include "nn/zoo/published_images.hpp"

namespace lamina {
namespace {

constexpr std::string_view state_prefix = "updater.";

/// Empty unless the file lacks the output layer's weight, or has it for other classes.
std::string difference_of_heads(const Engine& engine, const NamedTensors& tensors) {
  const Layer& head = engine.graph().layers().back();
  if (head.parameters.empty()) return "";
  const Parameters::Entry& weight =
      engine.parameters().at(fmt::format("{}.{}", head.name, weight_name));
  const auto found = tensors.find(weight.name);
  if (found == tensors.end()) return fmt::format("\"{}\" is not in the file", weight.name);
  const Shape& ours = weight.spec->shape;
  const Shape& theirs = found->second.shape();
  if (theirs.rank() != 2 || theirs[0] == ours[0] || theirs[1] != ours[1]) return "";
  return fmt::format("\"{}\" is {} in the network and {} in the file", weight.name, to_string(ours),
                     to_string(theirs));
}

/// Progress and state go together, because a schedule and Adam's corrections follow the steps.
WeightReport continue_model(MultiLayerNetwork& network, Model model) {
  Engine& engine = engine_of(network);
  state_of(network).notices = std::move(model.notices);
  const bool has_same_updater = model.network.updater.index() == network.config().updater.index();
  const NamedTensors state = extract_updater_state(model.tensors);
  WeightReport report = take_weights(engine, model.tensors, Head::stays_fresh);
  if (!report.unchanged.empty() || !report.skipped.empty()) return report;
  network.set_class_names(std::move(model.class_names));
  model.preprocessing.images = images_for(model, network.config().input);
  network.set_preprocessing(std::move(model.preprocessing));
  if (has_same_updater) {
    for (const auto& [name, tensor] : state) restore_tensor(engine.parameters(), name, tensor);
    const UpdaterStart& start = model.progress.updater_start;
    // Extra updates are forgotten here, so those before the updater's start are too.
    const Index skipped_before = std::max<Index>(start.idle_iterations, 0);
    engine.progress() = {.iteration = model.progress.iteration,
                         .epoch = model.progress.epoch,
                         .loss_scale = model.progress.loss_scale,
                         .updater_start = {start.iteration, start.epoch, skipped_before}};
  }
  return report;
}

}  // namespace

std::string state_name(const Parameters::Entry& entry, std::string_view slot) {
  return fmt::format("{}{}.{}", state_prefix, entry.name, slot);
}

NamedTensors tensors_of(const Engine& engine) {
  const Parameters& parameters = engine.parameters();
  NamedTensors tensors;
  for (const Parameters::Entry& entry : parameters.entries()) {
    tensors[entry.name] = parameters.value(entry);
    if (entry.role != Parameters::Role::trained || !parameters.has_state()) continue;
    for (std::size_t slot = 0; slot < parameters.state_names().size(); ++slot) {
      tensors[state_name(entry, parameters.state_names()[slot])] = parameters.state(entry, slot);
    }
  }
  return tensors;
}

void restore_tensor(Parameters& parameters, std::string_view name, TensorView tensor) {
  if (const Parameters::Entry* entry = parameters.find(name)) parameters.set_value(*entry, tensor);
  if (!name.starts_with(state_prefix)) return;
  name.remove_prefix(state_prefix.size());
  const std::size_t dot = name.rfind('.');
  const Parameters::Entry* owner = parameters.find(name.substr(0, dot));
  const auto slots = parameters.state_names();
  const auto slot = std::ranges::find(slots, name.substr(dot + 1));
  if (owner != nullptr && owner->role == Parameters::Role::trained && slot != slots.end()) {
    parameters.set_state(*owner, slot - slots.begin(), tensor);
  }
}

NamedTensors extract_updater_state(NamedTensors& tensors) {
  NamedTensors state;
  for (auto item = tensors.begin(); item != tensors.end();) {
    const auto here = item++;
    if (here->first.starts_with(state_prefix)) state.insert(tensors.extract(here));
  }
  return state;
}

void restore_tensors(Engine& engine, const NamedTensors& tensors) {
  for (const Parameters::Entry& entry : engine.parameters().entries()) {
    if (!tensors.contains(entry.name)) {
      throw InputError(
          fmt::format("the tensor \"{}\" is missing; copy the file again", entry.name));
    }
  }
  for (const auto& [name, tensor] : tensors) restore_tensor(engine.parameters(), name, tensor);
}

WeightReport take_weights(Engine& engine, const NamedTensors& tensors, Head head) {
  Parameters& parameters = engine.parameters();
  WeightReport report;
  if (head == Head::stays_fresh) report.head = difference_of_heads(engine, tensors);
  const auto has_place = [&](const Parameters::Entry* entry) {
    return entry != nullptr && (report.head.empty() || !engine.graph().layers()[entry->layer].loss);
  };
  for (const Parameters::Entry& entry : parameters.entries()) {
    const bool is_taken = has_place(&entry) && tensors.contains(entry.name);
    if (is_taken) check_shape(entry, tensors.at(entry.name).shape());
    (is_taken ? report.loaded : report.unchanged).push_back(entry.name);
  }
  for (const auto& item : tensors) {
    if (!has_place(parameters.find(item.first))) report.skipped.push_back(item.first);
  }
  const auto is_in_file = [&](const std::string& name) { return tensors.contains(name); };
  if (report.loaded.empty() && std::ranges::any_of(report.unchanged, is_in_file)) {
    throw InputError(report.head + ", and nothing else fits; use weights made for this network");
  }
  if (report.loaded.empty() && !report.unchanged.empty()) {
    throw InputError(fmt::format(
        "none of its tensors has a name that the network has, such as \"{}\"; name the layers as "
        "the file does{}",
        report.unchanged.front(),
        report.skipped.empty() ? "" : fmt::format(" (it has \"{}\")", report.skipped.front())));
  }
  for (const std::string& name : report.loaded) {
    parameters.set_value(parameters.at(name), tensors.at(name));
  }
  return report;
}

std::optional<ImagePreprocessing> images_for(const Model& model, const Shape& input) {
  const std::optional<ImagePreprocessing>& images = model.preprocessing.images;
  const Shape& own = model.network.input;
  if (!images || !is_picture(own) || !is_picture(input) || scaling_suits(*images, input)) {
    return images;
  }
  return rescaled(*images, {own[1], own[2]}, input);
}

WeightReport load_start(MultiLayerNetwork& network, const TrainingConfig& training) {
  if (!training.weights.empty()) {
    const NamedTensors tensors = read_weights(training.weights, engine_of(network).graph());
    return naming(training.weights.string(),
                  [&] { return take_weights(engine_of(network), tensors, Head::stays_fresh); });
  }
  if (training.start_from.empty()) return {};
  Model model = read_model(training.start_from);
  const Graph& graph = engine_of(network).graph();
  if (fit_positions(model.tensors, Graph(model.network), graph)) {
    // The updater's state is for the old table, and a published one is best resized only once.
    model.tensors = read_weights(training.start_from, graph);
    model.progress = {};
  }
  return naming(training.start_from.string(),
                [&] { return continue_model(network, std::move(model)); });
}

}  // namespace lamina
