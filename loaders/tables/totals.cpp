#include "loaders/tables/totals.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <unordered_set>

#include "loaders/tables/dialect.hpp"
#include "loaders/tables/number.hpp"

namespace lamina {
namespace {

/// These are evidence enough, and keep a wide table quick.
constexpr std::size_t most_columns_added = 32;
constexpr std::size_t most_columns_read = 8;
/// A table may end with several rows of statistics.
constexpr Index closing_rows = 8;

/// Words in Unicode's caseless form.
class WordSet {
 public:
  /// A space follows each.
  explicit WordSet(std::string_view words) {
    for (std::size_t end = 0; !words.empty(); words.remove_prefix(end + 1)) {
      end = words.find(' ');
      words_.insert(caseless(std::string(words.substr(0, end))));
    }
  }

  [[nodiscard]] bool contains(std::string_view text) const {
    const bool is_ascii = std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; });
    return words_.contains(is_ascii ? lower_case(text) : caseless(std::string(text)));
  }

 private:
  std::unordered_set<std::string> words_;
};

/// A word for a summary that is also a person's name, or a common category.
bool has_another_meaning(std::string_view text) {
  static const WordSet words("all count ensemble max media min ");
  return words.contains(text);
}

/// "Total:", "Grand total", "Total Bern" or "Mean".
bool names_a_summary(std::string_view text) {
  static const WordSet sums(
      "total totals subtotal sub-total sum average summe gesamt insgesamt gesamtsumme"
      " zwischensumme gesamtergebnis ergebnis totaux sous-total somme totale totali somma totales"
      " suma totais soma totaal totalt summa yhteensä razem ogółem celkem spolu összesen ukupno"
      " toplam jumlah tổng итого итог всего сумма разом всього σύνολο المجموع الإجمالي कुल รวม"
      " 合计 总计 小计 合計 総計 總計 小計 計 합계 총계 소계 ");
  // These are ordinary words too, so they count only when alone.
  static const WordSet others(
      "all overall avg mean median min max minimum maximum std stdev count zusammen mittelwert"
      " durchschnitt ensemble moyenne promedio media média gemiddelde среднее 平均 평균 ");
  constexpr std::string_view marks = " :*.()";
  const std::size_t start = text.find_first_not_of(marks);
  if (start == std::string_view::npos || text.size() > 60) return false;
  text = text.substr(start, text.find_last_not_of(marks) + 1 - start);
  const std::size_t space = text.rfind(' ');
  if (space == std::string_view::npos) return sums.contains(text) || others.contains(text);
  return std::ranges::count(text, ' ') <= 3 &&
         (sums.contains(text.substr(0, text.find_first_of(marks))) ||
          sums.contains(text.substr(space + 1)));
}

/// Of one column, over some rows.
struct Sum {
  double total = 0;
  double largest = 0;
  Index count = 0;
  Index non_zero = 0;

  void add(double value) {
    total += value;
    largest = std::max(largest, std::abs(value));
    ++count;
    non_zero += value == 0 ? 0 : 1;
  }
};

struct AddedColumn {
  Index column = 0;
  DecimalMark mark = DecimalMark::point;
  Sum since_last_total{};
  Sum above{};
  Sum whole{};
  /// The largest but one, which is the largest of the others for a row that holds their sum.
  double runner_up = 0;

  [[nodiscard]] std::optional<double> value(const Grid& grid, Index row) const {
    const std::string_view text = grid.text(row, column);
    const std::optional<double> plain = parse_number(text, mark);
    return plain ? plain : parse_number(split_unit(text).number, mark);
  }
};

/// How a row's numbers compare with the sums of one set of other rows.
struct Agreement {
  Index numbers = 0;
  Index sums = 0;
  /// Sums of three or more, which small whole numbers seldom are by chance.
  Index long_sums = 0;
  /// Long sums that are well above each of their terms.
  Index outliers = 0;
  /// Those that are neither a few small numbers nor the next term of 1, 2, 4, 8.
  Index telling_outliers = 0;
  Index exact_outliers = 0;
  Index means = 0;

