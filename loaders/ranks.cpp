#include "loaders/ranks.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/team.hpp"

namespace lamina {
namespace {

std::string in_brief(const Json& value) {
  constexpr std::size_t longest = 100;
  if (value.is_null()) return "absent";
  std::string text = dump_json(value);
  if (text.size() <= longest) return text;
  if (value.is_array()) return fmt::format("a list of {}", value.size());
  return text.substr(0, longest) + "...";
}

void add_differences(const std::string& path, const Json& theirs, const Json& leaders,
                     std::vector<std::string>& found) {
  if (theirs == leaders) return;
  if (theirs.is_object() && leaders.is_object()) {
    Json either = theirs;
    either.update(leaders);
    for (const auto& member : either.items()) {
      const std::string& key = member.key();
      add_differences(fmt::format("{}.{}", path, key), theirs.value(key, Json()),
                      leaders.value(key, Json()), found);
    }
  } else if (theirs.is_array() && leaders.is_array() && theirs.size() == leaders.size()) {
    for (std::size_t i = 0; i < theirs.size(); ++i) {
      add_differences(fmt::format("{}[{}]", path, i), theirs[i], leaders[i], found);
    }
  } else {
    found.push_back(fmt::format("{} is {} and not {}", path, in_brief(theirs), in_brief(leaders)));
  }
}

}  // namespace

void require_same_data(Team& team, const OpenedData& data) {
  constexpr std::size_t most_listed = 6;
  const std::vector texts = team.exchange("comparing data", dump_json(data.fingerprint()));
  for (std::size_t rank = 1; rank < texts.size(); ++rank) {
    std::vector<std::string> found;
    add_differences("data", Json::parse(texts[rank]), Json::parse(texts[0]), found);
    if (found.empty()) continue;
    if (const std::size_t count = found.size(); count > most_listed) {
      found.resize(most_listed);
      found.push_back(fmt::format("and {} more", count - most_listed));
    }
    throw InputError(fmt::format("rank {} differs from rank 0: {}. Give every rank the same files",
                                 rank, fmt::join(found, "; ")));
  }
}

}  // namespace lamina
