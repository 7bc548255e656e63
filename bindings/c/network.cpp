// Making networks, keeping them, and what they hold.

#include <algorithm>
#include <array>

#include <lamina/prediction.hpp>
#include <lamina/summary.hpp>
#include "bindings/c/arguments.hpp"
#include "bindings/c/boundary.hpp"
#include "bindings/c/call.hpp"
#include "bindings/c/result.hpp"
#include "core/text.hpp"
#include "nn/config/config_json.hpp"
#include "nn/config/overrides.hpp"
#include "nn/model/network_state.hpp"
#include "nn/tasks/task_of.hpp"
#include "optim/schedule.hpp"

namespace lamina::c {
namespace {

template <class T>
Json written(const T& value) {
  Json json;
  write_fields(value, json);
  return json;
}

struct Property {
  std::string_view key;
  Json (*get)(const MultiLayerNetwork& network);
  /// Null if it can only be read.
  void (*set)(MultiLayerNetwork& network, const Json& value) = nullptr;
};

constexpr Property properties[] = {
    {"config", [](const auto& network) { return written(network.config()); }},
    {"runtime", [](const auto& network) { return written(state_of(network).runtime); }},
    {"task",
     [](const auto& network) {
       const std::optional<TaskKind> kind = network.task().kind();
       return kind ? Json(to_string(*kind)) : Json();
     },
     [](auto& network, const Json& value) { network.set_task(read_fields<TaskKind>(value, "")); }},
    {"class_names", [](const auto& network) { return Json(network.class_names()); },
     [](auto& network, const Json& value) {
       network.set_class_names(read_fields<std::vector<std::string>>(value, ""));
     }},
    {"parameter_names", [](const auto& network) { return Json(network.parameter_names()); }},
    {"columns",
     [](const auto& network) {
       Json names = Json::array();
       if (const auto& table = network.preprocessing().table) {
         for (const ColumnEncoding& column : table->columns) names.push_back(column.name);
       }
       return names;
     }},
    {"iteration", [](const auto& network) { return Json(network.iteration()); }},
    {"epoch", [](const auto& network) { return Json(network.epoch()); }},
    {"learning_rate", [](const auto& network) { return Json(network.learning_rate()); },
     [](auto& network, const Json& value) {
       network.set_learning_rate(read_fields<LearningRate>(value, ""));
     }},
    {"thresholds", [](const auto& network) { return Json(network.preprocessing().thresholds); },
     [](auto& network, const Json& value) {
       set_thresholds(network, read_fields<std::vector<double>>(value, ""));
     }},
};

const Property& property_named(const std::string& key) {
  const auto* found = std::ranges::find(properties, key, &Property::key);
  if (found != std::end(properties)) return *found;
  std::array<std::string_view, std::size(properties)> keys;
  std::ranges::transform(properties, keys.begin(), &Property::key);
  throw InputError(unknown_name("key", key, keys));
}

RuntimeConfig runtime_of(const char* runtime) {
  return read_fields<RuntimeConfig>(parse_argument(runtime, "runtime"), "runtime");
}

/// `make(call)` gives the network.
template <class Make>
lamina_status give_network(lamina_monitor* monitor, lamina_network** place, const Make& make) {
  return guarded([&] {
    lamina_network*& handle = cleared(place, "network");
    Call call(monitor, "making the network");
    MultiLayerNetwork network = make(call);
    for (const std::string& warning : network.warnings()) call.warning(warning);
    handle = make_handle<SharedNetwork>(std::move(network));
  });
}

}  // namespace
}  // namespace lamina::c

using namespace lamina;
using namespace lamina::c;

lamina_status lamina_network_create(const char* config, const char* runtime,
                                    lamina_monitor* monitor, lamina_network** network) {
  return give_network(monitor, network, [&](Call& call) {
    const Config whole =
        config_of_json({{"network", parse_argument(&required(config, "config"), "config")},
                        {"runtime", parse_argument(runtime, "runtime")}},
                       {});
    commands::report_config(call, whole, "");
    commands::report_network(call, whole.network, "");
    const std::filesystem::path& model = whole.training.start_from;
    return model.empty() ? MultiLayerNetwork(whole.network, whole.runtime)
                         : MultiLayerNetwork::load(model, whole.runtime);
  });
}

