#include <zlib.h>

#include <algorithm>
#include <numeric>

#include <catch2/catch.hpp>

#include <lamina/array_files.hpp>
#include <lamina/data_set.hpp>
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace lamina::test {
namespace {

using namespace std::string_literals;
using Catch::Contains;
using Values = std::vector<double>;

std::string npy(const std::string& type, const std::string& shape, const std::string& values,
                const std::string& fortran = "False") {
  std::string header = "{'descr': ";
  header += type + ", 'fortran_order': " + fortran + ", 'shape': " + shape + ", }\n";
  return "\x93NUMPY\x01\x00"s + static_cast<char>(header.size()) + '\0' + header + values;
}

std::string idx_of_six_bytes() { return "\0\0\x08\x02\0\0\0\x02\0\0\0\x03\0\x01\x02\x03\x04\xff"s; }

class Files {
 protected:
  [[nodiscard]] Tensor read(const std::string& bytes) const {
    folder_.write("array", bytes);
    return read_array(folder_ / "array");
  }
  [[nodiscard]] std::string error(const std::string& bytes) const {
    return input_error_of([&] { (void)read(bytes); });
  }
  [[nodiscard]] std::string zipped(const std::string& bytes) const {
    gzFile file = gzopen((folder_ / "zipped").c_str(), "wb");
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
    return read_file(folder_ / "zipped");
  }

  TempFolder folder_;
};

TEST_CASE_METHOD(Files, "IDX is read plain or zipped, in any of its types") {
  const Tensor expected({2, 3}, std::vector<std::uint8_t>{0, 1, 2, 3, 4, 255});
  CHECK(read(idx_of_six_bytes()) == expected);
  CHECK(read(zipped(idx_of_six_bytes())) == expected);
  CHECK(values_of(read("\0\0\x0b\x01\0\0\0\x02\x01\x00\xff\xfe"s)) == Values{256, -2});
  CHECK(values_of(read("\0\0\x0d\x01\0\0\0\x01\x3f\xc0\0\0"s)) == Values{1.5});
}

TEST_CASE_METHOD(Files, ".npy is read in the usual types and both byte orders") {
  const auto [type, bytes, expected] = GENERATE(table<std::string, std::string, Values>({
      {"'|b1'", "\x01\x00"s, {1, 0}},
      {"'|u1'", "\x01\xff"s, {1, 255}},
      {"'|i1'", "\x01\xff"s, {1, -1}},
      {"'<u2'", "\x01\x00\xff\xff"s, {1, 65535}},
      {"'>i2'", "\x01\x00\xff\xfe"s, {256, -2}},
      {"'<i4'", "\x02\0\0\0\xff\xff\xff\xff"s, {2, -1}},
      {"'<u4'", "\x02\0\0\0\xff\xff\xff\xff"s, {2, 4294967295}},
      {"'<i8'", "\x02\0\0\0\0\0\0\0\xfd\xff\xff\xff\xff\xff\xff\xff"s, {2, -3}},
      {"'<f2'", "\x00\x3e\x01\x00"s, {1.5, 0x1p-24}},
      {"'<f4'", "\0\0\xc0\x3f\0\0\0\xc0"s, {1.5, -2}},
      {"'>f8'", "\x3f\xf8\0\0\0\0\0\0\xc0\0\0\0\0\0\0\0"s, {1.5, -2}},
  }));
  INFO(type);
  CHECK(values_of(read(npy(type, "(2,)", bytes))) == expected);
}

TEST_CASE_METHOD(Files, "Fortran order gives the same array") {
  std::string bytes(12, '\0');
  std::iota(bytes.begin(), bytes.end(), '\0');
  const Tensor tensor = read(npy("'|u1'", "(2, 3, 2)", bytes, "True"));
  CHECK(tensor.shape() == Shape{2, 3, 2});
  CHECK(values_of(tensor) == Values{0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11});
}

TEST_CASE_METHOD(Files, "what is written is read back") {
  for (const Tensor& tensor : {Tensor({2, 1}, Values{1.5, -2}), Tensor({1}, std::vector<Index>{7}),
                               Tensor(Shape{}), Tensor({0, 3})}) {
    write_npy(folder_ / "out.npy", tensor);
    CHECK(read_npy(folder_ / "out.npy") == tensor);
    CHECK((read_file(folder_ / "out.npy").size() - tensor.bytes().size()) % 64 == 0);
  }
}

TEST_CASE_METHOD(Files, "a file that is cut anywhere is refused by name") {
  for (const std::string& whole :
       {idx_of_six_bytes(), zipped(idx_of_six_bytes()), npy("'<i2'", "(2,)", "1234")}) {
    for (std::size_t size = 0; size < whole.size(); ++size) {
      INFO(size << " of " << whole.size());
      REQUIRE_THAT(error(whole.substr(0, size)),
                   Contains("array: ") && Contains(size < 4 ? "" : "truncated"));
    }
  }
}

TEST_CASE_METHOD(Files, "foreign and damaged files get their cause") {
  CHECK_THAT(error("a,b\n1,2\n"), Contains("not a .npy or IDX file"));
  CHECK_THAT(error("PK\x03\x04rest"), Contains(".npz"));
  CHECK_THAT(error(npy("'|O'", "(1,)", "x")), Contains("\"|O\"") && Contains("astype"));
  CHECK_THAT(error(npy("'<U10'", "(1,)", "x")), Contains("\"<U10\""));
  CHECK_THAT(error(npy("[('a', '<f4')]", "(1,)", "1234")), Contains("records"));
  CHECK_THAT(error(npy("'<f4'", "(x,)", "")), Contains("damaged"));
  CHECK_THAT(error(npy("'<f4'", "(1000000, 1000000)", "")), Contains("truncated"));
  CHECK_THAT(error(npy("'<f4'", "(4294967296, 4294967296)", "")), Contains("limit"));
  CHECK_THAT(error(idx_of_six_bytes() + "x"), Contains("more data"));
  std::string flipped = zipped(idx_of_six_bytes());
  flipped[flipped.size() - 6] ^= 1;
  CHECK_THAT(error(flipped), Contains("damaged"));

  folder_.write("array", idx_of_six_bytes());
  CHECK_THAT(input_error_of([&] { (void)read_npy(folder_ / "array"); }), Contains("\"idx\""));
  CHECK_THAT(input_error_of([&] { (void)read_npy(folder_ / "absent"); }), Contains("absent"));
  CHECK_THAT(input_error_of([&] { (void)read_npy(folder_.path()); }), Contains("folder"));
}

TEST_CASE("an iterator visits each example once, in an order that the seed and epoch decide") {
  Values numbers(10);
  std::iota(numbers.begin(), numbers.end(), 0);
  const DataSet data{Tensor({10, 1}, numbers), Tensor({10}, numbers)};
  const auto order = [&](const BatchOptions& options, Index epoch) {
    InMemoryIterator batches(data, options);
    batches.reset(epoch);
    Values seen;
    for (DataSet batch; batches.next(batch);) {
      CHECK(batch.size() == (seen.size() < 8 ? 4 : 2));
      CHECK(values_of(batch.features) == values_of(batch.labels));
      for (const double number : values_of(batch.labels)) seen.push_back(number);
    }
    return seen;
  };
  CHECK(order({4, false}, 3) == numbers);
  CHECK(std::ranges::is_permutation(order({4, true, 1}, 0), numbers));
  CHECK(order({4, true, 1}, 0) != numbers);
  CHECK(order({4, true, 1}, 2) == order({4, true, 1}, 2));
  CHECK(order({4, true, 1}, 2) != order({4, true, 1}, 3));
  CHECK(order({4, true, 1}, 2) != order({4, true, 2}, 2));
  CHECK_THAT(input_error_of([&] { InMemoryIterator({data.features, Tensor({9})}); }),
             Contains("[9]"));
  CHECK_THAT(input_error_of([&] { InMemoryIterator(data, {0}); }), Contains("batch size"));
}

}  // namespace
}  // namespace lamina::test
