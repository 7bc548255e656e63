// LEGACY: for callers that have not moved to the public functions yet.

#include "nn/model/batch_reader.hpp"
#include "nn/model/network_state.hpp"
#include "nn/model/output_watcher.hpp"
#include "nn/tasks/task.hpp"

namespace lamina {

const Preprocessing& preprocessing_of(const MultiLayerNetwork& network) {
  return network.preprocessing();
}
void set_preprocessing(MultiLayerNetwork& network, Preprocessing preprocessing) {
  network.set_preprocessing(std::move(preprocessing));
}
Evaluation evaluate_watched(const MultiLayerNetwork& network, DataSetIterator& data,
                            OutputWatcher* watcher) {
  return network.evaluate(data, [&](TensorView outputs, TensorView labels) {
    if (watcher != nullptr) watcher->see(outputs, labels);
  });
}
void stage_targets(TensorView labels, Index classes, DType dtype, Tensor& targets) {
  Task::regression(classes).targets(labels, dtype, targets);
}
Index class_of(TensorView labels, Index classes, Index example) {
  Tensor row;
  stage_targets(labels.rows(example, 1), classes, DType::float64, row);
  return std::ranges::max_element(row.values<double>()) - row.values<double>().begin();
}
void Engine::join(std::shared_ptr<Team> team, bool shares_statistics) {
  legacy->solver.join(std::move(team), shares_statistics);
}
Team* Engine::team() const { return legacy->team(); }
void Engine::copy_from_leader() { legacy->solver.ranks()->copy_from_leader(); }
void Engine::train_rest_of_epoch(DataSetIterator& data, const AfterStep& after_step) {
  data.reset(progress_.epoch);
  if (progress_.batch > 0) data.skip(progress_.batch);
  for (BatchReader reader(data, team()); reader.next();) {
    const auto report = legacy->solver.try_step(reader.batch());
    if (!report) break;
    ++progress_.batch;
    after_step(*report);
  }
}

}  // namespace lamina
