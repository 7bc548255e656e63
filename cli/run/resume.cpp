#include "cli/run/resume.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "cli/console.hpp"
#include "cli/run/differences.hpp"
#include "data/data_fields.hpp"
#include "nn/config/config_json.hpp"
#include "nn/model/model_file.hpp"

namespace lamina::cli {
namespace {

[[noreturn]] void refuse(const std::filesystem::path& checkpoint, const Differences& changes) {
  throw InputError(fmt::format(
      "{}: cannot resume, because the run has changed: {}. Undo that, or start a new run without "
      "--resume, with this file as --weights if it fits",
      checkpoint.string(), describe(changes, "{} was {} and is {}")));
}

RunState state_in(const Model& model) {
  if (model.run.empty()) {
    throw InputError(
        "this is a model and not a checkpoint; start a new run without --resume, with it as "
        "--weights");
  }
  return RunState::from_json(model.run);
}

}  // namespace

Json setup_of(const Config& config, const OpenedData& data) {
  const TrainingConfig& training = config.training;
  Json fingerprint = data.fingerprint();
  if (config.data.images.augment != Augmentation{}) {
    Json section;
    write_fields(config.data, section);
    fingerprint["images"]["augment"] = section["images"]["augment"];
  }
  // It is learnt from the data, and its changes would crowd out their cause.
  Json preprocessing = std::move(fingerprint["preprocessing"]);
  fingerprint.erase("preprocessing");
  fingerprint["preprocessing"] = std::move(preprocessing);
  const Json setup{{"training",
                    {{"batch_size", training.batch_size},
                     {"shuffle", training.shuffle},
                     {"best_by", name_of(training.best_by)}}},
                   {"data", fingerprint}};
  return Json::parse(dump_json(setup));  // as it comes back from a file
}

RunState resume(const std::filesystem::path& checkpoint, const Json& setup,
                MultiLayerNetwork& network) {
  const Model model = read_model_without_tensors(checkpoint);
  RunState state = naming(checkpoint.string(), [&] { return state_in(model); });
  Differences changes;
  compare("network", parse_json(model.network.to_json()), parse_json(network.config().to_json()),
          changes);
  for (const auto& section : setup.items()) {
    compare(section.key(), state.setup[section.key()], section.value(), changes);
  }
  // The test data decides nothing in training, so it is no reason to lose a run.
  const auto is_harmless = [](const Difference& change) {
    return change.path.starts_with("data.test");
  };
  if (!std::ranges::all_of(changes, is_harmless)) refuse(checkpoint, changes);
  if (!changes.empty()) {
    log_warning(
        fmt::format("the test data has changed: {}", describe(changes, "{} was {} and is {}")));
    state.setup = setup;
    state.finished = false;
  }
  Engine& engine = engine_of(network);
  restore_tensors(engine, checkpoint);
  engine.progress() = model.progress;
  return state;
}

}  // namespace lamina::cli
