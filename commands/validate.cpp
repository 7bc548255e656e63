#include "commands/validate.hpp"

#include <fmt/core.h>

#include <lamina/loaders.hpp>

namespace lamina::commands {
namespace {

void use_training_data(TestCase& test, const Config& config) {
  MultiLayerNetwork network(config.network, {Helpers::reference});
  test.training = training_batches(network, config);
  auto batch = std::make_shared<DataSet>();
  test.training->next(*batch);
  test.batch = batch;
}

std::vector<TestCase> cases_of(const Config& config, const ValidationRequest& request) {
  TestCase prototype{.helpers = config.runtime.helpers,
                     .layer_types = request.layers,
                     .batch_size = config.training.batch_size};
  if (request.data) use_training_data(prototype, config);
  std::vector<TestCase> cases = standard_cases(config.network, prototype);
  std::erase_if(cases, [&](const TestCase& test) {
    return request.workspace && test.workspace != request.workspace;
  });
  return cases;
}

}  // namespace

ValidationReport validate(Frontend& frontend, const Config& config,
                          const ValidationRequest& request) {
  if (request.data && !config.data.train) {
    throw InputError(fmt::format("{}: data.train: {} needs it; give a config, with a model as {}",
                                 request.name, frontend.option("data"),
                                 frontend.option("weights")));
  }
  const std::vector<TestCase> cases = cases_of(config, request);
  const Precision precision = config.runtime.precision;
  std::string_view type = to_string(config.network.dtype);
  if (precision != Precision::full)
    type = precision == Precision::bfloat16 ? "bfloat16" : "float16";
  frontend.notice(fmt::format("validating {} cases in {}, at a batch of {}", cases.size(), type,
                              config.training.batch_size));
  const auto show = [&](std::string_view work, double done) {
    request.on_progress({fmt::format("{:3.0f}%  {}", 100 * done, work), done});
  };
  const ValidationOptions settings{.threads = config.runtime.threads,
                                   .cudnn = config.runtime.cudnn,
                                   .on_progress = show,
                                   .precision = precision,
                                   .cpu = config.runtime.cpu};
  if (request.network != nullptr) return lamina::validate(*request.network, cases, settings);
  const TrainingConfig& training = config.training;
  if (request.weights.empty() && training.weights.empty() && training.start_from.empty()) {
    return lamina::validate(config.network, cases, settings);
  }
  MultiLayerNetwork network(config.network, {Helpers::reference});
  load_weights(frontend, network, training, request.weights);
  return lamina::validate(network, cases, settings);
}

}  // namespace lamina::commands
