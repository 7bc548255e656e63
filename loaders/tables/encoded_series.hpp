#pragma once

#include <span>
#include <vector>

#include <lamina/data_set.hpp>
#include <lamina/network_config.hpp>
#include "loaders/tables/encoded_rows.hpp"
#include "loaders/tables/row_groups.hpp"

namespace lamina {

/// Series as a network's input. Each input of a row is a channel.
class EncodedSeries {
 public:
  /// `rows` hold one series after another.
  EncodedSeries(EncodedRows rows, const std::vector<Index>& lengths);

  /// One example, with the steps of the longest.
  [[nodiscard]] Shape shape() const { return {rows_.width(), longest_}; }
  /// Pads them to their own longest. `batch` gets lengths only if those differ.
  void gather(std::span<const Index> series, DType dtype, DataSet& batch) const;
  void add_to(Digest& content) const;

 private:
  [[nodiscard]] Index length(Index series) const { return starts_[series + 1] - starts_[series]; }

  EncodedRows rows_;
  std::vector<Index> starts_{0};
  Index longest_ = 0;
};

/// Throws an InputError that names the first of the series whose length the network cannot take.
void check_series_lengths(const NetworkConfig& network, const Sheet& sheet, const RowGroups& groups,
                          const std::vector<Index>& series);

}  // namespace lamina
