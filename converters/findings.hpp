#pragma once

#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <lamina/error.hpp>
#include "core/text.hpp"

namespace lamina::converters {

/// What a conversion has to say. Refusals are gathered, so that one attempt shows them all.
class Findings {
 public:
  Findings() = default;
  explicit Findings(bool for_fine_tuning) : for_fine_tuning_(for_fine_tuning) {}

  void notice(std::string text) {
    if (seen_.insert(text).second) notices_.push_back(std::move(text));
  }
  /// For one about the head or the updater, which fine-tuning replaces.
  void notice_unless_replaced(std::string text) {
    if (!for_fine_tuning_) notice(std::move(text));
  }
  [[nodiscard]] const std::vector<std::string>& notices() const { return notices_; }

  void refuse(std::string_view place, std::string_view reason) {
    refusals_.append("\n  ").append(printable(place)).append(": ").append(printable(reason));
  }
  /// Runs `action`. An InputError becomes a refusal at `place`.
  template <class Action>
  void attempt(std::string_view place, const Action& action) {
    try {
      action();
    } catch (const InputError& error) {
      refuse(place, error.what());
    }
  }
  void throw_refusals(std::string_view remedy) const {
    if (refusals_.empty()) return;
    throw InputError(std::string("these cannot be converted exactly, so nothing was written; ")
                         .append(remedy)
                         .append(":")
                         .append(refusals_));
  }

 private:
  std::vector<std::string> notices_;
  std::set<std::string> seen_;
  std::string refusals_;
  bool for_fine_tuning_ = false;
};

}  // namespace lamina::converters
