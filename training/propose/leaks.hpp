#pragma once

#include "loaders/tables/labelled_table.hpp"
#include "training/propose/draft.hpp"

namespace lamina::training {

/// Warns of the inputs that give the label away, in a sample of the examples, and lists them as the
/// finding `leaks`. A series is judged by its first row.
void report_leaks(Draft& draft, const LabelledTable& table);

}  // namespace lamina::training
