#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include <catch2/catch.hpp>

#include <lamina/lamina.hpp>
#include "core/random.hpp"
#include "cpu_helpers/tensor_ops/row_ranker.hpp"
#include "cpu_helpers/tensor_ops/tensor_kernels.hpp"

namespace lamina::test {
namespace {

using Catch::Contains;

template <class T>
std::vector<T> special_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values{0, 1, 2, 3, 0.5, 1.5, 1e-20F, 1e20F};
  values.insert(values.end(), {Limits::infinity(), Limits::quiet_NaN(), Limits::max(),
                               Limits::min(), Limits::denorm_min()});
  const std::size_t positive = values.size();
  values.resize(2 * positive);
  for (std::size_t i = 0; i < positive; ++i) values[positive + i] = -values[i];
  return values;
}

template <class T>
bool same_bits(T one, T other) {
  return std::bit_cast<cpu::OrderKey<T>>(one) == std::bit_cast<cpu::OrderKey<T>>(other);
}

template <class T>
std::vector<Index> plain_order(const std::vector<T>& row) {
  std::vector<Index> order(row.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](Index one, Index other) {
    if (std::isnan(row[one]) != std::isnan(row[other])) return std::isnan(row[one]);
    if (row[one] < row[other] || row[one] > row[other]) return row[one] > row[other];
    return one < other;
  });
  return order;
}

/// Random, full of ties, full of special values, rising and constant.
template <class T>
std::array<std::vector<T>, 5> rows_of(Index length) {
  Random random(length);
  const std::vector<T> special = special_values<T>();
  std::array<std::vector<T>, 5> rows;
  for (auto& row : rows) row.resize(length, -std::numeric_limits<T>::infinity());
  for (Index i = 0; i < length; ++i) {
    rows[0][i] = static_cast<T>(random.normal());
    rows[1][i] = static_cast<T>(random.below(5) - 4);
    rows[2][i] = special[random.below(std::ssize(special))];
    rows[3][i] = static_cast<T>(i - length);
  }
  return rows;
}

template <class T>
bool ranks_correctly(const cpu::TensorKernels<T>& kernels, const std::vector<T>& row,
                     const std::vector<Index>& order, Index k) {
  std::vector<T> values(k);
  std::vector<Index> indices(k);
  cpu::RowRanker<T>(kernels, std::ssize(row), k).rank(row.data(), values.data(), indices.data());
  return std::equal(indices.begin(), indices.end(), order.begin()) &&
         std::ranges::equal(values, indices,
                            [&](T value, Index i) { return same_bits(value, row[i]); });
}

TEMPLATE_TEST_CASE("top-k matches a plain sort on each instruction set", "", float, double) {
  const Index length = GENERATE(1, 2, 7, 16, 33, 100, 160, 161, 1000, 2049, 5003);
  for (const auto& row : rows_of<TestType>(length)) {
    const std::vector<Index> order = plain_order(row);
    for (const cpu::TensorKernelSet& set : cpu::tensor_kernel_sets()) {
      for (const Index k : {Index{1}, Index{2}, Index{10}, length / 5, length / 2, length}) {
        if (k < 1 || k > length) continue;
        CAPTURE(set.name, length, k, row.front());
        CHECK(ranks_correctly(set.kernels<TestType>(), row, order, k));
      }
    }
  }
}

TEST_CASE("top-k keeps the leading axes, and puts NaN first and zeros in order") {
  const float nan = std::numeric_limits<float>::quiet_NaN();
  const Tensor input({2, 1, 4}, std::vector<float>{1, 3, 3, 2, -0.0F, 0, -nan, -1});
  const TopK top = top_k(input, 3);
  CHECK(top.indices == Tensor({2, 1, 3}, std::vector<Index>{1, 2, 3, 2, 0, 1}));
  CHECK(top.values == Tensor({2, 1, 3}, std::vector<float>{3, 3, 2, -nan, -0.0F, 0}));
  CHECK(top_k(Tensor({0, 5}), 2).indices.shape() == Shape{0, 2});
}

TEST_CASE("top-k gives the same on any number of threads") {
  const Tensor input = Random(1).uniform_tensor({37, 900}, DType::float64);
  const TopK alone = top_k(input, 800, 1);
  TopK shared = top_k(input, 2);
  top_k(input, 800, shared, 3);
  CHECK((shared.indices == alone.indices && shared.values == alone.values));
}

TEST_CASE("the tensor operations explain bad arguments") {
  Tensor rows({3, 4});
  const Tensor ids({4}, DType::int64);
  CHECK_THROWS_AS(top_k(rows, 0), InputError);
  CHECK_THROWS_WITH(top_k(rows, 5), Contains("k is 5") && Contains("[3, 4]"));
  CHECK_THROWS_WITH(top_k(Tensor(Shape{}), 1), Contains("scalar"));
  CHECK_THROWS_WITH(top_k(ids, 1), Contains("int64") && Contains("cast"));
  CHECK_THROWS_WITH(top_k(rows, 1, 0), Contains("threads is 0"));
  TopK top = top_k(rows, 2);
  CHECK_THROWS_WITH(top_k(top.values, 1, top), Contains("overwrite its input"));

  CHECK_THROWS_WITH(apply_scalar(ids, ScalarOp::add, 1), Contains("int64"));
  CHECK_THROWS_WITH(apply_scalar(rows, ScalarOp::add, 1, -1), Contains("threads is -1"));
  CHECK_THROWS_WITH(apply_scalar(rows.rows(1, 2), ScalarOp::add, 1, rows), Contains("a part of"));
  CHECK(rows == Tensor({3, 4}));
}

