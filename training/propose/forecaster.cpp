#include "training/propose/forecaster.hpp"

#include <algorithm>

#include <lamina/network.hpp>
#include "core/arithmetic.hpp"
#include "training/propose/draft.hpp"

namespace lamina::training {

Json Forecaster::to_json(Index rows, Index batch_size, Index epochs) const {
  const auto count = static_cast<double>(rows);
  const Json hidden{{"type", "dense"},
                    {"n_out", rows < 5000 ? 64 : 128},
                    {"activation", "relu"},
                    {"l2", rounded(penalty / count)}};
  Json last_hidden{{"type", "dense"}, {"name", "hidden"}};
  last_hidden.update(hidden);
  const Json join{{"type", "concat"}, {"inputs", Json::array({"input", "hidden"})}};
  const Json output = output_layer(outputs, /*is_regression=*/true, output_penalty / count);
  return {{"updater", updater_for(ceil_div(rows, batch_size), epochs, 0.01)},
          {"layers", Json::array({hidden, last_hidden, join, output})}};
}

MultiLayerNetwork trained(const Forecaster& design, DataSet data) {
  constexpr Index trial_batch = 32;
  const Index steps = std::clamp<Index>(500'000 / design.features, 50, 2000);
  const Index epochs = std::min<Index>(ceil_div(steps, ceil_div(data.size(), trial_batch)), 300);
  Json json = design.to_json(data.size(), trial_batch, epochs);
  json["input"] = Json::array({design.features});
  json["updater"]["learning_rate"]["length"] = epochs;
  MultiLayerNetwork network(NetworkConfig::from_json(dump_json(json)),
                            {.helpers = Helpers::cpu, .threads = 1});
  InMemoryIterator batches(std::move(data), {.batch_size = trial_batch});
  network.fit(batches, epochs);
  return network;
}

Index rows_for_trials(const Forecaster& network) {
  return std::clamp<Index>((Index{1} << 24) / network.features, 100, 4000);
}

}  // namespace lamina::training
