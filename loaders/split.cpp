#include "loaders/split.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <string_view>
#include <utility>

#include <lamina/error.hpp>
#include "core/limits.hpp"
#include "core/random.hpp"
#include "loaders/group_split.hpp"
#include "loaders/names.hpp"

namespace lamina {
namespace {

std::vector<Index> count_strata(const std::vector<Index>& strata, const std::vector<Index>& rows) {
  std::vector<Index> counts(strata.empty() ? 0 : std::ranges::max(strata) + 1);
  for (const Index row : rows) ++counts[strata[row]];
  return counts;
}

/// Chooses the rows of one set of the type `split`, among those that training still has.
class SetChooser {
 public:
  SetChooser(const DataSource& source, std::string_view name, const std::vector<Index>& strata,
             const std::vector<Index>& keys)
      : source_(source), name_(name), strata_(strata), keys_(keys) {
    if (split_column(source).empty() || !keys.empty()) return;
    throw InputError(fmt::format(
        "data.{}.{}: it names a column, but data.train is no table; remove the key, or "
        "give data.{} files of its own. Images can be listed in a table with the column",
        name, source.group.empty() ? "time" : "group", name));
  }

  /// Moves the set out of the training rows, and returns it.
  std::vector<Index> take(Split& split) const {
    const double wanted = source_.fraction * static_cast<double>(strata_.size());
    if (!source_.time.empty()) return take(latest(split.train, wanted), wanted, split);
    if (source_.group.empty()) return take(share_of_strata(split.train), wanted, split);
    const double share = wanted / static_cast<double>(split.train.size());
    return take(groups_of(split.train).window(share, 0), wanted, split);
  }

  /// Copies of `rest`, each with its own validation rows.
  [[nodiscard]] std::vector<Split> deal(const Split& rest, Index members) const {
    // A third cannot be written exactly. A member's part does not depend on how many others there
    // are.
    const double folds = std::round(1 / source_.fraction);
    const bool is_partition =
        folds <= limits::members && std::abs(source_.fraction * folds - 1) < 0.02 && folds > 1;
    const double share = is_partition ? 1 / folds : source_.fraction;
    std::vector<std::vector<Index>> parts;
    if (source_.group.empty()) {
      parts = windows_of_strata(rest.train, share, members);
    } else if (const GroupSplitter groups = groups_of(rest.train); is_partition) {
      parts = groups.partition(static_cast<Index>(folds));
      for (Index member = 0; std::ssize(parts) < members; ++member) parts.push_back(parts[member]);
    } else {
      for (Index member = 0; member < members; ++member) {
        parts.push_back(groups.window(share, share * static_cast<double>(member)));
      }
    }
    std::vector splits(members, rest);
    const double wanted = share * static_cast<double>(rest.train.size());
    for (Index member = 0; member < members; ++member) {
      splits[member].validation = take(std::move(parts[member]), wanted, splits[member]);
    }
    return splits;
  }

 private:
  [[nodiscard]] Random random() const { return Random(stream_key(source_.seed, Stream::split, 0)); }

  [[nodiscard]] GroupSplitter groups_of(const std::vector<Index>& rows) const {
    return {strata_, keys_, rows, random()};
  }

  [[nodiscard]] std::vector<Index> share_of_strata(std::vector<Index> rows) const {
    std::vector<Index> quotas = count_strata(strata_, all_rows(std::ssize(strata_)));
    const std::vector<Index> left = count_strata(strata_, rows);
    for (std::size_t i = 0; i < quotas.size(); ++i) {
      const Index share = std::llround(source_.fraction * static_cast<double>(quotas[i]));
      quotas[i] = std::min(share, left[i] - 1);
    }
    random().shuffle(rows);
    std::vector<Index> held;
    for (const Index row : rows) {
      if (quotas[strata_[row]]-- > 0) held.push_back(row);
    }
    return held;
  }

  /// Each member takes the next rows of each stratum. It rounds its running total, and at a
  /// threshold of its own, so the remainders of small strata go to one member after another.
  [[nodiscard]] std::vector<std::vector<Index>> windows_of_strata(std::vector<Index> rows,
                                                                  double share,
                                                                  Index members) const {
    random().shuffle(rows);
    std::vector<std::vector<Index>> by_stratum(count_strata(strata_, rows).size());
    for (const Index row : rows) by_stratum[strata_[row]].push_back(row);
    std::erase_if(by_stratum, [](const auto& stratum) { return stratum.size() < 2; });
    const auto quota = [&](Index member, Index count) {
      const double threshold = (static_cast<double>(member) + 0.5) / static_cast<double>(members);
      return static_cast<Index>(share * static_cast<double>(count) + threshold);
    };
    std::vector<std::vector<Index>> parts(members);
    std::vector<Index> dealt;
    for (const std::vector<Index>& stratum : by_stratum) {
      const Index size = std::ssize(stratum);
      const Index before = std::ssize(dealt);
      for (Index member = 0, next = 0; member < members; ++member) {
        const Index count =
            std::min(quota(member, before + size) - quota(member, before), size - 1);
        for (Index i = 0; i < count; ++i) parts[member].push_back(stratum[next++ % size]);
      }
      dealt.insert(dealt.end(), stratum.begin(), stratum.end());
    }
    for (Index member = 0; member < members && !dealt.empty(); ++member) {
      if (parts[member].empty()) parts[member] = {dealt[member % std::ssize(dealt)]};
    }
    return parts;
  }