  void add(double value, const Sum& sum) {
    if (value == 0 && sum.non_zero == 0) return;
    ++numbers;
    // A spreadsheet adds up more digits than it shows.
    constexpr double rounding = 1e-3;
    const double error = std::abs(value - sum.total);
    if (sum.count >= 3 && std::abs(value) < sum.largest &&
        std::abs(value * static_cast<double>(sum.count) - sum.total) <
            5 * rounding * std::abs(sum.total)) {
      ++means;
    }
    if (sum.non_zero < 2 || !(error < rounding * std::abs(value))) return;
    ++sums;
    if (sum.non_zero < 3) return;
    ++long_sums;
    if (std::abs(value) < 1.5 * sum.largest) return;
    ++outliers;
    const bool is_doubling = std::abs(std::abs(value) - 2 * sum.largest) < 0.01 * sum.largest;
    if (is_doubling || (sum.non_zero < 5 && std::abs(value) < 20)) return;
    ++telling_outliers;
    if (sum.non_zero >= 8 && error < 1e-6 * std::abs(value)) ++exact_outliers;
  }
};

/// What a row shows apart from its arithmetic.
struct RowSigns {
  bool has_word = false;
  /// The word is in no other row of its column.
  bool has_rare_word = false;
  /// It lacks cells that nearly all rows fill, or has the word where they have numbers.
  bool has_gaps = false;
  bool is_closing = false;
  /// It is a closing row whose word can hardly be a name.
  bool has_plain_word = false;

  /// The less the row shows, the less likely its arithmetic must be to come about by chance.
  [[nodiscard]] bool prove_a_sum(const Agreement& found) const {
    const bool all_agree = found.sums > 0 && found.sums == found.numbers;
    const bool most_agree = 2 * found.sums >= found.numbers;
    const bool is_marked = has_word && (has_gaps || has_rare_word);
    if (is_marked && (all_agree || found.outliers > 0)) return true;
    if (has_word && found.long_sums > 0 && 2 * found.long_sums >= found.numbers) return true;
    if ((has_word || has_gaps) && found.outliers > 0 && most_agree) return true;
    if (has_gaps && found.sums >= 2 && (all_agree || (has_word && most_agree))) return true;
    if (found.telling_outliers >= 2 && (most_agree || found.exact_outliers >= 2)) return true;
    return found.exact_outliers > 0 && (is_closing || all_agree);
  }

  [[nodiscard]] bool prove_a_mean(const Agreement& found) const {
    const bool most_agree = found.means > 0 && 2 * found.means >= found.numbers;
    if (!is_closing)
      return has_word && has_gaps && found.means >= 2 && found.means == found.numbers;
    return most_agree && (has_word ? has_gaps || has_rare_word : has_gaps && found.means >= 3);
  }
};

class TotalsFinder {
 public:
  TotalsFinder(const Grid& grid, const std::vector<Index>& rows) : grid_(grid), rows_(rows) {
    for (Index column = 0; column < grid.columns(); ++column) survey(column);
    for (const Index row : rows) {
      for (AddedColumn& added : added_) {
        const std::optional<double> value = added.value(grid, row);
        if (!value) continue;
        added.runner_up =
            std::max(added.runner_up, std::min(added.whole.largest, std::abs(*value)));
        added.whole.add(*value);
      }
      note_word(row);
    }
  }

  [[nodiscard]] std::vector<Index> find() {
    std::vector<Index> totals;
    std::vector<std::optional<double>> values(added_.size());
    for (Index n = 0; n < std::ssize(rows_) && !added_.empty(); ++n) {
      const Index row = rows_[n];
      std::ranges::transform(added_, values.begin(),
                             [&](const AddedColumn& added) { return added.value(grid_, row); });
      const bool is_total = sums_up(signs_of(n), values);
      if (is_total) totals.push_back(row);
      for (std::size_t i = 0; i < added_.size(); ++i) {
        if (is_total) {
          added_[i].since_last_total = {};
        } else if (const std::optional<double> value = values[i]) {
          added_[i].since_last_total.add(*value);
          added_[i].above.add(*value);
        }
      }
    }
    return totals;
  }

