#include "loaders/names.hpp"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <memory>

#include <lamina/error.hpp>
#include "core/limits.hpp"
#include "core/text.hpp"

namespace lamina {
namespace {

std::optional<double> value_of(const std::string& name) {
  double value = 0;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), value);
  if (error != std::errc{} || end != name.data() + name.size() || !std::isfinite(value)) return {};
  return value;
}

/// What the spellings of one name share: the caseless form, with no full stop at its end.
std::string folded(const std::string& name) {
  std::string key = caseless(name);
  if (key.size() > 2 && key.ends_with('.')) key.pop_back();
  return key;
}

bool starts_a_letter(unsigned char byte) { return (byte & 0xc0U) != 0x80; }

bool is_one_letter(const std::string& name) {
  return std::ranges::count_if(name, starts_a_letter) == 1;
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return result;
}

std::string caseless(const std::string& text) {
  if (text.size() > limits::name_bytes) return text;  // ordering accents takes quadratic time
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> result(
      utf8proc_NFKC_Casefold(reinterpret_cast<const utf8proc_uint8_t*>(text.c_str())), std::free);
  return result ? reinterpret_cast<const char*>(result.get()) : text;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view spaces[] = {" ", "\t", "\r", "\n", "\u00a0"};
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : spaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::string in_quotes(std::string_view text) {
  std::size_t end = std::min<std::size_t>(text.size(), 80);
  while (end > 0 && end < text.size() && !starts_a_letter(text[end])) --end;
  return fmt::format("\"{}{}\"", printable(text.substr(0, end)), end < text.size() ? "..." : "");
}

std::string listed(const std::vector<std::string>& names, std::size_t most) {
  std::string text;
  for (std::size_t i = 0; i < std::min(names.size(), most); ++i) {
    text += fmt::format("{}{}", i == 0 ? "" : ", ", in_quotes(names[i]));
  }
  if (names.size() > most) text += fmt::format(" and {} more", names.size() - most);
  return text;
}

std::optional<bool> truth_of(std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "true" || word == "yes" || word == "t" || word == "y" || word == "1") return true;
  if (word == "false" || word == "no" || word == "f" || word == "n" || word == "0") return false;
  return std::nullopt;
}

NameIndex::NameIndex(const std::vector<std::string>& names) {
  for (const std::string& name : names) add(name);
}

void NameIndex::add(const std::string& name) {
  exact_.emplace(name, names_.size());
  if (!is_one_letter(name)) folded_.emplace(folded(name), names_.size());
  names_.push_back(name);
}

std::optional<Index> NameIndex::find(const std::string& name) const {
  if (const auto found = exact_.find(name); found != exact_.end()) return found->second;
  if (const auto found = folded_.find(folded(name)); found != folded_.end()) {
    return found->second;
  }
  return std::nullopt;
}

Index NameIndex::intern(const std::string& name) {
  if (const auto found = find(name)) return *found;
  add(name);
  return std::ssize(names_) - 1;
}

void sort_classes(std::vector<std::string>& names) {
  std::ranges::sort(names);
  if (!std::ranges::all_of(names, [](const auto& name) { return value_of(name).has_value(); }))
    return;
  std::ranges::sort(names, {}, [](const auto& name) { return std::pair(value_of(name), name); });
}

std::vector<std::string> class_names_for(const Task& task, std::vector<std::string> found) {
  sort_classes(found);
  const Index wanted = task.classes();
  if (std::ssize(found) == wanted) return found;
  // Classes that are named by their ids need not all occur.
  NameIndex ids;
  for (Index id = 0; id < wanted; ++id) ids.intern(std::to_string(id));
  if (std::ranges::all_of(found, [&](const auto& name) { return ids.find(name).has_value(); })) {
    return ids.names();
  }
  throw InputError(fmt::format(
      "it has {0} classes ({1}), but the network has {2}; set the output layer's n_out to {0}, or "
      "use one output with the loss \"mse\" to predict a number",
      found.size(), listed(found, 12), wanted));
}

Index class_id(const NameIndex& classes, const std::string& name) {
  if (const auto id = classes.find(name)) return *id;
  throw InputError(fmt::format(
      "the class {} is unknown to the model, whose classes are {}; rename it, or train with it",
      in_quotes(name), listed(classes.names(), 24)));
}

}  // namespace lamina
