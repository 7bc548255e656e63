#include <lamina/input_shape.hpp>

#include <lamina/array_files.hpp>
#include "core/text.hpp"
#include "loaders/opened_data.hpp"
#include "loaders/text/plain_text.hpp"
#include "nn/config/config_json.hpp"
#include "nn/config/input_kind.hpp"
#include "nn/plan/graph.hpp"

namespace lamina {
namespace {

/// [N, H, W] holds grey images, and [N] one feature for each example.
Shape input_for_array(const Shape& features) {
  if (features.rank() == 0 || features.rank() > 4) {
    throw InputError("its shape " + to_string(features) +
                     " is neither rows nor images; save it as [N, features] or [N, C, H, W]");
  }
  const Shape example = features.example();
  return example.rank() % 2 == 0 ? example.batched(1) : example;
}

Shape input_for_sequences(const Shape& features, bool are_ids) {
  if (features.rank() == (are_ids ? 2 : 3)) return features.example();
  throw InputError("its shape is " + to_string(features) + ", but the network takes " +
                   (are_ids ? "ids; save them as [N, T]" : "sequences; save them as [N, C, T]"));
}

}  // namespace

Config with_input_from_data(Config config) {
  if (!leaves_input_out(config.network)) return config;
  const std::optional<DataSource>& train = config.data.train;
  if (train && train->type == DataFormat::csv) {
    config.network.input = open_data(config).input;
  } else if (train && train->type == DataFormat::text) {
    config.network.input = {usual_text_steps};
  } else if (train && (train->type == DataFormat::npy || train->type == DataFormat::idx)) {
    const Shape features = read_array(train->features).shape();
    const bool are_sequences = has_sequence_layers(config.network) || !train->lengths.empty();
    config.network.input = naming(train->features.string(), [&] {
      return are_sequences ? input_for_sequences(features, takes_ids(config.network))
                           : input_for_array(features);
    });
  }
  (void)Graph(config.network);
  return config;
}

}  // namespace lamina