 private:
  void survey(Index column) {
    const Index count = std::min(std::ssize(rows_), sample_rows);
    Index filled = 0;
    Index with_point = 0;
    Index with_comma = 0;
    for (Index n = 0; n < count; ++n) {
      const std::string_view text = split_unit(grid_.text(rows_[n], column)).number;
      filled += text.empty() ? 0 : 1;
      with_point += parse_number(text, DecimalMark::point) ? 1 : 0;
      with_comma += parse_number(text, DecimalMark::comma) ? 1 : 0;
    }
    const bool is_numeric = 2 * std::max(with_point, with_comma) > filled;
    if (is_numeric && added_.size() < most_columns_added) {
      added_.push_back({column, with_comma > with_point ? DecimalMark::comma : DecimalMark::point});
    }
    if (column == 0 || (!is_numeric && worded_.size() < most_columns_read)) {
      worded_.push_back(column);
      if (is_numeric) starts_with_numbers_ = true;
    }
    if (4 * filled >= 3 * count && full_.size() < most_columns_added) full_.push_back(column);
  }

  void note_word(Index row) {
    for (const Index column : worded_) {
      const std::string_view text = grid_.text(row, column);
      if (!names_a_summary(text)) continue;
      words_.emplace(row, text);
      ++rows_with_word_[text];
      return;
    }
  }

  /// "Max" and "Total Energies" are names too, unless the rows beside them are summaries.
  [[nodiscard]] bool is_plain_word(Index n, std::string_view word) const {
    const auto has_word = [&](Index row) { return words_.contains(row); };
    if (has_word(rows_[n - 1]) || (n + 1 < std::ssize(rows_) && has_word(rows_[n + 1])))
      return true;
    return !has_another_meaning(word) &&
           (word.find(' ') == word.npos || n + 1 == std::ssize(rows_));
  }

  [[nodiscard]] RowSigns signs_of(Index n) const {
    const Index row = rows_[n];
    const auto word = words_.find(row);
    const bool has_word = word != words_.end();
    const auto is_gap = [&](Index full) { return grid_.text(row, full).empty(); };
    const std::string_view first = grid_.text(row, 0);
    const bool has_odd_start =
        starts_with_numbers_ && !is_missing_marker(first) && !is_number(split_unit(first).number);
    const bool is_closing = n > 2 && n + closing_rows >= std::ssize(rows_);
    return {.has_word = has_word,
            .has_rare_word = has_word && rows_with_word_.at(word->second) == 1,
            .has_gaps = has_odd_start || std::ranges::any_of(full_, is_gap),
            .is_closing = is_closing,
            .has_plain_word = has_word && is_closing && is_plain_word(n, word->second)};
  }

  [[nodiscard]] bool sums_up(const RowSigns& signs,
                             const std::vector<std::optional<double>>& values) const {
    std::array<Agreement, 3> found;
    for (std::size_t i = 0; i < added_.size(); ++i) {
      const std::optional<double> value = values[i];
      if (!value) continue;
      const AddedColumn& added = added_[i];
      const bool is_largest = std::abs(*value) == added.whole.largest;
      const Sum others{added.whole.total - *value,
                       is_largest ? added.runner_up : added.whole.largest, added.whole.count - 1,
                       added.whole.non_zero - (*value == 0 ? 0 : 1)};
      found[0].add(*value, added.since_last_total);
      found[1].add(*value, added.above);
      found[2].add(*value, others);
    }
    // Arithmetic cannot confirm a median, or the total of a table that has since lost rows.
    const bool is_plainly_named = signs.has_rare_word && signs.has_gaps && signs.has_plain_word;
    return is_plainly_named || std::ranges::any_of(found, [&](const Agreement& one) {
             return signs.prove_a_sum(one) || signs.prove_a_mean(one);
           });
  }

  const Grid& grid_;
  const std::vector<Index>& rows_;
  std::vector<AddedColumn> added_;
  /// The columns that may hold a word such as "Total", and those that nearly all rows fill.
  std::vector<Index> worded_;
  std::vector<Index> full_;
  bool starts_with_numbers_ = false;
  /// For each row that has such a word.
  std::map<Index, std::string_view> words_;
  std::map<std::string_view, Index> rows_with_word_;
};

}  // namespace

std::vector<Index> rows_of_totals(const Grid& grid, const std::vector<Index>& rows) {
  return TotalsFinder(grid, rows).find();
}

bool is_named_as_totals(std::string_view word, bool has_empty_cell) {
  return names_a_summary(word) && !has_another_meaning(word) &&
         (has_empty_cell || word.find(' ') == word.npos);
}

}  // namespace lamina
