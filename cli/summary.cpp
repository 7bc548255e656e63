#include "cli/summary.hpp"

#include <fmt/format.h>

#include <map>

#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "core/machine.hpp"
#include "core/text.hpp"
#include "loaders/examples.hpp"
#include "nn/plan/memory_need.hpp"
#include "nn/plan/plan.hpp"
#include "nn/runtime/engine.hpp"
#include "optim/updater.hpp"

namespace lamina::cli {

Index trained_values(const Layer& layer) {
  Index count = 0;
  for (const ParameterSpec& spec : layer.parameters) {
    if (!spec.is_statistic) count += spec.shape.elements();
  }
  return count;
}

namespace {

Json describe_layers(const Blueprint& blueprint, const Plan& plan) {
  const auto layers = blueprint.graph.layers();
  Json rows = Json::array();
  for (const Step& step : plan.steps) {
    for (Index i = step.layers.begin; i < step.layers.end; ++i) {
      const Layer& layer = layers[i];
      const Shape& shape = layer.output_shape;
      rows.push_back({{"name", layer.name},
                      {"type", layer.config.type()},
                      {"activation", name_of(layer.activation)},
                      {"output_shape", std::vector(shape.begin(), shape.end())},
                      {"parameters", trained_values(layer)},
                      {"flops", layer.flops},
                      {"helper", step.backend->name()},
                      {"algorithm", algorithm_of(blueprint.graph, step, i)},
                      {"declined", blueprint.assignments[i].passed_over}});
    }
  }
  return rows;
}

MemoryNeed need_to_predict(const Blueprint& blueprint, Index batch) {
  const Graph& graph = blueprint.graph;
  MemoryNeed need = memory_need(
      blueprint, make_plan(blueprint, {.batch = std::min(batch, inference_batch(graph))}));
  need.features = bytes_of(batch * graph.input().elements(), graph.dtype());
  return need;
}

/// A run ends with an evaluation, whose larger batches can need more than a small network's steps.
std::size_t peak_of_run(const Blueprint& blueprint, const MemoryNeed& to_train) {
  const MemoryNeed to_evaluate =
      need_to_predict(blueprint, evaluation_batch(blueprint.graph.input().elements()));
  return std::max(to_train.total(), to_evaluate.total() + to_train.updater_state);
}

Json describe(const Config& config) {
  const Blueprint blueprint(config.network, config.runtime);
  const Index batch = config.training.batch_size;
  const Plan training = make_plan(blueprint, PlanKey::training(batch));
  Index trained = 0;
  double flops = 0;
  Json backends = Json::object();
  for (const Layer& layer : blueprint.graph.layers()) {
    trained += trained_values(layer);
    flops += layer.flops;
    const Backend& backend = *blueprint.assignments[layer.index].backend;
    backends[std::string(backend.name())] = backend.description();
  }
  const DType dtype = config.network.dtype;
  const MemoryNeed to_train = memory_need(blueprint, training);
  return {{"input", std::vector(config.network.input.begin(), config.network.input.end())},
          {"dtype", to_string(dtype)},
          {"batch_size", batch},
          {"threads", blueprint.threads},
          {"backends", backends},
          {"layers", describe_layers(blueprint, training)},
          {"parameters", trained},
          {"flops", flops},
          {"memory_bytes",
           {{"parameters", to_train.parameters},
            {"training", peak_of_run(blueprint, to_train)},
            {"inference", need_to_predict(blueprint, batch).total()},
            {"program", peak_resident_memory()}}}};
}

std::string shape_text(const Json& sizes) {
  return to_string(Shape(sizes.get<std::vector<Index>>()));
}

void print_layers(const Json& summary) {
  Table table({"layer", "type", "activation", "output", ">parameters", ">MFLOPs", "helper"});
  table.add({"input", "", "", shape_text(summary["input"])});
  for (const Json& layer : summary["layers"]) {
    const auto algorithm = layer["algorithm"].get<std::string>();
    const auto flops = layer["flops"].get<double>();
    table.add({layer["name"], layer["type"],
               layer["activation"] == "identity" ? "" : layer["activation"],
               shape_text(layer["output_shape"]), dump_json(layer["parameters"]),
               flops == 0 ? "" : fmt::format("{:.3f}", flops / 1e6),
               layer["helper"].get<std::string>() + (algorithm.empty() ? "" : ", " + algorithm)});
  }
  print_line(table.to_text());
}

/// Each reason once, with the layers that it holds for.
void print_declined(const Json& layers) {
  std::map<std::string, std::vector<std::string>> names_by_reason;
  for (const Json& layer : layers) {
    for (const Json& reason : layer["declined"]) names_by_reason[reason].push_back(layer["name"]);
  }
  for (const auto& [reason, names] : names_by_reason) {
    const std::string where =
        names.size() == layers.size() ? "any layer" : fmt::to_string(fmt::join(names, ", "));
    print_line(printable(fmt::format("not used:   {} (for {})", reason, where)));
  }
}

void print_summary(const Json& summary) {
  print_layers(summary);
  const Json& memory = summary["memory_bytes"];
  print_line(fmt::format("\nparameters: {} in {} ({})", summary["parameters"].get<Index>(),
                         summary["dtype"].get<std::string>(), format_bytes(memory["parameters"])));
  print_line(fmt::format("MFLOPs:     {:.3f} for one example's forward pass",
                         summary["flops"].get<double>() / 1e6));
  print_line(fmt::format(
      "memory:     {} to train and {} to predict, at a batch of {}, beside {} for the program",
      format_bytes(memory["training"]), format_bytes(memory["inference"]),
      summary["batch_size"].get<Index>(), format_bytes(memory["program"])));
  print_line(fmt::format("threads:    {}", summary["threads"].get<Index>()));
  for (const auto& [name, description] : summary["backends"].items()) {
    print_line(fmt::format("{:<11} {}", name + ":", description.get<std::string>()));
  }
  print_declined(summary["layers"]);
}

}  // namespace

int summary(const NetworkOptions& options) {
  const Json description = describe(load_config_or_model(options.config, options));
  if (options.json) {
    print_json(description);
  } else {
    print_summary(description);
  }
  return exit_success;
}

}  // namespace lamina::cli
