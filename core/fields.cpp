#include "core/fields.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include <nlohmann/json.hpp>

#include <lamina/error.hpp>
#include "core/text.hpp"

namespace lamina {
namespace {

bool within(double value, const Bounds& bounds) {
  return std::isfinite(value) && (bounds.excludes_low ? value > bounds.low : value >= bounds.low) &&
         (bounds.excludes_high ? value < bounds.high : value <= bounds.high);
}

std::string describe(std::string_view kind, const Bounds& bounds) {
  std::string text(kind);
  if (std::isfinite(bounds.low)) {
    text += fmt::format(" {} {}", bounds.excludes_low ? "above" : "of at least", bounds.low);
  }
  if (std::isfinite(bounds.high)) {
    text += fmt::format(" and {} {}", bounds.excludes_high ? "below" : "at most", bounds.high);
  }
  return text;
}

/// Other programs write 32 as 32.0, and people write 1e3.
bool is_whole(const Json& json) {
  return json.is_number() && std::trunc(json.get<double>()) == json.get<double>();
}

Json number_schema(std::string_view type, const Bounds& bounds) {
  Json schema{{"type", type}};
  const auto note = [&](const char* key, double bound) {
    if (!std::isfinite(bound)) return;
    const bool is_exact = std::trunc(bound) == bound && std::abs(bound) <= 0x1p53;
    schema[key] = is_exact ? Json(static_cast<Index>(bound)) : Json(bound);
  };
  note(bounds.excludes_low ? "exclusiveMinimum" : "minimum", bounds.low);
  note(bounds.excludes_high ? "exclusiveMaximum" : "maximum", bounds.high);
  return schema;
}

}  // namespace

Field Field::reader(const Json& json, std::string path) {
  return {Job::read, &json, nullptr, std::move(path)};
}
Field Field::writer(Json& json) { return {Job::write, &json, &json, ""}; }
Field Field::describer(Json& schema) { return {Job::describe, &schema, &schema, ""}; }

bool Field::is_object() const { return source_->is_object(); }
bool Field::is_array() const { return source_->is_array(); }
bool Field::is_string() const { return source_->is_string(); }
bool Field::is_number() const { return source_->is_number(); }
bool Field::has(std::string_view key) const { return source_->contains(key); }
std::size_t Field::size() const { return source_->size(); }

std::vector<std::string> Field::keys() const {
  std::vector<std::string> names;
  for (const auto& item : source_->items()) names.push_back(item.key());
  return names;
}

Field Field::member(std::string_view key) const {
  if (writing()) return writer((*sink_)[std::string(key)]);
  if (describing()) return describer((*sink_)["properties"][std::string(key)]);
  return reader(source_->at(key), fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key));
}

Field Field::element(std::size_t index) const {
  if (writing()) return writer((*sink_)[index]);
  if (describing()) return describer((*sink_)["items"]);
  return reader(source_->at(index), fmt::format("{}[{}]", path_, index));
}

void Field::as_object() const {
  if (writing()) *sink_ = Json::object();
  if (describing()) (*sink_)["type"] = "object";
  if (reading() && !is_object()) expected("an object in { }");
}

void Field::as_array() const {
  if (writing()) *sink_ = Json::array();
  if (describing()) (*sink_)["type"] = "array";
  if (reading() && !is_array()) expected("a list in [ ]");
}

void Field::require_length(std::initializer_list<std::size_t> lengths,
                           std::string_view what) const {
  if (reading() && !(is_array() && std::ranges::count(lengths, size()) > 0)) expected(what);
  if (!describing()) return;
  for (const std::size_t length : lengths) {
    (*sink_)["anyOf"].push_back({{"minItems", length}, {"maxItems", length}});
  }
}

Field Field::alternative() const { return describer((*sink_)["anyOf"].emplace_back()); }

// With "if" and "then", an editor reports a fault against the type that was given, and not all.
Field Field::when_type_is(std::string_view name, bool is_default) const {
  Json& rule = (*sink_)["allOf"].emplace_back();
  rule["if"]["properties"]["type"]["const"] = name;
  if (!is_default) rule["if"]["required"].push_back("type");
  rule["then"]["properties"]["type"]["const"] = name;
  return describer(rule["then"]);
}

Field Field::default_value() const { return writer((*sink_)["default"]); }
void Field::note_required(std::string_view key) const { (*sink_)["required"].push_back(key); }
void Field::note_no_other_keys() const { (*sink_)["additionalProperties"] = false; }

void Field::transfer(bool& value) const {
  if (writing()) *sink_ = value;
  if (describing()) (*sink_)["type"] = "boolean";
  if (!reading()) return;
  if (!source_->is_boolean()) expected("true or false");
  value = source_->get<bool>();
}

void Field::transfer(std::string& value) const {
  if (writing()) *sink_ = value;
  if (describing()) (*sink_)["type"] = "string";
  if (!reading()) return;
  if (!is_string()) expected("text in double quotes");
  value = source_->get<std::string>();
}

