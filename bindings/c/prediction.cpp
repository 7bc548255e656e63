#include <algorithm>

#include <lamina/generate.hpp>
#include "bindings/c/arguments.hpp"
#include "bindings/c/arrays_for_network.hpp"
#include "bindings/c/boundary.hpp"
#include "bindings/c/call.hpp"
#include "bindings/c/result.hpp"
#include "loaders/prediction.hpp"
#include "nn/config/input_kind.hpp"

namespace lamina::c {
namespace {

std::string layer_in(const char* options) {
  std::string layer;
  read_options(options, [&](Object& object) { object.optional("layer", layer); });
  return layer;
}

/// `predict(model, call)` gives a tensor, or the parts of a result.
template <class Predict>
lamina_status give_prediction(const lamina_network* network, lamina_monitor* monitor,
                              lamina_result** result, const Predict& predict) {
  return guarded([&] {
    const ResultPlace place(result);
    const Reading model(network);
    Call call(monitor, "predicting");
    place.give(predict(*model, call));
  });
}

void warn_as_for_file(Call& call, const MultiLayerNetwork& model, const BatchView& data) {
  warn_of_array_for_table(call, model);
  if (takes_ids(model.config())) return;
  InputWatch watch(model.config().input, model.preprocessing());
  watch.add_array(data, "features");
  for (const std::string& warning : watch.warnings()) call.warning(warning);
}

Pixels as_pixels(const lamina_pixels& given) {
  return {given.data,     given.width,  given.height,
          given.channels, given.stride, given.is_bgr != 0 ? ChannelOrder::bgr : ChannelOrder::rgb};
}

ResultParts predictions_for_files(const MultiLayerNetwork& model,
                                  const std::vector<std::filesystem::path>& files,
                                  const char* options, Call& call) {
  PredictionOptions settings{.on_warning = [&](const std::string& line) { call.warning(line); }};
  Index top = 1;
  Overrides overrides;
  read_options(options, [&](Object& object) {
    object.optional("layer", settings.layer);
    object.optional("top", top, size_from_one);
    object.optional("probabilities", settings.probabilities);
    object.optional("keep", settings.keep);
    object.optional("images", settings.images);
    object.optional("lengths", settings.lengths);
    object.optional("overrides", overrides);
  });
  const DataConfig data = data_for_model(overrides);
  settings.table = data.table;
  settings.unreadable = data.images.unreadable;
  const auto all = std::make_shared<const Predictions>(predict_files(model, files, settings));
  return {.array = OwningView(all->outputs(), all),
          .json = LazyText([all, top] { return all->to_json(top); }),
          .text = LazyText([all, top] { return all->to_text(top); })};
}

Json json_of(const std::vector<std::vector<PredictedClass>>& examples) {
  Json json = Json::array();
  for (const std::vector<PredictedClass>& classes : examples) {
    Json& list = json.emplace_back(Json::array());
    for (const auto& [id, name, probability] : classes) {
      list.push_back({{"id", id}, {"name", name}, {"probability", probability}});
    }
  }
  return json;
}

}  // namespace
}  // namespace lamina::c

using namespace lamina;
using namespace lamina::c;

lamina_status lamina_network_output(const lamina_network* network, const lamina_data* data,
                                    const char* options, lamina_monitor* monitor,
                                    lamina_result** result) {
  return give_prediction(network, monitor, result, [&](const auto& model, Call& call) {
    const Arrays arrays(data, "data", Arrays::Labels::unused);
    call.count_predictions(check_examples(model, arrays.view()));
    warn_of_raw_features(call, model, arrays.view().features);
    return plain_output(model, arrays.view(), layer_in(options));
  });
}

lamina_status lamina_network_predict_array(const lamina_network* network, const lamina_data* data,
                                           const char* options, lamina_monitor* monitor,
                                           lamina_result** result) {
  return give_prediction(network, monitor, result, [&](const auto& model, Call& call) {
    const Arrays arrays(data, "data", Arrays::Labels::unused);
    if (model.preprocessing().table && model.preprocessing().table->forecast) {
      throw InputError("the model continues a table's series, not an array; give rows");
    }
    call.count_predictions(check_examples(model, arrays.view()));
    warn_as_for_file(call, model, arrays.view());
    return outputs_for_array(model, arrays.view(), layer_in(options));
  });
}

lamina_status lamina_network_predict_pixels(const lamina_network* network,
                                            const lamina_pixels* pictures, int64_t count,
                                            const char* options, lamina_monitor* monitor,
                                            lamina_result** result) {
  return give_prediction(network, monitor, result, [&](const auto& model, Call& call) {
    std::vector<Pixels> all(checked_count(pictures, count, "pictures"));
    std::ranges::transform(std::span(pictures, all.size()), all.begin(), as_pixels);
    call.count_predictions(count);
    return outputs_for_pixels(model, all, layer_in(options));
  });
}

lamina_status lamina_network_predict_rows(const lamina_network* network, const lamina_rows* rows,
                                          const char* options, lamina_monitor* monitor,
                                          lamina_result** result) {
  return give_prediction(network, monitor, result, [&](const auto& model, Call& call) {
    std::string layer;
    Overrides overrides;
    read_options(options, [&](Object& object) {
      object.optional("layer", layer);
      object.optional("overrides", overrides);
    });
    const Frame frame = frame_of(rows);
    call.count_predictions(frame.rows);
    return outputs_for_frame(model, frame, data_for_model(overrides).table, layer,
                             [&](const std::string& line) { call.warning(line); });
  });
}

lamina_status lamina_network_predict_files(const lamina_network* network, const char* const* paths,
                                           int64_t count, const char* options,
                                           lamina_monitor* monitor, lamina_result** result) {
  return give_prediction(network, monitor, result, [&](const auto& model, Call& call) {
    std::vector<std::filesystem::path> files(checked_count(paths, count, "paths"));
    for (std::size_t i = 0; i < files.size(); ++i) files[i] = text_of(paths[i], "a path");
    call.count_predictions(0);
    return predictions_for_files(model, files, options, call);
  });
}

lamina_status lamina_network_top_classes(const lamina_network* network, const lamina_array* outputs,
                                         int64_t count, lamina_result** result) {
  return give_prediction(network, nullptr, result, [&](const auto& model, Call& /*call*/) {
    const OwningView view = view_of(required(outputs, "outputs"), "outputs");
    const bool takes_all = count == 0 && model.task().kind() == TaskKind::multi_label;
    const auto classes =
        takes_all ? passing_labels(model, view) : top_classes(model, view, count == 0 ? 1 : count);
    return ResultParts{.json = dump_json(json_of(classes))};
  });
}

lamina_status lamina_network_generate(const lamina_network* network, const char* options,
                                      lamina_monitor* monitor, lamina_result** result) {
  return give_prediction(network, monitor, result, [&](const auto& model, Call& call) {
    GenerateOptions settings{.on_warning = [&](const std::string& line) { call.warning(line); }};
    read_options(options, [&](Object& object) {
      object.optional("prompt", settings.prompt);
      object.optional("length", settings.length, size_from_zero);
      object.optional("temperature", settings.temperature, non_negative);
      object.optional("seed", settings.seed);
    });
    double made = 0;
    settings.on_character = [&](std::string_view /*character*/) {
      call.show({"generating", ++made / static_cast<double>(settings.length)});
    };
    const std::string text = generate(model, settings);
    return ResultParts{.json = dump_json({{"prompt", settings.prompt}, {"text", text}}),
                       .text = text};
  });
}
