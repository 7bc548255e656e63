#pragma once

#include <functional>
#include <optional>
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
};

/// The limit of a tensor on which the reference itself rounds by much.
struct RaisedLimit {
  std::string tensor;
  double limit = 0;
};

/// One case while it runs: which layers it tests, and what it has found.
class Trial {
 public:
  /// Throws InputError if the network lacks one of the case's layer types, or a helper declines.
  Trial(TestCase test, const Backend& backend, const NetworkConfig& network,
        std::optional<Index> threads);

  [[nodiscard]] const TestCase& test() const { return test_; }
  [[nodiscard]] const Backend& backend() const { return *backend_; }
  [[nodiscard]] const CaseResult& result() const { return result_; }
  /// The highest that a tensor needed to pass, if any did.
  [[nodiscard]] const std::optional<RaisedLimit>& raised_limit() const { return raised_limit_; }
  [[nodiscard]] bool runs(Phase phase) const { return result_.phases.contains(phase); }
  [[nodiscard]] bool tests(const Layer& layer) const;

  /// The case's network, with the back end on the layers under test.
  [[nodiscard]] const Blueprint& blueprint() const { return blueprint_; }
  /// The same choice of helpers on another network, or only its part for one type of layer.
  [[nodiscard]] Blueprint blueprint_for(const NetworkConfig& network,
                                        std::string_view only_type = "") const;

  /// If the site's phase is one that runs, these record the error, and the first failure. In
  /// float32, a tensor that is past the default limit is judged again, against what `exact` gives.
  void check(const Site& site, const std::string& tensor, TensorView actual, TensorView expected,
             double scale, const std::function<Exact()>& exact = {});
  /// Allows no difference at all.
  void check_identical(const Site& site, const std::string& tensor, TensorView actual,
                       TensorView expected);

 private:
  void note(const Site& site, const std::string& tensor, TensorView actual, TensorView expected,
            const Difference& difference, double limit);
  void note_error(Phase phase, double error);
  /// Whether it is within the limit of float64, or about as close as the reference.
  [[nodiscard]] bool passes_against(const Exact& exact, const Site& site, const std::string& tensor,
                                    TensorView actual, double scale);

  TestCase test_;
  const Backend* backend_;
  RuntimeConfig runtime_;
  Blueprint blueprint_;
  CaseResult result_;
  std::optional<RaisedLimit> raised_limit_;
};

/// As in "cpu conv2d+pool2d, workspace none".
[[nodiscard]] std::string default_name(const TestCase& test);

/// `wanted`, or all if it is empty, without repeats and in the network's order. Throws InputError
/// for one that the network lacks.
[[nodiscard]] std::vector<std::string> layer_types_in(const NetworkConfig& network,
                                                      const std::vector<std::string>& wanted);

}  // namespace lamina::validation
