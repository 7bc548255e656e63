#include "bindings/c/handles.hpp"

#include <fmt/core.h>
#include <pthread.h>

#include <cstdint>
#include <map>
#include <mutex>

namespace lamina::c {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::uintptr_t, std::shared_ptr<Handled>> objects;
  std::uintptr_t last = 0;
};

/// It is never destroyed, because a host's threads and exit handlers may make calls to the end.
union Lasting {
  Lasting() : registry() {
    pthread_atfork([] { lasting.registry.mutex.lock(); }, [] { lasting.registry.mutex.unlock(); },
                   [] {
                     for (const auto& item : lasting.registry.objects) {
                       item.second->forget_other_threads();
                     }
                     lasting.registry.mutex.unlock();
                   });
  }
  ~Lasting() {}  // NOLINT(modernize-use-equals-default): a union's default would be deleted

  static Lasting lasting;
  Registry registry;
};

Lasting Lasting::lasting;
Registry& registry = Lasting::lasting.registry;

std::uintptr_t number_of(const void* handle) { return reinterpret_cast<std::uintptr_t>(handle); }

}  // namespace

void* add_handle(std::shared_ptr<Handled> object) {
  // Bindings such as Go's expect a pointer to be aligned and above the first pages.
  constexpr std::uintptr_t first = std::uintptr_t{1} << 20;
  const std::scoped_lock lock(registry.mutex);
  const std::uintptr_t number = first + alignof(std::max_align_t) * ++registry.last;
  registry.objects.emplace(number, std::move(object));
  return reinterpret_cast<void*>(number);
}

std::shared_ptr<Handled> find_handle(const void* handle) {
  const std::scoped_lock lock(registry.mutex);
  const auto found = registry.objects.find(number_of(handle));
  return found == registry.objects.end() ? nullptr : found->second;
}

void erase_handle(const void* handle) {
  const std::scoped_lock lock(registry.mutex);
  registry.objects.erase(number_of(handle));
}

void fail_as_unknown(const void* handle, std::string_view noun) {
  throw InputError(fmt::format("the {0} is {1}; give a lamina_{0} that has not been freed", noun,
                               handle == nullptr ? "NULL" : "freed, or no such handle"));
}

}  // namespace lamina::c
