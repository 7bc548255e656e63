// Scatters a batch over MPI ranks, convolves each share and gathers the results.

#include <fmt/core.h>
#include <mpi.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <exception>
#include <limits>
#include <optional>
#include <vector>

#include <lamina/lamina.hpp>
#include <lamina/mpi.hpp>
#include "core/random.hpp"
#include "core/timing.hpp"
#include "cpu_helpers/cpu_backend.hpp"
#include "data/rows.hpp"
#include "validation/comparator.hpp"
#include "validation/fragment_pass.hpp"

namespace {

using namespace lamina;
using validation::FragmentPass;

struct Problem {
  Index n = 0;
  Index c = 0;
  Index h = 0;
  Index w = 0;
  Index k = 0;
  Index r = 0;
  Index s = 0;
  Index padding = 0;
  Index dilation = 1;
  Index stride = 1;
  Index iterations = 1;
  bool validates = false;

  [[nodiscard]] Fragment fragment() const {
    const Conv2D convolution{.n_out = k,
                             .kernel = {r, s},
                             .stride = stride,
                             .padding = padding,
                             .dilation = dilation,
                             .bias = false};
    return {{convolution}, {Shape{c, h, w}}};
  }
};

void add_arguments(CLI::App& app, Problem& p) {
  const auto add = [&](const char* name, Index& value, Index least, const char* meaning) {
    app.add_option(name, value, meaning)->required()->check(CLI::Range(least, Index{1} << 20));
  };
  add("N", p.n, 1, "Images in the batch");
  add("C", p.c, 1, "Their channels");
  add("H", p.h, 1, "Their height");
  add("W", p.w, 1, "Their width");
  add("K", p.k, 1, "Filters");
  add("R", p.r, 1, "Their height");
  add("S", p.s, 1, "Their width");
  add("PADDING", p.padding, 0, "On every side");
  add("DILATION", p.dilation, 1, "Along both axes");
  add("STRIDE", p.stride, 1, "Along both axes");
  add("ITERATIONS", p.iterations, 1, "How many to time");
  app.add_flag("--validate", p.validates, "Compare the result with the reference's");
}

/// Each rank's run of values within a batch, as MPI takes them.
struct Parts {
  Parts(Index batch, const Shape& example, int ranks) : counts(ranks), starts(ranks) {
    if (example.batched(batch).elements() > std::numeric_limits<int>::max()) {
      throw InputError("a tensor is past MPI's limit of 2^31 values; use a smaller batch");
    }
    for (int rank = 0; rank < ranks; ++rank) {
      const Range rows = part_of({0, batch}, {rank, ranks});
      counts[rank] = static_cast<int>(rows.size() * example.elements());
      starts[rank] = static_cast<int>(rows.begin * example.elements());
    }
  }

  std::vector<int> counts;
  std::vector<int> starts;
};

class Benchmark {
 public:
  Benchmark(const Problem& problem, int rank, int ranks)
      : problem_(problem),
        rank_(rank),
        layer_(Graph::of(problem.fragment()).layers().front()),
        inputs_(problem.n, layer_.input_shape(), ranks),
        outputs_(problem.n, layer_.output_shape, ranks),
        share_(layer_.input_shape().batched(part_of({0, problem.n}, {rank, ranks}).size())),
        weights_(Random(1).uniform_tensor(layer_.parameters.front().shape, DType::float32, -1, 1)) {
    const auto threads = static_cast<int>(threads_for_rank(MPI_COMM_WORLD));
    if (share_.size() > 0) make_pass(pass_, cpu_backend(), share_.shape()[0], threads);
    if (rank != 0) return;
    batch_ =
        Random(2).uniform_tensor(layer_.input_shape().batched(problem.n), DType::float32, -1, 1);
    result_ = Tensor(layer_.output_shape.batched(problem.n));
    fmt::print("input {}, filters {}, output {}\nworld size {}, threads for each rank {}\n",
               to_string(batch_.shape()), to_string(weights_.shape()), to_string(result_.shape()),
               ranks, threads);
  }

