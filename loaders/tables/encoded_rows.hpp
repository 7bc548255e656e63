#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include <lamina/preprocessing.hpp>
#include "data/column_code.hpp"
#include "loaders/tables/cell_tally.hpp"
#include "loaders/tables/effects.hpp"
#include "loaders/tables/sheet.hpp"
#include "loaders/tables/tokens.hpp"

namespace lamina {

class Digest;

/// The cells that were not taken as they stand, or that the model has seen nothing like.
struct CellNotes {
  CellTally empty;
  CellTally stray;
  CellTally guessed;
  CellTally merged;
  CellTally unseen;
  CellTally far;
  CellTally cut;
  CellTally no_dates;
  CellTally far_dates;
  CellTally reordered;
  CellTally short_years;
  CellTally unmarked;

  /// A line for each kind that has any.
  void report(std::vector<std::string>& lines) const;
};

/// Rows of a table as a network's input. It keeps one value for each cell or token, and spreads
/// them out only for a batch.
class EncodedRows {
 public:
  /// Finds the columns by name. Throws an InputError with the line and the column. The rows that
  /// `training` has take their effects from there.
  EncodedRows(const Sheet& sheet, const std::vector<Index>& rows, const TablePreprocessing& table,
              CellNotes& notes, const TrainingEffects& training = {});

  [[nodiscard]] Index width() const { return width_; }
  /// Of one example.
  [[nodiscard]] Shape shape() const { return {width_}; }
  void add_to(Digest& content) const;
  /// `examples` are places in `rows`.
  void gather(std::span<const Index> examples, DType dtype, Tensor& features) const;

 private:
  struct Slot {
    Index offset = 0;
    bool is_numeric = false;
    std::optional<CellCoder> coder{};
  };

  void add_effects(const std::vector<Index>& rows, const TablePreprocessing& table,
                   const TrainingEffects& training);
  template <class T>
  void write_row(Index example, T* inputs) const;
  void add_tokens(const Sheet& sheet, const std::vector<Index>& rows,
                  const TablePreprocessing& table, CellNotes& notes);

  /// For the columns that are not text.
  std::vector<Slot> slots_;
  Index width_ = 0;
  /// Row by row: a scaled number, a category's place, which is -1 if it is unseen, or what a coder
  /// takes.
  std::vector<double> values_;
  Index effects_in_row_ = 0;
  std::vector<float> effects_;
  /// Row by row, with their places among all inputs. Both are empty if no column is text.
  std::vector<WeightedToken> tokens_;
  std::vector<std::size_t> token_starts_;
};

/// All that it reads.
[[nodiscard]] std::vector<std::string> column_names(const TablePreprocessing& table);

}  // namespace lamina
