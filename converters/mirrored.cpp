// A model that also looks at each picture in a mirror. See docs/model-file.md.

#include <fmt/core.h>

#include <utility>

#include <lamina/layers/crop2d.hpp>
#include <lamina/layers/pad2d.hpp>
#include "converters/model_output.hpp"
#include "nn/model/branches.hpp"
#include "nn/plan/graph.hpp"

namespace lamina {
namespace {

constexpr const char* twin_prefix = "mirrored.";
constexpr const char* ending_prefix = "views.";

bool has_columns(const Shape& shape) { return shape.rank() == 3 && shape[2] > 1; }

void require_mirrorable(const Graph& graph) {
  if (!has_columns(graph.input())) {
    throw InputError(fmt::format(
        "its input is {}, which has no left and right to mirror; give a model of pictures",
        to_string(graph.input())));
  }
  if (!can_be_branch(graph)) {
    throw InputError(R"(to be mirrored, it must end with an "output" or a "loss" layer)");
  }
  for (const Layer& layer : graph.layers()) {
    if (layer.name.starts_with(twin_prefix) || layer.name.starts_with(ending_prefix)) {
      throw InputError(fmt::format(
          "it has a layer \"{}\", as a model that is mirrored already has; give the plain model",
          layer.name));
    }
  }
}

/// A picture that is reflected about its last column ends with its own mirror image.
std::string add_mirror(NetworkConfig& network, const std::string& source, const Shape& picture,
                       const std::string& name) {
  const Index others = picture[2] - 1;
  network.layers.push_back({Pad2D{.padding = {0, 0, 0, others}, .mode = PadMode::reflect},
                            {.name = name + ".pad", .inputs = {source}}});
  network.layers.push_back({Crop2D{.cropping = {0, 0, others, 0}}, {.name = name}});
  return name;
}

void add_mirrored_twin(Model& model) {
  const Graph plain(model.network);
  require_mirrorable(plain);
  NetworkConfig& both = model.network;
  both.layers.clear();
  both.frozen_through.clear();
  const std::string plain_end = add_branch(both, plain, "");
  const std::string mirror = add_mirror(both, "input", plain.input(), "views.mirror");
  std::string twin_end = add_branch(both, plain, twin_prefix, mirror);
  if (has_columns(plain.output())) {
    twin_end = add_mirror(both, twin_end, plain.output(), "views.mirror_back");
  }
  for (auto& [name, tensor] : NamedTensors(model.tensors)) {
    model.tensors[twin_prefix + name] = std::move(tensor);
  }
  end_with_mean(model, plain, {plain_end, twin_end}, ending_prefix);
  (void)Graph(both);  // twice the layers may be past the limit
}

}  // namespace

Conversion mirror_model(const std::filesystem::path& from, const std::filesystem::path& to,
                        std::optional<Precision> stored_as) {
  converters::require_another_file(from, to);
  Model model = read_model(from);
  converters::Findings findings;
  converters::leave_training_out(model, findings);
  naming(from.string(), [&] { add_mirrored_twin(model); });
  return converters::write_converted(std::move(model), to, stored_as, findings);
}

}  // namespace lamina
