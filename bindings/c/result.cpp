#include "bindings/c/result.hpp"

#include <fmt/core.h>

#include "bindings/c/arguments.hpp"
#include "bindings/c/boundary.hpp"

namespace lamina::c {
namespace {

[[noreturn]] void fail_without(std::string_view part) {
  throw InputError(
      fmt::format("this result has no {}; <lamina/lamina.h> says which parts it has", part));
}

lamina_status give_text(const lamina_result* handle, LazyText ResultParts::* part,
                        std::string_view name, const char** place) {
  return guarded([&] {
    const char*& text = cleared(place, name);
    const auto result = object_of<Result>(handle);
    const std::scoped_lock lock(result->text_mutex);
    text = (result->parts.*part).get();
    if (text == nullptr) fail_without(name);
  });
}

}  // namespace

const char* LazyText::get() {
  if (!text_ && make_) text_ = make_();
  return text_ ? text_->c_str() : nullptr;
}

ResultPlace::ResultPlace(lamina_result** place, Need need) : place_(place) {
  if (place != nullptr || need == Need::required) (void)cleared(place, "result");
}

void ResultPlace::give(ResultParts parts) const {
  if (place_ != nullptr) *place_ = make_handle<Result>(std::move(parts));
}

}  // namespace lamina::c

using namespace lamina::c;

lamina_status lamina_result_array(const lamina_result* result, lamina_array* array) {
  return guarded([&] {
    required(array, "array") = {};
    const auto object = object_of<Result>(result);
    if (!object->parts.array) fail_without("array");
    *array = array_for(*object->parts.array);
  });
}

lamina_status lamina_result_json(const lamina_result* result, const char** json) {
  return give_text(result, &ResultParts::json, "json", json);
}

lamina_status lamina_result_text(const lamina_result* result, const char** text) {
  return give_text(result, &ResultParts::text, "text", text);
}

lamina_status lamina_result_free(lamina_result* result) {
  return guarded([&] { free_handle<Result>(result); });
}
