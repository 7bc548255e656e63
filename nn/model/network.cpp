#include <lamina/network.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/team.hpp"
#include "core/text.hpp"
#include "nn/model/model_file.hpp"
#include "nn/model/output_watcher.hpp"
#include "nn/model/weights.hpp"
#include "nn/runtime/batch.hpp"
#include "nn/runtime/engine.hpp"
#include "nn/tasks/task.hpp"

namespace lamina {
namespace {

/// Copies each layer's output as it is made.
class OutputCollector final : public Probe {
 public:
  OutputCollector(const Graph& graph, NamedTensors& outputs) : graph_(graph), outputs_(outputs) {}

  void call(const StepCall& call) override {
    call.run();
    if (call.step.layers.size() == 0) return;
    outputs_[graph_.layers()[call.step.layers.begin].name] =
        read_value(call.plan, call.step.output, call.memory.output);
  }

 private:
  const Graph& graph_;
  NamedTensors& outputs_;
};

[[noreturn]] void fail_as_empty() {
  throw InputError("the iterator gave no batches; check that its reset() starts a new pass");
}

/// Copies one layer's output to the next rows of `outputs`, and runs nothing after it.
class OneOutput final : public Probe {
 public:
  OneOutput(Index layer, Tensor& outputs) : layer_(layer), next_(outputs.bytes().data()) {}

  void call(const StepCall& call) override {
    if (&call.step == call.plan.steps.data()) is_done_ = false;
    if (is_done_) return;
    call.run();
    is_done_ = call.step.layers.end == layer_ + 1;
    if (!is_done_) return;
    read_value(call.plan, call.step.output, call.memory.output, part_);
    next_ = std::ranges::copy(part_.bytes(), next_).out;
  }

