#pragma once

// What tests watch and interrupt a run with.

#include <functional>
#include <string>
#include <vector>

#include <lamina/training.hpp>

namespace lamina::test {

/// It is no std::exception.
struct Interruption {};

/// Stops a run, or throws, the nth time that it hears of one kind of event.
class Interrupter final : public TrainingListener {
 public:
  Interrupter(std::string event, int nth, bool throws)
      : event_(std::move(event)), left_(nth), throws_(throws) {}

  void on_epoch_begin(const MultiLayerNetwork& /*network*/, Index /*epoch*/) override {
    hear("epoch's start");
  }
  void on_iteration(const MultiLayerNetwork& /*network*/,
                    const IterationReport& /*report*/) override {
    hear("step");
  }
  void on_evaluation(const MultiLayerNetwork& /*network*/,
                     const EvaluationReport& /*report*/) override {
    hear("evaluation");
  }
  void on_epoch_end(const MultiLayerNetwork& /*network*/, Index /*epoch*/) override {
    hear("epoch's end");
  }
  [[nodiscard]] bool wants_to_stop() const override { return left_ <= 0 && !throws_; }

  void hear(std::string_view event) {
    if (event == event_ && --left_ == 0 && throws_) throw Interruption{};
  }

 private:
  std::string event_;
  int left_;
  bool throws_;
};

/// Calls a function before each batch.
class WatchedBatches final : public DataSetIterator {
 public:
  WatchedBatches(DataSet data, std::function<void()> before_batch)
      : batches_(std::move(data), {.batch_size = 8, .shuffle = false}),
        before_batch_(std::move(before_batch)) {}

  void reset(Index epoch) override { batches_.reset(epoch); }
  bool next(DataSet& batch) override {
    before_batch_();
    return batches_.next(batch);
  }

 private:
  InMemoryIterator batches_;
  std::function<void()> before_batch_;
};

class Transcript final : public RunObserver {
 public:
  void on_notice(std::string_view message) override { text += std::string(message) + "\n"; }
  void on_warning(std::string_view message) override { on_notice(message); }
  void on_epoch(const EpochReport& report) override { epochs.push_back(report); }

  std::string text;
  std::vector<EpochReport> epochs;
};

}  // namespace lamina::test
