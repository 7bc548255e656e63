#pragma once

#include <fmt/format.h>

#include <memory>
#include <sstream>
#include <string>
#include <vector>

#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include <lamina/loaders.hpp>
#include <lamina/propose.hpp>
#include <lamina/training.hpp>
#include "core/random.hpp"
#include "loaders/opened_data.hpp"
#include "tests/support/files.hpp"
#include "tests/support/tables.hpp"

namespace lamina::test {

using Catch::Contains;

/// One file, from `propose` through training to prediction.
class Job : public TempFolder {
 public:
  /// Writes the file and c.json. What it finds goes to `said`.
  Config init(std::string_view name, std::string_view content, ProposeOptions options = {}) {
    write(name, content);
    options.out = *this / "c.json";
    const Proposal proposal = propose(*this / name, options);
    said = proposal.findings_text;
    written = Json::parse(proposal.config_json);
    return Config::load(options.out, {"runtime.threads=1"});
  }

  [[nodiscard]] MultiLayerNetwork trained(const Config& config) const {
    return MultiLayerNetwork::load(train(config, {.out = *this / "run"}).model, config.runtime);
  }

  // What these two warn of goes to `said`.
  Predictions predict(const MultiLayerNetwork& model, std::string_view table) {
    write("new.csv", table);
    return predict_files(model, {*this / "new.csv"}, {.on_warning = listener()});
  }
  Evaluation score(const MultiLayerNetwork& model, std::string_view content,
                   std::string_view name = "new.csv") {
    write(name, content);
    return evaluate(model, {.train = data_source_at(*this / name)}, {}, {.on_warning = listener()});
  }

  [[nodiscard]] std::string report() const { return read_file(*this / "run/report.html"); }
  [[nodiscard]] std::vector<Json> validations() const {
    std::vector<Json> found;
    std::istringstream lines(read_file(*this / "run/metrics.jsonl"));
    for (std::string line; std::getline(lines, line);) {
      if (Json json = Json::parse(line); json.contains("evaluation")) found.push_back(json);
    }
    return found;
  }

  /// A run that stops within its second epoch, and is resumed, ends as an unbroken one does.
  void check_resumes(Config config) const {
    struct Stopper final : TrainingListener {
      void on_iteration(const MultiLayerNetwork& /*network*/,
                        const IterationReport& step) override {
        has_enough = step.epoch > 0;
      }
      [[nodiscard]] bool wants_to_stop() const override { return has_enough; }
      bool has_enough = false;
    };
    config.training.epochs = 3;
    const TrainResult unbroken = train(config, {.out = *this / "unbroken"});
    config.runtime.threads = 2;
    REQUIRE_FALSE(
        train(config, {.out = *this / "resumed", .listeners = {std::make_shared<Stopper>()}})
            .finished);
    const TrainResult resumed = train(config, {.out = *this / "resumed", .resume = true});
    CHECK((read_file(resumed.model) == read_file(unbroken.model)));
  }

  /// The labels of three ranks' shares add up to those of the whole batch.
  static void check_shares(const Config& config) {
    const OpenedData data = open_data(config);
    const auto labels_of = [&](Share share) {
      DataSet batch;
      REQUIRE(data.train->training_batches({.batch_size = 8, .share = share})->next(batch));
      return std::vector(batch.labels.bytes().begin(), batch.labels.bytes().end());
    };
    std::vector<std::byte> joined;
    for (Index rank = 0; rank < 3; ++rank) {
      std::ranges::copy(labels_of({rank, 3}), std::back_inserter(joined));
    }
    CHECK((joined == labels_of({})));
  }

  std::string said;
  Json written;

 private:
  std::function<void(const std::string&)> listener() {
    said.clear();
    return [this](const std::string& warning) { said += warning + "\n"; };
  }
};

}  // namespace lamina::test
