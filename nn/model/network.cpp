// Making and storing a network, and what it holds.

#include <lamina/network.hpp>

#include <fmt/core.h>

#include <utility>

#include "core/text.hpp"
#include "nn/model/data_fit.hpp"
#include "nn/model/gpu_check.hpp"
#include "nn/model/model_file.hpp"
#include "nn/model/network_state.hpp"
#include "nn/model/weights.hpp"
#include "nn/tasks/class_names.hpp"

namespace lamina {
namespace {

constexpr std::string_view name_of_bytes = "the model's bytes";

void take_model(MultiLayerNetwork& network, Model model) {
  restore_tensors(engine_of(network), model.tensors);
  network.set_class_names(std::move(model.class_names));
  network.set_preprocessing(std::move(model.preprocessing));
  if (model.task) network.set_task(*model.task);
  engine_of(network).progress() = model.progress;
  state_of(network).last_batch = model.last_batch;
  state_of(network).schedule_epochs = model.schedule_epochs;
  state_of(network).notices = std::move(model.notices);
}

}  // namespace

NetworkState::NetworkState(Blueprint blueprint, RuntimeConfig own_runtime)
    : engine(std::move(blueprint)),
      task(engine.graph().task()),
      class_names(numbered_classes(task.classes())),
      runtime(std::move(own_runtime)) {}

NetworkState& state_of(const MultiLayerNetwork& network) { return *network.state_; }
Engine& engine_of(MultiLayerNetwork& network) { return state_of(network).engine; }
const Engine& engine_of(const MultiLayerNetwork& network) { return state_of(network).engine; }

MultiLayerNetwork::MultiLayerNetwork(std::unique_ptr<NetworkState> state)
    : state_(std::move(state)) {}

MultiLayerNetwork::MultiLayerNetwork(const NetworkConfig& config, const RuntimeConfig& runtime)
    : state_(std::make_unique<NetworkState>(checked_blueprint(config, runtime), runtime)) {
  state_->engine.parameters().initialise(config.seed);
}

MultiLayerNetwork::MultiLayerNetwork(MultiLayerNetwork&& other) noexcept = default;
MultiLayerNetwork& MultiLayerNetwork::operator=(MultiLayerNetwork&& other) noexcept = default;
MultiLayerNetwork::~MultiLayerNetwork() = default;

MultiLayerNetwork MultiLayerNetwork::load(const std::filesystem::path& path,
                                          const RuntimeConfig& runtime) {
  Model model = read_model(path);
  MultiLayerNetwork network(
      std::make_unique<NetworkState>(checked_blueprint(model.network, runtime), runtime));
  naming(path.string(), [&] { take_model(network, std::move(model)); });
  return network;
}

MultiLayerNetwork MultiLayerNetwork::from_bytes(std::span<const std::byte> bytes,
                                                const RuntimeConfig& runtime) {
  Model model = naming(name_of_bytes, [&] { return model_from_bytes(bytes); });
  MultiLayerNetwork network(
      std::make_unique<NetworkState>(checked_blueprint(model.network, runtime), runtime));
  naming(name_of_bytes, [&] { take_model(network, std::move(model)); });
  return network;
}

void MultiLayerNetwork::save(const std::filesystem::path& path) const { write_model(path, *this); }
std::vector<std::byte> MultiLayerNetwork::to_bytes() const { return model_bytes(*this); }

MultiLayerNetwork MultiLayerNetwork::clone() const {
  auto copy = std::make_unique<NetworkState>(state_->engine.blueprint(), state_->runtime);
  restore_tensors(copy->engine, tensors_of(state_->engine));
  copy->engine.progress() = state_->engine.progress();
  copy->task = state_->task;
  copy->class_names = state_->class_names;
  copy->preprocessing = state_->preprocessing;
  copy->last_batch = state_->last_batch;
  copy->schedule_epochs = state_->schedule_epochs;
  return MultiLayerNetwork(std::move(copy));
}

std::vector<std::string> MultiLayerNetwork::parameter_names() const {
  std::vector<std::string> names;
  for (const Parameters::Entry& entry : state_->engine.parameters().entries()) {
    names.push_back(entry.name);
  }
  return names;
}

Tensor MultiLayerNetwork::parameter(std::string_view name) const {
  const Parameters& parameters = state_->engine.parameters();
  return parameters.value(parameters.at(name));
}

void MultiLayerNetwork::set_parameter(std::string_view name, TensorView values) {
  Parameters& parameters = state_->engine.parameters();
  parameters.set_value(parameters.at(name), values);
}

WeightReport MultiLayerNetwork::load_weights(const std::filesystem::path& path) {
  const NamedTensors tensors = read_weights(path, state_->engine.graph());
  return naming(path.string(),
                [&] { return take_weights(state_->engine, tensors, Head::must_fit); });
}

bool MultiLayerNetwork::has_finite_parameters() const {
  return state_->engine.parameters().are_finite();
}

Task MultiLayerNetwork::task() const { return state_->task; }
void MultiLayerNetwork::set_task(TaskKind kind) { state_->task = state_->task.as(kind); }

const std::vector<std::string>& MultiLayerNetwork::class_names() const& {
  return state_->class_names;
}

void MultiLayerNetwork::set_class_names(std::vector<std::string> names) {
  names = checked_class_names(state_->task, std::move(names));
  require_storable(names);
  state_->class_names = std::move(names);
}

const Preprocessing& MultiLayerNetwork::preprocessing() const& { return state_->preprocessing; }

void MultiLayerNetwork::set_preprocessing(Preprocessing preprocessing) {
  check_fit(preprocessing, state_->engine.graph());
  require_storable(preprocessing);
  state_->preprocessing = std::move(preprocessing);
}

const NetworkConfig& MultiLayerNetwork::config() const& { return state_->engine.graph().config(); }

TrainingProgress MultiLayerNetwork::progress() const {
  const NetworkProgress& progress = state_->engine.progress();
  return {progress.iteration, progress.epoch, progress.batch};
}

Index MultiLayerNetwork::skipped_steps() const {
  return state_->engine.progress().loss_scale.skipped_steps;
}

double MultiLayerNetwork::loss_scale() const { return state_->engine.loss_scale(); }

Index MultiLayerNetwork::threads() const { return state_->engine.blueprint().threads; }
Precision MultiLayerNetwork::precision() const { return state_->engine.blueprint().precision; }

std::vector<std::string> MultiLayerNetwork::warnings() const {
  std::vector<std::string> lines = state_->engine.blueprint().warnings;
  lines.insert(lines.end(), state_->notices.begin(), state_->notices.end());
  return lines;
}

void MultiLayerNetwork::require_memory_for(Index batch_size) {
  if (batch_size < 1) {
    throw InputError(fmt::format("the batch size is {}; make it at least 1", batch_size));
  }
  (void)state_->engine.plan(training_key(state_->engine.graph(), batch_size));
}

void MultiLayerNetwork::release_memory() { state_->engine.release_memory(); }

void MultiLayerNetwork::join(std::shared_ptr<Team> team, RankStatistics statistics) {
  if (!team) throw InputError("the team is null; make one with <lamina/mpi.hpp>");
  state_->solver.join(team, statistics == RankStatistics::global);
  state_->shared_team = std::move(team);
  state_->rank_statistics = statistics;
}

Team* MultiLayerNetwork::team() const { return state_->team(); }

void MultiLayerNetwork::copy_from_leader() {
  Ranks* ranks = state_->solver.ranks();
  if (ranks == nullptr) return;
  ranks->copy_from_leader();
  const std::optional<TaskKind> own = state_->task.kind();
  const std::string kind = ranks->team().exchange("the task", own ? name_of(*own) : "").front();
  const auto kinds = names_of(TaskKind{});
  const auto found = std::ranges::find(kinds, kind);
  state_->task = state_->engine.graph().task();
  if (found != kinds.end()) set_task(static_cast<TaskKind>(found - kinds.begin()));
}

}  // namespace lamina