  /// Returns whether the result is valid, or was not checked.
  bool run() {
    (void)iterate();  // warms the caches up, and packs the weights
    Seconds total;
    for (Index i = 0; i < problem_.iterations; ++i) {
      const Seconds one = iterate();
      total = {total.whole + one.whole, total.convolving + one.convolving};
      if (rank_ != 0) continue;
      fmt::print("iteration {}: {:.6f} s, of which {:.6f} s convolving\n", i, one.whole,
                 one.convolving);
    }
    if (rank_ != 0) return true;
    const bool is_valid = !problem_.validates || agrees_with_reference();
    if (problem_.validates) fmt::print("{}\n", is_valid ? "VALID" : "INVALID");
    const double work = layer_.flops * static_cast<double>(problem_.n * problem_.iterations) / 1e9;
    fmt::print("mean: {:.1f} GFLOP/s with the transfers, {:.1f} without\n", work / total.whole,
               work / total.convolving);
    return is_valid;
  }

 private:
  struct Seconds {
    double whole = 0;
    double convolving = 0;  ///< on the slowest rank
  };

  void make_pass(std::optional<FragmentPass>& place, const Backend& backend, Index batch,
                 int threads) const {
    Parameters& parameters =
        place.emplace(problem_.fragment(), backend, threads, PlanKey{.batch = batch}).parameters();
    parameters.set_value(parameters.entries().front(), weights_);
  }

  Seconds iterate() {
    MPI_Barrier(MPI_COMM_WORLD);
    const Stopwatch whole;
    MPI_Scatterv(batch_.bytes().data(), inputs_.counts.data(), inputs_.starts.data(), MPI_FLOAT,
                 share_.bytes().data(), inputs_.counts[rank_], MPI_FLOAT, 0, MPI_COMM_WORLD);
    Tensor output;
    double convolving = 0;
    if (pass_) {
      pass_->set_input(0, share_);
      const Stopwatch watch;
      pass_->forward();
      convolving = watch.milliseconds() / 1e3;
      output = pass_->output();
    }
    MPI_Gatherv(output.bytes().data(), outputs_.counts[rank_], MPI_FLOAT, result_.bytes().data(),
                outputs_.counts.data(), outputs_.starts.data(), MPI_FLOAT, 0, MPI_COMM_WORLD);
    Seconds seconds{.whole = whole.milliseconds() / 1e3};
    MPI_Reduce(&convolving, &seconds.convolving, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
    return seconds;
  }

  [[nodiscard]] bool agrees_with_reference() const {
    std::optional<FragmentPass> place;
    make_pass(place, reference_backend(), problem_.n, 1);
    FragmentPass& reference = place.value();
    reference.set_input(0, batch_);
    reference.forward();
    const Tensor expected = reference.output();
    using namespace validation;
    return compare(result_, expected, largest_magnitude(expected), std::nullopt, 1).error <=
           tolerance_of(DType::float32).limit;
  }

  Problem problem_;
  int rank_;
  Layer layer_;
  Parts inputs_;
  Parts outputs_;
  Tensor share_;
  Tensor weights_;
  std::optional<FragmentPass> pass_;  ///< none for an empty share
  Tensor batch_;
  Tensor result_;
};

int run(int argc, char** argv, int rank, int ranks) {
  CLI::App app("Times one convolution over MPI ranks, in float32");
  Problem problem;
  add_arguments(app, problem);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return rank == 0 && app.exit(error) != 0 ? 2 : 0;
  }
  return Benchmark(problem, rank, ranks).run() ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  int provided = 0;
  int rank = 0;
  int ranks = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  int status = 2;
  try {
    status = run(argc, argv, rank, ranks);
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    std::fputs("\n", stderr);
    MPI_Abort(MPI_COMM_WORLD, status);
  }
  MPI_Finalize();
  return status;
}
