#include <fmt/format.h>

#include <vector>

#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/launch.hpp"
#include "core/fields.hpp"
#include "core/half.hpp"
#include "core/json.hpp"
#include "core/machine.hpp"
#include "core/random.hpp"
#include "core/team.hpp"
#include "core/text.hpp"
#include "core/timing.hpp"
#include "cpu_helpers/cpu_backend.hpp"
#include "cpu_helpers/peak.hpp"
#include "data/rows.hpp"
#include "nn/model/class_balance.hpp"
#include "nn/model/network_state.hpp"
#include "nn/runtime/batch.hpp"

namespace lamina::cli {
namespace {

using Times = std::vector<double>;  // in milliseconds

Json statistics(const Times& times) {
  const TimeStatistics all = statistics_of(times);
  return {{"median", all.median}, {"min", all.min},         {"max", all.max},
          {"mean", all.mean},     {"stdev", all.deviation}, {"runs", all.count}};
}

/// What a step of a plan does in one direction: its operations by the direct method, and the bytes
/// of the values that it must read or write.
struct Work {
  double flops = 0;
  double bytes = 0;
};

Work work_of(const Graph& graph, const Plan& plan, const Step& step, Direction direction) {
  const bool forward = direction == Direction::forward;
  if (step.is_dropped() || (forward ? step.kind == StepKind::fork : !step.runs_backward)) return {};
  const Requirements& needs = step.helper->requirements();
  const auto bytes = [&](Index value) { return static_cast<double>(plan.values[value].bytes()); };
  Work work{.bytes = bytes(step.output) * (!forward && needs.backward_reads_output ? 2 : 1)};
  for (const Index input : step.inputs) {
    if (forward || plan.values[input].needs_gradient) work.bytes += bytes(input);
  }
  if (!forward && (needs.backward_reads_input || step.kind == StepKind::fork)) {
    work.bytes += bytes(step.inputs.front());
  }
  const double products = !forward && plan.values[step.inputs.front()].needs_gradient ? 2 : 1;
  for (const Layer& layer : graph.layers().subspan(step.layers.begin, step.layers.size())) {
    work.flops += products * layer.flops * static_cast<double>(plan.key.batch);
  }
  return work;
}

/// Times each step of a plan, and sets it against the machine's peaks.
class StepTimer final : public Probe {
 public:
  StepTimer(const Graph& graph, const Json& machine) : graph_(graph), machine_(machine) {}

  void before(const StepCall& /*call*/) override { watch_ = Stopwatch(); }

  void after(const StepCall& call) override {
    call.step.backend->device().synchronize();
    const double time = watch_.milliseconds();
    if (call.plan.key.batch != batch_ && batch_ != 0) return;              // a shorter last part
    if (call.plan.key.state_steps > 0 && !call.plan.key.backward) return;  // one with no update
    batch_ = call.plan.key.batch;
    auto& times = call.direction == Direction::forward ? forward_ : backward_;
    times.resize(call.plan.steps.size());
    times[&call.step - call.plan.steps.data()].push_back(time);
  }

  /// That of the plan that was timed.
  [[nodiscard]] Index batch() const { return batch_; }

  [[nodiscard]] Json rows(const Plan& plan) const {
    Json all = Json::array();
    for (std::size_t i = 0; i < plan.steps.size(); ++i) {
      Json& row = all.emplace_back(describe(plan.steps[i]));
      add_direction(row, plan, plan.steps[i], Direction::forward, forward_[i]);
      if (plan.key.backward)
        add_direction(row, plan, plan.steps[i], Direction::backward, backward_[i]);
    }
    return all;
  }

 private:
  [[nodiscard]] Json describe(const Step& step) const {
    std::vector<std::string_view> names;
    std::vector<std::string_view> types;
    for (const Layer& layer : graph_.layers().subspan(step.layers.begin, step.layers.size())) {
      names.emplace_back(layer.name);
      types.push_back(layer.config.type());
    }
    if (types.empty()) types.emplace_back(step.kind == StepKind::fork ? "fork" : "conversion");
    return {{"name", fmt::to_string(fmt::join(names, "+"))},
            {"type", fmt::to_string(fmt::join(types, "+"))},
            {"helper", step.backend->name()},
            {"algorithm", step.helper->requirements().algorithm}};
  }

