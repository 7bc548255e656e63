#include "training/propose/residual_network.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/arithmetic.hpp"
#include "training/propose/draft.hpp"

namespace lamina::training {
namespace {

/// Whole vectors of every instruction set.
constexpr std::array<Index, 6> widths{16, 32, 48, 64, 96, 128};

void add_block(Json& layers, Index channels, const std::string& input) {
  const std::string branch = input + "_branch";
  add_convolution(layers, channels);
  add_norm(layers);
  add_convolution(layers, channels);
  add_norm(layers, branch);
  layers.push_back({{"type", "add"}, {"inputs", Json::array({input, branch})}});
}

/// Each stage halves the picture, until it has about four pixels a side. The last three have a
/// block, which would cost too much on a larger picture. Pooling comes before the batch norm, which
/// then has a quarter of the values.
Json layers_for(const ResidualJob& job, Index width) {
  Index halvings = 0;
  for (Index side = std::min(job.input[1], job.input[2]); side > 5; side /= 2) ++halvings;
  const Index stages = std::max<Index>(halvings, 1);
  const Index first_block = std::max<Index>(stages - 3, 0);
  Json layers = Json::array();
  for (Index stage = 0; stage < stages; ++stage) {
    const Index channels = std::max<Index>((width << stage >> first_block) / 16 * 16, 16);
    const std::string name = fmt::format("stage{}", stage + 1);
    add_convolution(layers, channels);
    if (stage < halvings) layers.push_back({{"type", "pool2d"}, {"kernel", 2}});
    add_norm(layers, name);
    if (stage >= first_block) add_block(layers, channels, name);
  }
  layers.push_back({{"type", "global_pool"}});
  // One of several labels is there if any part of the picture shows it.
  if (job.labels == ImageLabels::several) layers.back()["mode"] = "max";
  layers.push_back({{"type", "output"}, {"n_out", job.outputs}});
  if (job.labels == ImageLabels::classes) {
    layers.back()["label_smoothing"] = 0.1;
  } else {
    layers.back().update({{"activation", "sigmoid"}, {"loss", "binary_cross_entropy"}});
  }
  return layers;
}

/// A wider network pays only while the work still covers this many epochs.
Index enough_epochs(Index examples) { return std::clamp<Index>(60'000 / examples, 12, 60); }

/// A weight should forget the same share of a run, however long that is.
double weight_decay_for(Index steps) {
  return std::clamp(std::round(45'000 / static_cast<double>(steps)), 5.0, 30.0) / 100;
}

}  // namespace

void add_convolution(Json& layers, Index channels) {
  layers.push_back({{"type", "conv2d"},
                    {"n_out", channels},
                    {"kernel", 3},
                    {"padding", "same"},
                    {"bias", false}});
}

void add_norm(Json& layers, const std::string& name) {
  layers.push_back({{"type", "batch_norm"}, {"activation", "relu"}});
  if (!name.empty()) layers.back()["name"] = name;
}

ResidualNetwork ResidualNetwork::within(const ResidualJob& job, double flops) {
  ResidualNetwork best;
  for (const Index width : widths) {
    ResidualNetwork one{job, width};
    const double epochs = std::min(flops / one.flops_per_epoch(), double{most_image_epochs});
    one.epochs = std::max<Index>(std::llround(epochs), 1);
    if (width == widths.front() || one.epochs >= enough_epochs(job.examples)) best = one;
  }
  return best;
}

ResidualNetwork ResidualNetwork::usual(const ResidualJob& job) {
  // The most is about ten minutes on two cores.
  constexpr double most_flops = 2.35e14;
  constexpr double flops_per_value = 1.9e6;
  const double flops = flops_per_value * static_cast<double>(job.examples * job.input.elements());
  ResidualNetwork network = within(job, std::min(flops, most_flops));
  network.epochs = std::max<Index>(network.epochs, 3);
  return network;
}

Index ResidualNetwork::batch_size() const {
  return job.examples < 1000 ? 16 : job.examples < 5000 ? 64 : job.examples < 20'000 ? 128 : 256;
}

double ResidualNetwork::flops_per_epoch() const {
  return training_flops({{"layers", layers_for(job, width)}}, job.input) *
         static_cast<double>(job.examples);
}

Json ResidualNetwork::to_json() const {
  const Index batches = ceil_div(job.examples, batch_size());
  Json updater = updater_for(batches, epochs, 0.014);
  updater["learning_rate"]["unit"] = "iteration";
  // Three rounds train as well as five, which take longer.
  updater.update({{"type", "muon"}, {"momentum", 0.8}, {"steps", 3}, {"beta2", 0.99}});
  return {{"input", {job.input[0], job.input[1], job.input[2]}},
          {"defaults", {{"weight_decay", weight_decay_for(batches * epochs)}}},
          {"updater", updater},
          {"layers", layers_for(job, width)}};
}

}  // namespace lamina::training
