#pragma once

// What a proposal tells of a table.

#include "loaders/tables/labelled_table.hpp"
#include "training/propose/draft.hpp"
#include "training/propose/table_trials.hpp"

namespace lamina::training {

void report_layout(Draft& draft, const Sheet& sheet);
void report_series(Draft& draft, const LabelledTable& table);
/// These two throw InputError if the classes leave nothing to learn.
void report_label(Draft& draft, const LabelledTable& table);
void report_classes(Draft& draft, const LabelledTable& table, Index label);
void report_inputs(Draft& draft, const TablePreprocessing& preprocessing);
void report_design(Draft& draft, const TableDesign& design);

}  // namespace lamina::training
