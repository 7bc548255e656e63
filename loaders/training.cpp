#include <utility>

#include <lamina/loaders.hpp>
#include "loaders/opened_data.hpp"
#include "nn/runtime/engine.hpp"

namespace lamina {
namespace {

/// Keeps the examples alive for as long as their batches are read.
class OwningIterator final : public DataSetIterator {
 public:
  OwningIterator(std::unique_ptr<const Examples> examples, const BatchOptions& options)
      : examples_(std::move(examples)), batches_(examples_->training_batches(options)) {}

  void reset(Index epoch) override { batches_->reset(epoch); }
  bool next(DataSet& batch) override { return batches_->next(batch); }
  void skip(Index batches) override { batches_->skip(batches); }

 private:
  std::unique_ptr<const Examples> examples_;
  std::unique_ptr<DataSetIterator> batches_;
};

}  // namespace

std::unique_ptr<DataSetIterator> training_batches(MultiLayerNetwork& network,
                                                  const Config& config) {
  if (!config.data.train) throw InputError("data.train: there is no training data; add it");
  Config for_network = config;
  for_network.network = network.config();
  OpenedData data = open_data(for_network);
  data.attach_to(network);
  return std::make_unique<OwningIterator>(
      std::move(data.train),
      BatchOptions{config.training.batch_size, config.training.shuffle, network.config().seed,
                   share_in(engine_of(network).team())});
}

Evaluation evaluate(const MultiLayerNetwork& model, const DataConfig& data) {
  const RuntimeConfig runtime{.threads = engine_of(model).blueprint().threads};
  return model.evaluate(*open_test_data(model, data, runtime)
                             .test->batches_in_order(share_in(engine_of(model).team())));
}

}  // namespace lamina
