#include <lamina/config.hpp>

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include <lamina/array_files.hpp>
#include "core/limits.hpp"
#include "core/safetensors.hpp"
#include "core/text.hpp"
#include "core/threads.hpp"
#include "data/data_fields.hpp"
#include "layers/contract/layer.hpp"
#include "nn/config/config_json.hpp"
#include "nn/config/training_json.hpp"
#include "nn/model/model_file.hpp"
#include "nn/model/model_folder.hpp"
#include "nn/plan/backends.hpp"
#include "nn/runtime/batch.hpp"
#include "nn/zoo/resnet.hpp"
#include "optim/schedule.hpp"
#include "optim/updater.hpp"

namespace lamina {

std::span<const std::string_view> names_of(Helpers /*helpers*/) {
  static constexpr std::string_view names[] = {"auto", "reference", "cpu", "cudnn"};
  return names;
}

std::span<const std::string_view> names_of(WorkspaceMode /*mode*/) {
  static constexpr std::string_view names[] = {"enabled", "none"};
  return names;
}

std::span<const std::string_view> names_of(BestBy /*measure*/) {
  static constexpr std::string_view names[] = {
      "score",    "accuracy", "mean_iou", "roc_auc", "average_precision", "balanced_accuracy",
      "log_loss", "f1",       "rmse",     "mae"};
  return names;
}

static std::span<const std::string_view> names_of(ThresholdBy /*measure*/) {
  static constexpr std::string_view names[] = {"f1", "balanced_accuracy", "accuracy"};
  return names;
}

static std::span<const std::string_view> names_of(RankStatistics /*statistics*/) {
  static constexpr std::string_view names[] = {"global", "per_rank"};
  return names;
}

static void fields(Object& object, EarlyStopping& stopping) {
  object.optional("patience", stopping.patience, size_from_one);
  object.optional("min_delta", stopping.min_delta, non_negative);
}

static void fields(Object& object, ReduceOnPlateau& plateau) {
  object.optional("factor", plateau.factor,
                  Bounds{.low = 0, .high = 1, .excludes_low = true, .excludes_high = true});
  object.optional("patience", plateau.patience, size_from_one);
  object.optional("min_delta", plateau.min_delta, non_negative);
  object.optional("min_factor", plateau.min_factor, zero_to_one);
}

static void fields(Object& object, WeightAveraging& averaging) {
  object.optional("decay", averaging.decay, zero_to_below_one);
}

static void fields(Object& object, Unfreezing& stage) {
  object.optional("epochs", stage.epochs, size_from_one);
  object.optional("learning_rate", stage.learning_rate);
}

void fields(Object& object, TrainingConfig& training) {
  object.optional("batch_size", training.batch_size, size_from_one);
  object.optional("epochs", training.epochs, size_from_zero);
  object.optional("shuffle", training.shuffle);
  object.optional("checkpoint_every", training.checkpoint_every, size_from_one);
  object.optional("best_by", training.best_by);
  object.optional("early_stopping", training.early_stopping);
  object.optional("reduce_on_plateau", training.reduce_on_plateau);
  object.optional("weight_average", training.weight_average);
  object.optional_if("weights", !training.weights.empty(), training.weights);
  object.optional_if("start_from", !training.start_from.empty(), training.start_from);
  object.optional_if("rank_statistics", training.rank_statistics != RankStatistics::global,
                     training.rank_statistics);
  object.optional_if("frozen_cache_mib", training.frozen_cache_mib != 0, training.frozen_cache_mib,
                     size_from_zero);
  object.optional("unfreeze", training.unfreeze);
  object.optional("threshold_by", training.threshold_by);
  object.optional_if("members", training.members != 1, training.members,
                     Bounds{.low = 1, .high = limits::members});
}

/// One mode for both, or an object.
static void transfer(const Field& field, Workspaces& modes) {
  const auto both = [&](const Field& word) {
    transfer(word, modes.training);
    modes.inference = modes.training;
  };
  const auto each = [&](const Field& members) {
    transfer_object(members, [&](Object& object) {
      object.optional("training", modes.training);
      object.optional("inference", modes.inference);
    });
  };
  transfer_either(field, field.reading() ? !field.is_object() : modes.training == modes.inference,
                  both, each);
}

/// `runtime.helpers`, which is two members of RuntimeConfig.
struct HelperChoices {
  RuntimeConfig& runtime;
};

static void list_by_type(Object& object, RuntimeConfig& runtime) {
  object.optional("default", runtime.helpers);
  if (object.writing()) {
    for (auto& [type, choice] : runtime.helpers_by_type) object.optional(type, choice);
    return;
  }
  for (const std::string_view type : layer_type_names()) {
    std::optional<Helpers> choice;
    object.optional(type, choice);
    if (choice) runtime.helpers_by_type.emplace(type, *choice);
  }
}

/// One choice for all, or an object from layer type (or "default") to a choice.
static void transfer(const Field& field, HelperChoices& choices) {
  RuntimeConfig& runtime = choices.runtime;
  const auto all = [&](const Field& word) { transfer(word, runtime.helpers); };
  const auto each = [&](const Field& members) {
    transfer_object(members, [&](Object& object) { list_by_type(object, runtime); });
  };
  transfer_either(field, field.reading() ? !field.is_object() : runtime.helpers_by_type.empty(),
                  all, each);
}

static void fields(Object& object, CudnnOptions& options) {
  object.optional("tf32", options.tf32);
  object.optional("timed_search", options.timed_search);
  object.optional("deterministic", options.deterministic);
  object.optional("graph", options.graph);
  object.optional("check", options.check);
}

static void fields(Object& object, CpuOptions& options) { object.optional("amx", options.amx); }

void fields(Object& object, RuntimeConfig& runtime) {
  HelperChoices choices{runtime};
  object.optional("helpers", choices);
  object.optional("workspace", runtime.workspace);
  object.optional("threads", runtime.threads, Bounds{.low = 1, .high = limits::threads});
  object.optional("precision", runtime.precision);
  object.optional_if("cpu", runtime.cpu != CpuOptions{}, runtime.cpu);
  object.optional("cudnn", runtime.cudnn);
}

static void fields(Object& object, Config& config) {
  std::optional<std::string> schema;  // only editors use it
  object.optional("$schema", schema);
  Index version = config_version;
  object.optional("format_version", version, Bounds{.low = 1, .high = config_version});
  object.required("network", config.network);
  object.optional("data", config.data);
  object.optional("training", config.training);
  object.optional("runtime", config.runtime);
}

Json to_json(const TrainingConfig& training) {
  Json json;
  write_fields(training, json);
  return json;
}

/// It comes before all else, because a later version may have keys that this one would refuse.
static void check_version(const Json& config) {
  if (!config.is_object()) return;
  Index version = config_version;
  Object(Field::reader(config, "")).optional("format_version", version, size_from_one);
  if (version > config_version) {
    throw InputError(fmt::format(
        "the config has format version {}, and this Lamina reads up to {}; use a newer Lamina",
        version, config_version));
  }
}

Json with_network_written_out(Json config, const std::filesystem::path& folder) {
  check_version(config);
  if (!config.is_object() || !config.contains("network") || !config["network"].is_string()) {
    return config;
  }
  const auto name = config["network"].get<std::string>();
  std::optional<NetworkConfig> network = resnet_named(name);
  if (!network) {
    Model model = naming("network", [&] { return read_model_without_tensors(folder / name); });
    if (model.schedule_epochs) set_schedule_length(model.network.updater, 0);  // this run's own
    network = std::move(model.network);
    Json& training = config["training"];
    if (training.is_null() || training.is_object()) training.emplace("start_from", name);
  }
  config["network"] = parse_json(network->to_json());
  return config;
}

void warn_of_hidden_model(const Json& json, const std::filesystem::path& folder, Config& config) {
  if (!config.training.weights.empty() || !config.training.start_from.empty()) return;
  if (!json.is_object() || !json.contains("network") || !json["network"].is_string()) return;
  // A model would have become `start_from`, so the name is a built-in one.
  const auto name = json["network"].get<std::string>();
  if (!is_model_folder(folder / name)) return;
  config.warnings = {fmt::format(
      R"(network: "{0}" is the built-in network, untrained; for the model in the folder of that )"
      R"(name, write "./{0}")",
      name)};
}

/// Images come in any size, so they do not.
static bool decides_input(const DataConfig& data) {
  return data.train && data.train->type != DataFormat::image_folder;
}

Config parse_config(const Json& json, const std::filesystem::path& folder) {
  auto config = read_fields<Config>(with_network_written_out(json, folder), "");
  if (!leaves_input_out(config.network) || !decides_input(config.data)) (void)Graph(config.network);
  check_precision(config.runtime.precision, config.network.dtype);
  anchor_paths(config.data, folder);
  for (std::filesystem::path* file : {&config.training.weights, &config.training.start_from}) {
    if (!file->empty()) *file = folder / *file;
  }
  warn_of_hidden_model(json, folder, config);
  return config;
}

RuntimeConfig parse_runtime_only(const Json& json) {
  RuntimeConfig runtime;
  Object object(Field::reader(json, ""));
  object.optional("runtime", runtime);
  object.finish();
  return runtime;
}

Config Config::load(const std::filesystem::path& path) { return load(path, {}); }

bool is_safetensors_file(const std::filesystem::path& path) {
  return is_model_folder(path) || looks_like_safetensors(path);
}

std::string read_json_text(const std::filesystem::path& path) { return dump_json(read_json(path)); }

Config Config::from_json(std::string_view text) { return parse_config(parse_json(text), {}); }

std::string Config::to_json() const {
  Json json;
  write_fields(*this, json);
  return dump_json(json, 2);
}

std::string Config::schema() {
  Json schema{{"$schema", "http://json-schema.org/draft-07/schema#"},
              {"title", "A Lamina config"},
              {"allowComments", true}};
  Config config;
  transfer(Field::describer(schema), config);
  // A name or a path there has become a network before the field lists see it.
  Json& network = schema["properties"]["network"];
  network["type"] = Json::array({"object", "string"});
  return dump_json(schema, 2);
}

DataSet load_data(const DataSource& source, const NetworkConfig& network) {
  if (source.type != DataFormat::idx && source.type != DataFormat::npy) {
    throw InputError("load_data reads idx and npy; open other types with <lamina/loaders.hpp>");
  }
  const auto read = source.type == DataFormat::idx ? read_idx : read_npy;
  DataSet data{read(source.features), read(source.labels)};
  if (!source.lengths.empty()) data.lengths = read_npy(source.lengths);
  check_files(Graph(network), data, source);
  return data;
}

}  // namespace lamina
