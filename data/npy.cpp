// A .npy file: "\x93NUMPY", a version, a length, then a Python dictionary such as
// {'descr': '<f4', 'fortran_order': False, 'shape': (60000, 28, 28), } and the values.

#include "data/npy.hpp"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include <lamina/array_files.hpp>
#include <lamina/error.hpp>
#include "core/arithmetic.hpp"
#include "core/dtype.hpp"
#include "core/files.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "data/array_file.hpp"

namespace lamina {
namespace {

constexpr std::string_view kind_letters = "buif";  // in the order of ElementFormat::Kind
constexpr std::string_view quotes = "'\"";

[[noreturn]] void fail_as_damaged() {
  throw InputError("its .npy header is damaged; save the array again with numpy.save");
}

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

/// The header's text from the value of `key` onwards.
std::string_view value_of(std::string_view header, std::string_view key) {
  const std::size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) fail_as_damaged();
  return skip(header.substr(colon + 1), " ");
}

ElementFormat parse_format(std::string_view value) {
  std::string_view code = skip(value, quotes);
  code = code.substr(0, code.find_first_of(quotes));
  const std::string_view type = skip(code, "<>|=");
  if (type.size() == 2 && kind_letters.find(type[0]) != std::string_view::npos) {
    const ElementFormat format{static_cast<ElementFormat::Kind>(kind_letters.find(type[0])),
                               static_cast<std::size_t>(type[1] - '0'), code.starts_with('>')};
    if (format.supported()) return format;
  }
  throw InputError(fmt::format(
      "it holds {}, not plain integers or floats; convert the array with astype(numpy.float32), or "
      "to integer class ids",
      value.starts_with('[') ? "records" : fmt::format("the type \"{}\"", code.substr(0, 20))));
}

std::vector<Index> parse_sizes(std::string_view value) {
  if (!value.starts_with('(')) fail_as_damaged();
  std::vector<Index> sizes;
  // Python 2 wrote an L after long integers.
  for (value = skip(value, "( "); !value.starts_with(')'); value = skip(value, "L, ")) {
    const auto [end, error] =
        std::from_chars(value.data(), value.data() + value.size(), sizes.emplace_back());
    if (error != std::errc{}) fail_as_damaged();
    value.remove_prefix(end - value.data());
  }
  return sizes;
}

std::string read_header(ArrayFile& file) {
  const std::string rest_of_magic = file.read_text(4);
  const char major_version = rest_of_magic[2];
  if (!rest_of_magic.starts_with("PY") || major_version < 1 || major_version > 3) fail_as_damaged();
  std::uint32_t length = 0;
  file.read(std::as_writable_bytes(std::span(&length, 1)).first(major_version == 1 ? 2 : 4));
  if (length > limits::npy_header_bytes) {
    throw InputError(fmt::format("its header of {} is past the limit of {}; save the array again",
                                 format_bytes(length), format_bytes(limits::npy_header_bytes)));
  }
  return file.read_text(length);
}

/// `stored` has its first axis fastest; the result has its last.
template <class T>
Tensor from_fortran_order(const Tensor& stored) {
  const Shape& shape = stored.shape();
  std::array<Index, Shape::max_rank> strides{1};
  for (std::size_t axis = 1; axis < shape.rank(); ++axis) {
    strides[axis] = strides[axis - 1] * shape[axis - 1];
  }
  Tensor result(shape, stored.dtype());
  const std::span<const T> source = stored.values<T>();
  std::array<Index, Shape::max_rank> counter{};
  Index position = 0;
  for (T& value : result.values<T>()) {
    value = source[position];
    for (std::size_t axis = shape.rank(); axis-- > 0;) {
      position += strides[axis];
      if (++counter[axis] < shape[axis]) break;
      position -= strides[axis] * std::exchange(counter[axis], 0);
    }
  }
  return result;
}

}  // namespace

Tensor parse_npy(ArrayFile& file) {
  const std::string header = read_header(file);
  const ElementFormat format = parse_format(value_of(header, "descr"));
  const Shape shape(parse_sizes(value_of(header, "shape")));
  const std::string_view order = value_of(header, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False")) fail_as_damaged();
  Tensor stored = file.read_values(shape, format);
  if (order.starts_with("False")) return stored;
  return with_type(stored.dtype(), [&]<class T>() { return from_fortran_order<T>(stored); });
}

std::string npy_header(const Shape& shape, DType dtype) {
  constexpr std::string_view magic{"\x93NUMPY\x01\x00", 8};
  constexpr Index prefix_bytes = magic.size() + sizeof(std::uint16_t);
  const auto format = ElementFormat::of(dtype);
  std::string header =
      fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  kind_letters[static_cast<std::size_t>(format.kind)], format.bytes,
                  fmt::join(shape, ", "), shape.rank() == 1 ? "," : "");
  header.resize(round_up(prefix_bytes + std::ssize(header) + 1, 64) - prefix_bytes, ' ');
  header.back() = '\n';
  const std::string length{static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  return std::string(magic) + length + header;
}

void write_npy(const std::filesystem::path& path, TensorView tensor) {
  AtomicFile file(path);
  file.write(npy_header(tensor.shape(), tensor.dtype()));
  file.write(tensor.bytes());
  file.commit();
}

}  // namespace lamina
