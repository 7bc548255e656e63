#include "data/label_coding.hpp"

#include <algorithm>
#include <cmath>

namespace lamina {

LabelCoding::LabelCoding(LabelScale scale, const Scaling& scaling,
                         const std::optional<ColumnRange>& range)
    : scale_(scale), scaling_(scaling) {
  if (!range) return;
  const double margin = std::abs(range->max - range->min) / 4;
  const double least = range->min - margin;
  const double most = range->max + margin;
  limits_ = {range->min >= 0 ? std::max(least, 0.0) : least,
             range->max <= 0 ? std::min(most, 0.0) : most};
  const double size = std::max(std::abs(range->min), std::abs(range->max));
  if (size > 0) log_unit_ = range->min > 0 ? std::max(range->min, size * 1e-12) : size / 1000;
}

LabelCoding::LabelCoding(const TablePreprocessing& table, Index output) {
  if (output == 0 || output > std::ssize(table.more_labels)) {
    *this = {table.label_scale, table.label_scaling.value_or(Scaling{}), table.label_range};
    return;
  }
  const ColumnEncoding& label = table.more_labels[output - 1];
  *this = {table.label_scale, label.scaling.value_or(Scaling{}), label.range};
}

LabelCoding::LabelCoding(const Preprocessing& preprocessing, Index output)
    : scaling_(preprocessing.output_scaling(output)) {
  if (preprocessing.table) *this = {*preprocessing.table, output};
}

bool LabelCoding::needs_float64() const { return std::abs(scaling_.mean) > 4096 * scaling_.std; }

double LabelCoding::apply(double label) const {
  const double size = std::abs(label);
  switch (scale_) {
    case LabelScale::sqrt: return scaling_.apply(std::copysign(std::sqrt(size), label));
    case LabelScale::log: return scaling_.apply(std::copysign(std::log1p(size / log_unit_), label));
    case LabelScale::linear: break;
  }
  return scaling_.apply(label);
}

double LabelCoding::undo(double target) const {
  const double value = scaling_.undo(target);
  switch (scale_) {
    case LabelScale::sqrt: return value * std::abs(value);
    case LabelScale::log: return std::copysign(std::expm1(std::abs(value)) * log_unit_, value);
    case LabelScale::linear: break;
  }
  return value;
}

double LabelCoding::prediction(double output) const {
  const double value = undo(output);
  // A limit must not make a network that has overflowed look sound.
  if (!limits_ || !std::isfinite(output)) return value;
  return std::min(std::max(value, limits_->min), limits_->max);
}

bool has_label_columns(const Preprocessing& preprocessing) {
  return preprocessing.image_table ||
         (preprocessing.table && !preprocessing.table->more_labels.empty());
}

std::vector<LabelCoding> label_codings(const Preprocessing& preprocessing, Index outputs) {
  const Index count = has_label_columns(preprocessing) ? outputs : 1;
  std::vector<LabelCoding> codings;
  codings.reserve(count);
  for (Index i = 0; i < count; ++i) codings.emplace_back(preprocessing, i);
  return codings;
}

}  // namespace lamina
