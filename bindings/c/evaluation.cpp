// Measuring a model, and validating its helpers.

#include <lamina/input_shape.hpp>
#include <lamina/loaders.hpp>
#include "bindings/c/arguments.hpp"
#include "bindings/c/arrays_for_network.hpp"
#include "bindings/c/boundary.hpp"
#include "bindings/c/call.hpp"
#include "bindings/c/result.hpp"
#include "commands/eval.hpp"
#include "commands/validate.hpp"
#include "loaders/prediction.hpp"
#include "nn/config/config_json.hpp"
#include "nn/model/network_state.hpp"
#include "training/propose/frame.hpp"

namespace lamina::c {
namespace {

/// `list(Object&)` names the options but for `top`, and `evaluate(model, call)` then runs.
template <class List, class Evaluate>
lamina_status give_evaluation(const lamina_network* network, const char* options,
                              lamina_monitor* monitor, lamina_result** result, const List& list,
                              const Evaluate& evaluate) {
  return guarded([&] {
    const ResultPlace place(result);
    Index top = 0;
    read_options(options, [&](Object& object) {
      object.optional("top", top, size_from_zero);
      list(object);
    });
    const Reading model(network);
    Call call(monitor, "evaluating");
    const Evaluation evaluation = evaluate(*model, call);
    commands::require_finite_score(evaluation, *model);
    place.give({.json = evaluation.to_json(top), .text = evaluation.to_text(top)});
  });
}

Evaluation evaluate_sources(const MultiLayerNetwork& model, const DataConfig& data, Call& call) {
  std::optional<MultiLayerNetwork> adjusted;
  if (!data.thresholds.empty() && data.thresholds != model.preprocessing().thresholds) {
    set_thresholds(adjusted.emplace(model.clone()), data.thresholds);
  }
  const auto show_checked = [&](Index done, Index total) {
    call.show(done < total ? commands::checking_images(done, total)
                           : commands::Status{"evaluating", unknown_share});
  };
  call.count_predictions(0);
  return evaluate(adjusted ? *adjusted : model, data, std::nullopt,
                  {show_checked, [&](const std::string& line) { call.warning(line); }});
}

void list_cases(Object& object, commands::ValidationRequest& request) {
  object.optional("layers", request.layers);
  object.optional("workspace", request.workspace);
}

ResultParts validation_of(const Config& config, commands::ValidationRequest request, Call& call) {
  request.on_progress = [&](const commands::Status& status) { call.show(status); };
  const ValidationReport report = commands::validate(call, config, request);
  return {.json = report.to_json(), .text = report.to_text()};
}

}  // namespace
}  // namespace lamina::c

using namespace lamina;
using namespace lamina::c;

lamina_status lamina_network_evaluate(const lamina_network* network, const lamina_data* data,
                                      const char* options, lamina_monitor* monitor,
                                      lamina_result** result) {
  const auto run = [&](const MultiLayerNetwork& model, Call& call) {
    const Arrays arrays(data, "data", Arrays::Labels::required);
    call.count_predictions(check_examples(model, arrays.view()));
    warn_of_raw_features(call, model, arrays.view().features);
    return evaluate_examples(model, arrays.view());
  };
  return give_evaluation(network, options, monitor, result, [](Object& /*object*/) {}, run);
}

lamina_status lamina_network_evaluate_rows(const lamina_network* network, const lamina_rows* rows,
                                           const char* options, lamina_monitor* monitor,
                                           lamina_result** result) {
  Overrides overrides;
  const auto list = [&](Object& object) { object.optional("overrides", overrides); };
  const auto run = [&](const MultiLayerNetwork& model, Call& call) {
    const TablePreprocessing& table = table_of(model);
    DataConfig data = data_for_model(overrides);
    data.test = {.type = DataFormat::csv,
                 .path = training::frame_path,
                 .frame = std::make_shared<Frame>(with_truth_spelled(frame_of(rows), table))};
    return evaluate_sources(model, data, call);
  };
  return give_evaluation(network, options, monitor, result, list, run);
}

lamina_status lamina_network_evaluate_files(const lamina_network* network, const char* path,
                                            const char* options, lamina_monitor* monitor,
                                            lamina_result** result) {
  commands::EvaluationRequest request;
  const auto list = [&](Object& object) {
    object.optional("masks", request.masks);
    object.optional("targets", request.targets);
    object.optional("images", request.images);
    object.optional("unlabelled", request.unlabelled);
    object.optional("overrides", request.overrides);
  };
  const auto run = [&](const MultiLayerNetwork& model, Call& call) {
    request.data = text_of(path, "path");
    check_overrides_for_model(request.overrides);
    return evaluate_sources(model, commands::config_to_evaluate(call, request).data, call);
  };
  return give_evaluation(network, options, monitor, result, list, run);
}

lamina_status lamina_network_validate(const lamina_network* network, const char* options,
                                      lamina_monitor* monitor, lamina_result** result) {
  return guarded([&] {
    const ResultPlace place(result);
    // A copy, so that training need not wait for minutes.
    const MultiLayerNetwork model = Reading(network)->clone();
    Config config{.network = model.config(), .runtime = state_of(model).runtime};
    commands::ValidationRequest request{.network = &model};
    read_options(options, [&](Object& object) {
      list_cases(object, request);
      object.optional("batch_size", config.training.batch_size, size_from_one);
    });
    Call call(monitor, "validating");
    place.give(validation_of(config, request, call));
  });
}

lamina_status lamina_validate(const char* config, const char* options, lamina_monitor* monitor,
                              lamina_result** result) {
  return guarded([&] {
    const ResultPlace place(result);
    const ConfigSource source(config);
    commands::ValidationRequest request{.name = source.path().empty() ? "config" : source.path()};
    Overrides overrides;
    read_options(options, [&](Object& object) {
      list_cases(object, request);
      object.optional("weights", request.weights);
      object.optional("data", request.data);
      object.optional("overrides", overrides);
    });
    Call call(monitor, "validating");
    const bool is_model = !source.path().empty() && is_safetensors_file(source.path());
    if (is_model && request.weights.empty()) request.weights = source.path();
    place.give(validation_of(is_model ? Config::of_model(source.path(), overrides)
                                      : with_input_from_data(source.load(call, overrides)),
                             request, call));
  });
}
