#include "core/differences.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include <lamina/error.hpp>
#include "core/team.hpp"

namespace lamina {
namespace {

constexpr std::size_t most_described = 6;
constexpr std::size_t longest_value = 100;

std::string described(const Json& value) {
  if (value.is_null()) return "absent";
  std::string text = dump_json(value);
  if (text.size() <= longest_value) return text;
  if (value.is_array()) return fmt::format("a list of {}", value.size());
  return text.substr(0, longest_value) + "...";
}

}  // namespace

void compare_json(const std::string& path, const Json& first, const Json& second,
                  JsonDifferences& found) {
  if (first == second) return;
  if (first.is_object() && second.is_object()) {
    Json either = first;
    either.update(second);
    for (const auto& member : either.items()) {
      const std::string& key = member.key();
      compare_json(fmt::format("{}.{}", path, key), first.value(key, Json()),
                   second.value(key, Json()), found);
    }
  } else if (first.is_array() && second.is_array() && first.size() == second.size()) {
    for (std::size_t i = 0; i < second.size(); ++i) {
      compare_json(fmt::format("{}[{}]", path, i), first[i], second[i], found);
    }
  } else {
    found.push_back({path, described(first), described(second)});
  }
}

std::string describe(const JsonDifferences& differences, std::string_view format) {
  std::vector<std::string> parts;
  for (const auto& [path, first, second] : differences) {
    if (parts.size() == most_described) {
      parts.push_back(fmt::format("and {} more", differences.size() - most_described));
      break;
    }
    parts.push_back(fmt::format(fmt::runtime(format), path, first, second));
  }
  return fmt::to_string(fmt::join(parts, "; "));
}

void require_same_on_all_ranks(Team* team, const std::string& name, const Json& value) {
  if (team == nullptr) return;
  const std::vector<std::string> texts = team->exchange("comparing " + name, dump_json(value));
  for (std::size_t rank = 1; rank < texts.size(); ++rank) {
    JsonDifferences differences;
    compare_json(name, Json::parse(texts[rank]), Json::parse(texts[0]), differences);
    if (differences.empty()) continue;
    throw InputError(fmt::format("rank {} differs from rank 0: {}. Give every rank the same files",
                                 rank, describe(differences, "{} is {} and not {}")));
  }
}

}  // namespace lamina
