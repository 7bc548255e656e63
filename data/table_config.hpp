#pragma once

#include <lamina/table_config.hpp>
#include "core/fields.hpp"

namespace lamina {

void fields(Object& object, TableOptions& table);
void fields(Object& object, TablePreprocessing& table);
void fields(Object& object, ImageTableEncoding& table);

/// Without what serves only to read and check other files. The rest decides a run's batches.
[[nodiscard]] TablePreprocessing encoding_alone(TablePreprocessing table);

std::span<const std::string_view> names_of(TimeUnit unit);
std::span<const std::string_view> names_of(TableInputs inputs);
std::span<const std::string_view> names_of(LabelScale scale);
std::span<const std::string_view> names_of(DatePart part);

/// A sine and a cosine for two harmonics, or a flag for each day of the week.
[[nodiscard]] constexpr Index width_of(Cycle cycle) { return cycle == Cycle::week ? 7 : 4; }

/// Throws InputError unless it gives examples of the shape `input`, or that is left to the data.
void check_fit(const TablePreprocessing& table, const Shape& input);

}  // namespace lamina
