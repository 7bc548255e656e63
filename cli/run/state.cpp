#include "cli/run/state.hpp"

#include <fmt/core.h>

#include <lamina/error.hpp>
#include "nn/config/config_json.hpp"

namespace lamina::cli {
namespace {

constexpr Index state_version = 1;
constexpr Bounds any_count{.low = 0, .high = 0x1p53};

void check_version(const Json& json) {
  Index version = 0;
  Object object(Field::reader(json, "run"));
  object.required("version", version, size_from_one);
  if (version > state_version) {
    throw InputError(fmt::format(
        "the checkpoint has version {}, and this Lamina resumes up to {}; use a newer Lamina, or "
        "start a new run with this file as --weights",
        version, state_version));
  }
}

}  // namespace

static void fields(Object& object, EpochResult& result) {
  object.required("epoch", result.epoch, any_count);
  object.required("iterations", result.iterations, any_count);
  object.required("score", result.score);
  object.optional("accuracy", result.accuracy);
}

static void fields(Object& object, RunState& state) {
  Index version = state_version;
  object.required("version", version, size_from_one);
  object.required("finished", state.finished);
  object.required("metrics_bytes", state.logs.metrics, any_count);
  object.required("events_bytes", state.logs.events, any_count);
  object.required("last_epoch_score", state.last_epoch_score);
  object.required("epoch_score", state.epoch_score);
  object.optional("best", state.standing.best);
  object.optional("last_gain", state.standing.last_gain);
  object.required("epochs_without_gain", state.standing.epochs_without_gain, any_count);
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

}  // namespace lamina::cli
