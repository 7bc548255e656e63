#include "bindings/c/arguments.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "bindings/c/boundary.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "loaders/characters.hpp"
#include "loaders/names.hpp"
#include "nn/config/overrides.hpp"

namespace lamina::c {
namespace {

static_assert(LAMINA_MAX_RANK == Shape::max_rank);

/// Calls `visit<T>()` for the type of the numbers.
template <class Visit>
auto with_number_type(std::int32_t dtype, const Visit& visit) {
  switch (dtype) {
    case LAMINA_FLOAT32: return visit.template operator()<float>();
    case LAMINA_FLOAT64: return visit.template operator()<double>();
    case LAMINA_INT64: return visit.template operator()<std::int64_t>();
    case LAMINA_UINT8: return visit.template operator()<std::uint8_t>();
    case LAMINA_INT32: return visit.template operator()<std::int32_t>();
    default:
      throw InputError(
          fmt::format("its dtype is {}, which is no type of numbers; set it to LAMINA_FLOAT32, "
                      "LAMINA_FLOAT64, LAMINA_INT64, LAMINA_INT32 or LAMINA_UINT8",
                      dtype));
  }
}

template <class T>
const T* values_at(const void* data, Index count) {
  if (count > 0 && data == nullptr) throw InputError("its values are NULL; give a pointer");
  if (reinterpret_cast<std::uintptr_t>(data) % alignof(T) != 0) {
    throw InputError(fmt::format("its values are not aligned to {} bytes; copy them", alignof(T)));
  }
  return static_cast<const T*>(data);
}

Shape shape_of(const lamina_array& array) {
  if (array.rank < 0 || array.rank > LAMINA_MAX_RANK) {
    throw InputError(
        fmt::format("its rank is {}; give from 0 to {} axes", array.rank, LAMINA_MAX_RANK));
  }
  return Shape(std::span(array.shape, array.rank));
}

bool is_left_out(const lamina_array& array) {
  return array.data == nullptr && array.dtype == 0 && array.rank == 0;
}

OwningView required_view(const lamina_array& array, std::string_view name) {
  if (is_left_out(array)) throw InputError(fmt::format("there are no {}; give them", name));
  return view_of(array, name);
}

bool has_only_characters(std::string_view text) {
  while (!text.empty()) {
    if (take_character(text).point < 0) return false;
  }
  return true;
}

FrameColumn text_column(std::string name, const char* const* values) {
  const auto cell = [values, name](Index row) {
    std::string text = values[row] == nullptr ? "" : values[row];
    if (has_only_characters(text)) return text;
    throw InputError(
        fmt::format("row {}, column {}: the text is not UTF-8; convert it", row, in_quotes(name)));
  };
  return {std::move(name), cell};
}

FrameColumn column_of(const lamina_column& column, Index rows) {
  std::string name = text_of(column.name, "its name");
  if (!has_only_characters(name)) throw InputError("its name is not UTF-8; convert it");
  if (name.starts_with("\xef\xbb\xbf")) name.erase(0, 3);  // another reader has left a file's mark
  if (column.dtype == LAMINA_TEXT) {
    return text_column(std::move(name), values_at<const char*>(column.values, rows));
  }
  return with_number_type(column.dtype, [&]<class T>() {
    // The fewest digits that give the value back, which is the value that pandas writes to a CSV.
    const auto cell = [values = values_at<T>(column.values, rows)](Index row) {
      return std::isnan(values[row]) ? std::string() : fmt::format("{}", values[row]);
    };
    return FrameColumn{std::move(name), cell, /*is_numeric=*/true};
  });
}

}  // namespace

OwningView view_of(const lamina_array& array, std::string_view name) {
  return naming(name, [&] {
    const Shape shape = shape_of(array);
    return with_number_type(array.dtype, [&]<class T>() -> OwningView {
      const T* values = values_at<T>(array.data, shape.elements());
      if constexpr (std::is_same_v<T, std::int32_t>) {
        Tensor wide(shape, DType::int64);
        std::copy_n(values, wide.size(), wide.values<std::int64_t>().begin());
        return std::move(wide).view();
      } else {
        return {TensorView(shape, values), nullptr};
      }
    });
  });
}

lamina_array array_for(TensorView view) {
  const auto number = [&]() -> std::int32_t {
    switch (view.dtype()) {
      case DType::float32: return LAMINA_FLOAT32;
      case DType::float64: return LAMINA_FLOAT64;
      case DType::int64: return LAMINA_INT64;
      case DType::uint8: return LAMINA_UINT8;
    }
    return 0;
  };
  const Shape& shape = view.shape();
  lamina_array array{view.bytes().data(), number(), static_cast<std::int32_t>(shape.rank()), {}};
  std::ranges::copy(shape, array.shape);
  return array;
}

Arrays::Arrays(const lamina_data* data, std::string_view name, Labels labels)
    : features_(required_view(required(data, name).features, "features")) {
  if (!is_left_out(data->lengths)) lengths_ = view_of(data->lengths, "lengths");
  if (labels == Labels::unused) return;
  labels_ = required_view(data->labels, "labels");
  if (!is_left_out(data->weights)) weights_ = view_of(data->weights, "weights");
}

std::size_t checked_count(const void* items, std::int64_t count, std::string_view name) {
  if (count < 0)
    throw InputError(fmt::format("the count of {} is {}; give 0 or more", name, count));
  if (count > 0 && items == nullptr) fail_as_null(name);
  return count;
}

Frame frame_of(const lamina_rows* rows) {
  const auto [columns, column_count, row_count] = required(rows, "rows");
  Frame frame{.columns = {}, .rows = row_count};
  // One past the limit is enough for the table to be refused.
  const std::size_t count = std::min<std::size_t>(checked_count(columns, column_count, "columns"),
                                                  limits::table_columns + 1);
  for (std::size_t i = 0; i < count; ++i) {
    frame.columns.push_back(naming(fmt::format("columns[{}]", i),
                                   [&] { return column_of(rows->columns[i], frame.rows); }));
  }
  return frame;
}

Json parse_argument(const char* text, std::string_view name) {
  return text == nullptr ? Json::object() : naming(name, [&] { return parse_json(text); });
}

void check_overrides_for_model(const Overrides& overrides) {
  for (const std::string& setting : overrides) {
    if (!setting.starts_with("runtime") && !setting.starts_with("data.thresholds")) continue;
    throw InputError(
        fmt::format("the override {}: that belongs to the network; set it there", setting));
  }
}

DataConfig data_for_model(const Overrides& overrides) {
  if (overrides.empty()) return {};
  check_overrides_for_model(overrides);
  return data_and_runtime_from(overrides).data;
}

ConfigSource::ConfigSource(const char* config) : text_(&required(config, "config")) {
  const std::string_view text = config;
  const std::size_t start = text.find_first_not_of(" \t\r\n");
  if (start == std::string_view::npos) throw InputError("config is empty; give a path, or JSON");
  if (text[start] != '{') path_ = text;
}

Config ConfigSource::load(commands::Frontend& frontend, const Overrides& overrides) const {
  Config config = path_.empty() ? config_of_json(parse_argument(text_, "config"), overrides)
                                : Config::load(path_, overrides);
  commands::report_config(frontend, config, path_);
  commands::report_network(frontend, config.network, path_);
  return config;
}

}  // namespace lamina::c
