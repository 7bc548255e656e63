#pragma once

// Where exceptions become statuses.

#include <cxxabi.h>

#include <string>
#include <string_view>

#include <lamina/lamina.h>
#include "core/interruption.hpp"

namespace lamina::c {

/// It is no Error, so that the library's own handlers let it pass.
struct Cancelled {};

/// For a `catch` block. It sets the thread's last error.
[[nodiscard]] lamina_status status_of_exception() noexcept;

/// The body of each function of the API.
template <class Body>
[[nodiscard]] lamina_status guarded(const Body& body) {
  try {
    // A callback may have made this call, in the midst of another.
    const InterruptionScope no_outer_hook({});
    body();
    return LAMINA_OK;
  } catch (const abi::__forced_unwind&) {
    throw;  // a callback has ended its thread, as Python's does at exit; to stop that would abort
  } catch (...) {
    return status_of_exception();
  }
}

[[noreturn]] void fail_as_null(std::string_view name);

/// Throws InputError for a null pointer.
template <class T>
[[nodiscard]] T& required(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail_as_null(name);
  return *pointer;
}

[[nodiscard]] inline std::string text_of(const char* text, std::string_view name) {
  return &required(text, name);
}

/// The place for a new handle, which holds null from now until the call has succeeded.
template <class Handle>
[[nodiscard]] Handle*& cleared(Handle** place, std::string_view name) {
  return required(place, name) = nullptr;
}

}  // namespace lamina::c
