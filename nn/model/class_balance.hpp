#pragma once

// `"class_weights": "balanced"`, which the training labels turn into numbers.

#include <vector>

#include <lamina/data_set.hpp>
#include <lamina/network_config.hpp>

namespace lamina {

class Graph;

/// Whether its last layer's class weights are still to be counted.
[[nodiscard]] bool balances_classes(const NetworkConfig& network);

/// Gives the last layer these in the place of balanced ones. None means ones.
void set_class_weights(NetworkConfig& network, const std::vector<double>& weights);

/// Counts the labels of one pass, and sets each class's weight to labels / (classes * its labels),
/// over the classes that occur. Returns the ids of the others, whose weight is 1.
std::vector<Index> balance_classes(NetworkConfig& network, DataSetIterator& batches);

/// Throws InputError if they have not been counted, because training would then ignore them.
void require_counted_classes(const Graph& graph);

}  // namespace lamina
