#pragma once

// What attention does between its products.

#include <cfloat>
#include <cmath>

#include "cudnn_helpers/kernels/lengths.hpp"

namespace lamina::cudnn {

/// Two places of one value for each example, step and channel. One is among rows of `row_width`
/// channels. The other is in [examples, heads, room, head size], which has a matrix for each head.
struct HeadPlaces {
  Position steps;
  Position heads;
  Position head_size;
  Position row_width;
  Position first_column;
  Position room;
  Position first_step;

  [[nodiscard]] LAMINA_HOST_DEVICE Position channels() const { return heads * head_size; }
  [[nodiscard]] LAMINA_HOST_DEVICE Position column_of(Position i) const {
    return first_column + i % channels();
  }
  [[nodiscard]] LAMINA_HOST_DEVICE Position in_rows(Position i) const {
    return i / channels() * row_width + column_of(i);
  }
  [[nodiscard]] LAMINA_HOST_DEVICE Position in_heads(Position i) const {
    const Position row = i / channels();
    const Position matrix = row / steps * heads + i % channels() / head_size;
    return (matrix * room + first_step + row % steps) * head_size + i % head_size;
  }
};

/// From rows to heads. One index for each value.
template <class T>
struct SplitHeads {
  HeadPlaces places;
  Source rows;
  Storage row_storage;
  Target heads;
  Storage head_storage;
  /// For each column of the rows, unless it is null.
  GpuPointer<const T> bias{};

  LAMINA_HOST_DEVICE void operator()(Position i) const {
    const T shift = bias.is_null() ? 0 : bias[places.column_of(i)];
    store_one(heads, head_storage, places.in_heads(i),
              load_one<T>(rows, row_storage, places.in_rows(i)) + shift);
  }
};

/// From heads to rows. One index for each value.
template <class T>
struct JoinHeads {
  HeadPlaces places;
  Storage storage;
  Source heads;
  Target rows;

  LAMINA_HOST_DEVICE void operator()(Position i) const {
    store_one(rows, storage, places.in_rows(i), load_one<T>(heads, storage, places.in_heads(i)));
  }
};

/// Sums over some of a query's products with keys. They are taken from the largest product, so that
/// none overflows. The difference comes before the scale, which a fused multiply-add would spoil.
template <class T>
struct ScoreSums {
  T scale;
  T largest;
  /// Of `exponential(product)`.
  T exponentials;
  /// Of that times the gradient of the key's probability.
  T weighted;

  [[nodiscard]] LAMINA_HOST_DEVICE T exponential(T product) const {
    return std::exp(scale * (product - largest));
  }

  LAMINA_HOST_DEVICE ScoreSums operator+(const ScoreSums& other) const {
    const ScoreSums& high = largest < other.largest ? other : *this;
    const ScoreSums& low = largest < other.largest ? *this : other;
    const T factor = high.exponential(low.largest);
    return {scale, high.largest, high.exponentials + low.exponentials * factor,
            high.weighted + low.weighted * factor};
  }
};

/// The softmax of a block of scores, which is [examples, heads, queries, keys], and going back its
/// gradient too. A key that a query does not see gets zeros. A warp for each query.
template <class T>
struct WeighKeys {
  Position heads;
  Position queries;
  Position keys;
  /// If so, the last query sees all keys, and each before it one fewer.
  bool is_causal;
  GpuLengths lengths;
  T scale;
  GpuPointer<const T> products;
  Storage storage;
  Target probabilities;
  // Both are null in the forward pass.
  GpuPointer<const T> probability_gradients{};
  Target product_gradients{};

  [[nodiscard]] LAMINA_HOST_DEVICE Position seen_by(Position query) const {
    return is_causal ? keys - queries + query % queries + 1 : lengths[query / queries / heads];
  }

  [[nodiscard]] LAMINA_HOST_DEVICE ScoreSums<T> partial(Position query, Position lane) const {
    const Position end = query * keys + seen_by(query);
    ScoreSums<T> sums{scale, static_cast<T>(sizeof(T) == sizeof(float) ? -FLT_MAX : -DBL_MAX), 0,
                      0};
    for (Position i = query * keys + lane; i < end; i += warp_lanes) {
      sums.largest = std::fmax(sums.largest, products[i]);
    }
    for (Position i = query * keys + lane; i < end; i += warp_lanes) {
      const T exponential = sums.exponential(products[i]);
      sums.exponentials += exponential;
      if (!probability_gradients.is_null()) sums.weighted += exponential * probability_gradients[i];
    }
    return sums;
  }

  LAMINA_HOST_DEVICE void finish(Position query, Position lane, const ScoreSums<T>& total) const {
    const Position end = query * keys + seen_by(query);
    const T expected = total.weighted / total.exponentials;
    for (Position i = query * keys + lane; i < (query + 1) * keys; i += warp_lanes) {
      const T probability = i < end ? total.exponential(products[i]) / total.exponentials : 0;
      store_one(probabilities, storage, i, probability);
      if (probability_gradients.is_null()) continue;
      const T gradient = i < end ? probability * (probability_gradients[i] - expected) * scale : 0;
      store_one(product_gradients, storage, i, gradient);
    }
  }
};

}  // namespace lamina::cudnn