void Field::transfer(std::uint64_t& value) const {
  if (writing()) *sink_ = value;
  if (describing()) *sink_ = number_schema("integer", non_negative);
  if (!reading()) return;
  constexpr Bounds exact_in_a_double{.low = 0, .high = 0x1p53};
  if (!source_->is_number_unsigned() &&
      !(is_whole(*source_) && within(source_->get<double>(), exact_in_a_double))) {
    expected("a whole number of at least 0");
  }
  value = source_->get<std::uint64_t>();
}

// Numbers are written unchecked: reading them back checks them, and knows their path.
void Field::transfer(Index& value, Bounds bounds) const {
  if (writing()) {
    *sink_ = value;
  } else if (describing()) {
    *sink_ = number_schema("integer", bounds);
  } else if (is_whole(*source_) && within(source_->get<double>(), bounds)) {
    value = source_->get<Index>();
  } else {
    expected(describe("a whole number", bounds));
  }
}

void Field::transfer(double& value, Bounds bounds) const {
  if (writing()) {
    *sink_ = value;
  } else if (describing()) {
    *sink_ = number_schema("number", bounds);
  } else if (is_number() && within(source_->get<double>(), bounds)) {
    value = source_->get<double>();
  } else {
    expected(describe("a finite number", bounds));
  }
}

void Field::transfer_choice(std::size_t& index, std::span<const std::string_view> names,
                            std::string_view kind) const {
  if (writing()) *sink_ = index < names.size() ? names[index] : "invalid";
  if (describing()) (*sink_)["enum"] = std::vector(names.begin(), names.end());
  if (!reading()) return;
  if (!is_string()) expected(fmt::format("one of \"{}\"", fmt::join(names, "\", \"")));
  const auto& word = source_->get_ref<const std::string&>();
  index = std::ranges::find(names, word) - names.begin();
  if (index == names.size()) fail(unknown_name(kind, word, names));
}

void Field::fail(std::string_view problem) const {
  throw InputError(path_.empty() ? std::string(problem) : fmt::format("{}: {}", path_, problem));
}

void Field::expected(std::string_view what) const {
  constexpr std::size_t longest = 60;
  std::string found =
      source_->is_number_float() ? fmt::to_string(source_->get<double>()) : dump_json(*source_);
  if (found.size() > longest) found = found.substr(0, longest) + "...";
  fail(fmt::format("expected {}, but found {}", what, found));
}

Object::Object(Field field, std::size_t form) : field_(std::move(field)), form_(form) {
  field_.as_object();
}

bool Object::visit(std::string_view key) {
  known_.push_back(key);
  return !reading() || field_.has(key);
}

void Object::type(std::size_t& index, std::span<const std::string_view> names,
                  std::string_view kind, bool has_default) {
  if (!visit("type")) {
    if (has_default) return;
    const std::vector<std::string> keys = field_.keys();
    field_.fail(fmt::format("the key \"type\" is missing (found: {}); add it, with one of: {}",
                            fmt::join(keys, ", "), fmt::join(names, ", ")));
  }
  field_.member("type").transfer_choice(index, names, kind);
  if (!field_.describing()) return;
  if (form_ == 0 && !has_default) field_.note_required("type");
  forms_ = names.size();
  index = form_;
  field_ = field_.when_type_is(names[index], has_default && index == 0);
}

void Object::finish() const {
  if (field_.describing()) field_.note_no_other_keys();
  if (!reading()) return;
  for (const std::string& key : field_.keys()) {
    if (std::ranges::find(known_, key) == known_.end()) {
      field_.member(key).fail(unknown_name("key", key, known_));
    }
  }
  if (missing_) field_.fail(fmt::format("the key \"{}\" is missing; add it", *missing_));
}

void write_and_read_back(const std::function<void(const Field&)>& write,
                         const std::function<void(const Field&)>& read, std::string path) {
  Json json;
  write(Field::writer(json));
  read(Field::reader(json, std::move(path)));
}

void transfer(const Field& field, std::filesystem::path& path) {
  std::string text = path.string();
  field.transfer(text);
  path = text;
}

void transfer(const Field& field, Shape& shape) {
  std::vector<Index> sizes(shape.begin(), shape.end());
  field.require_length({1, 2, 3}, "[channels, height, width], [channels, steps] or [features]");
  transfer(field, sizes, size_from_one);
  try {
    shape = Shape(sizes);
  } catch (const InputError& error) {
    field.fail(error.what());
  }
}

void transfer(const Field& field, DType& dtype) {
  const std::array names{to_string(DType::float32), to_string(DType::float64)};
  auto index = static_cast<std::size_t>(dtype);
  field.transfer_choice(index, names);
  dtype = static_cast<DType>(index);
}

}  // namespace lamina
