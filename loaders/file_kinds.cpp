#include "loaders/file_kinds.hpp"

#include <lamina/loaders.hpp>
#include "core/files.hpp"
#include "core/text.hpp"
#include "loaders/names.hpp"

namespace lamina {
namespace {

constexpr std::string_view npy_start = "\x93NUM";
constexpr std::size_t byte_order_mark = 3;  // its bytes, at most

std::string start_of(const std::filesystem::path& path, std::size_t bytes) {
  return naming(path.string(), [&] { return InputFile(path).read_up_to(bytes); });
}

/// Whatever its name, a config has a brace near its start, with a key after it.
bool starts_as_config(std::string start) {
  std::erase(start, '\0');  // UTF-16 has them between the letters
  const std::size_t brace = start.find('{');
  if (brace == std::string::npos) return false;
  const std::string_view inside = trimmed(std::string_view(start).substr(brace + 1));
  const std::string_view before = std::string_view(start).substr(0, brace);
  const std::size_t first_sign = std::min({brace, before.find("//"), before.find("/*")});
  const bool follows_words =
      first_sign > byte_order_mark && !trimmed(before.substr(0, first_sign)).empty();
  return !follows_words &&
         (inside.empty() || inside.starts_with('"') || inside.find("network") != inside.npos ||
          inside.starts_with('}') || inside.starts_with('/'));
}

bool is_table_and_not_config(const std::filesystem::path& path) {
  if (is_named_as_table(path)) return true;
  std::error_code ignored;
  if (lower_case_extension(path) == ".json" || !is_regular_file(path, ignored)) return false;
  const std::string start = start_of(path, 1024);
  return !start.starts_with(npy_start) && !starts_as_config(start);
}

}  // namespace

std::string lower_case_extension(const std::filesystem::path& path) {
  return lower_case(path.extension().string());
}

bool is_named_as_table(const std::filesystem::path& path) {
  const std::string extension = lower_case_extension(path);
  return extension == ".csv" || extension == ".tsv" || extension == ".tab";
}

bool starts_as_array(const std::filesystem::path& path) {
  const std::string start = start_of(path, npy_start.size());
  return start == npy_start || start.starts_with('\0');
}

std::optional<DataSource> data_source_at(const std::filesystem::path& path) {
  if (std::error_code ignored; is_directory(path, ignored)) {
    return DataSource{.type = DataFormat::image_folder, .path = path};
  }
  if (is_table_and_not_config(path)) return DataSource{.type = DataFormat::csv, .path = path};
  return std::nullopt;
}

}  // namespace lamina
