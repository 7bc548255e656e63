#include "loaders/split.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include <lamina/error.hpp>
#include "core/random.hpp"

namespace lamina {
namespace {

std::vector<Index> count_strata(const std::vector<Index>& strata, const std::vector<Index>& rows) {
  std::vector<Index> counts(strata.empty() ? 0 : std::ranges::max(strata) + 1);
  for (const Index row : rows) ++counts[strata[row]];
  return counts;
}

/// Moves the split's share out of `rows`.
std::vector<Index> hold_out(const std::optional<DataSource>& source, std::string_view name,
                            const std::vector<Index>& strata, std::vector<Index>& rows) {
  if (!source || source->type != DataFormat::split) return {};
  std::vector<Index> quotas = count_strata(strata, all_rows(std::ssize(strata)));
  const std::vector<Index> left = count_strata(strata, rows);
  for (std::size_t i = 0; i < quotas.size(); ++i) {
    const Index share = std::llround(source->fraction * static_cast<double>(quotas[i]));
    quotas[i] = std::min(share, left[i] - 1);
  }
  Random(stream_key(source->seed, Stream::split, 0)).shuffle(rows);
  std::vector<Index> held;
  std::vector<Index> kept;
  for (const Index row : rows) (quotas[strata[row]]-- > 0 ? held : kept).push_back(row);
  if (held.empty()) {
    throw InputError(
        fmt::format("data.{}: a fraction of {} holds out none of the {} examples; raise it, or "
                    "remove the split",
                    name, source->fraction, strata.size()));
  }
  std::ranges::sort(held);
  std::ranges::sort(kept);
  rows = std::move(kept);
  return held;
}

}  // namespace

Split split_rows(const std::vector<Index>& strata, const DataConfig& data) {
  Split split{.train = all_rows(std::ssize(strata))};
  // The test set comes first, so that a change to the validation set leaves it alone.
  split.test = hold_out(data.test, "test", strata, split.train);
  split.validation = hold_out(data.validation, "validation", strata, split.train);
  return split;
}

Split split_in_order(Index count, const DataConfig& data, Index gap) {
  Split split{.train = all_rows(count)};
  const auto take_last = [&](const std::optional<DataSource>& source, std::string_view name) {
    if (!source || source->type != DataFormat::split) return std::vector<Index>{};
    const auto held =
        std::max<Index>(std::llround(source->fraction * static_cast<double>(count)), 1);
    const Index kept = std::ssize(split.train) - held - gap;
    if (kept < 1) {
      throw InputError(
          fmt::format("data.{}: a fraction of {} leaves none of the {} examples to train on; lower "
                      "it, or remove the split",
                      name, source->fraction, count));
    }
    std::vector<Index> rows(split.train.end() - held, split.train.end());
    split.train.resize(kept);
    return rows;
  };
  split.test = take_last(data.test, "test");
  split.validation = take_last(data.validation, "validation");
  return split;
}

std::vector<Index> all_rows(Index count) {
  std::vector<Index> rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

}  // namespace lamina
