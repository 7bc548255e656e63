#pragma once

#include <lamina/table_config.hpp>
#include "core/fields.hpp"

namespace lamina {

void fields(Object& object, TableOptions& table);
void fields(Object& object, TablePreprocessing& table);

/// Without what serves only to read and check other files. The rest decides a run's batches.
[[nodiscard]] TablePreprocessing encoding_alone(TablePreprocessing table);

/// Throws InputError unless it gives examples of the shape `input`, or that is left to the data.
void check_fit(const TablePreprocessing& table, const Shape& input);

}  // namespace lamina
