#pragma once

// What a validation runs on: its data, its weights and its back ends.

#include <memory>
#include <string>
#include <vector>

#include <lamina/validation.hpp>
#include "nn/runtime/engine.hpp"

namespace lamina::validation {

/// The case's own batch, or else seeded uniform features or ids with one-hot labels and no lengths.
[[nodiscard]] std::shared_ptr<const DataSet> batch_of(const TestCase& test, const Graph& graph);

struct BatchVariant {
  DataSet batch;
  /// What a stage's name gains, such as ", with random lengths".
  std::string words{};
};
/// That batch and, if the network takes lengths, others that lead its helpers down other paths. One
/// then has no lengths, one has uneven ones, and one has only short ones.
[[nodiscard]] std::vector<BatchVariant> variants_of(const TestCase& test, const Graph& graph);

[[nodiscard]] bool updates_lazily(const Graph& graph);

/// One for each step. A short iterator runs for several epochs. Random ones take turns among the
/// three kinds of variant, and from the second on they try a lazy update.
[[nodiscard]] std::vector<DataSet> training_batches_of(const TestCase& test, const Graph& graph,
                                                       Index steps);

/// A network of just this layer and a loss, and features of a few small integers. They are full
/// of the ties and exact zeros that real values never hit.
struct IntegerCase {
  NetworkConfig network;
  DataSet batch;
};
[[nodiscard]] IntegerCase integer_case(const Graph& graph, const Layer& layer);

/// Gives an untrained network weights that can show faults. Returns a note if it left its seed.
[[nodiscard]] std::string draw_weights(Engine& engine, const DataSet& batch);

/// Whether `type` is a user's, and has no helper on this back end. It is then left out of "all".
[[nodiscard]] bool lacks_helper(std::string_view type, Helpers helpers);

/// Those that `runtime.helpers` stands for and that can run here. Throws UnavailableError if one
/// that it names cannot, and InputError if it names the reference.
[[nodiscard]] std::vector<const Backend*> backends_of(const RuntimeConfig& runtime,
                                                      const Graph& graph);

}  // namespace lamina::validation
