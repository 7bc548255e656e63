#include "training/store.hpp"

#include <stdexcept>

#include "nn/model/ensemble.hpp"
#include "nn/model/model_file.hpp"

namespace lamina::training {
namespace {

/// Tells the observer that weights are being saved, for as long as it lives.
class SavingNotice {
 public:
  explicit SavingNotice(RunObserver& observer) : observer_(observer) { observer_.on_saving(true); }
  SavingNotice(const SavingNotice&) = delete;
  SavingNotice& operator=(const SavingNotice&) = delete;
  ~SavingNotice() { observer_.on_saving(false); }

 private:
  RunObserver& observer_;
};

}  // namespace

MultiLayerNetwork with_average_weights(const RunWeights& weights) {
  MultiLayerNetwork model = weights.network.clone();
  if (weights.average != nullptr) model.move_toward(*weights.average, 1);
  return model;
}

void RunStore::open_journal(const RunState& state, bool with_events) {
  journal_.emplace(files(), surviving(files(), state.logs, observer_),
                   with_events || state.logs.events > 0, observer_);
}

Journal& RunStore::journal() {
  if (!journal_) throw std::logic_error("the run's journal is not open");
  return *journal_;
}

History RunStore::history() const {
  return journal_ ? journal_->history() : read_history(files(), observer_);
}

void RunStore::save_checkpoint(const RunWeights& weights, RunState& state) {
  const SavingNotice notice(observer_);
  if (journal_) state.logs = journal_->sync();
  write_model(files().checkpoint(), weights.network, state.to_json(), weights.average,
              weights.members);
}

void RunStore::save_as_model(const std::filesystem::path& path, const RunWeights& weights) const {
  const SavingNotice notice(observer_);
  if (!weights.members.empty())
    return write_model(path, ensemble_model(weights.network, weights.members));
  if (weights.average == nullptr) return weights.network.save(path);
  with_average_weights(weights).save(path);
}

void RunStore::save_report(std::string_view html) const {
  AtomicFile file(files().report());
  file.write(html);
  file.commit();
}

void RunStore::finish(const RunWeights& weights, RunState& state) {
  const SavingNotice notice(observer_);
  (void)journal().sync();
  state.finished = true;
  write_model(files().checkpoint(), weights.network, state.to_json(), weights.average,
              weights.members);
}

}  // namespace lamina::training
