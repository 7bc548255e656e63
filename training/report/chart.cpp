#include "training/report/chart.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "training/report/html.hpp"

namespace lamina::training {
namespace {

// The picture, and the edges of the plot within it.
constexpr double width = 400;
constexpr double height = 270;
constexpr double left = 56;
constexpr double right = width - 20;
constexpr double top = 10;
constexpr double bottom = height - 42;

constexpr double largest_value = 1e300;  // leaves room to subtract two and to widen their range
constexpr std::size_t most_dots = 40;

struct Interval {
  double low = std::numeric_limits<double>::infinity();
  double high = -std::numeric_limits<double>::infinity();

  void add(double value) {
    value = std::clamp(value, -largest_value, largest_value);
    low = std::min(low, value);
    high = std::max(high, value);
  }
  [[nodiscard]] bool is_empty() const { return low > high; }
};

/// 1, 2 or 5 times a power of ten, such that a handful of steps cover `span`.
double round_step(double span) {
  const double power = std::pow(10, std::floor(std::log10(span / 6)));
  for (const double multiple : {1, 2, 5}) {
    if (span <= 6 * multiple * power) return multiple * power;
  }
  return 10 * power;
}

/// Places values between two coordinates of the picture.
class Axis {
 public:
  enum class Kind { count, linear, logarithmic };

  Axis(Interval values, Kind kind, double from, double to)
      : kind_(kind), low_(scaled(values.low)), high_(scaled(values.high)), from_(from), to_(to) {
    if (kind == Kind::count) {
      high_ = std::max(high_, low_ + 1);
      return;
    }
    // A constant gets a range around it.
    const double size = std::max({std::abs(low_), std::abs(high_), 1e-30});
    const double margin = high_ - low_ > 1e-6 * size ? (high_ - low_) / 25
                          : size > 1e-30             ? size / 10
                                                     : 1;
    low_ -= margin;
    high_ += margin;
  }

  [[nodiscard]] double place(double value) const {
    return std::lerp(from_, to_, std::clamp((scaled(value) - low_) / (high_ - low_), 0.0, 1.0));
  }

  [[nodiscard]] std::vector<double> ticks() const {
    if (kind_ == Kind::logarithmic && high_ - low_ < 3) return ticks_within_decades();
    double step = round_step(high_ - low_);
    if (kind_ != Kind::linear) step = std::max(step, 1.0);
    std::vector<double> values;
    for (auto i = static_cast<Index>(std::ceil(low_ / step));
         static_cast<double>(i) * step <= high_; ++i) {
      const double value = static_cast<double>(i) * step;
      values.push_back(kind_ == Kind::logarithmic ? std::pow(10, value) : value);
    }
    return values;
  }

 private:
  [[nodiscard]] std::vector<double> ticks_within_decades() const {
    std::vector<double> values;
    for (auto decade = static_cast<int>(std::floor(low_)); decade <= high_; ++decade) {
      for (const double multiple : {1, 2, 5}) {
        const double value = multiple * std::pow(10, decade);
        if (scaled(value) >= low_ && scaled(value) <= high_) values.push_back(value);
      }
    }
    return values;
  }

  [[nodiscard]] double scaled(double value) const {
    if (kind_ != Kind::logarithmic) return value;
    return std::log10(std::max(value, std::numeric_limits<double>::min()));
  }

  Kind kind_;
  double low_;
  double high_;
  double from_;
  double to_;
};

std::string tick_text(double value) {
  const double size = std::abs(value);
  if (size >= 1e6 && size < 1e9) return fmt::format("{:g}M", value / 1e6);
  if (size >= 1e4 && size < 1e6) return fmt::format("{:g}k", value / 1e3);
  return fmt::format("{:g}", value);
}

struct Plot {
  Axis x;
  Axis y;

