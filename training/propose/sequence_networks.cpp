#include "training/propose/sequence_networks.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <nlohmann/json.hpp>

#include "core/arithmetic.hpp"
#include "loaders/text/plain_text.hpp"

namespace lamina::training {
namespace {

/// One or two minutes of two cores.
constexpr double flops_to_spend = 1e13;

/// `wanted`, or as many as the budget allows, but at least one.
Index affordable_epochs(Index wanted, double flops_per_epoch) {
  return std::clamp<Index>(std::llround(flops_to_spend / flops_per_epoch), 1, wanted);
}

void add_convolution(Json& layers, Index channels, Index kernel, const Json& spacing) {
  Json convolution{{"type", "conv1d"}, {"n_out", channels}, {"kernel", kernel}};
  convolution.update(spacing);
  convolution.update({{"padding", "same"}, {"bias", false}});
  layers.push_back(convolution);
  layers.push_back({{"type", "batch_norm"}, {"activation", "relu"}});
}

/// A fully convolutional network. Strides first shorten long series, so that it sees a fair share
/// of them at little cost. One that sees far, or keeps maxima, would learn a few examples by heart.
Json series_layers(Index usual_length, Index outputs, bool has_plenty) {
  constexpr Index most_steps = 384;
  const Index width = has_plenty ? 64 : 32;
  Json layers = Json::array();
  for (Index steps = usual_length; steps > most_steps; steps /= 2) {
    add_convolution(layers, 32, 9, {{"stride", 2}});
  }
  if (layers.empty()) add_convolution(layers, width, 9, Json::object());
  for (const Index dilation : has_plenty ? std::vector{2, 4, 8, 16} : std::vector{1, 2, 2}) {
    add_convolution(layers, width, 5, {{"dilation", dilation}});
  }
  if (has_plenty) {
    layers.back()["name"] = "steps";
    for (const char* mode : {"avg", "max"}) {
      layers.push_back({{"type", "global_pool"},
                        {"name", mode},
                        {"inputs", Json::array({"steps"})},
                        {"mode", mode}});
    }
    layers.push_back({{"type", "concat"}, {"inputs", Json::array({"avg", "max"})}});
  } else {
    layers.push_back({{"type", "global_pool"}});
  }
  layers.push_back(output_layer(outputs, outputs == 1, /*l2=*/0));
  return layers;
}

}  // namespace

void add_series_network(Draft& draft, Index channels, std::vector<Index> lengths, Index outputs) {
  const Index examples = std::ssize(lengths);
  std::ranges::sort(lengths);
  // Batch norm would learn poorly from a last batch of one or two.
  const Index batches = ceil_div(examples, examples < 2000 ? 16 : 64);
  const Index batch_size = ceil_div(examples, batches);
  const bool has_plenty = examples >= std::clamp<Index>(50 * outputs, 100, 1000);
  const Json layers = series_layers(lengths[examples / 2], outputs, has_plenty);
  // A batch is padded to its longest series.
  const Index padded = lengths[examples * batch_size / (batch_size + 1)];
  const double flops = training_flops({{"layers", layers}}, {channels, padded});
  const Index epochs = affordable_epochs(std::clamp<Index>(ceil_div(1500, batches), 20, 500),
                                         flops * static_cast<double>(examples));
  draft.network = {{"defaults", {{"weight_decay", 0.05}}},
                   {"updater", updater_for(batches, epochs, has_plenty ? 0.003 : 0.01)},
                   {"layers", layers}};
  draft.input = {channels, lengths.back()};
  draft.set_training(examples, batch_size, epochs);
}

// A linear model is hard to beat on a bag of tokens. Other columns may need to bend and to
// interact, so they bring a hidden layer.
void add_text_network(Draft& draft, const TablePreprocessing& table, Index rows, Index outputs,
                      TaskKind task) {
  const bool is_regression = task == TaskKind::regression;
  const auto count = static_cast<double>(rows);
  Json layers = Json::array();
  if (!std::ranges::all_of(table.columns, [](const auto& one) { return one.text.has_value(); })) {
    layers.push_back({{"type", "dense"},
                      {"name", "hidden"},
                      {"n_out", 16},
                      {"activation", "relu"},
                      {"l2", rounded(16 / count)}});
    layers.push_back({{"type", "concat"}, {"inputs", Json::array({"input", "hidden"})}});
  }
  layers.push_back(output_layer(outputs, is_regression, (is_regression ? 2 : 0.2) / count));
  if (task == TaskKind::multi_label) layers.back()["loss"] = "binary_cross_entropy";
  const Index batch_size = rows < 20'000 ? 32 : 128;
  const Index batches = ceil_div(rows, batch_size);
  const Index epochs =
      affordable_epochs(std::clamp<Index>(ceil_div(2000, batches), 3, 300),
                        training_flops({{"layers", layers}}, {table.width()}) * count);
  draft.network = {{"updater", updater_for(batches, epochs, 0.03)}, {"layers", layers}};
  draft.input = {table.width()};
  draft.set_training(rows, batch_size, epochs);
}

// Within the budget, one LSTM learns characters sooner than a deeper network or a transformer does.
void add_character_network(Draft& draft, Index characters, Index vocabulary) {
  const bool is_small = characters < 200'000;
  const Index steps = std::min(usual_text_steps, ceil_div(characters, 10));
  Json layers = Json::array(
      {{{"type", "embedding"}, {"vocabulary", vocabulary}, {"n_out", 32}, {"deviation", 1}},
       {{"type", "lstm"}, {"n_out", is_small ? 128 : 256}}});
  if (is_small) layers.push_back({{"type", "dropout"}, {"rate", 0.25}});
  layers.push_back({{"type", "conv1d"}, {"n_out", vocabulary}, {"kernel", 1}});
  layers.push_back({{"type", "loss"}});
  const Index pieces = ceil_div(characters, steps);
  const Index batch_size = std::clamp<Index>(pieces / 50, 4, 32);
  const Index batches = ceil_div(pieces, batch_size);
  const Index epochs = affordable_epochs(
      std::clamp<Index>(ceil_div(400, batches), 15, 200),
      training_flops({{"layers", layers}}, {steps}) * static_cast<double>(pieces));
  Json updater = updater_for(batches, epochs, 0.006);
  updater["learning_rate"]["unit"] = "iteration";  // there may be only one epoch
  updater.update({{"beta2", 0.99}, {"clip_norm", 1}});
  draft.network = {{"input", Json::array({steps})},
                   {"defaults", {{"weight_decay", 0.05}}},
                   {"updater", updater},
                   {"layers", layers}};
  draft.set_training(pieces, batch_size, epochs);
  draft.training["checkpoint_every"] = 1000;
  draft.workload = {
      .training = pieces, .validation = pieces / 9, .most_epochs = 40, .is_long = true};
}

}  // namespace lamina::training