template <class T>
T plain_result(ScalarOp op, T value, T scalar) {
  switch (op) {
    case ScalarOp::add: return value + scalar;
    case ScalarOp::subtract: return value - scalar;
    case ScalarOp::multiply: return value * scalar;
    case ScalarOp::divide: return value / scalar;
    default: return std::pow(value, scalar);
  }
}

/// Zeros, infinities and NaN must match exactly.
template <class T>
bool within_ulps(T actual, T expected, int ulps) {
  if (std::isnan(expected)) return std::isnan(actual);
  if (expected == 0 || std::isinf(expected)) return same_bits(actual, expected);
  const int exponent = std::max(std::ilogb(expected), std::numeric_limits<T>::min_exponent - 1);
  return std::abs(actual - expected) <=
         static_cast<T>(ulps) * std::ldexp(std::numeric_limits<T>::epsilon(), exponent);
}

/// Runs on each instruction set, into memory that is not aligned and has a guard on each side.
template <class T>
void check_kernels(ScalarOp op, T scalar, const std::vector<T>& values, cpu::Stores stores) {
  for (const cpu::TensorKernelSet& set : cpu::tensor_kernel_sets()) {
    std::vector<T> results(values.size() + 2, 77);
    set.kernels<T>().apply_scalar(op, scalar, values.data(), std::ssize(values), stores,
                                  &results[1]);
    CAPTURE(set.name, op, scalar, values.size());
    CHECK((results.front() == 77 && results.back() == 77));
    for (std::size_t i = 0; i < values.size(); ++i) {
      const T expected = plain_result(op, values[i], scalar);
      if (within_ulps(results[i + 1], expected, op == ScalarOp::power ? 4 : 0)) continue;
      FAIL(values[i] << " gave " << results[i + 1] << ", not " << expected);
    }
  }
}

TEMPLATE_TEST_CASE("each scalar operation matches a plain loop at any length", "", float, double) {
  const auto op = GENERATE(ScalarOp::add, ScalarOp::subtract, ScalarOp::multiply, ScalarOp::divide,
                           ScalarOp::power);
  Random random(2);
  for (const Index length : {0, 1, 5, 16, 32, 67, 2100}) {
    std::vector<TestType> values(length);
    for (TestType& value : values) value = static_cast<TestType>(10 * random.uniform());
    check_kernels<TestType>(op, 3.14159F, values, cpu::Stores::cached);
    check_kernels<TestType>(op, 3.14159F, values, cpu::Stores::streaming);
  }
  for (const TestType scalar : special_values<TestType>()) {
    check_kernels(op, scalar, special_values<TestType>(), cpu::Stores::cached);
  }
}

TEMPLATE_TEST_CASE("power is accurate from end to end of each range", "", float, double) {
  Random random(3);
  // Rising, so that most groups of vectors are wholly inside the tables' reach or outside it.
  std::vector<TestType> values(3000);
  for (Index i = 0; i < std::ssize(values); ++i) {
    const double place = (static_cast<double>(i % 2000) + random.uniform()) / 20 - 50;
    values[i] = static_cast<TestType>(i < 2000 ? std::exp2(place) : -std::exp2(2 * place + 60));
  }
  for (const double exponent : {0.1, 1.0, 2.5, 3.0, 3.14159, 4.0, 7.3, 11.0, 12.0, 12.5, 300.0}) {
    for (const double signed_exponent : {exponent, -exponent}) {
      check_kernels(ScalarOp::power, static_cast<TestType>(signed_exponent), values,
                    cpu::Stores::cached);
    }
  }
}

TEST_CASE("a power does not depend on its neighbours, and is exact for small whole numbers") {
  Tensor values = Random(4).uniform_tensor({100}, DType::float32, 0.1, 9);
  const Tensor before = apply_scalar(values, ScalarOp::power, 1.7);
  values.values<float>()[0] = -1;
  apply_scalar_in_place(values, ScalarOp::power, 1.7);
  CHECK(std::isnan(values.at(0)));
  CHECK(Tensor(values.rows(1, 99)) == Tensor(before.rows(1, 99)));

  CHECK(apply_scalar(Tensor({3}, std::vector<double>{-3, 10, 0.5}), ScalarOp::power, 3) ==
        Tensor({3}, std::vector<double>{-27, 1000, 0.125}));
}

TEST_CASE("a long tensor gives the same in place, into another and on any number of threads") {
  Tensor values({(Index{1} << 21) + 5}, DType::float64);  // long enough to be shared and streamed
  const std::span<double> numbers = values.values<double>();
  std::iota(numbers.begin(), numbers.end(), 0.0);
  Tensor output({values.size() + 9}, DType::int64);
  const std::byte* memory = output.bytes().data();

  apply_scalar(values, ScalarOp::divide, 3, output, 3);
  CHECK(output.bytes().data() == memory);
  CHECK(output.at(values.size() - 1) == values.at(values.size() - 1) / 3);
  apply_scalar_in_place(values, ScalarOp::divide, 3, 1);
  CHECK((output.shape() == values.shape() && output.dtype() == DType::float64));
  CHECK(std::ranges::equal(output.values<double>(), numbers));
}

}  // namespace
}  // namespace lamina::test