  /// Cuts between two times, where that comes nearest to the `wanted` number of rows.
  [[nodiscard]] std::vector<Index> latest(std::vector<Index> rows, double wanted) const {
    std::erase_if(rows, [&](Index row) { return keys_[row] == SplitKeys::no_time; });
    std::ranges::sort(rows, std::greater(), [&](Index row) { return keys_[row]; });
    const auto miss = [&](Index count) { return std::abs(static_cast<double>(count) - wanted); };
    Index best = 0;
    for (Index count = 1; count < std::ssize(rows); ++count) {
      if (keys_[rows[count]] == keys_[rows[count - 1]]) continue;
      if (best == 0 || miss(count) < miss(best)) best = count;
    }
    rows.resize(best);
    return rows;
  }

  std::vector<Index> take(std::vector<Index> held, double wanted, Split& split) const {
    if (held.empty()) throw InputError(why_none_is_held());
    std::ranges::sort(held);
    std::vector<Index> kept;
    std::ranges::set_difference(split.train, held, std::back_inserter(kept));
    if (!keys_.empty()) {
      note_size(std::ssize(held), wanted, split.notes);
      note_lost_strata(split.train, kept, split.notes);
    }
    split.train = std::move(kept);
    return held;
  }

  [[nodiscard]] std::string why_none_is_held() const {
    if (!source_.time.empty()) {
      return fmt::format(
          "data.{}.time: the examples that are left for it have fewer than two different times in "
          "{}, so none is later than the others; name another column, or remove the key",
          name_, in_quotes(source_.time));
    }
    if (!source_.group.empty()) {
      return fmt::format(
          "data.{}.group: no group of {} can be held out, because training would lose all its "
          "examples, or all those of a class; name a column with more groups, or remove the key",
          name_, in_quotes(source_.group));
    }
    return fmt::format(
        "data.{}: a fraction of {} holds out none of the {} examples; raise it, or remove the "
        "split",
        name_, source_.fraction, strata_.size());
  }

  void note_size(Index count, double wanted, std::vector<std::string>& notes) const {
    if (std::abs(static_cast<double>(count) - wanted) <= std::max(wanted / 3, 1.0)) return;
    notes.push_back(fmt::format(
        "data.{}: {} of the {} examples are held out, where the fraction asks for {:.0f}, because "
        "those that share a cell of {} stay together{}",
        name_, count, strata_.size(), wanted, in_quotes(split_column(source_)),
        source_.group.empty() ? "" : " and training keeps some of each class"));
  }

  void note_lost_strata(const std::vector<Index>& before, const std::vector<Index>& after,
                        std::vector<std::string>& notes) const {
    const Index lost = std::ranges::count(count_strata(strata_, after), 0) -
                       std::ranges::count(count_strata(strata_, before), 0);
    if (lost == 0) return;
    notes.push_back(fmt::format(
        "data.{}: classes that occur only among the latest examples, and so cannot be learnt: {}",
        name_, lost));
  }

  const DataSource& source_;
  std::string_view name_;
  const std::vector<Index>& strata_;
  const std::vector<Index>& keys_;
};

/// The test set comes first, so that a change to the validation set leaves it alone.
Split split_off_test(const std::vector<Index>& strata, const DataConfig& data,
                     const SplitKeys& keys) {
  Split split{.train = all_rows(std::ssize(strata)), .notes = keys.notes};
  if (data.test && data.test->type == DataFormat::split) {
    split.test = SetChooser(*data.test, "test", strata, keys.test).take(split);
  }
  return split;
}

}  // namespace

std::string split_column(const std::optional<DataSource>& source) {
  if (!source || source->type != DataFormat::split) return {};
  return source->time.empty() ? source->group : source->time;
}

Split split_rows(const std::vector<Index>& strata, const DataConfig& data, const SplitKeys& keys) {
  Split split = split_off_test(strata, data, keys);
  if (data.validation && data.validation->type == DataFormat::split) {
    split.validation =
        SetChooser(*data.validation, "validation", strata, keys.validation).take(split);
  }
  return split;
}

std::vector<Split> split_for_members(const std::vector<Index>& strata, const DataConfig& data,
                                     Index members, const SplitKeys& keys) {
  const std::optional<DataSource>& source = data.validation;
  if (members == 1 || !source || source->type != DataFormat::split || !source->time.empty()) {
    return {static_cast<std::size_t>(members), split_rows(strata, data, keys)};
  }
  return SetChooser(*source, "validation", strata, keys.validation)
      .deal(split_off_test(strata, data, keys), members);
}

Split split_in_order(Index count, const DataConfig& data, Index gap) {
  Split split{.train = all_rows(count)};
  const auto take_last = [&](const std::optional<DataSource>& source, std::string_view name) {
    if (!source || source->type != DataFormat::split) return std::vector<Index>{};
    if (!split_column(source).empty()) {
      throw InputError(fmt::format(
          "data.{}.{}: a forecast and a plain text always hold out their last part; remove the key",
          name, source->group.empty() ? "time" : "group"));
    }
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

std::vector<Index> rows_of_members(const std::vector<Split>& members) {
  const Split& first = members.front();
  if (members.size() == 1 || first.validation == members[1].validation) return first.train;
  std::vector<Index> rows;
  std::ranges::merge(first.train, first.validation, std::back_inserter(rows));
  return rows;
}

std::vector<Index> all_rows(Index count) {
  std::vector<Index> rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

}  // namespace lamina