  /// A step is set against whichever peak would take longer over its work.
  void add_direction(Json& row, const Plan& plan, const Step& step, Direction direction,
                     const Times& times) const {
    const std::string side = direction == Direction::forward ? "forward" : "backward";
    const double ms = statistics_of(times).median;
    row[side + "_ms"] = ms;
    const Work work = work_of(*plan.graph, plan, step, direction);
    if (work.bytes == 0 || ms == 0) return;
    const double gflops = work.flops / ms / 1e6;
    const double gigabytes = work.bytes / ms / 1e6;
    const double arithmetic_share = gflops / machine_["peak_gflops"].get<double>();
    const double memory_share = gigabytes / machine_["peak_gb_per_s"].get<double>();
    row[side + "_gflops"] = gflops;
    row[side + "_gb_per_s"] = gigabytes;
    row[side + "_bound"] = arithmetic_share >= memory_share ? "arithmetic" : "memory";
    if (&step.backend->device() == &host_device()) {
      row[side + "_share_of_peak"] = std::max(arithmetic_share, memory_share);
    }
  }

  const Graph& graph_;
  const Json& machine_;
  Stopwatch watch_;
  Index batch_ = 0;
  std::vector<Times> forward_;
  std::vector<Times> backward_;
};

Json measure_machine(const RuntimeConfig& runtime, DType dtype, int threads) {
  const double bandwidth = measure_bandwidth(threads);
  return {{"processor", processor_name()},
          {"instruction_set", cpu_backend(runtime.cpu, runtime.precision).description()},
          {"peak_gflops", measure_peak_flops(dtype, threads) / 1e9},
          {"peak_gb_per_s", bandwidth / 1e9}};
}

/// With truncated backpropagation the plan is that of a part, and only labelled parts run backward.
double flops_of_step(const Graph& graph, const Plan& plan) {
  const Index parts = plan.key.steps == 0 ? 1 : ceil_div(graph.steps(), plan.key.steps);
  const Index updates = is_sequence(graph.output()) ? parts : 1;
  double flops = 0;
  for (const Step& step : plan.steps) {
    flops +=
        static_cast<double>(parts) * work_of(*plan.graph, plan, step, Direction::forward).flops +
        static_cast<double>(updates) * work_of(*plan.graph, plan, step, Direction::backward).flops;
  }
  return flops;
}

// Timing each step makes a GPU wait after it, so that is done apart from the whole passes. Those
// runs also warm the caches and the arena up.
void measure_training(MultiLayerNetwork& network, const DataSet& batch, Json& result) {
  Engine& engine = engine_of(network);
  const Json machine = result["machine"];
  StepTimer timer(engine.graph(), machine);
  Solver& solver = state_of(network).solver;
  network.fit(batch);
  time_calls(1, 400, [&] { solver.step(batch, &timer); });
  const Json times = statistics(time_calls(2, 2000, [&] { network.fit(batch); }));

  const auto plan = engine.plan(training_key(engine.graph(), batch.size()));
  const double flops = flops_of_step(engine.graph(), *plan);
  result["captured"] = solver.captures_step(batch.size());
  result["train_step_ms"] = times;
  result["train_gflops"] = flops / times["median"].get<double>() / 1e6;
  result["layers"] = timer.rows(*plan);
}

void measure_inference(MultiLayerNetwork& network, const DataSet& batch, Json& result) {
  Engine& engine = engine_of(network);
  const Json machine = result["machine"];
  StepTimer timer(engine.graph(), machine);
  const auto infer = [&] { (void)network.output(batch.features); };
  infer();
  time_calls(1, 100, [&] { engine.infer({.batch = {batch.features}, .probe = &timer}); });
  result["inference_ms"] = statistics(time_calls(2, 500, infer));
  result["inference_part"] = timer.batch();
  result["inference_layers"] = timer.rows(*engine.plan({.batch = timer.batch()}));
}

DataSet random_batch(const Graph& graph, Index examples) {
  Random random(stream_key(graph.config().seed, Stream::synthetic_data, 0));
  return {random_features(graph, examples, random), random_labels(graph, examples, random)};
}

/// Whole training steps only. The ranks must agree on their number, so rank 0's clock decides.
Json measure_ranks(MultiLayerNetwork& network, const Config& config) {
  Engine& engine = engine_of(network);
  network.join(team(), config.training.rank_statistics);
  const Range part = part_of({0, config.training.batch_size}, {team()->rank(), team()->size()});
  const DataSet batch = random_batch(engine.graph(), part.size());
  network.fit(batch);
  Times times;
  const Stopwatch all;
  const auto wants_more = [&] { return times.size() < 2 || all.milliseconds() < 2500; };
  while (team()->exchange("timing", wants_more() ? "more" : "").front() == "more") {
    const Stopwatch step;
    network.fit(batch);
    times.push_back(step.milliseconds());
  }
  return {
      {"batch_size", config.training.batch_size},       {"dtype", to_string(config.network.dtype)},
      {"precision", name_of(config.runtime.precision)}, {"ranks", team()->size()},
      {"threads", engine.blueprint().threads},          {"train_step_ms", statistics(times)}};
}

Json measure(MultiLayerNetwork& network, const Config& config) {
  const DType dtype = config.network.dtype;
  const Index examples = config.training.batch_size;
  Engine& engine = engine_of(network);
  const int threads = engine.blueprint().threads;
  Json result{{"batch_size", examples},
              {"dtype", to_string(dtype)},
              {"precision", name_of(config.runtime.precision)},
              {"threads", threads},
              {"machine", measure_machine(config.runtime, dtype, threads)}};

  network.require_memory_for(examples);
  const DataSet batch = random_batch(engine.graph(), examples);
  measure_training(network, batch, result);
  engine.release_memory();
  measure_inference(network, batch, result);
  return result;
}

std::string milliseconds(const Json& time) { return fmt::format("{:.3f}", time.get<double>()); }

void add_cells(std::vector<std::string>& cells, const Json& row, const std::string& side) {
  cells.push_back(milliseconds(row[side + "_ms"]));
  const std::string bound = row.value(side + "_bound", "");
  cells.push_back(bound.empty() ? ""
                  : bound == "memory"
                      ? fmt::format("{:.0f} GB/s", row.value(side + "_gb_per_s", 0.0))
                      : fmt::format("{:.0f} GFLOP/s", row.value(side + "_gflops", 0.0)));
  const double share = row.value(side + "_share_of_peak", 0.0);
  cells.push_back(share == 0 ? "" : fmt::format("{:.0f}%", 100 * share));
}

void print_steps(const Json& rows) {
  Table steps({"layer", "type", "helper", ">forward ms", ">rate", ">of peak", ">backward ms",
               ">rate", ">of peak"});
  for (const Json& row : rows) {
    const auto algorithm = row["algorithm"].get<std::string>();
    const auto name = row["name"].get<std::string>();
    std::vector<std::string> cells{
        name, row["type"],
        row["helper"].get<std::string>() + (algorithm.empty() ? "" : ", " + algorithm)};
    add_cells(cells, row, "forward");
    add_cells(cells, row, "backward");
    steps.add(cells);
  }
  print_line(steps.to_text());
}

void print_bench(const Json& result) {
  print_steps(result["layers"]);
  const Json& machine = result["machine"];
  const auto examples = result["batch_size"].get<double>();
  const auto peak = machine["peak_gflops"].get<double>();
  const auto reached = result["train_gflops"].get<double>();
  print_line(
      fmt::format("\nbatch of {}, {}, {} threads of {} ({})", examples,
                  result[result["precision"] == "full" ? "dtype" : "precision"].get<std::string>(),
                  result["threads"].get<int>(), machine["processor"].get<std::string>(),
                  machine["instruction_set"].get<std::string>()));
  print_line(fmt::format(
      "their peak: {:.0f} GFLOP/s and {:.0f} GB/s; a training step: {:.0f} GFLOP/s ({:.0f}%)\n",
      peak, machine["peak_gb_per_s"].get<double>(), reached, 100 * reached / peak));
  Table totals({"", ">median ms", ">min", ">max", ">mean", ">stdev", ">runs", ">examples/s"});
  for (const auto& [label, key] :
       {std::pair("training step", "train_step_ms"), std::pair("inference", "inference_ms")}) {
    const Json& time = result[key];
    totals.add({label, milliseconds(time["median"]), milliseconds(time["min"]),
                milliseconds(time["max"]), milliseconds(time["mean"]), milliseconds(time["stdev"]),
                dump_json(time["runs"]),
                fmt::format("{:.0f}", examples * 1e3 / time["median"].get<double>())});
  }
  print_line(totals.to_text());
  if (result["captured"].get<bool>()) print_line("each training step ran as one CUDA graph");
}

}  // namespace

int bench(const NetworkOptions& options) {
  Config config = load_config_or_model(options.config, options);
  if (balances_classes(config.network)) set_class_weights(config.network, {});  // as fast as any
  fit_to_ranks(config.runtime);
  std::visit([](auto& updater) { updater.learning_rate = rate_for_timing; },
             config.network.updater);
  MultiLayerNetwork network(config.network, config.runtime);
  log_warnings_of(network, options.config, options);
  const Json result = team() ? measure_ranks(network, config) : measure(network, config);
  if (options.json) {
    print_json(result);
  } else if (team()) {
    print_line(fmt::format("training step: {} ms for a batch of {} on {} ranks",
                           milliseconds(result["train_step_ms"]["median"]),
                           config.training.batch_size, team()->size()));
  } else {
    print_bench(result);
  }
  return exit_success;
}

}  // namespace lamina::cli
