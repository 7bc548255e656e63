// The commands that need no network's handle.

#include <filesystem>

#include "bindings/c/arguments.hpp"
#include "bindings/c/boundary.hpp"
#include "bindings/c/result.hpp"
#include "bindings/c/run_relay.hpp"
#include "commands/conversion.hpp"
#include "commands/info.hpp"
#include "commands/init.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "training/in_memory.hpp"
#include "training/propose/frame.hpp"

namespace lamina::c {
namespace {

TrainOptions relayed_to(Call& call) {
  const auto relay = std::make_shared<RunRelay>(call);
  return {.listeners = {relay}, .observer = relay};
}

/// One of `names`, or else empty.
void list_choice(Object& object, std::string_view key, std::string& value,
                 std::initializer_list<std::string_view> names) {
  object.optional(key, value);
  std::size_t unused = 0;
  if (object.field().has(key)) object.field().member(key).transfer_choice(unused, names);
}

/// A list of names, or one alone.
void list_names(Object& object, std::string_view key, std::vector<std::string>& names) {
  if (object.field().has(key) && object.field().member(key).is_string()) {
    object.optional(key, names.emplace_back());
  } else {
    object.optional(key, names);
  }
}

void list_table_options(Object& object, ProposeOptions& options) {
  std::vector<std::string> labels;
  list_names(object, "label", labels);
  if (!labels.empty()) {
    options.label = labels.front();
    options.more_labels = {labels.begin() + 1, labels.end()};
  }
  std::string task;
  list_choice(object, "task", task, {"classification", "regression"});
  if (!task.empty()) options.is_regression = task == "regression";
  list_names(object, "text", options.text);
  object.optional("sequence", options.sequence);
  object.optional("forecast", options.forecast, size_from_one);
  object.optional("group", options.group);
  object.optional("time", options.time);
  object.optional("threads", options.threads, Bounds{.low = 1, .high = limits::threads});
  object.optional("overrides", options.overrides);
}

void list_image_options(Object& object, ProposeOptions& options) {
  object.optional("images", options.images);
  object.optional("masks", options.masks);
  object.optional("targets", options.targets);
  list_names(object, "unlabelled", options.unlabelled);
  object.optional("tiles", options.tiles);
  object.optional("pretrained", options.pretrained);
  object.optional("unfreeze", options.unfreeze);
}

ResultParts parts_of(const Proposal& proposal, const std::string& out) {
  // These are Lamina's own, and may be larger than a user's JSON is allowed to be.
  Json findings = Json::parse(proposal.findings_json);
  findings["config"] = out.empty() ? Json::parse(proposal.config_json) : Json(out);
  std::string text = proposal.findings_text;
  if (!proposal.backup.empty()) {
    findings["backup"] = proposal.backup.string();
    text += "\nkept the earlier config as " + printable(proposal.backup.string());
  }
  return {.json = dump_json(findings, 2), .text = text};
}

ResultParts parts_of_run_in_memory(const TrainResult& result) {
  Json json = Json::parse(result.to_json());
  for (const char* path : {"model", "report"}) json.erase(path);
  return {.json = dump_json(json, 2), .text = result.validation_summary};
}

}  // namespace
}  // namespace lamina::c

using namespace lamina;
using namespace lamina::c;

lamina_status lamina_train(const char* config, const char* out, const char* options,
                           lamina_monitor* monitor, lamina_result** result) {
  return guarded([&] {
    const ResultPlace place(result, ResultPlace::Need::optional);
    const ConfigSource source(config);
    Call call(monitor, "reading the data");
    TrainOptions settings = relayed_to(call);
    settings.out = text_of(out, "out");
    if (!source.path().empty()) settings.name = std::filesystem::path(source.path()).filename();
    std::filesystem::path weights;
    Overrides overrides;
    read_options(options, [&](Object& object) {
      object.optional("resume", settings.resume);
      object.optional("weights", weights);
      object.optional("tensorboard", settings.tensorboard);
      object.optional("overrides", overrides);
    });
    Config whole = source.load(call, overrides);
    if (!weights.empty()) whole.training.weights = weights;
    const TrainResult run = train(whole, settings);
    const char* start = run.finished ? "" : "the run was stopped; resume it to go on\n";
    place.give({.json = run.to_json(), .text = start + run.to_text()});
  });
}

