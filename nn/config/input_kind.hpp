#pragma once

// What a network takes, as far as its layers show when `network.input` is left out.

#include <algorithm>

#include <lamina/layers/attention.hpp>
#include <lamina/layers/conv1d.hpp>
#include <lamina/layers/embedding.hpp>
#include <lamina/layers/gru.hpp>
#include <lamina/layers/lstm.hpp>
#include <lamina/layers/pool1d.hpp>
#include <lamina/layers/position_embedding.hpp>
#include <lamina/network_config.hpp>

namespace lamina {

template <class... Types>
[[nodiscard]] bool has_layer_of(const NetworkConfig& network) {
  return std::ranges::any_of(network.layers, [](const LayerEntry& layer) {
    return (... || (layer.config.get_if<Types>() != nullptr));
  });
}

[[nodiscard]] inline bool takes_ids(const NetworkConfig& network) {
  return has_layer_of<Embedding>(network);
}

[[nodiscard]] inline bool has_sequence_layers(const NetworkConfig& network) {
  return has_layer_of<Embedding, Conv1D, Pool1D, LSTM, GRU, Attention, PositionEmbedding>(network);
}

}  // namespace lamina
