#include "core/safetensors.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include <lamina/error.hpp>
#include "core/dtype.hpp"
#include "core/element_format.hpp"
#include "core/files.hpp"
#include "core/half.hpp"
#include "core/json.hpp"
#include "core/limits.hpp"
#include "core/machine.hpp"
#include "core/text.hpp"

namespace lamina {
namespace {

// A header may hold thousands of tensors, so it uses the JSON type that sorts its keys.
using Header = nlohmann::json;
using Kind = ElementFormat::Kind;

constexpr std::size_t length_bytes = sizeof(std::uint64_t);
constexpr const char* metadata_key = "__metadata__";

struct StoredType {
  std::string_view name;
  ElementFormat format;
};

constexpr std::array<StoredType, 13> stored_types{{
    {"F64", {Kind::floating, 8}},
    {"F32", {Kind::floating, 4}},
    {"F16", {Kind::floating, 2}},
    {"BF16", {Kind::bfloat, 2}},
    {"I64", {Kind::signed_integer, 8}},
    {"I32", {Kind::signed_integer, 4}},
    {"I16", {Kind::signed_integer, 2}},
    {"I8", {Kind::signed_integer, 1}},
    {"U64", {Kind::unsigned_integer, 8}},
    {"U32", {Kind::unsigned_integer, 4}},
    {"U16", {Kind::unsigned_integer, 2}},
    {"U8", {Kind::unsigned_integer, 1}},
    {"BOOL", {Kind::boolean, 1}},
}};

struct Entry {
  std::string name;
  Shape shape;
  ElementFormat format;
  std::pair<std::uint64_t, std::uint64_t> offsets;
};

[[noreturn]] void fail_as_damaged(std::string_view cause) {
  throw InputError(fmt::format("the file is damaged ({}); copy or download it again", cause));
}

/// The header's length, if the file starts with a plausible one and then a JSON object.
std::optional<std::uint64_t> read_header_length(InputFile& file) {
  const std::string start = file.read_up_to(length_bytes + 1);
  if (start.size() <= length_bytes || start.back() != '{') return std::nullopt;
  std::uint64_t length = 0;
  std::memcpy(&length, start.data(), length_bytes);
  if (length == 0 || length >> 32U != 0) return std::nullopt;
  return length;
}

std::vector<Index> whole_numbers(const Header& list) {
  if (!list.is_array() || !std::ranges::all_of(list, &Header::is_number_unsigned)) {
    fail_as_damaged("a shape or an offset is not a list of whole numbers");
  }
  return list.get<std::vector<Index>>();
}

Entry parse_entry(const std::string& name, const Header& json) {
  const auto type_name = json.at("dtype").get<std::string>();
  const auto* type = std::ranges::find(stored_types, type_name, &StoredType::name);
  if (type == stored_types.end()) {
    throw InputError(
        fmt::format("the tensor \"{}\" has the type {}; save it as F32 or F64", name, type_name));
  }
  const Shape shape(whole_numbers(json.at("shape")));
  const std::vector<Index> offsets = whole_numbers(json.at("data_offsets"));
  if (offsets.size() != 2 || offsets[0] < 0 || offsets[1] < offsets[0] ||
      offsets[1] - offsets[0] != shape.elements() * static_cast<Index>(type->format.bytes)) {
    fail_as_damaged(fmt::format("the offsets of \"{}\" do not fit its shape", name));
  }
  return {name, shape, type->format, {offsets[0], offsets[1]}};
}

/// The entries in the order of their bytes.
std::vector<Entry> parse_header(const std::string& text, Metadata& metadata) {
  naming("its header", [&] { check_json_limits(text); });
  std::vector<Entry> entries;
  try {
    const Header header = Header::parse(text);
    for (const auto& [name, value] : header.items()) {
      if (name == metadata_key) {
        if (!value.is_null()) value.get_to(metadata);
      } else {
        entries.push_back(parse_entry(name, value));
      }
    }
  } catch (const Header::exception&) {
    fail_as_damaged("its header is not the JSON that safetensors uses");
  }
  std::ranges::sort(entries, {}, &Entry::offsets);
  return entries;
}

void check_size(std::uint64_t promised, std::uint64_t actual) {
  if (actual < promised) {
    throw InputError(fmt::format("the file is truncated: it has {} of {} bytes; copy it again",
                                 actual, promised));
  }
}

void check_header_length(std::uint64_t length) {
  if (length <= limits::safetensors_header_bytes) return;
  throw InputError(fmt::format("its header of {} is past the limit of {}", format_bytes(length),
                               format_bytes(limits::safetensors_header_bytes)));
}

void refuse_pickle(InputFile& file) {
  file.seek(0);
  const std::string start = file.read_up_to(256);
  const bool is_zipped = start.starts_with("PK") && start.find(".pkl") != std::string::npos;
  const bool is_plain = start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
  if (!is_zipped && !is_plain) return;
  throw InputError(
      "this is a Python pickle, which can run code, so Lamina does not read it; download the "
      "model.safetensors of the same model, or make one in Python with "
      "safetensors.torch.save_file(torch.load(FILE, weights_only=True), \"model.safetensors\")");
}

Metadata read_contents(InputFile file, const TensorSink& take) {
  const std::optional<std::uint64_t> length = read_header_length(file);
  if (!length) {
    refuse_pickle(file);
    throw InputError(
        "not a safetensors file; give a model that Lamina saved, or weights that the "
        "safetensors library saved");
  }
  check_header_length(*length);
  check_size(length_bytes + *length, file.size());
  std::string header(*length, '{');  // whose first byte is already read
  file.read(std::as_writable_bytes(std::span(header)).subspan(1));
  Metadata metadata;
  std::vector<Entry> entries = parse_header(header, metadata);

  std::uint64_t data_bytes = 0;
  for (const Entry& entry : entries) {
    if (entry.offsets.first != data_bytes) fail_as_damaged("its tensors overlap or leave gaps");
    data_bytes = entry.offsets.second;
  }
  check_size(length_bytes + *length + data_bytes, file.size());
  std::ranges::sort(entries, {}, &Entry::name);
  for (const Entry& entry : entries) {
    require_memory(bytes_of(entry.shape.elements(), entry.format.dtype()), "its values");
    file.seek(length_bytes + *length + entry.offsets.first);
    take(entry.name, read_tensor(entry.shape, entry.format, [&](auto bytes) { file.read(bytes); }));
  }
  return metadata;
}

ElementFormat format_of(const TensorSource& tensor) {
  switch (tensor.stored_as) {
    case Precision::bfloat16: return {ElementFormat::Kind::bfloat, 2};
    case Precision::float16: return {ElementFormat::Kind::floating, 2};
    case Precision::full: break;
  }
  return ElementFormat::of(tensor.dtype);
}

std::string header_of(const TensorSources& tensors, const Metadata& metadata) {
  Header header = Header::object();
  if (!metadata.empty()) header[metadata_key] = metadata;
  std::size_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    const ElementFormat format = format_of(tensor);
    const std::size_t end = offset + tensor.shape.elements() * format.bytes;
    header[name] = {{"dtype", std::ranges::find(stored_types, format, &StoredType::format)->name},
                    {"shape", std::vector(tensor.shape.begin(), tensor.shape.end())},
                    {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = header.dump(-1, ' ', /*ensure_ascii=*/false, Header::error_handler_t::replace);
  text.append(-text.size() % length_bytes, ' ');  // aligns the values for readers that map the file
  check_header_length(text.size());
  return text;
}

void write_contents(const std::string& header, const TensorSources& tensors,
                    const std::function<void(std::span<const std::byte>)>& write) {
  const std::uint64_t length = header.size();
  write(std::as_bytes(std::span(&length, 1)));
  write(std::as_bytes(std::span(header)));
  for (const auto& [name, tensor] : tensors) {
    tensor.read([&, type = tensor.stored_as](TensorView piece) {
      if (type == Precision::full) return write(piece.bytes());
      std::vector<std::uint16_t> halves;
      halves.reserve(piece.size());
      for (const float value : piece.values<float>()) halves.push_back(half_bits(value, type));
      write(std::as_bytes(std::span(halves)));
    });
  }
}

}  // namespace

Safetensors read_safetensors(const std::filesystem::path& path) {
  Safetensors contents;
  contents.metadata = read_safetensors(path, [&](const std::string& name, Tensor tensor) {
    contents.tensors[name] = std::move(tensor);
  });
  return contents;
}

Metadata read_safetensors(const std::filesystem::path& path, const TensorSink& take) {
  return naming(path.string(), [&] { return read_contents(InputFile(path), take); });
}

Metadata read_safetensors(std::span<const std::byte> bytes, const TensorSink& take) {
  return read_contents(InputFile(bytes), take);
}

void write_safetensors(const std::filesystem::path& path, const Safetensors& contents) {
  TensorSources sources;
  for (const auto& [name, tensor] : contents.tensors) {
    const auto read = [whole = tensor.view()](const PieceSink& take) { take(whole); };
    sources.emplace(name, TensorSource{tensor.shape(), tensor.dtype(), read});
  }
  write_safetensors(path, sources, contents.metadata);
}

void write_safetensors(const std::filesystem::path& path, const TensorSources& tensors,
                       const Metadata& metadata) {
  const std::string header = naming(path.string(), [&] { return header_of(tensors, metadata); });
  AtomicFile file(path);
  write_contents(header, tensors, [&](std::span<const std::byte> bytes) { file.write(bytes); });
  file.commit();
}

std::vector<std::byte> safetensors_bytes(const TensorSources& tensors, const Metadata& metadata) {
  const std::string header = header_of(tensors, metadata);
  std::size_t size = length_bytes + header.size();
  for (const auto& [name, tensor] : tensors)
    size += tensor.shape.elements() * format_of(tensor).bytes;
  std::vector<std::byte> all(size);
  auto next = all.begin();
  write_contents(header, tensors, [&](std::span<const std::byte> bytes) {
    next = std::ranges::copy(bytes, next).out;
  });
  return all;
}

bool looks_like_safetensors(const std::filesystem::path& path) {
  // Looking at a pipe would use up its first bytes.
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return false;
  return naming(path.string(), [&] {
    InputFile file(path);
    if (read_header_length(file)) return true;
    refuse_pickle(file);
    return false;
  });
}

}  // namespace lamina
