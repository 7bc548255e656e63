#include "core/team.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <new>

#include <lamina/error.hpp>

namespace lamina {
namespace {

/// The first byte of every message.
enum Mark : char {
  plain = 'p',
  dismissal = 'x',
  bad_input = 'i',
  divergence = 'd',
  unavailable = 'u',
  other_error = 'e'
};

std::string marked(Mark mark, std::string_view text) { return std::string(1, mark).append(text); }

std::string message_for_current_exception() {
  try {
    throw;
  } catch (const InputError& error) {
    return marked(bad_input, error.what());
  } catch (const DivergenceError& error) {
    return marked(divergence, error.what());
  } catch (const UnavailableError& error) {
    return marked(unavailable, error.what());
  } catch (const std::bad_alloc&) {
    return marked(other_error, "out of memory; use a smaller batch size or network");
  } catch (const std::exception& error) {
    return marked(other_error, error.what());
  } catch (...) {
    return marked(other_error, "an exception of an unknown type");
  }
}

bool is_failure(const std::string& message) {
  return message.front() != plain && message.front() != dismissal;
}

}  // namespace

void Team::throw_if_any_failed(const std::vector<std::string>& messages) {
  const auto failure = std::ranges::find_if(messages, is_failure);
  if (failure == messages.end()) return;
  has_parted_ = true;
  const auto rank = failure - messages.begin();
  const std::string text =
      rank == 0 ? failure->substr(1) : fmt::format("rank {}: {}", rank, failure->substr(1));
  switch (failure->front()) {
    case bad_input: throw InputError(text);
    case divergence: throw DivergenceError(text);
    case unavailable: throw UnavailableError(text);
    default: throw Error(text);
  }
}

std::vector<std::string> Team::exchange(std::string_view topic, std::string_view message) {
  const std::string heading = marked(plain, topic) + '\n';
  std::vector<std::string> messages = gather(heading + std::string(message));
  throw_if_any_failed(messages);
  if (messages.front().front() == dismissal) {
    has_parted_ = true;
    throw Dismissed{};
  }
  const auto topic_of = [&](std::size_t rank) {
    return messages[rank].substr(1, messages[rank].find('\n') - 1);
  };
  for (std::size_t rank = 1; rank < messages.size(); ++rank) {
    if (topic_of(rank) == topic_of(0)) continue;
    has_parted_ = true;
    throw InputError(fmt::format(
        "the ranks are out of step: rank 0 is at {}, and rank {} at {}; give all the same config, "
        "data and calls",
        topic_of(0), rank, topic_of(rank)));
  }
  for (std::string& text : messages) text.erase(0, heading.size());
  return messages;
}

void Team::dismiss() {
  has_parted_ = true;
  throw_if_any_failed(gather(marked(dismissal, "")));
}

// If this is the first rank to have failed, the caller throws the exception itself again.
void Team::share_current_exception() {
  if (has_parted_ || is_broken_) return;
  has_parted_ = true;
  const std::vector<std::string> messages = gather(message_for_current_exception());
  if (std::ranges::find_if(messages, is_failure) - messages.begin() < rank_) {
    throw_if_any_failed(messages);
  }
}

bool on_any_rank(Team* team, std::string_view topic, bool holds) {
  if (team == nullptr) return holds;
  return !std::ranges::all_of(team->exchange(topic, holds ? "yes" : ""), &std::string::empty);
}

}  // namespace lamina
