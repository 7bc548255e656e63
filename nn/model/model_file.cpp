#include "nn/model/model_file.hpp"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <utility>

#include <nlohmann/json.hpp>

#include "core/limits.hpp"
#include "core/safetensors.hpp"
#include "core/text.hpp"
#include "data/data_fields.hpp"
#include "nn/config/config_json.hpp"
#include "nn/model/model_folder.hpp"
#include "nn/model/network_state.hpp"
#include "nn/model/weights.hpp"
#include "nn/zoo/backbones.hpp"
#include "nn/zoo/positions.hpp"
#include "optim/updater.hpp"

namespace lamina {

static void fields(Object& object, LossScale& scale) {
  constexpr Bounds count{.low = 0, .high = 0x1p53};
  object.required("value", scale.value,
                  Bounds{.low = LossScale::floor, .high = LossScale::ceiling});
  object.required("clean_steps", scale.clean_steps, count);
  object.required("skipped_steps", scale.skipped_steps, count);
}

static void fields(Object& object, UpdaterStart& start) {
  constexpr Bounds count{.low = 0, .high = 0x1p53};
  object.required("iteration", start.iteration, count);
  object.required("epoch", start.epoch, count);
  object.required("idle_iterations", start.idle_iterations, Bounds{.low = -0x1p53, .high = 0x1p53});
}

namespace {

constexpr Index format_version = 3;
constexpr const char* version_key = "format_version";
constexpr const char* checksum_key = "checksum";
constexpr const char* batch_key = "batch";
constexpr const char* last_batch_key = "last_batch";
constexpr const char* rate_factor_key = "learning_rate_factor";
constexpr const char* loss_scale_key = "loss_scale";
constexpr const char* extra_updates_key = "extra_updates";
constexpr const char* updater_start_key = "updater_start";
constexpr const char* schedule_epochs_key = "schedule_epochs";
constexpr const char* task_key = "task";
constexpr const char* run_key = "run";
constexpr std::string_view average_slot = "average";

/// The CRC-32 of the metadata and then the tensors, though it learns the metadata last.
class Checksum {
 public:
  /// Tensors come in the order of their names, each followed by its values.
  void start_tensor(std::string_view name, DType dtype) {
    add(name);
    add(to_string(dtype));
  }
  void add_values(TensorView piece) { add(piece.bytes()); }

  [[nodiscard]] std::string with(const Metadata& metadata) const {
    Checksum head;
    for (const auto& [key, value] : metadata) {
      if (key == checksum_key) continue;
      head.add(key);
      head.add(value);
    }
    return fmt::format("crc32:{:08x}", crc32_combine(head.sum_, sum_, length_));
  }

