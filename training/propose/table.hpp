#pragma once

// What the proposals for all kinds of table share.

#include "loaders/tables/labelled_table.hpp"
#include "training/propose/draft.hpp"

namespace lamina::training {

/// `draft.data` has the source. Until a split is chosen, an override may still refer to one.
[[nodiscard]] DataConfig data_so_far(const Draft& draft, const ProposeOptions& options);

/// Rows of another width are left out only if they are few. Many show a fault in the whole file.
[[nodiscard]] Sheet open_for_survey(const std::string& file, const std::string& label,
                                    TableOptions options);

/// For one of several labels that do not all say yes or no. Throws an InputError with a line.
void require_numbers_as_label(const Sheet& sheet, Index column);

/// For a draft that has its source and its horizon.
void complete_forecast(Draft& draft, Sheet sheet, Index label, const ProposeOptions& options);

}  // namespace lamina::training
