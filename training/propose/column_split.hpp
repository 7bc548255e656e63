#pragma once

// What a proposal does for the options `group` and `time`.

#include <string>
#include <vector>

#include "loaders/tables/sheet.hpp"
#include "training/propose/draft.hpp"

namespace lamina::training {

/// Throws InputError if the options ask for a split that no data can have.
void check_split_choice(const ProposeOptions& options);
/// The same, and if this data cannot have it.
void check_split_options(const std::string& data, const ProposeOptions& options);

/// Takes the group's column out of the inputs of `data.table`, since a new group tells nothing.
void ignore_group(Draft& draft, const Sheet& sheet, const ProposeOptions& options);

/// Gives the column to the validation split, which it adds if there is none, and to any test split
/// that the overrides ask for.
void split_by_column(Draft& draft, const Sheet& sheet, const ProposeOptions& options);

/// Says what the splits by group or time hold out. `data` is the draft's, after the overrides.
void report_column_splits(Draft& draft, const Sheet& sheet, const std::vector<Index>& strata,
                          const DataConfig& data);

}  // namespace lamina::training