lamina_status lamina_network_load(const char* path, const char* runtime, lamina_monitor* monitor,
                                  lamina_network** network) {
  return give_network(monitor, network, [&](Call& /*call*/) {
    return MultiLayerNetwork::load(text_of(path, "path"), runtime_of(runtime));
  });
}

lamina_status lamina_network_from_bytes(const void* bytes, size_t size, const char* runtime,
                                        lamina_monitor* monitor, lamina_network** network) {
  return give_network(monitor, network, [&](Call& /*call*/) {
    if (size > 0 && bytes == nullptr) fail_as_null("bytes");
    return MultiLayerNetwork::from_bytes({static_cast<const std::byte*>(bytes), size},
                                         runtime_of(runtime));
  });
}

lamina_status lamina_network_copy(const lamina_network* network, lamina_network** copy) {
  return guarded([&] {
    lamina_network*& handle = cleared(copy, "copy");
    handle = make_handle<SharedNetwork>(Reading(network)->clone());
  });
}

lamina_status lamina_network_free(lamina_network* network) {
  return guarded([&] { free_handle<SharedNetwork>(network); });
}

lamina_status lamina_network_save(const lamina_network* network, const char* path) {
  return guarded([&] { Reading(network)->save(text_of(path, "path")); });
}

lamina_status lamina_network_to_bytes(const lamina_network* network, lamina_result** result) {
  return guarded([&] {
    const ResultPlace place(result);
    const auto bytes = std::make_shared<std::vector<std::byte>>(Reading(network)->to_bytes());
    place.give(ResultParts{
        .array = OwningView({{std::ssize(*bytes)}, DType::uint8, bytes->data()}, bytes)});
  });
}

lamina_status lamina_network_get(const lamina_network* network, const char* key,
                                 lamina_result** result) {
  return guarded([&] {
    const ResultPlace place(result);
    const Property& property = property_named(text_of(key, "key"));
    place.give(ResultParts{.json = dump_json(property.get(*Reading(network)))});
  });
}

lamina_status lamina_network_set(lamina_network* network, const char* key, const char* json) {
  return guarded([&] {
    const Property& property = property_named(text_of(key, "key"));
    const Changing changing(network);
    naming(property.key, [&] {
      if (property.set == nullptr) throw InputError("it can only be read; make another network");
      property.set(*changing, parse_json(text_of(json, "json")));
    });
  });
}

lamina_status lamina_network_summary(const lamina_network* network, const char* options,
                                     lamina_result** result) {
  return guarded([&] {
    const ResultPlace place(result);
    Index batch_size = TrainingConfig{}.batch_size;
    read_options(options,
                 [&](Object& object) { object.optional("batch_size", batch_size, size_from_one); });
    const NetworkSummary summary = summary_of(*Reading(network), batch_size);
    place.give({.json = summary.to_json(), .text = summary.to_text()});
  });
}

lamina_status lamina_network_get_parameter(const lamina_network* network, const char* name,
                                           lamina_result** result) {
  return guarded([&] {
    const ResultPlace place(result);
    place.give(Reading(network)->parameter(text_of(name, "name")));
  });
}

lamina_status lamina_network_set_parameter(lamina_network* network, const char* name,
                                           const lamina_array* values) {
  return guarded([&] {
    Changing(network)->set_parameter(text_of(name, "name"),
                                     view_of(required(values, "values"), "values"));
  });
}

lamina_status lamina_network_load_weights(lamina_network* network, const char* path,
                                          lamina_monitor* monitor) {
  return guarded([&] {
    Call call(monitor, "loading weights");
    const std::string file = text_of(path, "path");
    const WeightReport report = Changing(network)->load_weights(file);
    call.defer_cancellation();  // the network has changed
    commands::report_weights(call, report, file);
  });
}
