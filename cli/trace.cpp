#include <fmt/core.h>

#include <cmath>
#include <utility>

#include <nlohmann/json.hpp>

#include <lamina/array_files.hpp>
#include <lamina/input_shape.hpp>
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "core/dtype.hpp"
#include "core/half.hpp"
#include "core/safetensors.hpp"
#include "nn/runtime/batch.hpp"
#include "nn/runtime/engine.hpp"

namespace lamina::cli {

int trace(const TraceOptions& options) {
  const Config config = with_input_from_data(load_network_config(options.config, options));
  MultiLayerNetwork network(config.network, config.runtime);
  log_warnings_of(network, options.config, options);
  commands::load_weights(console(), network, config.training, options.weights);
  DataSet batch{read_array(options.features), read_array(options.labels)};
  if (!options.lengths.empty()) batch.lengths = read_array(options.lengths);
  check_files(engine_of(network).graph(), batch,
              {.features = options.features, .labels = options.labels, .lengths = options.lengths});

  Gradients gradients = network.gradients(batch);
  Safetensors file;
  file.tensors["output"] = std::move(gradients.output);
  file.tensors["score"] = Tensor(TensorView({}, &gradients.score), config.network.dtype);
  bool are_finite = true;
  for (auto& [name, tensor] : gradients.parameters) {
    are_finite = are_finite && all_finite(tensor);
    file.tensors[name + ".grad"] = std::move(tensor);
  }
  if (options.activations) {
    NamedTensors outputs =
        options.lengths.empty()
            ? network.activations(batch.features, Mode::training)
            : network.activations(PaddedSequences(batch.features, batch.lengths), Mode::training);
    for (auto& [name, tensor] : outputs) {
      file.tensors[name + ".output"] = std::move(tensor);
    }
  }
  write_safetensors(options.out, file);

  if (options.json) {
    print_json(
        {{"score", gradients.score}, {"file", options.out}, {"tensors", file.tensors.size()}});
  } else {
    print_line(fmt::format("score: {}", gradients.score));
  }
  // A trace is how one finds where a NaN starts, so one is no failure here.
  if (!std::isfinite(gradients.score)) {
    log_warning("the score is not finite" + overflow_hint(network.precision()));
  } else if (!are_finite) {
    log_warning("some gradients are not finite" + overflow_hint(network.precision()));
  }
  return exit_success;
}

}  // namespace lamina::cli
