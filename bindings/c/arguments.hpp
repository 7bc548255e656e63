#pragma once

// The API's arrays, rows and JSON as the library takes them. Each function checks all that it can,
// and throws InputError.

#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include <lamina/lamina.h>
#include <lamina/config.hpp>
#include "commands/frontend.hpp"
#include "core/fields.hpp"
#include "loaders/tables/frame.hpp"
#include "nn/runtime/batch_view.hpp"

namespace lamina::c {

/// It owns values only if they had to be copied.
[[nodiscard]] OwningView view_of(const lamina_array& array, std::string_view name);
[[nodiscard]] lamina_array array_for(TensorView view);

/// The arrays of a lamina_data.
class Arrays {
 public:
  enum class Labels { required, unused };

  Arrays(const lamina_data* data, std::string_view name, Labels labels);

  [[nodiscard]] BatchView view() const { return {features_, labels_, weights_, lengths_}; }

 private:
  OwningView features_;
  std::optional<OwningView> labels_;
  std::optional<OwningView> weights_;
  std::optional<OwningView> lengths_;
};

/// It refers to the caller's values.
[[nodiscard]] Frame frame_of(const lamina_rows* rows);
/// Of a list that the caller gives, whose pointer may be null only if it is empty.
[[nodiscard]] std::size_t checked_count(const void* items, std::int64_t count,
                                        std::string_view name);

/// Null stands for an empty object.
[[nodiscard]] Json parse_argument(const char* text, std::string_view name);

/// `list(Object&)` names the options, as a field list does.
template <class List>
void read_options(const char* options, const List& list) {
  const Json json = parse_argument(options, "options");
  transfer_object(Field::reader(json, ""), list);
}

/// For a call on a model that has its runtime and its thresholds already, and so cannot override
/// them.
void check_overrides_for_model(const Overrides& overrides);
/// The `data` section that such overrides make.
[[nodiscard]] DataConfig data_for_model(const Overrides& overrides);

/// A `config` argument: a path, or JSON.
class ConfigSource {
 public:
  explicit ConfigSource(const char* config);

  /// Empty for JSON.
  [[nodiscard]] const std::string& path() const { return path_; }
  /// The front end hears its warnings.
  [[nodiscard]] Config load(commands::Frontend& frontend, const Overrides& overrides) const;

 private:
  const char* text_;
  std::string path_;
};

}  // namespace lamina::c
