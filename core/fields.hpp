#pragma once

// Strict JSON fields. A type lists its fields once, in `fields(Object&, T&)`, and that one list
// reads it, writes it and describes it as a JSON Schema. Reading refuses unknown keys, and every
// error gives its JSON path.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include <lamina/tensor.hpp>
#include "core/json.hpp"

namespace lamina {

/// The numbers that a field accepts.
struct Bounds {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  bool excludes_low = false;
  bool excludes_high = false;
};

constexpr Bounds non_negative{.low = 0};
constexpr Bounds positive{.low = 0, .excludes_low = true};
constexpr Bounds zero_to_one{.low = 0, .high = 1};
constexpr Bounds zero_to_below_one{.low = 0, .high = 1, .excludes_high = true};
/// Sizes stay within 31 bits, so that the product of two cannot overflow.
constexpr Bounds size_from_zero{.low = 0, .high = std::numeric_limits<std::int32_t>::max()};
constexpr Bounds size_from_one{.low = 1, .high = size_from_zero.high};

/// One place in a JSON document that is being read or written, or the schema of such a place.
class Field {
 public:
  [[nodiscard]] static Field reader(const Json& json, std::string path);
  [[nodiscard]] static Field writer(Json& json);
  /// Visits all that a reader could, and fills `schema` with what it would accept.
  [[nodiscard]] static Field describer(Json& schema);

  [[nodiscard]] bool reading() const { return job_ == Job::read; }
  [[nodiscard]] bool writing() const { return job_ == Job::write; }
  [[nodiscard]] bool describing() const { return job_ == Job::describe; }

  // These say what the document holds, so they are only for a Field that reads.
  [[nodiscard]] bool is_object() const;
  [[nodiscard]] bool is_array() const;
  [[nodiscard]] bool is_string() const;
  [[nodiscard]] bool is_number() const;
  [[nodiscard]] bool has(std::string_view key) const;
  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] std::vector<std::string> keys() const;

  /// Unless reading, these create the member, which must be complete before the next is made.
  [[nodiscard]] Field member(std::string_view key) const;
  [[nodiscard]] Field element(std::size_t index) const;

  /// Reading checks that it is one, and writing makes it an empty one.
  void as_object() const;
  void as_array() const;
  /// Reading fails with `what` unless it is a list of one of these lengths.
  void require_length(std::initializer_list<std::size_t> lengths, std::string_view what) const;

  // These are only for a Field that describes the schema.
  /// One more form that the value may take.
  [[nodiscard]] Field alternative() const;
  /// What holds for an object whose "type" is `name`, or that has none if this `is_default`.
  [[nodiscard]] Field when_type_is(std::string_view name, bool is_default) const;
  /// A writer of the value that holds where this one is left out.
  [[nodiscard]] Field default_value() const;
  void note_required(std::string_view key) const;
  void note_no_other_keys() const;

  void transfer(bool& value) const;
  void transfer(std::string& value) const;
  void transfer(std::uint64_t& value) const;
  void transfer(Index& value, Bounds bounds) const;
  void transfer(double& value, Bounds bounds = {}) const;
  /// One of `names`, held as its index.
  void transfer_choice(std::size_t& index, std::span<const std::string_view> names,
                       std::string_view kind = "value") const;

  [[noreturn]] void fail(std::string_view problem) const;
  /// Fails with "expected `what`, but found ...".
  [[noreturn]] void expected(std::string_view what) const;

 private:
  enum class Job { read, write, describe };

  Field(Job job, const Json* source, Json* sink, std::string path)
      : job_(job), source_(source), sink_(sink), path_(std::move(path)) {}

  Job job_;
  const Json* source_;
  Json* sink_;
  std::string path_;
};

/// The members of one JSON object, as a field list names them.
class Object {
 public:
  /// A describer goes through the field list once for each `form`: each value of its "type" key.
  explicit Object(Field field, std::size_t form = 0);

  [[nodiscard]] const Field& field() const { return field_; }
  [[nodiscard]] bool reading() const { return field_.reading(); }
  [[nodiscard]] bool writing() const { return field_.writing(); }
  [[nodiscard]] bool has_more_forms() const { return form_ + 1 < forms_; }

