#include "loaders/tables/encoded_series.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include <lamina/error.hpp>
#include "core/dtype.hpp"
#include "loaders/examples.hpp"
#include "loaders/names.hpp"
#include "nn/runtime/sequences.hpp"

namespace lamina {

EncodedSeries::EncodedSeries(EncodedRows rows, const std::vector<Index>& lengths)
    : rows_(std::move(rows)), longest_(std::ranges::max(lengths)) {
  std::partial_sum(lengths.begin(), lengths.end(), std::back_inserter(starts_));
}

void EncodedSeries::gather(std::span<const Index> series, DType dtype, DataSet& batch) const {
  std::vector<Index> lengths(series.size());
  std::ranges::transform(series, lengths.begin(), [&](Index one) { return length(one); });
  const auto [shortest, steps] = std::ranges::minmax(lengths);
  batch.lengths = shortest == steps ? Tensor() : Tensor({std::ssize(lengths)}, lengths);
  const Index channels = rows_.width();
  batch.features.resize({std::ssize(series), channels, steps}, dtype);
  std::vector<Index> places;
  Tensor rows;
  for (Index n = 0; n < std::ssize(series); ++n) {
    places.resize(lengths[n]);
    std::iota(places.begin(), places.end(), starts_[series[n]]);
    rows_.gather(places, dtype, rows);
    with_float_type(dtype, [&, steps = steps]<class T>() {
      const std::span<const T> from = rows.values<T>();
      T* to = batch.features.values<T>().data() + n * channels * steps;
      for (Index c = 0; c < channels; ++c) {
        for (Index t = 0; t < steps; ++t) *to++ = t < lengths[n] ? from[t * channels + c] : T{0};
      }
    });
  }
}

void EncodedSeries::add_to(Digest& content) const {
  rows_.add_to(content);
  content.add<Index>(starts_);
}

void check_series_lengths(const NetworkConfig& network, const Sheet& sheet, const RowGroups& groups,
                          const std::vector<Index>& series) {
  const Graph graph(network);
  const Layer* fixed = graph.first_reaching(StepReach::fixed_steps);
  for (const Index one : series) {
    const Index length = std::ssize(groups[one]);
    std::optional<std::string> obstacle = obstacle_in(graph, length);
    if (fixed != nullptr && length != graph.steps()) {
      obstacle = fmt::format("{} needs just {}; put a global_pool before it", place_of(*fixed),
                             graph.steps());
    }
    if (!obstacle) continue;
    throw InputError(fmt::format("{}: the series {} has {} step{}, but {}",
                                 sheet.place(groups[one].front()), in_quotes(groups.id(one)),
                                 length, length == 1 ? "" : "s", *obstacle));
  }
}

}  // namespace lamina
