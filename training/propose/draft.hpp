#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include <lamina/propose.hpp>
#include "core/json.hpp"

namespace lamina::training {

struct TypedFrame;

/// What decides a run's time, beside its config.
struct Workload {
  /// The examples of each set.
  Index training = 1;
  Index validation = 0;
  Index test = 0;
  /// To decode every image once.
  double reading_seconds = 0;
  /// A budget may lengthen the run to this many.
  Index most_epochs = 0;
  /// Whether such runs take minutes, so that their time is told unasked.
  bool is_long = false;
};

/// A config for some data, and what was found in the data.
struct Draft {
  Json network{};
  Json data{};
  Json training{};
  /// The findings for people, and the same for programs.
  std::vector<std::string> lines{};
  Json findings = Json::object();
  /// The input's shape, if `network` leaves it to the data.
  Shape input{};
  Workload workload{};

  /// After the overrides.
  [[nodiscard]] Json to_json(const ProposeOptions& options) const;
  [[nodiscard]] Config to_config(const ProposeOptions& options) const;

  /// Reports the classes, their counts and any imbalance.
  void add_classes(const std::vector<std::string>& names, const std::vector<Index>& labels);
  /// Adds a validation split to `data`, if one would hold anything.
  void choose_split(const std::vector<Index>& strata);
  /// Says where the validation data comes from.
  void report_validation(const std::optional<DataSource>& validation);
  /// Does both.
  void add_split(const std::vector<Index>& strata);
  /// Sets `training`, for that many examples.
  void set_training(Index examples, Index batch_size, Index epochs);
};

/// The iterations that suit `epochs` of `batches` each.
[[nodiscard]] Index warmup_for(Index batches, Index epochs);
/// With a schedule that ends with the run, and that warm-up.
[[nodiscard]] Json updater_for(Index batches, Index epochs, double rate);

/// To two digits, for a config that people read.
[[nodiscard]] double rounded(double value);
[[nodiscard]] Json output_layer(Index outputs, bool is_regression, double l2);
/// Of one example, forward and back.
[[nodiscard]] double training_flops(Json network, const Shape& input);

[[nodiscard]] Draft propose_for_images(const std::string& folder, const ProposeOptions& options);
[[nodiscard]] Draft propose_for_pairs(const std::string& folder, const ProposeOptions& options);
[[nodiscard]] Draft propose_for_image_table(const std::string& file, const ProposeOptions& options);
/// Any `rows` stand for the file.
[[nodiscard]] Draft propose_for_table(const std::string& file, const ProposeOptions& options,
                                      const TypedFrame* rows = nullptr);
[[nodiscard]] Draft propose_for_text(const std::string& file, const ProposeOptions& options);
/// Whether the file is plain text: it is not named, laid out or asked for as a table.
[[nodiscard]] bool is_plain_text(const std::string& file, const ProposeOptions& options);

/// As the config must give it: relative to the config's folder.
[[nodiscard]] std::string path_in_config(const std::filesystem::path& path,
                                         const ProposeOptions& options);

/// The `data` section with the overrides applied, and its paths as they are from here.
[[nodiscard]] DataConfig overridden_data(const Json& data, const ProposeOptions& options);

}  // namespace lamina::training
