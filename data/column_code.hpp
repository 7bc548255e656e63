#pragma once

// The inputs that a ColumnCode makes of one cell.

#include <span>
#include <vector>

#include <lamina/table_config.hpp>

namespace lamina {

/// How many `effects` each category has.
[[nodiscard]] Index effects_of(const ColumnEncoding& column);
/// As the code's parts add up, whatever its weights are.
[[nodiscard]] Index inputs_of_code(const ColumnEncoding& column);
[[nodiscard]] Index inputs_of(DatePart part);

/// A cycle's place in [0, 1), or which of its values any other part has, from 0. `days` count from
/// 1970.
[[nodiscard]] double part_of_date(DatePart part, double days);

class CellCoder {
 public:
  /// The column has a code, whose centres and weights need not be there yet.
  explicit CellCoder(const ColumnEncoding& column);

  [[nodiscard]] Index width() const { return width_; }
  [[nodiscard]] Index effects() const { return effects_; }

  /// `value` is a number, a date's count of days or a category's place. It is NaN for a missing
  /// number or date, and -1 for an unseen category. `effects` are the category's.
  template <class T>
  void write(double value, const float* effects, T* inputs) const;

 private:
  template <class T>
  T* write_number(double value, T* inputs) const;
  template <class T>
  void write_date_parts(double days, T* inputs) const;
  template <class T>
  void write_category(Index place, const float* effects, T* inputs) const;

  std::optional<Scaling> scaling_;
  ColumnRange range_;
  /// Without its `effects`.
  ColumnCode code_;
  Index width_;
  Index effects_;
};

}  // namespace lamina
