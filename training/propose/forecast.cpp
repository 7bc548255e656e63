// A config for a table that is one series, to continue.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>

#include <nlohmann/json.hpp>

#include <lamina/error.hpp>
#include "core/arithmetic.hpp"
#include "core/limits.hpp"
#include "core/random.hpp"
#include "loaders/tables/columns.hpp"
#include "loaders/tables/forecast_table.hpp"
#include "training/propose/column_survey.hpp"
#include "training/propose/forecaster.hpp"
#include "training/propose/table.hpp"
#include "training/propose/table_report.hpp"
#include "training/propose/table_rules.hpp"

namespace lamina::training {
namespace {

/// A few seasons and a few horizons, but so little of the series that most of it is left to
/// predict.
Index history_for(const Timeline& timeline, Index horizon) {
  const Index season = timeline.step ? steps_in_season(*timeline.step, 200) : 1;
  const Index wanted = std::max({Index{56}, 2 * season, std::min(4 * horizon, horizon + 200)});
  const Index steps = timeline.places.back() + 1;
  return std::clamp<Index>((steps - horizon) / 5, 1, std::min(wanted, limits::forecast_steps));
}

DataSet sample_of_windows(const ForecastTable& series, std::vector<Index> origins, Index most) {
  Random(stream_key(0, Stream::shuffle, 0)).shuffle(origins);
  origins.resize(std::min(std::ssize(origins), most));
  DataSet sample;
  series.features(origins, DType::float32, sample.features);
  series.targets(origins, sample.labels);
  return sample;
}

/// Tries a few pairs of penalties on the latest training windows. The strongest leaves little but
/// the last value, which is the best that can be done for a random walk.
Forecaster choose_forecaster(const ForecastTable& series, const std::vector<Index>& origins,
                             Index features) {
  const Index horizon = series.options().horizon;
  const auto design = [&](double hidden, double ridge) {
    return Forecaster{.features = features,
                      .outputs = horizon,
                      .penalty = hidden,
                      .output_penalty = 2 * ridge / static_cast<double>(horizon)};
  };
  const std::array designs{design(1e4, 1e4), design(1000, 100), design(100, 10),
                           design(100, 0.3), design(16, 10),    design(2, 1)};
  Forecaster chosen = designs[2];
  const Index held = std::ssize(origins) / 4;
  const Index kept = std::ssize(origins) - held - (horizon - 1);
  if (held < 5 || kept < held) return chosen;
  const Index most = rows_for_trials(chosen);
  const DataSet earlier =
      sample_of_windows(series, {origins.begin(), origins.begin() + kept}, most);
  const DataSet later = sample_of_windows(series, {origins.end() - held, origins.end()}, most);
  double least = std::numeric_limits<double>::infinity();
  for (const Forecaster& one : designs) {
    const double error = trained(one, earlier).evaluate(later).rmse();
    // Windows overlap, so a small gain over the last value is often chance.
    const bool leaves_last_value = chosen.penalty == designs.front().penalty;
    if (error >= (leaves_last_value ? 0.96 : 0.995) * least) continue;
    least = error;
    chosen = one;
  }
  return chosen;
}

void add_forecaster(Draft& draft, const ForecastTable& series, const std::vector<Index>& origins,
                    Index features) {
  const Index examples = std::ssize(origins);
  const Index batch_size = examples < 5000 ? 32 : 128;
  const Index epochs = std::clamp<Index>(ceil_div(4000, ceil_div(examples, batch_size)), 3, 300);
  draft.network =
      choose_forecaster(series, origins, features).to_json(examples, batch_size, epochs);
  draft.input = {features};
  draft.set_training(examples, batch_size, epochs);
}

void report_time(Draft& draft, const ForecastEncoding& forecast) {
  if (!forecast.step) {
    draft.lines.emplace_back(
        "time: no column is read as dates, so each row is one step, and the first must be the "
        "oldest; data.table.forecast.time says otherwise");
    return;
  }
  std::string line = fmt::format("time: {}, in steps of {}", listed(forecast.window.time),
                                 to_string(*forecast.step));
  if (forecast.date_order) {
    line += forecast.date_order == DateOrder::day_first ? ", day first" : ", month first";
  }
  draft.lines.push_back(line);
  draft.findings["step"] = to_string(*forecast.step);
}

void report_forecast(Draft& draft, const TablePreprocessing& table, const DataConfig& data) {
  const ForecastEncoding& forecast = table.forecast.value();
  const ForecastOptions& window = forecast.window;
  draft.lines.push_back(fmt::format(
      "forecast: the next {} of {}, from the last {}{}",
      window.horizon == 1 ? "value" : fmt::format("{} values", window.horizon),
      in_quotes(table.label), window.history, forecast.cycles.empty() ? "" : " and the calendar"));
  draft.findings.update({{"label", table.label},
                         {"task", "forecast"},
                         {"horizon", window.horizon},
                         {"history", window.history},
                         {"time", window.time}});
  report_time(draft, forecast);
  if (data.validation && data.validation->type == DataFormat::split) {
    draft.lines.push_back(fmt::format("validation: the latest {:.3g}% of the windows",
                                      100 * data.validation->fraction));
  } else {
    draft.report_validation(data.validation);
  }
}

/// Writes `data.table`, and gives the sheet those rules.
TableRules choose_forecast_rules(Draft& draft, Sheet& sheet, Index label,
                                 const ProposeOptions& options) {
  Json forecast{{"horizon", sheet.rules().forecast.value().horizon},
                {"history", 1},
                {"time", likely_time(sheet, label)}};
  draft.data["table"] = {{"forecast", forecast}};
  TableRules rules(sheet, label, data_so_far(draft, options).table);
  Json& table = draft.data["table"] = rules.to_json(sheet, /*is_regression=*/true);
  table.erase("missing_labels");  // they are bridged
  table["forecast"] = forecast;
  sheet.set_rules(data_so_far(draft, options).table);
  table["forecast"]["history"] =
      history_for(timeline_of(sheet, ordering_columns(sheet, sheet.rules()), nullptr),
                  sheet.rules().forecast.value().horizon);
  sheet.set_rules(data_so_far(draft, options).table);
  return rules;
}

}  // namespace

void complete_forecast(Draft& draft, Sheet sheet, Index label, const ProposeOptions& options) {
  const TableRules rules = choose_forecast_rules(draft, sheet, label, options);
  if (!rules.label().is_numeric || options.is_regression == false) {
    throw InputError(
        fmt::format("a forecast is of numbers, and the label {} is taken as classes; "
                    "choose another label. The columns are {}",
                    in_quotes(sheet.names()[label]), listed(sheet.names())));
  }
  ForecastTable series(std::move(sheet), label, nullptr);
  const std::vector<Index> windows = series.find_windows(/*may_be_short=*/false);
  // Validation also costs the windows that would predict some of its steps.
  if (std::ssize(windows) >= std::max<Index>(20, 4 * series.options().horizon)) {
    draft.data["validation"] = {{"type", "split"}, {"fraction", 0.1}};
  }
  const DataConfig data = overridden_data(draft.data, options);
  std::vector<Index> training = series.split(windows, data).train;
  for (Index& window : training) window = windows[window];
  const TablePreprocessing table = series.learn(training);
  series.encode(table);

  report_layout(draft, series.sheet());
  draft.findings["examples"] = windows.size();
  report_forecast(draft, table, data);
  rules.report(draft, series.sheet());
  report_inputs(draft, table);
  std::ranges::copy(series.notes(), std::back_inserter(draft.lines));
  draft.findings["notes"] = series.notes();
  add_forecaster(draft, series, training, table.width());
}

}  // namespace lamina::training
