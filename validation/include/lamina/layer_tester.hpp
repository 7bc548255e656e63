#pragma once

// Tests one layer on its own, built in or yours. docs/layers.md gives the method and its limits.

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <lamina/layer_config.hpp>
#include <lamina/runtime_config.hpp>
#include <lamina/tensor.hpp>

namespace lamina {

enum class TestModule {
  /// The reference's gradients of each input and parameter, against finite differences.
  gradients,
  /// An example's results do not depend on the rest of its batch, on its padding, or on how many of
  /// its steps are taken at a time.
  independence,
  /// The layer that comes back from JSON computes the same.
  round_trip,
  /// Each fast helper against the reference, in both precisions and both modes.
  helpers,
  performance
};

/// From `low` to below `high`.
struct InputRange {
  double low = 0;
  double high = 1;
};

struct LayerTest {
  LayerConfig layer{};
  /// One example of each input: [C, H, W], a sequence of [C, T], [features], or an embedding's [T]
  /// ids.
  std::vector<Shape> inputs{};
  /// For `helpers` and `performance`. The other modules take from 2 to 4 examples.
  Index batch_size = 8;
  /// How often `performance` times each pass.
  Index trials = 5;
  std::uint64_t seed = 0;
  /// For a layer that is not defined everywhere. If unset, inputs are from -1 to 1, and one in
  /// eight is from -8 to 8.
  std::optional<InputRange> range{};
  /// The precision that `performance` times.
  DType dtype = DType::float32;
  /// `automatic` tests every back end that can run here.
  Helpers helpers = Helpers::automatic;
  std::optional<Index> threads{};
  CudnnOptions cudnn{};
  std::vector<TestModule> modules{TestModule::gradients, TestModule::independence,
                                  TestModule::round_trip, TestModule::helpers,
                                  TestModule::performance};
};

enum class Verdict { passed, failed, skipped };

struct LayerCheck {
  /// Such as "weight" or "cpu, float32, training mode".
  std::string name{};
  Verdict verdict = Verdict::skipped;
  /// Unset if nothing was compared. The error is NaN if a value was.
  std::optional<double> error{};
  std::optional<double> limit{};
  /// Where it failed, or why it was skipped.
  std::string detail{};
};

struct ModuleResult {
  TestModule module = TestModule::gradients;
  std::vector<LayerCheck> checks{};
  double seconds = 0;

  /// Failed if a check failed, else passed if one passed, else skipped.
  [[nodiscard]] Verdict verdict() const;
};

/// In milliseconds.
struct PassTimes {
  double mean = 0;
  double deviation = 0;
  double minimum = 0;
  double maximum = 0;
};

struct LayerPerformance {
  /// The back end, such as "reference" or "cpu".
  std::string helper{};
  /// Forward, in inference mode.
  PassTimes evaluation{};
  /// Forward and backward, in training mode.
  PassTimes learning{};
};

struct LayerTestReport {
  /// As it ran, with `threads` filled in.
  LayerTest test{};
  /// The layer's settings.
  std::string layer_json{};
  Shape output{};
  std::vector<ModuleResult> modules{};
  std::vector<LayerPerformance> performance{};
  /// The processor or GPU, and the versions of the libraries.
  std::map<std::string, std::string> environment{};

  /// Whether a module passed, and none failed.
  [[nodiscard]] bool passed() const;
  /// Throws InputError if the test left that module out.
  [[nodiscard]] const ModuleResult& result_of(TestModule module) const;

  [[nodiscard]] std::string to_text() const;
  [[nodiscard]] std::string to_markdown() const;
  [[nodiscard]] std::string to_json() const;
  /// Makes the folder, and replaces report.md and report.json in it, each whole or not at all.
  void save(const std::filesystem::path& folder) const;
};

/// Throws InputError for wrong settings or shapes, and UnavailableError for helpers that were named
/// but cannot run here. What the layer throws while it runs is a failed check.
[[nodiscard]] LayerTestReport test_layer(const LayerTest& test);

/// One entry of `network.layers`. Its "name" and "inputs" are read and left out.
[[nodiscard]] LayerConfig layer_from_json(std::string_view text);

}  // namespace lamina