  [[nodiscard]] std::string point(double at_x, double at_y) const {
    return fmt::format("{:.1f},{:.1f} ", x.place(at_x), y.place(at_y));
  }
  [[nodiscard]] std::string dot(double at_x, double at_y, std::string_view tip) const {
    return fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='2.5'><title>{}</title></circle>",
                       x.place(at_x), y.place(at_y), tip);
  }
};

std::string grid(const Plot& plot, std::string_view x_label) {
  std::string svg;
  for (const double tick : plot.y.ticks()) {
    svg += fmt::format(
        "<path class='grid' d='M{0},{1:.1f}H{2}'/>"
        "<text x='{3}' y='{1:.1f}' dy='4' text-anchor='end'>{4}</text>",
        left, plot.y.place(tick), right, left - 6, tick_text(tick));
  }
  for (const double tick : plot.x.ticks()) {
    svg += fmt::format(
        "<path class='grid' d='M{0:.1f},{1}V{2}'/>"
        "<text x='{0:.1f}' y='{2}' dy='16' text-anchor='middle'>{3}</text>",
        plot.x.place(tick), top, bottom, tick_text(tick));
  }
  return svg + fmt::format(
                   "<path class='axis' d='M{},{}V{}H{}'/>"
                   "<text x='{}' y='{}' text-anchor='middle'>{}</text>\n",
                   left, top, bottom, right, (left + right) / 2, height - 6, x_label);
}

/// The range of the values that each point stands for.
std::string band(const Plot& plot, std::span<const Curve::Point> points) {
  std::string corners;
  for (const Curve::Point& point : points) corners += plot.point(point.x, point.high);
  for (const Curve::Point& point : points | std::views::reverse) {
    corners += plot.point(point.x, point.low);
  }
  return fmt::format("<polygon points='{}'/>", corners);
}

std::string line(const Plot& plot, const Series& series) {
  const auto points = series.curve.points();
  std::string corners;
  std::string dots;
  for (const Curve::Point& point : points) {
    corners += plot.point(point.x, point.y);
    if (points.size() > most_dots) continue;
    dots += plot.dot(point.x, point.y,
                     fmt::format("{} at iteration {:.0f}", figure_text(point.y), point.x));
  }
  return fmt::format("<g class='{}'>{}<polyline points='{}'/>{}</g>\n", series.split,
                     series.curve.values_per_point() > 1 ? band(plot, points) : "", corners, dots);
}

std::string line(const Plot& plot, const StepLine& line) {
  std::string corners;
  std::string dots;
  std::optional<Index> before;
  for (const auto& [step, value] : line.points) {
    if (!std::isfinite(value)) continue;
    if (before && step > *before + 1) corners += "'/><polyline points='";
    before = step;
    corners += plot.point(static_cast<double>(step), value);
    if (line.points.size() > most_dots) continue;
    dots += plot.dot(static_cast<double>(step), value, figure_text(value));
  }
  return fmt::format("<g class='{}'><polyline points='{}'/>{}</g>\n", line.style, corners, dots);
}

std::string line(const Plot& plot, const ShareLine& line, std::size_t index) {
  std::string corners;
  std::string dots;
  for (const SharePoint& point : line.points) {
    corners += plot.point(point.x, point.y);
    if (!point.tip.empty()) dots += plot.dot(point.x, point.y, point.tip);
  }
  if (const auto& mark = line.mark) {
    dots += fmt::format(
        "<circle class='mark' cx='{:.1f}' cy='{:.1f}' r='4.5'><title>{}</title></circle>",
        plot.x.place(mark->x), plot.y.place(mark->y), mark->tip);
  }
  return fmt::format("<g class='line{}'><polyline points='{}'/>{}</g>\n", index, corners, dots);
}

std::string key(const Series& series) {
  const Index merged = series.curve.values_per_point();
  return fmt::format("<span class='key {}'>{}{}</span>", series.split, series.split,
                     merged > 1 ? fmt::format(" (mean of {})", count_text(merged)) : "");
}

/// Whether most of a curve would be pressed against the bottom of a linear axis.
bool would_lie_flat(const Curve& curve, Interval values) {
  const auto low_points = std::ranges::count_if(
      curve.points(), [&](const Curve::Point& point) { return point.y < values.high / 15; });
  return 2 * low_points > std::ssize(curve.points());
}

std::string figure(std::string_view title, std::string_view keys, std::string_view svg) {
  return fmt::format(
      "<figure><figcaption><b>{0}</b>{1}</figcaption>"
      "<svg class='chart' viewBox='0 0 {2} {3}' role='img' aria-label='{0}'>\n{4}</svg></figure>\n",
      title, keys, width, height, svg);
}

}  // namespace