 private:
  Index layer_;
  std::byte* next_;
  Tensor part_;
  bool is_done_ = false;
};

}  // namespace

Engine& engine_of(MultiLayerNetwork& network) { return *network.engine_; }
const Engine& engine_of(const MultiLayerNetwork& network) { return *network.engine_; }

const Preprocessing& preprocessing_of(const MultiLayerNetwork& network) {
  return *network.preprocessing_;
}

void set_preprocessing(MultiLayerNetwork& network, Preprocessing preprocessing) {
  if (preprocessing.images) check_fit(*preprocessing.images, network.config().input);
  if (preprocessing.table) check_fit(*preprocessing.table, network.config().input);
  require_storable(preprocessing);
  network.preprocessing_ = std::make_shared<Preprocessing>(std::move(preprocessing));
}

MultiLayerNetwork::MultiLayerNetwork(std::unique_ptr<Engine> engine)
    : engine_(std::move(engine)),
      class_names_(numbered_classes(class_count(output_layer(config())))),
      preprocessing_(std::make_shared<Preprocessing>()) {}

MultiLayerNetwork::MultiLayerNetwork(const NetworkConfig& config, const RuntimeConfig& runtime)
    : MultiLayerNetwork(std::make_unique<Engine>(Blueprint(config, runtime))) {
  engine_->parameters().initialise(config.seed);
}

MultiLayerNetwork::MultiLayerNetwork(MultiLayerNetwork&& other) noexcept = default;
MultiLayerNetwork& MultiLayerNetwork::operator=(MultiLayerNetwork&& other) noexcept = default;
MultiLayerNetwork::~MultiLayerNetwork() = default;

MultiLayerNetwork MultiLayerNetwork::load(const std::filesystem::path& path,
                                          const RuntimeConfig& runtime) {
  Model model = read_model(path);
  MultiLayerNetwork network(std::make_unique<Engine>(Blueprint(model.network, runtime)));
  naming(path.string(), [&] {
    restore_tensors(*network.engine_, model.tensors);
    network.set_class_names(std::move(model.class_names));
    set_preprocessing(network, std::move(model.preprocessing));
  });
  network.engine_->progress() = model.progress;
  return network;
}

void MultiLayerNetwork::save(const std::filesystem::path& path) const { write_model(path, *this); }

MultiLayerNetwork MultiLayerNetwork::clone() const {
  MultiLayerNetwork copy(std::make_unique<Engine>(engine_->blueprint()));
  restore_tensors(*copy.engine_, tensors_of(*engine_));
  copy.engine_->progress() = engine_->progress();
  copy.class_names_ = class_names_;
  copy.preprocessing_ = preprocessing_;
  return copy;
}

double MultiLayerNetwork::fit(const DataSet& batch) {
  IterationReport report;
  together(engine_->team(), [&] {
    report = engine_->train(batch);
    for (const auto& listener : listeners_) listener->on_iteration(*this, report);
  });
  return report.score;
}

void MultiLayerNetwork::fit(DataSetIterator& data, Index epochs) {
  Engine::Progress& progress = engine_->progress();
  together(engine_->team(), [&] {
    if (epochs < 0) {
      throw InputError(fmt::format("cannot train for {} epochs; give 0 or more", epochs));
    }
    for (Index done = 0; done < epochs; ++done) {
      engine_->train_rest_of_epoch(data, [&](const IterationReport& report) {
        for (const auto& listener : listeners_) listener->on_iteration(*this, report);
      });
      if (progress.batch == 0) fail_as_empty();
      progress.end_epoch();
      for (const auto& listener : listeners_) listener->on_epoch_end(*this, progress.epoch - 1);
    }
  });
}

void MultiLayerNetwork::add_listener(std::shared_ptr<TrainingListener> listener) {
  if (!listener) throw InputError("the listener is null; make one with std::make_shared");
  listeners_.push_back(std::move(listener));
}

Tensor MultiLayerNetwork::output(TensorView features) const {
  Tensor result({engine_->check(features), engine_->graph().classes()}, config().dtype);
  engine_->infer({.features = features, .output = result.bytes().data()});
  return result;
}

Tensor MultiLayerNetwork::output(TensorView features, std::string_view layer) const {
  const Layer& wanted = engine_->graph().layer_named(layer);
  const Blocks parts(engine_->check(features), inference_batch(engine_->graph()));
  Tensor result(wanted.output_shape.batched(parts.total()), config().dtype);
  OneOutput probe(wanted.index, result);
  for (Index i = 0; i < parts.count(); ++i) {
    engine_->run({.batch = parts[i].size(), .fuse = false},
                 {.features = features.rows(parts[i].begin, parts[i].size()), .probe = &probe});
  }
  return result;
}

NamedTensors MultiLayerNetwork::activations(TensorView features, Mode mode) const {
  NamedTensors outputs;
  OutputCollector collector(engine_->graph(), outputs);
  engine_->run({.batch = engine_->check(features), .mode = mode, .fuse = false},
               {.features = features, .probe = &collector});
  return outputs;
}

double MultiLayerNetwork::score(const DataSet& data, Mode mode) const {
  const Index examples = engine_->check(data.features, data.labels);
  const Pass pass{data.features, data.labels};
  const double loss = mode == Mode::inference
                          ? engine_->infer(pass)
                          : engine_->run({.batch = examples, .mode = mode}, pass);
  return loss + engine_->parameters().penalty();
}

Gradients MultiLayerNetwork::gradients(const DataSet& batch) const {
  return engine_->gradients(PlanKey::training(engine_->check(batch.features, batch.labels)), batch);
}

bool MultiLayerNetwork::add_to(Evaluation& evaluation, const DataSet& data,
                               OutputWatcher* watcher) const {
  const Index before = evaluation.examples();
  engine_->infer_labelled(data, [&](TensorView outputs, TensorView labels, double mean_loss) {
    evaluation.add(outputs, labels, mean_loss);
    if (watcher != nullptr) watcher->see(outputs, labels);
  });
  return evaluation.examples() > before;
}

Evaluation MultiLayerNetwork::empty_evaluation() const {
  return {output_layer(config()), engine_->parameters().penalty(),
          preprocessing_->label_scaling().std};
}

Evaluation MultiLayerNetwork::evaluate(const DataSet& data) const {
  Evaluation evaluation = empty_evaluation();
  together(engine_->team(), [&] {
    if (!add_to(evaluation, data, nullptr))
      throw InputError("no rank has an example; give at least one");
  });
  return evaluation;
}

Evaluation MultiLayerNetwork::evaluate(DataSetIterator& data) const {
  return evaluate_watched(*this, data, nullptr);
}

Evaluation evaluate_watched(const MultiLayerNetwork& network, DataSetIterator& data,
                            OutputWatcher* watcher) {
  Evaluation evaluation = network.empty_evaluation();
  Team* team = network.engine_->team();
  together(team, [&] {
    data.reset(0);
    for_batches(data, team,
                [&](const DataSet& batch) { return network.add_to(evaluation, batch, watcher); });
    if (evaluation.examples() == 0) fail_as_empty();
  });
  return evaluation;
}

std::vector<std::string> MultiLayerNetwork::parameter_names() const {
  std::vector<std::string> names;
  for (const Parameters::Entry& entry : engine_->parameters().entries()) {
    names.push_back(entry.name);
  }
  return names;
}

Tensor MultiLayerNetwork::parameter(std::string_view name) const {
  return engine_->parameters().value(engine_->parameters().at(name));
}

void MultiLayerNetwork::set_parameter(std::string_view name, TensorView values) {
  engine_->parameters().set_value(engine_->parameters().at(name), values);
}

WeightReport MultiLayerNetwork::load_weights(const std::filesystem::path& path) {
  const NamedTensors tensors = read_weights(path);
  return naming(path.string(), [&] { return take_weights(*engine_, tensors, Head::must_fit); });
}

void MultiLayerNetwork::set_class_names(std::vector<std::string> names) {
  if (names.size() == 1 && is_single_sigmoid(output_layer(config()))) {
    // One name is the output's. "0" is what format version 1 stored when there was none.
    names = names[0] == "0" ? std::vector<std::string>{"0", "1"}
                            : std::vector{"not " + names[0], names[0]};
  }
  if (names.size() != class_names_.size()) {
    throw InputError(
        fmt::format("the network has {} classes, but {} names were given; give one each",
                    class_names_.size(), names.size()));
  }
  require_storable(names);
  class_names_ = std::move(names);
}

const NetworkConfig& MultiLayerNetwork::config() const { return engine_->graph().config(); }
Index MultiLayerNetwork::iteration() const { return engine_->progress().iteration; }
Index MultiLayerNetwork::epoch() const { return engine_->progress().epoch; }

}  // namespace lamina
