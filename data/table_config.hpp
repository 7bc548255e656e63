#pragma once

#include <lamina/table_config.hpp>
#include "core/fields.hpp"

namespace lamina {

void fields(Object& object, TableOptions& table);
void fields(Object& object, TablePreprocessing& table);

/// Throws InputError unless it gives examples of the shape `input`.
void check_fit(const TablePreprocessing& table, const Shape& input);

}  // namespace lamina