 private:
  void add(const auto& bytes) {
    if (bytes.empty()) return;
    sum_ = crc32_z(sum_, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
    length_ += std::ssize(bytes);
  }

  uLong sum_ = 0;
  z_off_t length_ = 0;
};

const std::string& metadata_of(const Safetensors& file, const std::string& key) {
  const auto found = file.metadata.find(key);
  if (found == file.metadata.end()) {
    throw InputError(
        fmt::format("the file is damaged: its metadata lacks \"{}\"; copy it again", key));
  }
  return found->second;
}

template <class T, class... Rules>
T parse_metadata(const Safetensors& file, const std::string& key, const Rules&... rules) {
  const Json json = naming(key, [&] { return parse_json(metadata_of(file, key)); });
  T value{};
  transfer(Field::reader(json, key), value, rules...);
  return value;
}

bool is_model(const Safetensors& file) {
  return file.metadata.contains(version_key) && file.metadata.contains("network");
}

/// The version comes first, because a later one may have another kind of checksum.
void verify(const Safetensors& file, const Checksum& tensors) {
  if (const auto version = parse_metadata<Index>(file, version_key, size_from_one);
      version > format_version) {
    throw InputError(fmt::format(
        "the model has format version {}, and this Lamina reads up to {}; use a newer Lamina",
        version, format_version));
  }
  if (metadata_of(file, checksum_key) != tensors.with(file.metadata)) {
    throw InputError(
        "the checksum does not match, so the file is damaged or was edited; copy it again, or save "
        "edited tensors without metadata and load them as weights");
  }
}

struct CheckedFile : Safetensors {
  NamedShapes shapes;
  Checksum checksum;
};

/// It leaves PyTorch's counts of batches out.
template <class Source>
CheckedFile read_unverified(const Source& source, bool keeps_tensors) {
  CheckedFile file;
  file.metadata = read_safetensors(source, [&](const std::string& name, Tensor tensor) {
    file.checksum.start_tensor(name, tensor.dtype());
    file.checksum.add_values(tensor);
    if (name.ends_with(".num_batches_tracked")) return;
    file.shapes[name] = tensor.shape();
    if (keeps_tensors) file.tensors[name] = std::move(tensor);
  });
  return file;
}

/// A model is verified, and any other file is taken as it is.
CheckedFile read_checked(const std::filesystem::path& path, bool keeps_tensors) {
  CheckedFile file = read_unverified(path, keeps_tensors);
  if (is_model(file)) naming(path.string(), [&] { verify(file, file.checksum); });
  return file;
}

/// So that a small file cannot have vast parameters allocated before its tensors are missed.
NetworkConfig network_in(const CheckedFile& file) {
  const Graph graph(NetworkConfig::from_json(metadata_of(file, "network")));
  for (const Layer& layer : graph.layers()) {
    for (const ParameterSpec& spec : layer.parameters) {
      const std::string name = fmt::format("{}.{}", layer.name, spec.name);
      const auto found = file.shapes.find(name);
      if (found != file.shapes.end() && found->second == spec.shape) continue;
      throw InputError(fmt::format(
          "the tensor \"{}\" of {} is {}; copy the file again", name, to_string(spec.shape),
          found == file.shapes.end() ? "missing" : "stored as " + to_string(found->second)));
    }
  }
  return graph.config();
}

NetworkProgress progress_in(const CheckedFile& file) {
  constexpr Bounds count{.low = 0, .high = 0x1p53};
  NetworkProgress progress{parse_metadata<Index>(file, "iteration", count),
                           parse_metadata<Index>(file, "epoch", count)};
  if (file.metadata.contains(batch_key))
    progress.batch = parse_metadata<Index>(file, batch_key, count);
  if (file.metadata.contains(rate_factor_key)) {
    progress.learning_rate_factor = parse_metadata<double>(file, rate_factor_key, non_negative);
  }
  if (file.metadata.contains(extra_updates_key)) {
    progress.extra_updates = parse_metadata<Index>(file, extra_updates_key, count);
  }
  if (file.metadata.contains(loss_scale_key)) {
    progress.loss_scale = parse_metadata<LossScale>(file, loss_scale_key);
    progress.loss_scale.skipped_steps =
        std::min(progress.loss_scale.skipped_steps, progress.iteration + progress.extra_updates);
  }
  if (file.metadata.contains(updater_start_key)) {
    const auto start = parse_metadata<UpdaterStart>(file, updater_start_key);
    const Index iterations = progress.iteration - start.iteration;
    if (iterations < std::max<Index>(progress.idle_iterations() - start.idle_iterations, 0) ||
        progress.epoch < start.epoch) {
      throw InputError(
          "the file is damaged: its updater starts after its last step; copy it again");
    }
    progress.updater_start = start;
  }
  return progress;
}

std::optional<TaskKind> task_in(const CheckedFile& file) {
  if (!file.metadata.contains(task_key)) return std::nullopt;
  const Json name = metadata_of(file, task_key);
  TaskKind kind{};
  transfer(Field::reader(name, task_key), kind);
  return kind;
}

std::optional<Index> optional_count(const CheckedFile& file, const char* key) {
  if (!file.metadata.contains(key)) return std::nullopt;
  return parse_metadata<Index>(file, key, Bounds{.low = 0, .high = 0x1p53});
}

Model model_in(CheckedFile file, const PublishedConfig& config = {}) {
  if (!is_model(file)) return published_model(file.shapes, std::move(file.tensors), config);
  return {.network = network_in(file),
          .class_names = parse_metadata<std::vector<std::string>>(file, "class_names"),
          .progress = progress_in(file),
          .tensors = std::move(file.tensors),
          .preprocessing = parse_metadata<Preprocessing>(file, "preprocessing"),
          .task = task_in(file),
          .last_batch = optional_count(file, last_batch_key),
          .schedule_epochs = optional_count(file, schedule_epochs_key),
          .run = std::move(file.metadata[run_key])};
}

Model model_at(const std::filesystem::path& place, bool keeps_tensors) {
  const std::filesystem::path path = weights_file(place);
  CheckedFile file = read_checked(path, keeps_tensors);
  const PublishedConfig config = is_model(file) ? PublishedConfig{} : config_beside(path);
  Model model = naming(path.string(), [&] { return model_in(std::move(file), config); });
  for (std::string& notice : model.notices) notice = fmt::format("{}: {}", path.string(), notice);
  return model;
}

CheckedFile weights_at(const std::filesystem::path& path) {
  CheckedFile file = read_checked(weights_file(path), /*keeps_tensors=*/true);
  for (const auto& item : extract_updater_state(file.tensors)) file.shapes.erase(item.first);
  return file;
}

TensorSources sources_of(const Parameters& parameters) {
  TensorSources sources;
  for (const Parameters::Entry& entry : parameters.entries()) {
    sources.emplace(entry.name, parameters.value_source(entry));
    if (entry.role != Parameters::Role::trained || !parameters.has_state()) continue;
    for (std::size_t slot = 0; slot < parameters.state_names().size(); ++slot) {
      sources.emplace(state_name(entry, parameters.state_names()[slot]),
                      parameters.state_source(entry, slot));
    }
  }
  return sources;
}

/// Throws if the text could not be read back.
template <class T>
std::string stored_text(const T& value) {
  Json json;
  write_fields(value, json);
  std::string text = dump_json(json);
  // The header holds it as a string, beside the others.
  if (dump_json(text).size() > limits::metadata_bytes) {
    throw InputError(fmt::format(
        "the names of the classes or the categories are past the limit of {} in a model; use "
        "fewer or shorter ones",
        format_bytes(limits::metadata_bytes)));
  }
  check_json_limits(text);
  return text;
}

/// For a file that has `tensors` in the place of the model's own.
Metadata metadata_for(const Model& model, const TensorSources& tensors) {
  Metadata metadata{{version_key, std::to_string(format_version)},
                    {"network", model.network.to_json()},
                    {"class_names", stored_text(model.class_names)},
                    {"preprocessing", stored_text(model.preprocessing)},
                    {"iteration", std::to_string(model.progress.iteration)},
                    {"epoch", std::to_string(model.progress.epoch)}};
  if (model.progress.batch > 0) metadata[batch_key] = std::to_string(model.progress.batch);
  if (model.progress.batch > 0 && model.last_batch) {
    metadata[last_batch_key] = std::to_string(*model.last_batch);
  }
  if (const double factor = model.progress.learning_rate_factor; factor != 1) {
    metadata[rate_factor_key] = dump_json(factor);
  }
  if (const Index extra = model.progress.extra_updates; extra > 0) {
    metadata[extra_updates_key] = std::to_string(extra);
  }
  if (model.progress.loss_scale != LossScale{}) {
    metadata[loss_scale_key] = stored_text(model.progress.loss_scale);
  }
  if (const UpdaterStart& start = model.progress.updater_start; start.iteration + start.epoch > 0) {
    metadata[updater_start_key] = stored_text(start);
  }
  if (model.schedule_epochs) metadata[schedule_epochs_key] = std::to_string(*model.schedule_epochs);
  if (model.task) metadata[task_key] = to_string(*model.task);
  if (!model.run.empty()) metadata[run_key] = model.run;

  Checksum checksum;
  for (const auto& [name, tensor] : tensors) {
    checksum.start_tensor(name, tensor.dtype);
    tensor.read([&](TensorView piece) { checksum.add_values(piece); });
  }
  metadata[checksum_key] = checksum.with(metadata);
  return metadata;
}

/// Biases and batch norm's vectors are few, and no product rounds them, so they stay as they are.
/// The checksum covers what will be read back, and so the source itself gives rounded values.
TensorSource stored_source(const std::string& name, TensorView values, Precision weights) {
  const Precision type = values.shape().rank() > 1 ? weights : Precision::full;
  const auto read = [name, values, type](const PieceSink& take) {
    if (type == Precision::full) return take(values);
    Tensor copy(values);
    round_values(copy.values<float>().data(), copy.size(), type, copy.values<float>().data());
    if (!all_finite(copy) && all_finite(values)) {
      throw InputError(fmt::format("\"{}\" has a value past the range of {}; use {}", name,
                                   name_of(type),
                                   type == Precision::float16 ? "bfloat16" : "float32"));
    }
    take(copy);
  };
  return {values.shape(), values.dtype(), read, type};
}

std::string name_in_member(const std::string& name, Index member) {
  return fmt::format("updater.{}.member{}", name, member + 1);
}

Model without_tensors(const MultiLayerNetwork& network) {
  return {.network = network.config(),
          .class_names = network.class_names(),
          .progress = engine_of(network).progress(),
          .preprocessing = network.preprocessing(),
          .task = network.task().kind(),
          .last_batch = state_of(network).last_batch,
          .schedule_epochs = state_of(network).schedule_epochs};
}

void restore_metadata(const Model& checkpoint, MultiLayerNetwork& network) {
  if (checkpoint.task) network.set_task(*checkpoint.task);
  if (network.class_names() == numbered_classes(network.task().classes())) {
    network.set_class_names(checkpoint.class_names);
  }
  if (network.preprocessing() == Preprocessing{})
    network.set_preprocessing(checkpoint.preprocessing);
  network.set_learning_rate(learning_rate_in(checkpoint.network.updater));
  state_of(network).schedule_epochs = checkpoint.schedule_epochs;
  engine_of(network).progress() = checkpoint.progress;
  // A run checks its data by itself, and may go on with other ranks, which changes the batches.
  state_of(network).last_batch.reset();
}

}  // namespace

void require_storable(const std::vector<std::string>& class_names) {
  (void)stored_text(class_names);
}

// Reading it back checks the bounds of values that a caller has set.
void require_storable(const Preprocessing& preprocessing) {
  (void)read_fields<Preprocessing>(parse_json(stored_text(preprocessing)), "preprocessing");
}

void restore_checkpoint(const std::filesystem::path& path, const Model& checked,
                        MultiLayerNetwork& network, MultiLayerNetwork* average) {
  NetworkState& state = state_of(network);
  std::map<std::string, std::string> averaged;  // from the name in the file to the parameter's
  for (const Parameters::Entry& entry : state.engine.parameters().entries()) {
    averaged.emplace(state_name(entry, average_slot), entry.name);
  }
  state.engine.parameters().zero_state();  // a checkpoint from before the first step has none
  bool has_average = false;
  read_safetensors(path, [&](const std::string& name, const Tensor& tensor) {
    restore_tensor(state.engine.parameters(), name, tensor);
    const auto found = averaged.find(name);
    if (average == nullptr || found == averaged.end()) return;
    average->set_parameter(found->second, tensor);
    has_average = true;
  });
  if (average != nullptr && !has_average) average->move_toward(network, 1);
  restore_metadata(checked, network);
}

void write_model(const std::filesystem::path& path, const MultiLayerNetwork& network,
                 const std::string& run, const MultiLayerNetwork* average,
                 std::span<const NamedTensors> members) {
  Model model = without_tensors(network);
  model.run = run;
  TensorSources sources = sources_of(engine_of(network).parameters());
  if (average != nullptr) {
    const Parameters& parameters = engine_of(*average).parameters();
    for (const Parameters::Entry& entry : parameters.entries()) {
      sources.emplace(state_name(entry, average_slot), parameters.value_source(entry));
    }
  }
  for (Index i = 0; i < std::ssize(members); ++i) {
    for (const auto& [name, tensor] : members[i]) {
      sources.emplace(name_in_member(name, i), stored_source(name, tensor, Precision::full));
    }
  }
  write_safetensors(path, sources, metadata_for(model, sources));
}

std::vector<NamedTensors> read_members(const std::filesystem::path& path,
                                       const MultiLayerNetwork& network) {
  NamedTensors stored = read_checked(path, /*keeps_tensors=*/true).tensors;
  const std::vector<std::string> names = network.parameter_names();
  std::vector<NamedTensors> members;
  for (Index i = 0; stored.contains(name_in_member(names.front(), i)); ++i) {
    NamedTensors& member = members.emplace_back();
    for (const std::string& name : names) {
      member[name] = std::move(stored[name_in_member(name, i)]);
      if (member[name].shape() == network.parameter(name).shape()) continue;
      throw InputError(path.string() +
                       ": the file is damaged: a member's tensors do not fit; copy it again");
    }
  }
  return members;
}

std::vector<std::byte> model_bytes(const MultiLayerNetwork& network) {
  const TensorSources sources = sources_of(engine_of(network).parameters());
  return safetensors_bytes(sources, metadata_for(without_tensors(network), sources));
}

Model model_from_bytes(std::span<const std::byte> bytes) {
  CheckedFile file = read_unverified(bytes, /*keeps_tensors=*/true);
  if (is_model(file)) verify(file, file.checksum);
  return model_in(std::move(file));
}

void write_model(const std::filesystem::path& path, const Model& model, Precision weights) {
  TensorSources sources;
  for (const auto& [name, tensor] : model.tensors) {
    sources.emplace(name, stored_source(name, tensor, weights));
  }
  write_safetensors(path, sources, metadata_for(model, sources));
}

Model read_model(const std::filesystem::path& path) {
  return model_at(path, /*keeps_tensors=*/true);
}

bool is_model_file(const std::filesystem::path& path) {
  return is_model(read_unverified(weights_file(path), /*keeps_tensors=*/false));
}

Model read_model_without_tensors(const std::filesystem::path& path) {
  return model_at(path, /*keeps_tensors=*/false);
}

NamedTensors read_weights(const std::filesystem::path& path) { return weights_at(path).tensors; }

NamedTensors read_weights(const std::filesystem::path& path, const Graph& graph) {
  CheckedFile file = weights_at(path);
  if (!is_model(file)) {
    return published_weights(file.shapes, std::move(file.tensors),
                             config_beside(weights_file(path)), graph);
  }
  // Only then is the file's network read, which may have types that this program lacks.
  if (has_positions_of_patches(graph)) {
    const Graph source(naming(path.string(), [&] { return network_in(file); }));
    fit_positions(file.tensors, source, graph);
  }
  return std::move(file.tensors);
}

}  // namespace lamina
