#pragma once

#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>

#include <lamina/validation.hpp>
#include "nn/plan/backends.hpp"
#include "validation/comparator.hpp"

namespace lamina::validation {

/// Where a comparison is made.
struct Site {
  Phase phase;
  std::string stage;
  /// The layer that made the tensor, then any that are fused with it.
  std::span<const Layer> layers;
  /// By which the tensors are too large. A failure gives its values without it.
  double loss_scale = 1;
  /// Whether any layer may be at fault, and `layers` is only the one to name.
  bool is_whole_network = false;
};

/// The limit of a tensor on which the reference itself rounds by much.
struct RaisedLimit {
  std::string tensor{};
  double limit = 0;
};

/// What some comparisons found.
struct Verdict {
  void add(const Verdict& other);

  bool passed = true;
  double error = 0;
  /// The highest that a tensor needed to pass, or 0.
  RaisedLimit raised{};
};

/// What may excuse a difference.
struct Leeway {
  Roundings roundings = Roundings::same;
  /// A tensor that is past its default limit is judged again, by what this gives.
  std::function<Exact()> exact{};
};

/// One case while it runs: which layers it tests, and what it has found.
class Trial {
 public:
  /// Throws InputError if the network lacks one of the case's layer types, or a helper declines.
  /// The layers that are `left_out` are not under test, whatever their type.
  Trial(TestCase test, const Backend& backend, const NetworkConfig& network,
        const ValidationOptions& options, const std::set<Index>& left_out = {});

  [[nodiscard]] const TestCase& test() const { return test_; }
  [[nodiscard]] const Backend& backend() const { return *backend_; }
  [[nodiscard]] const CaseResult& result() const { return result_; }
  [[nodiscard]] const RaisedLimit& raised_limit() const { return overall_.raised; }
  /// All layers of each step that has failed. A whole network's failure adds the layer that it
  /// names only if there is no other.
  [[nodiscard]] const std::set<Index>& faulty_layers() const { return faulty_layers_; }
  /// The type in which its helpers may keep their values.
  [[nodiscard]] Storage storage() const { return storage_; }
  [[nodiscard]] bool runs(Phase phase) const { return result_.phases.contains(phase); }
  [[nodiscard]] bool tests(const Layer& layer) const;

  /// The case's network, with the back end on the layers under test.
  [[nodiscard]] const Blueprint& blueprint() const { return blueprint_; }
  /// The same choice of helpers on another network, or only its part for one type of layer.
  [[nodiscard]] Blueprint blueprint_for(const NetworkConfig& network,
                                        std::string_view only_type = "") const;

  /// If the site's phase is one that runs, these record the error, and the first failure.
  Verdict check(const Site& site, const std::string& tensor, TensorView actual, TensorView expected,
                double scale, const Leeway& leeway = {});
  /// Allows no difference at all.
  Verdict check_identical(const Site& site, const std::string& tensor, TensorView actual,
                          TensorView expected);
  /// Counts what comparisons found in a phase that runs.
  void take(Phase phase, const Verdict& verdict);

 private:
  [[nodiscard]] bool has_default_limits() const { return !test_.limit && !test_.elementwise; }
  Verdict judge(const Site& site, const std::string& tensor, TensorView actual, TensorView expected,
                const Difference& difference, double limit);
  /// For a tensor that is past its limit by `error`: whether rounding explains that.
  [[nodiscard]] Verdict judge_again(const std::string& tensor, TensorView actual, double scale,
                                    double error, const Leeway& leeway) const;
  [[nodiscard]] Index own_index_of(const Layer& layer) const;
  [[nodiscard]] bool is_blamed(const Site& site) const;
  void blame(const Site& site);

  TestCase test_;
  const Backend* backend_;
  std::set<std::string> left_out_;
  RuntimeConfig runtime_;
  Blueprint blueprint_;
  Storage storage_ = Storage::full;
  CaseResult result_;
  Verdict overall_;
  std::set<Index> faulty_layers_;
};

[[nodiscard]] RuntimeConfig runtime_of(Helpers helpers, const ValidationOptions& options);

/// Every layer on the reference.
[[nodiscard]] Blueprint reference_blueprint(const NetworkConfig& network,
                                            std::optional<Index> threads,
                                            Precision precision = Precision::full);

/// As in "cpu conv2d+pool2d, workspace none".
[[nodiscard]] std::string default_name(const TestCase& test);

/// `wanted`, or all if it is empty, without repeats and in the network's order. Throws InputError
/// for one that the network lacks.
[[nodiscard]] std::vector<std::string> layer_types_in(const NetworkConfig& network,
                                                      const std::vector<std::string>& wanted);

}  // namespace lamina::validation
