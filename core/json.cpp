#include "core/json.hpp"

#include <fmt/core.h>

#include <optional>
#include <set>
#include <vector>

#include <nlohmann/json.hpp>

#include <lamina/error.hpp>
#include "core/encoding.hpp"
#include "core/files.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"

namespace lamina {
namespace {

/// A pass before the real parse. It refuses what the parser would accept in silence (the last of
/// two equal keys wins) or at great cost, and it words syntax errors.
class Inspector : public nlohmann::json_sax<Json> {
 public:
  /// If the text is not `strict`, only its depth and its count of values are checked.
  explicit Inspector(bool strict) : strict_(strict) {}

  bool null() override { return count_value(); }
  bool boolean(bool /*value*/) override { return count_value(); }
  bool number_integer(number_integer_t /*value*/) override { return count_value(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return count_value(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override {
    return count_value();
  }
  bool string(string_t& /*value*/) override { return count_value(); }
  bool binary(binary_t& /*value*/) override { return count_value(); }
  bool start_object(std::size_t /*size*/) override { return enter(); }
  bool start_array(std::size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(string_t& name) override {
    Level& level = levels_.back();
    level.key = name.substr(0, 100);
    if (!strict_) return true;
    if (!level.keys.insert(name).second) {
      throw InputError(fmt::format("{}: this key appears twice; keep one", path()));
    }
    if (level.keys.size() > limits::json_keys) {
      throw InputError(
          fmt::format("{}: past the limit of {} keys in an object", path(), limits::json_keys));
    }
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    if (!strict_) return false;
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find("] ") + 2);  // the library's "[json.exception...]" tag
    throw InputError(fmt::format(
        "not valid JSON: {}. It must be UTF-8 text, with straight double quotes and no comma "
        "before a closing bracket",
        cause.substr(0, 300)));
  }

 private:
  struct Level {
    std::set<std::string> keys;
    std::optional<std::string> key;  // none in a list
    std::size_t values = 0;
  };

  bool count_value() {
    if (!levels_.empty()) ++levels_.back().values;
    if (++values_ > limits::json_values) {
      throw InputError(fmt::format("past the limit of {} values in JSON", limits::json_values));
    }
    return true;
  }
  bool enter() {
    if (levels_.size() == limits::json_depth) {
      throw InputError(
          fmt::format("{}: nested past the limit of {} levels", path(), limits::json_depth));
    }
    count_value();
    levels_.emplace_back();
    return true;
  }
  bool leave() {
    levels_.pop_back();
    return true;
  }
  [[nodiscard]] std::string path() const {
    std::string text;
    for (const Level& level : levels_) {
      text += level.key ? (text.empty() ? "" : ".") + *level.key
                        : fmt::format("[{}]", level.values - 1);
    }
    return text;
  }

  bool strict_;
  std::vector<Level> levels_;
  std::size_t values_ = 0;
};

void check_json_size(std::string_view text) {
  if (text.size() > limits::json_bytes) {
    throw InputError(
        fmt::format("too large for a config: the limit is {}", format_bytes(limits::json_bytes)));
  }
}

}  // namespace

Json parse_json(std::string_view text) {
  check_json_size(text);
  Inspector inspector(/*strict=*/true);
  Json::sax_parse(text, &inspector, Json::input_format_t::json, /*strict=*/true,
                  /*ignore_comments=*/true);
  return Json::parse(text, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true);
}

void check_json_limits(std::string_view text) {
  Inspector inspector(/*strict=*/false);
  Json::sax_parse(text, &inspector);
}

Json read_json(const std::filesystem::path& path) {
  return naming(path.string(), [&] {
    const std::string bytes = InputFile(path).read_up_to(limits::json_bytes + 1);
    check_json_size(bytes);
    return parse_json(
        to_utf8(bytes, "UTF-8", "as it is, it is not valid JSON, so save it as UTF-8"));
  });
}

std::string dump_json(const Json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace lamina
