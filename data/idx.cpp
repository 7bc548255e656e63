// An IDX file: two zero bytes, a type code, the rank, then big-endian sizes and values.

#include <fmt/core.h>

#include <lamina/error.hpp>
#include "data/array_file.hpp"

namespace lamina {
namespace {

using Kind = ElementFormat::Kind;

ElementFormat format_of(char code) {
  switch (code) {
    case 0x08: return {Kind::unsigned_integer, 1, true};
    case 0x09: return {Kind::signed_integer, 1, true};
    case 0x0b: return {Kind::signed_integer, 2, true};
    case 0x0c: return {Kind::signed_integer, 4, true};
    case 0x0d: return {Kind::floating, 4, true};
    case 0x0e: return {Kind::floating, 8, true};
    default:
      throw InputError(
          fmt::format("IDX has no type code {:#04x}; the file is damaged or is not IDX",
                      static_cast<int>(code)));
  }
}

}  // namespace

Tensor parse_idx(ArrayFile& file) {
  const ElementFormat format = format_of(file.magic()[2]);
  const Index rank = static_cast<unsigned char>(file.magic()[3]);
  const Tensor sizes =
      read_tensor({rank}, {Kind::unsigned_integer, 4, true}, [&](auto bytes) { file.read(bytes); });
  return file.read_values(Shape(sizes.values<Index>()), format);
}

}  // namespace lamina