lamina_status lamina_train_rows(const char* config, const lamina_rows* rows, const char* options,
                                lamina_monitor* monitor, lamina_result** result,
                                lamina_network** network) {
  return guarded([&] {
    if (network != nullptr) *network = nullptr;
    const ResultPlace place(result, ResultPlace::Need::optional);
    lamina_network*& handle = cleared(network, "network");
    Overrides overrides;
    read_options(options, [&](Object& object) { object.optional("overrides", overrides); });
    Call call(monitor, "reading the data");
    Config whole = ConfigSource(config).load(call, overrides);
    std::optional<DataSource>& source = whole.data.train;
    if (!source || source->type != DataFormat::csv || !source->images.empty()) {
      throw InputError(
          R"(data.train: the rows stand for its table; give {"type": "csv", "path": "rows", )"
          R"("label": <column>}, or let lamina_propose_rows write the config)");
    }
    source->frame = std::make_shared<Frame>(frame_of(rows));
    auto [run, model] = training::train_in_memory(whole, relayed_to(call));
    if (!model || call.is_cancelled()) throw Cancelled{};
    std::unique_ptr<lamina_network, decltype(&lamina_network_free)> made(
        make_handle<SharedNetwork>(std::move(*model)), lamina_network_free);
    place.give(parts_of_run_in_memory(run));
    handle = made.release();
  });
}

lamina_status lamina_propose(const char* data, const char* out, const char* options,
                             lamina_monitor* monitor, lamina_result** result) {
  return guarded([&] {
    const ResultPlace place(
        result, out == nullptr ? ResultPlace::Need::required : ResultPlace::Need::optional);
    ProposeOptions settings{.out = out == nullptr ? "" : out};
    read_options(options, [&](Object& object) {
      list_table_options(object, settings);
      list_image_options(object, settings);
      object.optional("minutes", settings.minutes, positive);
    });
    Call call(monitor, "choosing a network for the data");
    place.give(parts_of(commands::init(call, text_of(data, "data"), settings), settings.out));
  });
}

lamina_status lamina_propose_rows(const lamina_rows* rows, const char* options,
                                  lamina_monitor* monitor, lamina_result** result) {
  return guarded([&] {
    const ResultPlace place(result);
    training::TypedFrame table{frame_of(rows)};
    ProposeOptions settings;
    read_options(options, [&](Object& object) {
      list_table_options(object, settings);
      list_names(object, "numeric", table.numeric);
      list_names(object, "categorical", table.categorical);
    });
    Call call(monitor, "choosing a network for the data");
    place.give(parts_of(training::propose_for_frame(table, settings), ""));
  });
}

lamina_status lamina_convert(const char* in, const char* out, const char* options,
                             lamina_monitor* monitor, lamina_result** result) {
  return guarded([&] {
    const ResultPlace place(result, ResultPlace::Need::optional);
    commands::ConversionRequest request{.in = text_of(in, "in"), .out = text_of(out, "out")};
    read_options(options, [&](Object& object) {
      object.optional("input", request.input);
      list_choice(object, "task", request.task, {"classification", "multi_label", "regression"});
      list_choice(object, "dtype", request.dtype, {"float32", "bfloat16", "float16"});
      object.optional("weights_only", request.weights_only);
      object.optional("with_preprocessing", request.with_preprocessing);
      object.optional("mirrored", request.mirrored);
    });
    Call call(monitor, "converting");
    call.defer_cancellation();  // its warnings come once the file is written
    const auto [text, json] = commands::convert(call, request);
    place.give({.json = json, .text = text});
  });
}

lamina_status lamina_info(lamina_result** result) {
  return guarded([&] {
    const ResultPlace place(result);
    const auto [text, json] = commands::info({}, {});
    place.give({.json = json, .text = text});
  });
}

lamina_status lamina_schema(lamina_result** result) {
  return guarded([&] {
    const ResultPlace place(result);
    place.give(ResultParts{.json = Config::schema()});
  });
}
