#include "benchmarks/table_reporter.hpp"

#include <fmt/core.h>

#include <ostream>
#include <utility>

#include <lamina/tensor.hpp>
#include "core/fields.hpp"
#include "core/half.hpp"
#include "core/timing.hpp"

namespace lamina::benchmarks {
namespace {

std::string rate_of(Work work, double microseconds) {
  return fmt::format("{:.3f} {}", work.amount / microseconds / 1e3,
                     work.unit == Work::Unit::flops ? "GFLOP/s" : "Gitem/s");
}

std::string type_of(const Case& timed) {
  if (timed.precision == Precision::full) return std::string(to_string(DType::float32));
  return std::string(name_of(timed.precision));
}

}  // namespace

bool TableReporter::ReportContext(const Context& context) {
  PrintBasicContext(&GetErrorStream(), context);
  return true;
}

void TableReporter::ReportRuns(const std::vector<Run>& trials) {
  const Run& first = trials.front();
  const bool was_timed = first.counters.contains(threads_counter);  // not if its check failed
  if (first.run_type == Run::RT_Aggregate || !was_timed) return;
  const Case& timed = *cases_.at(first.run_name.function_name);
  if (timed.family != family_) start_table(timed);

  std::vector<double> microseconds;
  microseconds.reserve(trials.size());
  for (const Run& trial : trials) {
    microseconds.push_back(1e6 * trial.real_accumulated_time /
                           static_cast<double>(trial.iterations));
  }
  const TimeStatistics time = statistics_of(std::move(microseconds));
  const auto counter = [&](const char* name) {
    return fmt::format("{}", first.counters.at(name).value);
  };
  std::vector<std::string> row;
  row.reserve(timed.keys.size());
  for (const auto& key : timed.keys) row.push_back(key.second);
  row.insert(row.end(), {counter(threads_counter), counter(warm_up_counter),
                         fmt::format("{} x {}", trials.size(), first.iterations), type_of(timed),
                         to_string(timed.shape)});
  for (const double value : {time.mean, time.median, time.min, time.max, time.deviation}) {
    row.push_back(fmt::format("{:.3f}", value));
  }
  row.push_back(rate_of(timed.work, time.median));
  table_->add(std::move(row));
}

void TableReporter::start_table(const Case& first) {
  Finalize();
  std::vector<std::string> headings;
  headings.reserve(first.keys.size());
  for (const auto& key : first.keys) headings.push_back(key.first);
  headings.insert(headings.end(), {">threads", ">warm-up", ">iterations", "type", "shape", ">mean",
                                   ">median", ">minimum", ">maximum", ">deviation", ">rate"});
  family_ = first.family;
  table_.emplace(std::move(headings));
}

void TableReporter::Finalize() {
  if (!table_) return;
  GetOutputStream() << fmt::format("{}, in microseconds\n{}\n\n", family_, table_->to_text())
                    << std::flush;
  table_.reset();
}

}  // namespace lamina::benchmarks
