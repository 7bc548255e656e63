#pragma once

// What the proposals for all kinds of table share.

#include "loaders/tables/sheet.hpp"
#include "training/propose/draft.hpp"

namespace lamina::training {

/// `draft.data` has the source. Until a split is chosen, an override may still refer to one.
[[nodiscard]] DataConfig data_so_far(const Draft& draft, const ProposeOptions& options);

void report_layout(Draft& draft, const Sheet& sheet);
void report_inputs(Draft& draft, const TablePreprocessing& preprocessing);

/// For a draft that has its source and its horizon.
void complete_forecast(Draft& draft, Sheet sheet, Index label, const ProposeOptions& options);

}  // namespace lamina::training
