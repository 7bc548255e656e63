#pragma once

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "training/history.hpp"

namespace lamina::training {

struct Series {
  std::string split;  ///< "train" or "validation", which is also its CSS class
  Curve curve;
};

/// A <figure> of values against iterations, or nothing if there are no values. A dashed line
/// marks `best_iteration`.
[[nodiscard]] std::string line_chart(const std::string& title, const std::vector<Series>& series,
                                     std::optional<Index> best_iteration);

/// Points that are joined, but for those whose `x` are more than 1 apart.
struct StepLine {
  std::string name;
  std::string style;  ///< its CSS class
  std::vector<std::pair<Index, double>> points{};
};

/// A <figure> of values against steps, or nothing if none is finite. The texts are HTML.
[[nodiscard]] std::string step_chart(const std::string& title, const std::string& x_label,
                                     const std::vector<StepLine>& lines);

/// A point of two shares, with the HTML that pointing at it shows.
struct SharePoint {
  double x = 0;
  double y = 0;
  std::string tip{};
};

struct ShareLine {
  std::string name;
  /// Those with a tip get a dot.
  std::vector<SharePoint> points{};
  /// It gets a ring.
  std::optional<SharePoint> mark{};
};

/// The texts are HTML.
struct ShareChart {
  std::string title;
  std::string x_label;
  std::string y_label;
  /// A dashed line from the left edge to the right, at these heights. It needs a name to be drawn.
  std::string guide_name{};
  std::pair<double, double> guide{0, 1};
  /// The style has colours for five.
  std::vector<ShareLine> lines{};
};

/// A <figure> whose axes both run from 0 to 1.
[[nodiscard]] std::string share_chart(const ShareChart& chart);

struct Estimate {
  double actual = 0;
  double predicted = 0;
};

/// A <figure> of a regression's predictions against the truth, or nothing if none is finite.
[[nodiscard]] std::string scatter_chart(std::span<const Estimate> estimates);

}  // namespace lamina::training
