#include "training/ranks.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <nlohmann/json.hpp>

#include <lamina/error.hpp>

namespace lamina::training {

void require_same_config(Team* team, const Config& config) {
  if (team == nullptr) return;
  Config portable = config;
  portable.training.weights = portable.training.start_from = "";
  portable.data.images.cache_mib = 0;
  for (auto* source : {&portable.data.train, &portable.data.validation, &portable.data.test}) {
    if (*source) (*source)->features = (*source)->labels = (*source)->path = "";
  }
  portable.runtime = {config.runtime.helpers, config.runtime.helpers_by_type};
  const Json sections = Json::parse(portable.to_json());
  for (const auto& section : sections.items()) {
    require_same_on_all_ranks(team, section.key(), section.value());
  }
}

std::string from_leader(Team* team, std::string_view topic, std::string text) {
  if (team == nullptr) return text;
  return team->exchange(topic, team->leads() ? text : "").front();
}

}  // namespace lamina::training
