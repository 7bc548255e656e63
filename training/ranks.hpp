#pragma once

// A run on several ranks. All go through the same steps and reach the same decisions, and rank 0
// alone has the folder. Where the team is null, there is one process and these exchange nothing.

#include <string>

#include <lamina/config.hpp>
#include "core/differences.hpp"
#include "core/team.hpp"

namespace lamina::training {

[[nodiscard]] inline bool leads(const Team* team) { return team == nullptr || team->leads(); }

/// All of a config but what may differ between machines: paths, threads and memory.
void require_same_config(Team* team, const Config& config);

/// Gives rank 0's text on every rank.
[[nodiscard]] std::string from_leader(Team* team, std::string_view topic, std::string text);

}  // namespace lamina::training