  template <class T, class... Rules>
  void required(std::string_view key, T& value, const Rules&... rules) {
    if (visit(key)) {
      transfer(field_.member(key), value, rules...);
    } else if (!missing_) {
      missing_ = key;
    }
    if (field_.describing()) field_.note_required(key);
  }
  /// If the key is absent, `value` keeps its default.
  template <class T, class... Rules>
  void optional(std::string_view key, T& value, const Rules&... rules) {
    if (!visit(key)) return;
    const Field member = field_.member(key);
    transfer(member, value, rules...);
    if constexpr (std::is_scalar_v<T>) {
      if (member.describing()) transfer(member.default_value(), value, rules...);
    }
  }
  /// An empty value is not written.
  template <class T, class... Rules>
  void optional(std::string_view key, std::optional<T>& value, const Rules&... rules) {
    if ((!writing() || value) && visit(key)) {
      transfer(field_.member(key), value ? *value : value.emplace(), rules...);
    }
  }
  /// As `optional`, but written only if it `is_set`.
  template <class T, class... Rules>
  void optional_if(std::string_view key, bool is_set, T& value, const Rules&... rules) {
    if (!writing() || is_set) optional(key, value, rules...);
  }
  /// The "type" key. It decides which other keys exist, so it is checked at once.
  void type(std::size_t& index, std::span<const std::string_view> names, std::string_view kind,
            bool has_default = false);

  /// Reports unknown keys before missing ones. A misspelt key is both, and the first error names
  /// the fix.
  void finish() const;

 private:
  bool visit(std::string_view key);

  Field field_;
  std::size_t form_;
  std::size_t forms_ = 1;
  std::vector<std::string_view> known_;
  std::optional<std::string_view> missing_;
};

template <class T, class... Rules>
  requires requires(const Field& field, T& value, Rules... rules) {
    field.transfer(value, rules...);
  }
void transfer(const Field& field, T& value, const Rules&... rules) {
  field.transfer(value, rules...);
}

void transfer(const Field& field, std::filesystem::path& path);
/// That of one example.
void transfer(const Field& field, Shape& shape);
/// float32 or float64.
void transfer(const Field& field, DType& dtype);

/// An enum whose `names_of(E)` lists its names in the order of its enumerators.
template <class E>
  requires requires(E value) { names_of(value); }
void transfer(const Field& field, E& value) {
  auto index = static_cast<std::size_t>(value);
  field.transfer_choice(index, names_of(value));
  value = static_cast<E>(index);
}

template <class E>
[[nodiscard]] std::string_view name_of(E value) {
  return names_of(value)[static_cast<std::size_t>(value)];
}

/// An object whose members `list(Object&)` names.
template <class List>
void transfer_object(const Field& field, const List& list) {
  for (std::size_t form = 0;; ++form) {
    Object object(field, form);
    list(object);
    object.finish();
    if (!object.has_more_forms()) return;
  }
}

/// A struct with a field list.
template <class T>
  requires requires(Object& object, T& value) { fields(object, value); }
void transfer(const Field& field, T& value) {
  transfer_object(field, [&](Object& object) { fields(object, value); });
}

template <class T, class... Rules>
void transfer(const Field& field, std::vector<T>& values, const Rules&... rules) {
  field.as_array();
  if (field.describing()) {
    T item{};
    transfer(field.element(0), item, rules...);
    return;
  }
  if (field.reading()) values.assign(field.size(), T{});
  for (std::size_t i = 0; i < values.size(); ++i) transfer(field.element(i), values[i], rules...);
}

/// A value with two forms, each of which is a function of a Field. A describer takes both.
template <class First, class Second>
void transfer_either(const Field& field, bool is_first, const First& first, const Second& second) {
  if (field.describing()) {
    first(field.alternative());
    second(field.alternative());
  } else if (is_first) {
    first(field);
  } else {
    second(field);
  }
}

/// One of several structs, told apart by their static `type` names. Without a "type" key,
/// `value` keeps the type that it has, which a schema takes to be the first.
template <class... Types>
void transfer_tagged(Object& object, std::variant<Types...>& value, std::string_view kind) {
  static constexpr std::string_view names[] = {Types::type...};
  std::size_t index = value.index();
  object.type(index, names, kind, /*has_default=*/true);
  if (!object.writing()) ((Types::type == names[index] ? void(value = Types{}) : void()), ...);
  std::visit([&](auto& chosen) { fields(object, chosen); }, value);
}

/// Lets `write` fill a document, and then `read` read it, as the place `path` of a config.
void write_and_read_back(const std::function<void(const Field&)>& write,
                         const std::function<void(const Field&)>& read, std::string path);

/// Throws the InputError that reading the value's JSON at `path` would.
template <class T>
void check_values(T value, std::string path) {
  T copy;
  write_and_read_back([&](const Field& field) { transfer(field, value); },
                      [&](const Field& field) { transfer(field, copy); }, std::move(path));
}

}  // namespace lamina
