#include "cli/run/store.hpp"

#include "cli/run/signals.hpp"
#include "nn/model/model_file.hpp"

namespace lamina::cli {

void RunStore::open_journal(const RunState& state, bool with_events) {
  journal_.emplace(files(), surviving(files(), state.logs), with_events || state.logs.events > 0);
}

void RunStore::save_checkpoint(const MultiLayerNetwork& network, RunState& state) {
  const TimeToSave time;
  if (journal_) state.logs = journal_->sync();
  write_model(files().checkpoint(), network, state.to_json());
}

void RunStore::save_best(const MultiLayerNetwork& network) const {
  const TimeToSave time;
  network.save(files().best());
}

void RunStore::save_model(const MultiLayerNetwork& network) const {
  const TimeToSave time;
  network.save(files().model());
}

void RunStore::save_report(std::string_view html) const {
  AtomicFile file(files().report());
  file.write(html);
  file.commit();
}

void RunStore::finish(const MultiLayerNetwork& network, RunState& state) {
  const TimeToSave time;
  (void)journal().sync();
  state.finished = true;
  write_model(files().checkpoint(), network, state.to_json());
}

}  // namespace lamina::cli
