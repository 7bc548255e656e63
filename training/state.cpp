#include "training/state.hpp"

#include <fmt/core.h>

#include <lamina/error.hpp>
#include "nn/config/config_json.hpp"

namespace lamina::training {
namespace {

constexpr Index state_version = 2;
constexpr Bounds any_count{.low = 0, .high = 0x1p53};

void check_version(const Json& json) {
  Index version = 0;
  Object object(Field::reader(json, "run"));
  object.required("version", version, size_from_one);
  if (version > state_version) {
    throw InputError(fmt::format(
        "the checkpoint has version {}, and this Lamina resumes up to {}; use a newer Lamina, or "
        "start a new run with this file as training.weights",
        version, state_version));
  }
}

}  // namespace

}  // namespace lamina::training

// A field list is in the namespace of its type, where it is looked for.
namespace lamina {

static void fields(Object& object, PlateauState& plateau) {
  object.required("factor", plateau.factor, non_negative);
  object.optional("best", plateau.best);
  object.required("epochs_without_gain", plateau.epochs_without_gain, training::any_count);
}

}  // namespace lamina

namespace lamina::training {

static void fields(Object& object, RatedEpoch& result) {
  object.required("epoch", result.epoch, any_count);
  object.required("iterations", result.iterations, any_count);
  object.required("score", result.score);
  object.optional("accuracy", result.accuracy);
  object.optional("mean_iou", result.mean_iou);
  object.optional("figure", result.figure);
}

static void fields(Object& object, RunState& state) {
  Index version = state_version;
  object.required("version", version, size_from_one);
  object.required("finished", state.finished);
  object.required("metrics_bytes", state.logs.metrics, any_count);
  object.required("events_bytes", state.logs.events, any_count);
  object.required("last_epoch_score", state.last_epoch_score);
  object.required("epoch_score", state.epoch_score);
  object.optional("best", state.validation.best);
  object.optional("last_gain", state.validation.last_gain);
  object.required("epochs_without_gain", state.validation.epochs_without_gain, any_count);
  // Version 1 has none of these.
  object.optional("first_epoch", state.first_epoch, any_count);
  object.optional("epoch_examples", state.epoch_examples, any_count);
  object.optional("plateau", state.plateau);
  object.optional("average_updates", state.average_updates, any_count);
  object.optional("frozen_epochs", state.frozen_epochs, any_count);
  object.optional_if("member", state.member > 0, state.member, any_count);
  object.optional_if("cached", state.is_cached, state.is_cached);
}

RunState RunState::from_json(const std::string& text) {
  Json json = parse_json(text);
  check_version(json);
  Json setup = std::move(json["setup"]);
  json.erase("setup");
  auto state = read_fields<RunState>(json, "run");
  Field::reader(setup, "run.setup").as_object();
  state.setup = std::move(setup);
  return state;
}

std::string RunState::to_json() const {
  Json json;
  write_fields(*this, json);
  json["setup"] = setup;
  return dump_json(json);
}

}  // namespace lamina::training
