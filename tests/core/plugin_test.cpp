// Lamina inside a plugin that a host loads and unloads.

#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <iterator>
#include <memory>
#include <set>
#include <string>
#include <thread>

#include <catch2/catch.hpp>

namespace lamina::test {
namespace {

constexpr int reloads = 30;

class Plugin {
 public:
  explicit Plugin(const char* path) : library_(dlopen(path, RTLD_NOW | RTLD_LOCAL), dlclose) {
    REQUIRE(library_ != nullptr);
  }

  template <class Result>
  Result call(const char* name) const {
    return reinterpret_cast<Result (*)()>(dlsym(library_.get(), name))();
  }

 private:
  std::unique_ptr<void, int (*)(void*)> library_;
};

bool is_loaded(const char* path) {
  void* library = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
  return library != nullptr && dlclose(library) == 0;
}

/// A thread that has been joined may stay listed for a moment, so this waits for the count.
bool thread_count_becomes(std::ptrdiff_t expected) {
  for (int attempt = 0; attempt < 5000; ++attempt) {
    const std::filesystem::directory_iterator threads("/proc/self/task");
    if (std::distance(threads, {}) == expected) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return false;
}

std::set<std::string> symbols_defined_by(const std::string& file, const std::string& flags = "") {
  const std::string command = "nm --defined-only --portability " + flags + " '" + file + "'";
  const std::unique_ptr<FILE, int (*)(FILE*)> listing(popen(command.c_str(), "r"), pclose);
  REQUIRE(listing != nullptr);
  std::set<std::string> names;
  std::string line;
  for (int c = std::fgetc(listing.get()); c != EOF; c = std::fgetc(listing.get())) {
    line += static_cast<char>(c);
    if (c != '\n') continue;
    names.insert(line.substr(0, line.find(' ')));
    line.clear();
  }
  return names;
}

TEST_CASE("a plugin exports only what its own source defines") {
  const auto [library, object] = GENERATE(table<std::string, std::string>(
      {{HIDDEN_PLUGIN, HIDDEN_PLUGIN_OBJECT}, {PLAIN_PLUGIN, PLAIN_PLUGIN_OBJECT}}));
  const std::set<std::string> exported = symbols_defined_by(library, "--dynamic");
  REQUIRE(exported.contains("plugin_train"));
  std::vector<std::string> from_lamina;
  std::ranges::set_difference(exported, symbols_defined_by(object),
                              std::back_inserter(from_lamina));
  CHECK(from_lamina == std::vector<std::string>{});
}

// One test, because the second plugin never leaves, and nor does its worker thread.
TEST_CASE("a plugin registers its layers and trains again after each reload") {
  for (int load = 0; load < reloads; ++load) {
    {
      const Plugin plugin(HIDDEN_PLUGIN);
      REQUIRE(plugin.call<bool>("plugin_register"));
      CHECK_FALSE(plugin.call<bool>("plugin_register"));
      CHECK(plugin.call<double>("plugin_train") < 0);
      REQUIRE(thread_count_becomes(2));
    }
    REQUIRE_FALSE(is_loaded(HIDDEN_PLUGIN));
    REQUIRE(thread_count_becomes(1));
  }
  for (int load = 0; load < reloads; ++load) {
    const Plugin plugin(PLAIN_PLUGIN);
    plugin.call<void>("plugin_unregister");
    REQUIRE(plugin.call<bool>("plugin_register"));
    CHECK(plugin.call<double>("plugin_train") < 0);
    REQUIRE(thread_count_becomes(2));
  }
}

}  // namespace
}  // namespace lamina::test
