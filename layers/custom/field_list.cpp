#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <mutex>
#include <set>

#include "layers/custom/adapters.hpp"

namespace lamina {

struct detail::FieldState {
  Object& object;
  std::string_view type;
  /// They start as those that every layer has.
  std::vector<std::string_view> keys{"type", "name", "inputs", "frozen", "learning_rate_factor"};
};

namespace {

/// An Object refers to its keys after the list has returned, and a user's may be temporaries.
std::string_view lasting_copy(std::string_view key) {
  static std::mutex mutex;
  static std::set<std::string, std::less<>> keys;
  const std::scoped_lock lock(mutex);
  return *keys.emplace(key).first;
}

std::string_view claim(detail::FieldState& state, std::string_view key) {
  if (std::ranges::find(state.keys, key) != state.keys.end()) {
    state.object.field().fail(
        fmt::format("the field list of \"{}\" names the key \"{}\", which is taken; list each key "
                    "once, and none of type, name and inputs",
                    state.type, key));
  }
  return state.keys.emplace_back(lasting_copy(key));
}

/// The tightest of the limits, within what the setting's type can hold.
Bounds bounds_of(const FieldLimits& limits, double largest) {
  Bounds bounds{.low = std::max(limits.at_least.value_or(-largest), -largest),
                .high = std::min(limits.at_most.value_or(largest), largest)};
  if (limits.above && *limits.above >= bounds.low) {
    bounds.low = *limits.above;
    bounds.excludes_low = true;
  }
  if (limits.below && *limits.below <= bounds.high) {
    bounds.high = *limits.below;
    bounds.excludes_high = true;
  }
  return bounds;
}

/// Hands one setting of any supported type to the Object.
struct SettingVisitor {
  Object& object;
  std::string_view key;
  const FieldLimits& limits;
  bool is_required;

  void operator()(bool* value) const { list(*value); }
  void operator()(std::string* value) const { list(*value); }
  void operator()(int* value) const {
    Index wide = *value;
    list(wide, bounds_of(limits, std::numeric_limits<int>::max()));
    *value = static_cast<int>(wide);
  }
  void operator()(Index* value) const { list(*value, whole()); }
  void operator()(double* value) const { list(*value, real()); }
  void operator()(std::vector<Index>* values) const { list(*values, whole()); }
  void operator()(std::vector<double>* values) const { list(*values, real()); }
  void operator()(std::optional<Index>* value) const { list_optional(*value, whole()); }
  void operator()(std::optional<double>* value) const { list_optional(*value, real()); }

  /// JSON's numbers are doubles to most programs.
  [[nodiscard]] Bounds whole() const { return bounds_of(limits, 0x1p53); }
  [[nodiscard]] Bounds real() const {
    return bounds_of(limits, std::numeric_limits<double>::infinity());
  }

  template <class T, class... Rules>
  void list(T& value, const Rules&... rules) const {
    if (is_required) {
      object.required(key, value, rules...);
    } else {
      object.optional(key, value, rules...);
    }
  }

  /// An empty one is not written, so reading it back reports a required key as missing.
  template <class T>
  void list_optional(std::optional<T>& value, const Bounds& bounds) const {
    if (is_required && !object.writing()) {
      object.required(key, value.emplace(), bounds);
    } else {
      object.optional(key, value, bounds);
    }
  }
};

struct Choice {
  std::size_t index;
  std::span<const std::string_view> names;
};

void transfer(const Field& field, Choice& choice) {
  field.transfer_choice(choice.index, choice.names);
}

}  // namespace

void FieldList::visit(std::string_view key, Setting setting, const FieldLimits& limits,
                      bool is_required) {
  std::visit(SettingVisitor{state_->object, claim(*state_, key), limits, is_required}, setting);
}

std::size_t FieldList::visit_choice(std::string_view key, std::size_t index,
                                    std::span<const std::string_view> names) {
  Choice choice{index, names};
  state_->object.optional(claim(*state_, key), choice);
  return choice.index;
}

void custom::transfer_settings(const detail::SettingsType& type, Object& object,
                               LayerConfig& config) {
  if (!object.writing()) config = type.make();
  check_struct(type, config);
  detail::FieldState state{object, type.name};
  FieldList list(state);
  try {
    type.fields(config, list);
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    object.field().fail(fmt::format("the field list of \"{}\" threw: {}", type.name, error.what()));
  }
}

}  // namespace lamina