std::string line_chart(const std::string& title, const std::vector<Series>& series,
                       std::optional<Index> best_iteration) {
  Interval iterations{0, 0};
  Interval values;
  for (const Series& one : series) {
    for (const Curve::Point& point : one.curve.points()) {
      iterations.add(point.x);
      values.add(point.y);
      values.add(point.high);
    }
  }
  if (values.is_empty()) return {};
  const bool is_logarithmic = values.low > 0 && std::ranges::any_of(series, [&](const Series& one) {
                                return would_lie_flat(one.curve, values);
                              });
  const Plot plot{
      {iterations, Axis::Kind::count, left, right},
      {values, is_logarithmic ? Axis::Kind::logarithmic : Axis::Kind::linear, bottom, top}};
  std::string svg = grid(plot, "iteration");
  std::string keys;
  for (const Series& one : series) {
    if (one.curve.points().empty()) continue;
    svg += line(plot, one);
    keys += key(one);
  }
  if (best_iteration) {
    svg += fmt::format("<path class='guide' d='M{:.1f},{}V{}'/>",
                       plot.x.place(static_cast<double>(*best_iteration)), top, bottom);
    keys += "<span class='key guide'>best</span>";
  }
  return figure(is_logarithmic ? title + " (log scale)" : title, keys, svg);
}

std::string step_chart(const std::string& title, const std::string& x_label,
                       const std::vector<StepLine>& lines) {
  Interval steps;
  Interval values;
  for (const StepLine& one : lines) {
    for (const auto& [step, value] : one.points) {
      steps.add(static_cast<double>(step));
      if (std::isfinite(value)) values.add(value);
    }
  }
  if (values.is_empty()) return {};
  const Plot plot{{steps, Axis::Kind::count, left, right},
                  {values, Axis::Kind::linear, bottom, top}};
  std::string svg = grid(plot, x_label);
  std::string keys;
  for (const StepLine& one : lines) {
    svg += line(plot, one);
    keys += fmt::format("<span class='key {}'>{}</span>", one.style, one.name);
  }
  return figure(title, keys, svg);
}

std::string share_chart(const ShareChart& chart) {
  const Plot plot{{{0, 1}, Axis::Kind::linear, left, right},
                  {{0, 1}, Axis::Kind::linear, bottom, top}};
  std::string svg =
      grid(plot, chart.x_label) +
      fmt::format("<text transform='translate(14,{})rotate(-90)' text-anchor='middle'>{}</text>",
                  (top + bottom) / 2, chart.y_label);
  std::string keys;
  if (!chart.guide_name.empty()) {
    svg += fmt::format("<path class='guide' d='M{}L{}'/>", plot.point(0, chart.guide.first),
                       plot.point(1, chart.guide.second));
  }
  for (std::size_t i = 0; i < chart.lines.size(); ++i) {
    svg += line(plot, chart.lines[i], i);
    keys += fmt::format("<span class='key line{}'>{}</span>", i, chart.lines[i].name);
  }
  if (!chart.guide_name.empty()) {
    keys += fmt::format("<span class='key guide'>{}</span>", chart.guide_name);
  }
  return figure(chart.title, keys, svg);
}

std::string scatter_chart(std::span<const Estimate> estimates) {
  const auto is_finite = [](const Estimate& one) {
    return std::isfinite(one.actual) && std::isfinite(one.predicted);
  };
  Interval values;
  for (const Estimate& one : estimates | std::views::filter(is_finite)) {
    values.add(one.actual);
    values.add(one.predicted);
  }
  if (values.is_empty()) return {};
  const Plot plot{{values, Axis::Kind::linear, left, right},
                  {values, Axis::Kind::linear, bottom, top}};
  std::string dots;
  for (const Estimate& one : estimates | std::views::filter(is_finite)) {
    dots += plot.dot(one.actual, one.predicted,
                     fmt::format("{} for {}", figure_text(one.predicted), figure_text(one.actual)));
  }
  return figure("Predicted against actual", "<span class='key guide'>no error</span>",
                fmt::format("{}<path class='guide' d='M{},{}L{},{}'/><g class='scatter'>{}</g>",
                            grid(plot, "actual"), left, bottom, right, top, dots));
}

}  // namespace lamina::training
