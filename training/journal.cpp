#include "training/journal.hpp"

#include <fmt/core.h>

#include <fstream>
#include <limits>

#include <nlohmann/json.hpp>

#include "training/tensorboard.hpp"

namespace lamina::training {
namespace {

/// Only an iteration has the key "score", so that a search for it finds the training curve.
std::string evaluation_key(const std::string& figure) {
  return figure == "score" ? "evaluation_score" : figure;
}

/// JSON has null where a number was not finite.
double number_in(const Json& value) {
  return value.is_null() ? std::numeric_limits<double>::quiet_NaN() : value.get<double>();
}

/// Negative unless it is a count. `get` would convert any number, even one out of range.
Index step_in(const Json& value) { return value.is_number_integer() ? value.get<Index>() : -1; }

Measurement measurement_of(const Json& line) {
  if (!line.contains("evaluation")) {
    return {"train",
            step_in(line.at("iteration")),
            {{"score", number_in(line.at("score"))},
             {"learning_rate", number_in(line.at("learning_rate"))}}};
  }
  Measurement result{line.at("evaluation").get<std::string>(), step_in(line.at("iterations"))};
  for (const auto& item : line.items()) {
    const std::string& key = item.key();
    if (key == "evaluation" || key == "epoch" || key == "iterations" || key == "examples" ||
        key == "member")
      continue;
    result.figures.emplace_back(key == evaluation_key("score") ? "score" : key,
                                number_in(item.value()));
  }
  return result;
}

/// A damaged line costs a point of a curve, which is no reason to refuse a run.
template <class Visit>
void for_measurements(const std::filesystem::path& path, RunObserver& observer,
                      const Visit& visit) {
  std::ifstream file(path);
  Index damaged = 0;
  for (std::string text; std::getline(file, text);) {
    try {
      const Measurement measurement = measurement_of(Json::parse(text));
      if (measurement.step < 0) {
        ++damaged;
      } else {
        visit(measurement);
      }
    } catch (const Json::exception&) {
      ++damaged;
    }
  }
  if (damaged > 0) {
    observer.on_warning(
        fmt::format("{}: {} of its lines cannot be read, and are left out of the curves",
                    path.string(), damaged));
  }
}

Index size_of_whole_lines(const std::filesystem::path& path) {
  std::ifstream file(path);
  Index size = 0;
  for (std::string text; std::getline(file, text) && !file.eof();) size += std::ssize(text) + 1;
  return size;
}

}  // namespace

Journal::Journal(const RunFiles& files, const LogSizes& sizes, bool with_events,
                 RunObserver& observer)
    : metrics_(files.metrics(), sizes.metrics) {
  if (with_events) events_.emplace(files.events(), sizes.events);
  const bool makes_events = with_events && sizes.events == 0;
  if (makes_events) events_->append(first_event());
  for_measurements(files.metrics(), observer, [&](const Measurement& measurement) {
    history_.add(measurement);
    if (makes_events) events_->append(event_of(measurement));
  });
}

void Journal::record(const IterationReport& report, std::optional<double> loss_scale,
                     bool was_skipped) {
  Json line{{"iteration", report.iteration},
            {"epoch", report.epoch},
            {"score", report.score},
            {"learning_rate", report.learning_rate}};
  if (loss_scale) line["loss_scale"] = *loss_scale;
  if (was_skipped) line["skipped"] = true;
  append(std::move(line));
}

void Journal::record(const std::string& split, Index examples, const Figures& figures, Index epoch,
                     Index iterations) {
  Json line{
      {"evaluation", split}, {"epoch", epoch}, {"iterations", iterations}, {"examples", examples}};
  for (const auto& [figure, value] : figures) line[evaluation_key(figure)] = value;
  append(std::move(line));
}

void Journal::append(Json line) {
  if (member_) line["member"] = *member_;
  metrics_.append(dump_json(line) + "\n");
  const Measurement measurement = measurement_of(line);
  history_.add(measurement);
  if (events_) events_->append(event_of(measurement));
}

LogSizes Journal::sync() { return {metrics_.sync(), events_ ? events_->sync() : 0}; }

LogSizes surviving(const RunFiles& files, const LogSizes& sizes, RunObserver& observer) {
  LogSizes left = sizes;
  if (size_of_file(files.metrics()) < sizes.metrics) {
    left.metrics = size_of_whole_lines(files.metrics());
    observer.on_warning(
        fmt::format("{}: has lost lines since the checkpoint, and goes on without them",
                    files.metrics().string()));
  }
  if (size_of_file(files.events()) < sizes.events) left.events = 0;
  return left;
}

History read_history(const RunFiles& files, RunObserver& observer) {
  History history;
  for_measurements(files.metrics(), observer, [&](const Measurement& one) { history.add(one); });
  return history;
}

}  // namespace lamina::training
