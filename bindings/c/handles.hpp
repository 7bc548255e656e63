#pragma once

// A handle is a number that is never used again, and not an address. So one that has been freed is
// always recognised, and a call keeps its object alive while another thread frees it.

#include <memory>
#include <string_view>
#include <utility>

#include <lamina/error.hpp>

namespace lamina::c {

/// What a handle stands for. Each type names its C type as `Handle`, and itself as `noun`.
class Handled {
 public:
  virtual ~Handled() = default;

  /// In the child of a fork, in which only the thread that forked lives on.
  virtual void forget_other_threads() {}
};

[[nodiscard]] void* add_handle(std::shared_ptr<Handled> object);
/// Null if there is none.
[[nodiscard]] std::shared_ptr<Handled> find_handle(const void* handle);
void erase_handle(const void* handle);
[[noreturn]] void fail_as_unknown(const void* handle, std::string_view noun);

template <class T, class... Arguments>
[[nodiscard]] typename T::Handle* make_handle(Arguments&&... arguments) {
  return static_cast<typename T::Handle*>(
      add_handle(std::make_shared<T>(std::forward<Arguments>(arguments)...)));
}

/// Throws InputError unless the handle stands for a T.
template <class T>
[[nodiscard]] std::shared_ptr<T> object_of(const typename T::Handle* handle) {
  std::shared_ptr<T> object = std::dynamic_pointer_cast<T>(find_handle(handle));
  if (!object) fail_as_unknown(handle, T::noun);
  return object;
}

template <class T>
void free_handle(const typename T::Handle* handle) {
  if (handle == nullptr) return;
  const std::shared_ptr<T> outlives_the_lock = object_of<T>(handle);
  erase_handle(handle);
}

}  // namespace lamina::c
